//! The placement `claude`: Claude Code's own sandbox.
//!
//! The agent holds its commands itself, as its backend's settings tell it to. Here it only gets an owner for its
//! process tree, a temporary directory, and a declaration of how little that comes to.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use agentcore_grants::{Environment, Policy, Refusal, VcsLevel};
use agentcore_procs::Command;
use tempfile::TempDir;

use crate::boxed::{Client, unsupported};
use crate::{Area, Error, Part, Process};

/// What its sandbox runs on Linux, each with arguments that need as much of the host as a real command does.
const TRIALS: [(&str, &str); 2] = [
    ("bwrap", "--unshare-net --unshare-pid --ro-bind / / --dev /dev --proc /proc /bin/sh -c :"),
    ("socat", "-V"),
];

/// Its sandbox makes sockets in `TMPDIR`, and the session's own has too long a path for that.
#[derive(Debug)]
pub(crate) struct ShortTemp(Arc<TempDir>);

impl ShortTemp {
    pub(crate) fn new() -> Result<Self, Error> {
        let mut builder = tempfile::Builder::new();
        let made = builder
            .prefix("agentcore-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp");
        Ok(Self(made.map_err(|cause| Error::setup("make a directory in /tmp", cause))?.into()))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// The directory stays until the command has ended.
    pub(crate) async fn spawn(&self, command: Command) -> Result<Process, Error> {
        let directory = Arc::clone(&self.0);
        Ok(Process::new(command.spawn().await?, None).followed_by(async move { drop(directory) }))
    }
}

/// Tries the programs of its sandbox, on the `PATH` of `variables`. Claude Code itself finds out only at its first
/// command, and then goes on without commands.
pub(crate) async fn try_programs(
    variables: &Environment,
    session_writes: impl Fn(&Path) -> bool,
) -> Result<(), Refusal> {
    let refuse = |cause: String| {
        unsupported(
            format!("Claude Code's sandbox cannot start: {cause}"),
            "install bubblewrap and socat and allow user namespaces, or use the placement os (--sandbox os)",
        )
    };
    for (name, arguments) in TRIALS.into_iter().filter(|_| cfg!(target_os = "linux")) {
        let client = Client::find(name, variables)
            .ok_or_else(|| refuse(format!("there is no {name} on PATH")))?;
        if session_writes(client.program()) {
            return Err(refuse(format!("the session could replace {:?}", client.program())));
        }
        let tried = client.run(&format!("try {name}"), Client::BRIEF, arguments.split(' ')).await;
        tried.map_err(|error| refuse(error.to_string()))?;
    }
    Ok(())
}

pub(crate) async fn try_programs_for(policy: &Policy) -> Result<(), Refusal> {
    try_programs(policy.environment(), |program| policy.writes(program)).await
}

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
