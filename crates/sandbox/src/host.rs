//! What this host can do.

use serde::Serialize;

/// What this host can do, as far as the choice of a mechanism depends on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Abilities {
    /// Whether the kernel is Linux.
    pub linux: bool,
    /// Why a process could not be set up in namespaces of its own, if it could not.
    pub namespace_failure: Option<String>,
    /// The version of Landlock's interface, or 0 without Landlock.
    pub landlock: u32,
    /// Whether seccomp filters work, and there is one for this architecture.
    pub seccomp: bool,
    /// Whether this process is root.
    pub root: bool,
}

impl Abilities {
    /// Finds out by really making the namespaces, in a child that runs no program. A success is remembered.
    pub async fn probe() -> Self {
        #[cfg(target_os = "linux")]
        return crate::linux::probe().await;
        #[cfg(not(target_os = "linux"))]
        Self::default()
    }

    /// All that can be known with no child, taking namespaces to work.
    pub(crate) fn assumed() -> Self {
        #[cfg(target_os = "linux")]
        return crate::linux::assumed_abilities();
        #[cfg(not(target_os = "linux"))]
        Self::default()
    }
}
