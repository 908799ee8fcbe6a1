//! An agent loop that runs in your process: a model, your tools, and the turns between them.
//!
//! An [`Agent`] is immutable and can be shared. A [`Run`] is one use of it, which yields
//! [`Event`]s and ends in a [`RunResult`]. A [`Session`] keeps a conversation between runs, takes
//! messages while one is under way, and saves each message to a [`Store`] as it completes.
//!
//! ```
//! use agentcore_loop::model::{Delta, DeltaStream, Model, ModelInfo, Request};
//! use agentcore_loop::{Agent, BoxError};
//!
//! struct Echo(ModelInfo);
//!
//! impl Model for Echo {
//!     fn info(&self) -> &ModelInfo {
//!         &self.0
//!     }
//!
//!     fn stream(&self, request: Request) -> DeltaStream {
//!         Box::pin(futures::stream::iter([Ok(Delta::text(request.messages[0].text()))]))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! let agent = Agent::builder(Echo(ModelInfo::new("local", "echo"))).build().await?;
//! assert_eq!(agent.prompt("Hello").await.answer()?, "Hello");
//! # Ok(())
//! # }
//! ```
//!
//! The feature `sqlite` adds `SqliteStore`, and `rig` adds the module `rig`.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod agent;
mod context;
mod engine;
mod error;
mod event;
mod history;
mod interceptor;
mod output;
mod run;
mod schema;
mod session;
mod skill;
mod state;
mod store;
mod tool;
mod toolset;

#[cfg(feature = "rig")]
pub mod rig;

pub use agent::{Agent, Builder, Execution};
pub use agentcore_model as model;
pub use async_trait::async_trait;
pub use context::{
    CompactionJob, Compactor, ContextPolicy, KeepRecent, Summarize, estimate_tokens, shorten,
};
pub use error::{BoxError, BuildError, Phase, RunError};
pub use event::{Event, EventKind};
pub use history::{
    InvalidHistory, Issue, IssueKind, Repair, Violation, repair_history, validate_history,
};
pub use interceptor::{Decision, Interceptor, NextTurn, Scope, ToolUse, Turn};
pub use output::RunStream;
pub use run::{End, Run, RunResult};
pub use schema::Schema;
pub use session::{Delivery, Queue, Session, SessionError, Snapshot, Status, Subscription};
pub use skill::{Skill, SkillContent, SkillFile, SkillFileError};
pub use state::{ApprovalRequest, Compaction, Paused, Spend, State};
pub use store::{Claim, IfMissing, Store, StoreError};
#[cfg(feature = "sqlite")]
pub use store::{Page, SessionSummary, SqliteStore};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Call, CallEnded, Tool, ToolFailure, ToolOutput, ToolPolicy};
