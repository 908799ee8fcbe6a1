//! What a container and a Docker Sandbox can hold, and say that they hold.

use agentcore_grants::{Access, Origin, Policy, Refusal, VcsLevel};

use super::unsupported;
use crate::mechanism::socket_limit;
use crate::{Abilities, Area, Part};

type Declared = (Vec<Part>, Vec<&'static str>);

pub(crate) fn container_can_hold(policy: &Policy, host: &Abilities) -> Result<(), Refusal> {
    if !host.linux || !host.seccomp {
        return Err(unsupported(
            "the placement container needs a Linux host on x86-64 or arm64, whose sockets a container can reach",
            "use the placement os or sbx (--sandbox sbx)",
        ));
    }
    let provided = policy.mounts().map(|mount| mount.target()).find(|target| {
        ["/proc", "/sys", "/dev/pts", "/.agentcore"].iter().any(|own| target.starts_with(own))
            || *target == "/dev"
    });
    provided.map_or(Ok(()), |target| {
        let cause = format!("{target:?} cannot be granted or hidden: a container has its own");
        Err(unsupported(cause, "remove that grant"))
    })
}

pub(crate) fn declare_container(policy: &Policy, host: &Abilities) -> Declared {
    let vcs = match policy.vcs() {
        VcsLevel::None => "mounts that hide metadata and replace the image's programs",
        _ => "mounts that hide metadata or replace it with a private view",
    };
    let parts = vec![
        Part::held(Area::Files, "a container's mounts, over a read-only image"),
        Part::held(Area::VersionControl, vcs),
        Part::held(Area::Network, "a container with only a loopback, and a relay to the gateway"),
        Part::held(Area::Processes, "the container's PID and IPC namespaces"),
        Part::held(Area::SystemCalls, "the engine's seccomp filter and ours, and no capabilities"),
        Part::held(
            Area::Lifetime,
            "a first process that ends with the supervisor, and a process that removes the container",
        ),
    ];
    let hides =
        policy.mounts().any(|m| m.access() == Access::Hidden && m.origin() == Origin::Granted);
    let options = policy.box_options();
    let limits = [
        (
            true,
            "The image is trusted, and the session can read and run all of it. Disk space is not limited.",
        ),
        (
            options.container_use.is_some(),
            "The image is built first, by the repository's commands, with the engine's whole network.",
        ),
        (options.cpus.is_none(), "Processor time is not limited."),
        (options.memory.is_none(), "Memory is not limited."),
        (
            hides,
            "If the host replaces a hidden path, the session is killed, and can read the new file until it is.",
        ),
        socket_limit(policy, host),
    ];
    (parts, applying(limits))
}

pub(crate) fn declare_sbx(policy: &Policy) -> Declared {
    let parts = vec![
        Part::held(Area::Files, "a virtual machine that mounts only the granted directories"),
        Part::open(Area::VersionControl),
        Part::open(Area::Network),
        Part::held(Area::Processes, "the virtual machine"),
        Part::held(Area::SystemCalls, "the virtual machine's own kernel"),
        Part::held(Area::Lifetime, "a process that removes the virtual machine"),
    ];
    let limits = [
        (
            true,
            "The session has sudo in its machine, and reaches whatever this host's sbx policy allows.",
        ),
        (
            true,
            "Secrets stored in the sbx proxy cannot be withheld, and what they buy is not metered.",
        ),
        (
            policy.vcs() == VcsLevel::None,
            "Version control programs are shadowed on PATH, and still run by path.",
        ),
        (
            policy.dagger_engine().is_some(),
            "The Dagger engine amounts to root on its host, and its relay is open to local processes.",
        ),
    ];
    (parts, applying(limits))
}

fn applying(limits: impl IntoIterator<Item = (bool, &'static str)>) -> Vec<&'static str> {
    limits.into_iter().filter_map(|(applies, limit)| applies.then_some(limit)).collect()
}
