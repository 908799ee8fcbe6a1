//! Run any coding agent unattended, hold it to its grants with the kernel, and know what it did and cost.
//!
//! ```no_run
//! use agentcore::{Runner, Task, Usd};
//!
//! # async fn example() -> Result<(), agentcore::task::Error> {
//! let task = Task::new(".", "Fix the failing test.").max_cost(Usd::from_cents(200));
//! let report = task.run(&Runner::from_env()?).await?;
//! println!("{}: {}", report.ending, report.text);
//! # Ok(()) }
//! ```
//!
//! Money is exact, in caps and in reports:
//!
//! ```
//! use agentcore::Usd;
//!
//! let cap: Usd = "0.30".parse()?;
//! assert_eq!(Usd::from_cents(10) + Usd::from_cents(20), cap);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each module is a crate of its own, behind the feature of the same name. The defaults are `task` and `native`, and
//! `full` turns on all that the `agentcore` command uses. `jj` adds jj repositories to `workspace`, and `fetch`
//! adds fetching over HTTPS.

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "agent")]
pub mod helper;

pub use agentcore_types as types;
pub use agentcore_types::{Ending, Event, Profile, Report, Usd};

#[cfg(feature = "acp")]
pub use agentcore_acp as acp;

#[cfg(feature = "agent")]
pub use agentcore_agent as agent;

#[cfg(feature = "batch")]
pub use agentcore_batch as batch;

#[cfg(feature = "gateway")]
pub use agentcore_gateway as gateway;

#[cfg(feature = "grants")]
pub use agentcore_grants as grants;

#[cfg(feature = "jev")]
pub use agentcore_jev as jev;

#[cfg(feature = "loop")]
pub use agentcore_loop as agent_loop;

#[cfg(feature = "mcp")]
pub use agentcore_mcp as mcp;

#[cfg(feature = "model")]
pub use agentcore_model as model;

#[cfg(feature = "native")]
pub use agentcore_native as native;

#[cfg(feature = "ops")]
pub use agentcore_ops as ops;

#[cfg(feature = "procs")]
pub use agentcore_procs as procs;

#[cfg(feature = "review")]
pub use agentcore_review as review;

#[cfg(feature = "sandbox")]
pub use agentcore_sandbox as sandbox;

#[cfg(feature = "task")]
pub use agentcore_task as task;

#[cfg(feature = "worker")]
pub use agentcore_worker as worker;

#[cfg(feature = "workspace")]
pub use agentcore_workspace as workspace;

#[cfg(feature = "agent")]
pub use agentcore_agent::{Request, Runner, Session};

#[cfg(feature = "task")]
pub use agentcore_task::Task;
