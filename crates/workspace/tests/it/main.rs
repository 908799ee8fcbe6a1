//! Tests against the real git and jj.

#![allow(clippy::unwrap_used)]

mod checkpoint;
mod crashes;
mod differential;
mod history;
mod hostile;
mod import;
#[cfg(feature = "jj")]
mod jj;
mod merging;
mod replay;
mod resolving;
mod sign;
mod stored;
mod support;
mod transfer;
mod view;
mod worktrees;
