//! Version control for unattended agents: git and jj, in process.
//!
//! | For | Use |
//! |---|---|
//! | What a session sees in place of the user's git directory | [`ViewRequest`], then [`Repo::import`] |
//! | A checkout of its own for a session | [`Worktrees`], a [`Provider`] of [`Workspace`]s |
//! | What a session changed in place, and undoing it | [`Checkpoint`], or the provider [`InPlace`] |
//! | Ranges, patches and files, read-only | [`History`] |
//! | Moving commits to a new base, and signing them | [`Replay`], [`Signer`] |
//! | Getting work to and from another machine | [`Repo::fetch`], [`Repo::bundle`] |
//!
//! Every call blocks. No program is started but the user's signer and the filters that [`Settings`] allows.
//!
//! ```
//! use agentcore_workspace::{Checkpoint, Settings};
//!
//! let (project, store) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let notes = project.path().join("notes.txt");
//! std::fs::write(&notes, "mine")?;
//!
//! let mut checkpoint = Checkpoint::take(project.path(), store.path(), &[], &Settings::isolated())?;
//! std::fs::write(&notes, "a session's")?;
//! assert_eq!(checkpoint.seal()?.len(), 1);
//!
//! checkpoint.undo()?;
//! assert_eq!(std::fs::read_to_string(&notes)?, "mine");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

mod bundle;
mod checkpoint;
mod contained;
mod diff;
mod disk;
mod error;
mod fetch;
mod files;
mod git;
mod history;
mod id;
mod import;
#[cfg_attr(not(feature = "jj"), path = "jj/absent.rs")]
mod jj;
mod layout;
mod lock;
mod passed_over;
mod replay;
mod repo;
mod settings;
mod sign;
mod tracked;
mod view;
mod workspace;

pub use checkpoint::Checkpoint;
pub use contained::is_self_contained;
pub use diff::{Change, ChangeKind, Diff};
pub use error::{Error, Result, Unsupported};
pub use history::{Commit, History};
pub use id::Id;
pub use import::{Leftovers, Rejection};
pub use passed_over::{PassedOver, PassedOverReason};
pub use replay::{Progress, Replay, ReplayError, ReplayRequest, ReplayState, Replayed};
pub use repo::Repo;
pub use settings::{Identity, Settings};
pub use sign::{SignError, Signer, Signing, ToSign};
pub use tracked::{untracked, untracked_or_edited};
pub use view::{Access, Attach, Mount, View, ViewRequest};
pub use workspace::{Acquire, InPlace, Info, Provider, Released, Saved, Workspace, Worktrees};

/// Logs that something has reached the disk. The next call recovers from a crash after any such step.
fn step(what: &'static str) {
    tracing::debug!(target: "agentcore_workspace::step", what);
}
