//! The placement `claude`: Claude Code's own sandbox.
//!
//! The agent holds its commands itself, as its backend's settings tell it to. Here it only gets an owner for its
//! process tree, and a declaration of how little that comes to.

use agentcore_grants::{Policy, Refusal, VcsLevel};

use crate::boxed::unsupported;
use crate::{Area, Part};

pub(crate) fn can_hold(policy: &Policy) -> Result<(), Refusal> {
    let remedy = "grant a whole host by name, or use the placement os (--sandbox os)";
    if let Some(port) = policy.network().host_ports().next() {
        let cause = format!("Claude Code's sandbox cannot open the host's port {port}");
        return Err(unsupported(cause, "use the placement os (--sandbox os)"));
    }
    let mut hosts = policy.network().hosts().iter().map(ToString::to_string);
    match hosts.find(|host| host == "*" || host.contains([':', '/'])) {
        Some(host) => Err(unsupported(
            format!("Claude Code's sandbox cannot hold the network to {host}"),
            remedy,
        )),
        None => Ok(()),
    }
}

pub(crate) fn declare(policy: &Policy) -> (Vec<Part>, Vec<&'static str>) {
    let parts = vec![
        Part::held(
            Area::Files,
            "Claude Code's sandbox for commands, and its permission rules for edits",
        ),
        Part::open(Area::VersionControl),
        Part::held(Area::Network, "Claude Code's proxy, for commands"),
        Part::open(Area::Processes),
        Part::open(Area::SystemCalls),
        Part::held(Area::Lifetime, "a keeper process that adopts orphans"),
    ];
    let limits = [
        (
            true,
            "The session reads all that the user can, other sessions' records and the supervisor's keys included.",
        ),
        (
            true,
            "Claude Code itself is not confined, and a managed or trusted project's settings can widen its sandbox.",
        ),
        (!policy.mcp_servers().is_empty(), "MCP servers run outside the sandbox."),
        (policy.vcs() == VcsLevel::None, "Version control commands are denied only by name."),
        (
            cfg!(target_os = "macos"),
            "Commands can reach the system's trust daemon, which is a way out.",
        ),
    ];
    (parts, limits.into_iter().filter_map(|(applies, limit)| applies.then_some(limit)).collect())
}
