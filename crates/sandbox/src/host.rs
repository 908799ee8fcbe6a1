//! What this host can do.

use serde::Serialize;

/// What this host can do, as far as the choice of a mechanism depends on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Abilities {
    /// Whether the kernel is Linux.
    pub linux: bool,
    /// Whether this is macOS, with its `sandbox-exec`.
    pub seatbelt: bool,
    /// Why a process could not be set up in namespaces of its own, if it could not.
    pub namespace_failure: Option<String>,
    /// Where it could not, why the broker that stands in for namespaces cannot work either, if it cannot.
    pub broker_failure: Option<String>,
    /// The version of Landlock's interface, or 0 without Landlock.
    pub landlock: u32,
    /// Whether seccomp filters work, and there is one for this architecture.
    pub seccomp: bool,
    /// Whether this process is root.
    pub root: bool,
}

impl Abilities {
    /// If this variable of the process holds a number, no newer version of Landlock's interface is used.
    /// It shows what an older kernel would hold.
    pub const MAX_LANDLOCK_VARIABLE: &str = "AGENTCORE_MAX_LANDLOCK_ABI";

    /// Whether the placement `os` can show a path somewhere else, as mounting a view over `.git` takes.
    pub fn relocates(&self) -> bool {
        self.linux && self.namespace_failure.is_none()
    }

    /// Whether the placement `os` can hide or protect a path inside a writable one.
    pub fn protects_inside_writable(&self) -> bool {
        self.relocates() || self.seatbelt
    }

    /// Finds out by really making the namespaces, in a child that runs no program. A success is remembered.
    pub async fn probe() -> Self {
        #[cfg(target_os = "linux")]
        return crate::linux::probe().await;
        #[cfg(not(target_os = "linux"))]
        Self::assumed()
    }

    /// What to try first. Namespaces are taken to work, unless this looks like a container, where they may be
    /// made and then fail at each launch.
    pub(crate) async fn likely() -> Self {
        #[cfg(target_os = "linux")]
        if crate::linux::is_proc_masked() {
            return Self::probe().await;
        }
        Self::assumed()
    }

    /// All that can be known with no child, taking namespaces to work.
    pub(crate) fn assumed() -> Self {
        #[cfg(target_os = "linux")]
        return crate::linux::assumed_abilities();
        #[cfg(not(target_os = "linux"))]
        Self {
            seatbelt: cfg!(target_os = "macos")
                && std::path::Path::new(crate::hosted::seatbelt::SANDBOX_EXEC).exists(),
            ..Self::default()
        }
    }

    /// Whether Landlock decides which sockets can be reached by path.
    pub(crate) fn guards_sockets(&self) -> bool {
        const LANDLOCK_WITH_SOCKETS: u32 = 9;
        self.landlock >= LANDLOCK_WITH_SOCKETS
    }
}
