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
//! A task is plain data until it starts:
//!
//! ```
//! use agentcore_task::{Place, Task};
//!
//! let mut task = Task::new(".", "Upgrade serde.").worktree().check_with("cargo test");
//! task.scope.allow_hosts.push("docs.rs".parse()?);
//! assert_eq!(task.place, Place::Worktree);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Scope`] describes the defaults, and how to widen or narrow them.
//! A task works [in place or in a worktree](Place), may have a [set-up and a check](Script), and reports the files
//! that it changed.

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "demo")]
mod demo;
mod downloads;
mod error;
mod newcomers;
mod past;
mod record;
mod repair;
mod running;
mod scope;
mod script;
mod skills;
mod task;
mod toolchains;
mod workplace;

#[cfg(feature = "demo")]
pub use demo::Demo;
pub use downloads::prune_caches;
pub use error::Error;
pub use past::{IfInterrupted, Recovered, recover, undo};
pub use running::Running;
pub use scope::Scope;
pub use script::Script;
pub use skills::{Refresh, SkillCache};
pub use task::exec::Execution;
pub use task::{Place, Task};
pub use toolchains::{InvalidRegistry, Registry, Toolchains};
pub use workplace::worktrees;
