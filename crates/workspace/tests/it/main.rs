//! Tests against the real git and jj.

#![allow(clippy::unwrap_used)]

mod checkpoint;
mod history;
mod import;
#[cfg(feature = "jj")]
mod jj;
mod support;
mod view;
mod worktrees;
