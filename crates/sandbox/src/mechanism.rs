//! Choosing what enforces a policy. The choice and its declaration are pure functions.

use agentcore_grants::{Access, Origin, Placement, Policy, Refusal, VcsLevel};
use serde::Serialize;

use crate::boxed::{self, unsupported};
use crate::hosted::{landlock, seatbelt};
use crate::{Abilities, Area, Declaration, Part, claude};

/// Before this version of Landlock, a confined process cannot move a file between directories.
const OLDEST_LANDLOCK: u32 = 2;
const OR_UNCONFINED: &str = "or run with nothing held back (--sandbox none)";

/// A way to enforce a placement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mechanism {
    /// Linux namespaces, with Landlock and seccomp on top.
    Namespaces,
    /// Landlock, seccomp and a broker, on a Linux host that gives no user namespaces.
    Landlock,
    /// The sandbox of macOS.
    Seatbelt,
    /// A Docker or Podman container.
    Container,
    /// A Docker Sandbox.
    Sbx,
    /// The agent's own sandbox.
    AgentsOwn,
    /// Nothing but ownership of the process tree.
    Unconfined,
}

/// Says whether this host can hold `policy`, and how. It writes nothing and runs no program.
pub async fn check(policy: &Policy) -> Result<Declaration, Refusal> {
    let host = match policy.placement() {
        Placement::Os => Abilities::probe().await,
        _ => Abilities::assumed(),
    };
    Ok(Mechanism::choose(policy, &host)?.declare(policy, &host))
}

impl Mechanism {
    /// The mechanism that holds all of `policy` on `host`.
    pub fn choose(policy: &Policy, host: &Abilities) -> Result<Self, Refusal> {
        let chosen = match policy.placement() {
            Placement::None => Ok(Self::Unconfined),
            Placement::Os => Self::of_the_host(policy, host),
            Placement::Container => {
                boxed::container_can_hold(policy, host).map(|()| Self::Container)
            }
            Placement::Sbx => Ok(Self::Sbx),
            Placement::Claude => claude::can_hold(policy).map(|()| Self::AgentsOwn),
            other => Err(unsupported(
                format!("the placement {other} needs a newer agentcore-sandbox"),
                "update that crate",
            )),
        };
        chosen.map_err(|refusal| refusal.for_profile(policy.profile()))
    }

    fn of_the_host(policy: &Policy, host: &Abilities) -> Result<Self, Refusal> {
        if host.seatbelt {
            return seatbelt::can_hold(policy).map(|()| Self::Seatbelt);
        }
        if !host.linux {
            return Err(unsupported(
                "the placement os needs Linux, or macOS with sandbox-exec",
                format!("use such a host, {OR_UNCONFINED}"),
            ));
        }
        require_own_devices(policy)?;
        match &host.namespace_failure {
            None => require_second_wall(host).map(|()| Self::Namespaces),
            Some(failure) => landlock::can_hold(policy, host, failure).map(|()| Self::Landlock),
        }
    }

    /// What it holds of `policy` on `host`.
    pub fn declare(self, policy: &Policy, host: &Abilities) -> Declaration {
        let (parts, limits) = match self {
            Self::Namespaces => (namespace_parts(policy, host), namespace_limits(policy, host)),
            Self::Landlock => (landlock::parts(host), landlock::limits(host)),
            Self::Seatbelt => (seatbelt::parts(), seatbelt::limits()),
            Self::Container => boxed::declare_container(policy, host),
            Self::Sbx => boxed::declare_sbx(policy),
            Self::AgentsOwn => claude::declare(policy),
            Self::Unconfined => {
                use Area::{Files, Lifetime, Network, Processes, SystemCalls, VersionControl};
                let open = [Files, VersionControl, Network, Processes, SystemCalls].map(Part::open);
                let keeper = Part::held(Lifetime, "a keeper process that adopts orphans");
                let limits = vec![
                    "The session can read the supervisor's environment and files, and so its keys.",
                    "A process survives if the session kills the keeper, starts it as another user, or has a service start it.",
                ];
                (open.into_iter().chain([keeper]).collect(), limits)
            }
        };
        let limits = limits.into_iter().map(str::to_owned).collect();
        Declaration { placement: policy.placement(), mechanism: self, parts, limits }
    }
}

fn require_second_wall(host: &Abilities) -> Result<(), Refusal> {
    if host.landlock < OLDEST_LANDLOCK || !host.seccomp {
        let missing = if host.seccomp { "Landlock version 2" } else { "a seccomp filter" };
        return Err(unsupported(
            format!("this host cannot apply {missing}"),
            format!(
                "use Linux 5.19 or later on x86-64 or arm64, with landlock in its lsm= list, {OR_UNCONFINED}"
            ),
        ));
    }
    Ok(())
}

fn require_own_devices(policy: &Policy) -> Result<(), Refusal> {
    let provided = policy.mounts().map(|mount| mount.target()).find(|target| {
        target.starts_with("/proc") || target.starts_with("/dev/pts") || *target == "/dev"
    });
    provided.map_or(Ok(()), |target| {
        Err(unsupported(
            format!("{target:?} cannot be granted or hidden: the sandbox has its own"),
            "remove that grant",
        ))
    })
}

fn namespace_parts(policy: &Policy, host: &Abilities) -> Vec<Part> {
    let vcs = match policy.vcs() {
        VcsLevel::None => "mounts that hide metadata and replace the programs",
        _ => "mounts that hide metadata or replace it with a private view",
    };
    vec![
        Part::held(Area::Files, format!("a mount namespace and Landlock (ABI {})", host.landlock)),
        Part::held(Area::VersionControl, vcs),
        Part::held(Area::Network, "a network namespace with only a loopback"),
        Part::held(Area::Processes, "user, PID and IPC namespaces"),
        Part::held(Area::SystemCalls, "a seccomp filter, and no capabilities"),
        Part::held(Area::Lifetime, "a PID namespace that ends with the supervisor"),
    ]
}

/// The limit on sockets in read-only mounts, and whether it applies.
pub(crate) fn socket_limit(policy: &Policy, host: &Abilities) -> (bool, &'static str) {
    // Landlock's rights reach down through mounts, and the session's /tmp is writable.
    let read_only_in_writable = policy.mounts().any(|mount| {
        let target = mount.target();
        (mount.access(), mount.origin()) == (Access::Read, Origin::Granted)
            && (target.starts_with("/tmp") || target.ancestors().any(|outer| policy.writes(outer)))
    });
    (
        !host.guards_sockets() || read_only_in_writable,
        "A socket in a read-only path can be reached if the check of the grants did not find it there.",
    )
}

fn namespace_limits(policy: &Policy, host: &Abilities) -> Vec<&'static str> {
    let masks = policy.mounts().any(|mount| {
        let hides = mount.access() == Access::Hidden && mount.origin() == Origin::Granted;
        hides && mount.target().parent().is_some_and(|parent| policy.reads(parent))
    });
    let limits = [
        (true, "Memory, processor time, disk space and the number of processes are not limited."),
        (
            masks,
            "If the host replaces a hidden path, the session is killed, and can read the new file until it is.",
        ),
        socket_limit(policy, host),
        (
            host.root,
            "The session is root, and reads root's own files in its grants; in system paths too, unless their file system takes an id map.",
        ),
    ];
    limits.into_iter().filter_map(|(applies, limit)| applies.then_some(limit)).collect()
}
