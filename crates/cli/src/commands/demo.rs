//! `agentcore demo`: the whole flow, with no key and no agent installed.

use agentcore::task::Demo;

use crate::failure::Outcome;
use crate::render::plan;
use crate::render::style::{HINT, STRONG, WARN};

pub(crate) async fn run() -> Outcome {
    anstream::eprintln!(
        "{WARN}This is a demo: the model is scripted and its price is made up.{WARN:#}\n\
         The sandbox, the gateway, the agent and its tools are real, and work on a scratch repository.\n"
    );
    let demo = Demo::new()?;
    let running = demo.task().start(&demo.runner(&std::env::current_exe()?)).await?;
    anstream::eprintln!("{}", plan::opening(running.summary()));
    let status = super::run::show_progress(running).await;
    drop(demo);
    anstream::eprintln!(
        "\nThe scratch repository and its session are now removed.\n{STRONG}Next{STRONG:#}, in a project of yours, with ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY set:\n  \
         {HINT}agentcore run --max-cost 2 \"fix the failing test\"{HINT:#}"
    );
    Ok(status)
}
