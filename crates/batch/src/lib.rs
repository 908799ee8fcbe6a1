//! Many coding tasks under one budget. Each gets a workspace, a session and a branch.
//!
//! ```no_run
//! use agentcore_agent::Runner;
//! use agentcore_batch::{Batch, CancellationToken, TaskFile, Workshop};
//! use agentcore_task::Task;
//! use agentcore_types::Usd;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let tasks = TaskFile::parse(r#"{"id": "typos", "prompt": "Fix the typos in the README."}"#, ".".as_ref())?;
//! let workshop = Workshop::new(Runner::from_env()?, |_profile| Ok(Task::new(".", "").agent("claude")));
//! let batch = Batch::new("nightly".parse()?, tasks).budget(Usd::from_cents(500));
//! let summary = batch.run(&workshop, &CancellationToken::new(), |_update| {}).await?;
//! println!("{} results for {:?}", summary.results.len(), summary.cost_usd());
//! # Ok(()) }
//! ```
//!
//! A file is checked whole before any task starts, and the error names every bad line:
//!
//! ```
//! use agentcore_batch::{Error, TaskFile};
//!
//! let text = r#"{"id": "typos", "prompt": "Fix the typos."}
//! {"id": "lints", "promt": "Fix the lints."}"#;
//! let refusal = TaskFile::parse(text, ".".as_ref());
//! assert!(matches!(refusal, Err(Error::Lines(lines)) if lines[0].0 == 2));
//! ```
//!
//! A [`Workshop`] is a machine's side of the work: agents, grants and keys. A [`Batch`] schedules tasks on one, and
//! goes on where an earlier run of the same name stopped. With the feature `temporal`, the module of that name lets
//! Temporal schedule the same tasks on many.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod attempt;
mod batch;
mod budget;
mod delivery;
mod error;
mod journal;
mod name;
mod open_files;
mod prepare;
mod result;
mod review;
mod schedule;
mod source;
mod tally;
mod task_file;
mod workshop;

#[cfg(feature = "temporal")]
pub mod temporal;

pub use batch::{Batch, Update};
pub use error::{Error, Problem};
pub use name::Name;
pub use result::{Reviewed, Status, Summary, TaskResult};
pub use source::Source;
pub use tally::Retries;
pub use task_file::{ReviewSpec, Spec, TaskFile};
pub use tokio_util::sync::CancellationToken;
pub use workshop::Workshop;

/// Runs work on files and repositories on a thread that may block.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let working = tokio::task::spawn_blocking(work);
    working.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
