//! Has an agent fix the project in the current directory.

use agentcore::{Runner, Task, Usd};

#[tokio::main]
#[expect(clippy::print_stdout, reason = "it is a program")]
async fn main() -> Result<(), agentcore::task::Error> {
    let task = Task::new(".", "Fix the failing test.").max_cost(Usd::from_cents(200));
    let report = task.run(&Runner::from_env()?).await?;
    println!("{}: {}", report.ending, report.text);
    Ok(())
}
