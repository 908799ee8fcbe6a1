//! What Landlock and the broker can hold where there are no user namespaces.

use agentcore_grants::{Access, Mount, Origin, Policy, Refusal, RefusalKind};

use crate::{Abilities, Area, Part};

/// The first version that has rules for TCP.
const OLDEST: u32 = 4;
/// From this version, Landlock keeps signals in.
const WITH_SIGNALS: u32 = 6;
const ALLOW_NAMESPACES: &str = "allow user namespaces (on Ubuntu, install the AppArmor profile that `agentcore doctor` \
    prints, or set kernel.apparmor_restrict_unprivileged_userns=0; elsewhere, set user.max_user_namespaces above 0; \
    in a container, use no seccomp profile and an unmasked /proc)";

fn is_metadata(mount: &Mount) -> bool {
    [".git", ".jj"].iter().any(|name| mount.target().ends_with(name))
}

fn unsupported(cause: String, remedy: String) -> Result<(), Refusal> {
    Err(Refusal::new(RefusalKind::Unsupported, cause, remedy))
}

/// `failure` is why `host` has no namespaces.
pub(crate) fn can_hold(policy: &Policy, host: &Abilities, failure: &str) -> Result<(), Refusal> {
    let too_old = (host.landlock < OLDEST || !host.seccomp)
        .then_some("that takes seccomp and Landlock ABI 4 (Linux 6.7)");
    if let Some(obstacle) = too_old.or(host.broker_failure.as_deref()) {
        let for_broker = match too_old {
            Some(_) => "",
            None => "allow pidfd_getfd (in Docker, --cap-add SYS_PTRACE), or ",
        };
        return unsupported(
            format!("this host gives no namespaces ({failure}), and cannot do without: {obstacle}"),
            format!(
                "{for_broker}{ALLOW_NAMESPACES}, or run with nothing held back (--sandbox none)"
            ),
        );
    }

    let writable = || policy.mounts().filter(|mount| mount.access() == Access::Write);
    let mut exceptions: Vec<_> = (policy.mounts())
        .filter(|mount| mount.access() < Access::Write)
        .filter_map(|inner| {
            Some((inner, writable().find(|outer| inner.target().starts_with(outer.target()))?))
        })
        .collect();
    // Metadata comes first, as its remedy is likely to cure the rest.
    exceptions.sort_by_key(|(inner, _)| !is_metadata(inner));
    if let Some((inner, outer)) = exceptions.first() {
        let without = match inner.origin() {
            Origin::Granted if !is_metadata(inner) => {
                "move it out or stop withholding it, work in a copy that lacks it (--worktree)"
            }
            _ => "work in a copy (--worktree)",
        };
        return unsupported(
            format!(
                "without user namespaces, this host cannot protect {:?} inside the writable {:?}",
                inner.target(),
                outer.target()
            ),
            format!("{without}, or {ALLOW_NAMESPACES}"),
        );
    }
    if writable().any(|mount| mount.target().parent().is_none()) {
        return unsupported(
            "without user namespaces, this host cannot keep /dev and /proc out of a writable `/`"
                .into(),
            format!("grant narrower paths, or {ALLOW_NAMESPACES}"),
        );
    }
    super::require_in_place(policy, "a host without user namespaces", ALLOW_NAMESPACES)
}

pub(crate) fn parts(host: &Abilities) -> Vec<Part> {
    let files =
        format!("Landlock (ABI {}), and a broker for modes, owners and times", host.landlock);
    vec![
        Part::held(Area::Files, files),
        Part::held(Area::VersionControl, "Landlock, with a private git directory beside the work"),
        Part::held(Area::Network, "a broker that makes each connection, on loopback alone"),
        Part::held(Area::Processes, "Landlock, and a broker for signals, limits and priorities"),
        Part::held(Area::SystemCalls, "seccomp filters, and no capabilities"),
        Part::held(Area::Lifetime, "a keeper process that adopts orphans"),
    ]
}

pub(crate) fn limits(host: &Abilities) -> Vec<&'static str> {
    let limits = [
        (true, "Memory, processor time, disk space and the number of processes are not limited."),
        (true, "The session can learn the names, sizes and times of files that it cannot read."),
        (
            true,
            "The session can list the host's processes, with their arguments, and its connections.",
        ),
        (
            true,
            "Other programs on this host can reach the session's gateway and servers on loopback.",
        ),
        (
            true,
            "The session has no /tmp, /dev/shm, UDP, abstract sockets or System V IPC; $TMPDIR works.",
        ),
        (true, "A process survives, still confined, if the keeper is killed from outside."),
        (
            host.landlock < WITH_SIGNALS,
            "A signal can reach a process of the host that takes over an id while the broker checks it.",
        ),
        (host.root, "The session is root, and reads root's own files in its grants and in /proc."),
    ];
    limits.into_iter().filter_map(|(applies, limit)| applies.then_some(limit)).collect()
}
