//! Version control for unattended agents, in process.
//!
//! A session never gets the user's git directory. [`ViewRequest`] builds a private one over the
//! real objects and says what to mount and what to hide.
//!
//! ```
//! use agentcore_types::VcsLevel;
//! use agentcore_workspace::{Settings, ViewRequest};
//!
//! let (project, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let view = ViewRequest::new(project.path(), VcsLevel::Read).build(scratch.path(), &Settings::isolated())?;
//! assert!(view.mounts.is_empty(), "a plain directory has nothing to show");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bundle;
mod checkpoint;
mod diff;
mod disk;
mod error;
mod files;
mod git;
mod history;
mod id;
mod import;
#[cfg_attr(not(feature = "jj"), path = "jj/absent.rs")]
mod jj;
mod layout;
mod lock;
mod repo;
mod settings;
mod tracked;
mod view;
mod workspace;

pub use checkpoint::Checkpoint;
pub use diff::{Change, ChangeKind, Diff};
pub use error::{Error, Result, Unsupported};
pub use history::{Commit, History};
pub use id::Id;
pub use import::Rejection;
pub use repo::Repo;
pub use settings::{Identity, Settings};
pub use tracked::untracked;
pub use view::{Access, Attach, Mount, View, ViewRequest};
pub use workspace::{Acquire, InPlace, Info, Provider, Released, Saved, Workspace, Worktrees};

/// Logs that something has reached the disk. The next call recovers from a crash after any such step.
fn step(what: &'static str) {
    tracing::debug!(target: "agentcore_workspace::step", what);
}
