//! Showing the system to root's sessions as an ordinary user sees it.
//!
//! Such a session is the host's user 0, and so owns every system file. On a mount whose id map leaves user 0 out,
//! those files belong to nobody, and only their permissions for others count. Only the host's root can make such
//! a mount, so it is done before the launch enters the user namespace.

use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use super::{mounts, shared};
use crate::linux::plan::{Plan, Source, Usage};

const NONE: i32 = -1;

/// A user namespace that serves as the id map.
static MAP: OnceLock<OwnedFd> = OnceLock::new();

/// Makes the id map once, if we are root. Call it on the spawner.
pub(super) fn prepare() {
    if MAP.get().is_none()
        && rustix::process::geteuid().is_root()
        && let Ok(map) = shared::namespace_without_root()
    {
        drop(MAP.set(map));
    }
}

/// For each of a plan's mounts, the descriptor in the children's table of its id-mapped tree, if it has one.
pub(super) struct Trees(Vec<AtomicI32>);

impl Trees {
    pub(super) fn new(plan: &Plan) -> Self {
        Self(plan.mounts.iter().map(|_| NONE.into()).collect())
    }

    /// In the first child. Where the file system or our rights do not allow it, the plain mount is used, as declared.
    pub(super) fn open(&self, plan: &Plan) {
        let Some(map) = MAP.get() else { return };
        for (mount, slot) in plan.mounts.iter().zip(&self.0) {
            if let (Source::Host { path, identity }, Usage::System) = (&mount.source, mount.usage)
                && let Ok(source) = mounts::find(path, *identity)
                && let Ok(tree) = mounts::detach(&source, Usage::System, Some(map.as_fd()))
            {
                slot.store(tree.into_raw_fd(), Ordering::Relaxed);
            }
        }
    }

    /// In the command's process.
    pub(super) fn get(&self, index: usize) -> Option<BorrowedFd<'_>> {
        let fd = self.0.get(index)?.load(Ordering::Relaxed);
        // SAFETY: this process inherited it from the first child, and closes it only on executing.
        (fd != NONE).then(|| unsafe { BorrowedFd::borrow_raw(fd) })
    }
}
