//! One piece of work in a project, with the defaults of the `agentcore` command.
//!
//! ```no_run
//! use agentcore_agent::Runner;
//! use agentcore_task::Task;
//!
//! # async fn example() -> Result<(), agentcore_task::Error> {
//! let report = Task::new(".", "Fix the failing test.").agent("claude").run(&Runner::from_env()?).await?;
//! println!("{}: {}", report.ending, report.text);
//! # Ok(()) }
//! ```
//!
//! [`Scope`] describes the defaults, and how to widen or narrow them.

mod error;
mod scope;
mod task;
mod toolchains;

pub use error::Error;
pub use scope::Scope;
pub use task::{Running, Task};
pub use toolchains::Toolchains;
