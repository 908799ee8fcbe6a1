//! How a runner and the program that it starts in a role of ours agree.
//!
//! Programs use `agentcore::helper::run_if_asked`, which knows the roles.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

/// The helper that is looked for on `PATH`.
pub const COMMAND: &str = "agentcore";
/// The first argument of a helper. The role and its arguments follow.
pub const MARKER: &str = "__agentcore-helper";

static OFFERED: AtomicBool = AtomicBool::new(false);

/// Declares that this program answers to [`MARKER`], so that its runners may start it again as their helper.
pub fn offer_own_program() {
    OFFERED.store(true, Ordering::Relaxed);
}

pub(crate) fn own_program() -> Option<PathBuf> {
    OFFERED.load(Ordering::Relaxed).then(std::env::current_exe)?.ok()
}
