//! An agent with one tool. Run it with `ANTHROPIC_API_KEY` set.
#![allow(clippy::print_stdout, reason = "it prints the answer")]

use agentcore_loop::{Agent, BoxError, Tool};
use agentcore_model::Client;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    /// The name of a city.
    city: String,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let weather = Tool::new("weather", "The weather now.", async |place: Place, _| {
        Ok(format!("Sunny and 24 °C in {}", place.city))
    });
    let model = Client::from_env("anthropic", "claude-sonnet-4-6")?;
    let agent = Agent::builder(model).system_prompt("Be brief.").tool(weather).build().await?;

    let run = agent.prompt("Do I need a coat in Lisbon?");
    let result = run.on_event(|event| print!("{}", event.text_delta().unwrap_or(""))).await;
    println!("\n{} tokens", result.spend.usage.total());
    result.error.map_or(Ok(()), |error| Err(error.into()))
}
