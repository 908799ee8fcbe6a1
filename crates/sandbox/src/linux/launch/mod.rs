//! The system calls of a launch. Whatever returns a [`Step`] runs in a child that shares our memory,
//! and so must not allocate, lock or panic.
#![expect(unsafe_code, reason = "confining a child before it executes needs raw system calls")]

pub(crate) mod bpf;
pub(crate) mod landlock;
#[path = "../../../inside/landlock.rs"]
mod landlock_calls;
mod mounts;
pub(crate) mod seccomp;
mod shared;
mod stranger;

use std::ffi::CString;
use std::sync::Arc;

use agentcore_procs::Command;
use agentcore_procs::linux::{Confinement, Context, Step};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

pub(super) use self::landlock::version as landlock_version;
pub(super) use self::mounts::FIND;
pub(crate) use self::mounts::make_private_nodes;
pub(super) use self::seccomp::is_available as has_seccomp;
pub(super) use self::shared::{Shared, try_namespaces};

use self::landlock::Ruleset;
use self::seccomp::Filter;
use super::plan::Plan;
use crate::Error;

/// The filter, for a container's first process to apply.
pub(crate) fn seccomp_program() -> Vec<u8> {
    let root = rustix::process::geteuid().is_root();
    Filter::new(&seccomp::Situation { root, group_is_exposed: false }).to_bytes()
}

/// All that one launch needs, ready for use in a child.
pub(super) struct Launch {
    shared: Arc<Shared>,
    plan: Arc<Plan>,
    trees: stranger::Trees,
    ruleset: Ruleset,
    filter: Filter,
    /// The path of a shared terminal.
    terminal: Option<CString>,
}

impl Launch {
    pub(super) fn new(
        command: &Command,
        shared: Arc<Shared>,
        plan: Arc<Plan>,
    ) -> Result<Self, Error> {
        mounts::make_private_nodes(&plan)?;
        let ruleset = Ruleset::new().map_err(|e| Error::setup("create a Landlock ruleset", e))?;
        command.open_streams().for_each(|stream| ruleset.allow_reopening(stream));
        let terminal = command.shared_terminal();
        let filter = Filter::new(&seccomp::Situation {
            root: rustix::process::geteuid().is_root(),
            group_is_exposed: terminal.is_some() && !ruleset.scopes_signals(),
        });
        let terminal = terminal.and_then(|fd| rustix::termios::ttyname(fd, Vec::new()).ok());
        Ok(Self { trees: stranger::Trees::new(&plan), shared, plan, ruleset, filter, terminal })
    }
}

// SAFETY: both methods only make system calls on what `Launch::new` prepared.
unsafe impl Confinement for Launch {
    fn join(&self) -> Step<'_> {
        self.trees.open(&self.plan);
        self.shared.join()
    }

    fn confine(&self) -> Step<'_> {
        mounts::enter(&self.plan, &self.trees, &self.ruleset, self.terminal.as_deref())?;
        drop_privileges().doing("drop privileges")?;
        self.ruleset.enforce().doing("apply Landlock")?;
        self.filter.install().doing("apply the seccomp filter")
    }
}

/// Takes all capabilities from this thread, for good.
pub(super) fn drop_privileges() -> rustix::io::Result<()> {
    // With these, user 0 asks for no capability back at `execve`. Without them, `no_new_privs` refuses it.
    if thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        let no_root = CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED;
        thread::set_capabilities_secure_bits(no_root)?;
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    thread::set_capabilities(None, sets)?;
    thread::set_no_new_privs(true)
}
