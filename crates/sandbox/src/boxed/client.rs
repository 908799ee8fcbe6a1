//! Running `docker`, `podman` or `sbx`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agentcore_grants::Environment;
use agentcore_procs::Command;

use crate::Error;

/// What a client needs to find its settings, its daemon and its registries. It gets no other variable, and so no key.
const VARIABLES: [&str; 12] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "HOME",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "PATH",
    "REGISTRY_AUTH_FILE",
    "SSH_AUTH_SOCK",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TMPDIR",
    "USER",
];
const PREFIXES: [&str; 5] = ["CONTAINER_", "CONTAINERS_", "DOCKER_", "SBX_", "XDG_"];
/// How much of a failed command's last words an error quotes.
const QUOTED_LINES: usize = 12;

#[derive(Debug, Clone)]
pub(crate) struct Client {
    program: PathBuf,
    environment: Environment,
}

impl Client {
    /// For a command that only asks or tells something.
    pub(crate) const BRIEF: Duration = Duration::from_secs(60);
    /// For one that may download or build.
    pub(crate) const LONG: Duration = Duration::from_secs(30 * 60);

    /// Seeks `name` on the host's `PATH`, less its relative entries, which would lead into the project.
    pub(crate) fn find(name: &str, host: &Environment) -> Option<Self> {
        let runs = |file: &PathBuf| {
            file.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0)
        };
        let directories = std::env::split_paths(host.get("PATH").unwrap_or_default());
        let program =
            directories.map(|dir| dir.join(name)).filter(|p| p.is_absolute()).find(runs)?;
        let is_needed = |name: String| {
            VARIABLES.contains(&name.as_str()) || PREFIXES.iter().any(|p| name.starts_with(p))
        };
        let environment = host.iter().filter(|(name, _)| is_needed(name.to_ascii_uppercase()));
        Some(Self { program, environment: environment.collect() })
    }

    pub(crate) fn program(&self) -> &Path {
        &self.program
    }

    /// A command of `program` with the client's variables. What it leaves running, such as a daemon, is not ours to end.
    pub(crate) fn beside(&self, program: impl AsRef<OsStr>) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command.env_clear().envs(self.environment.iter()).current_dir("/").stdin(Stdio::null());
        command
    }

    /// The client as the process that stands for `inner`, with its streams.
    pub(crate) fn in_place_of(&self, inner: Command, args: Vec<OsString>) -> Command {
        inner
            .with_only_streams(&self.program)
            .args(args)
            .envs(self.environment.iter())
            .current_dir("/")
    }

    /// Runs it to its end in order to do `action`, and gives what it printed.
    pub(crate) async fn run(
        &self,
        action: &str,
        patience: Duration,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String, Error> {
        let mut command = self.beside(&self.program);
        let running = command.args(args).kill_on_drop(true).output();
        let output = tokio::time::timeout(patience, running).await.unwrap_or_else(|_| {
            let cause = format!("{} gave no answer in {patience:?}", self.program.display());
            Err(io::Error::new(io::ErrorKind::TimedOut, cause))
        });
        let output = output.map_err(|cause| Error::setup(action, cause))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        Err(self.failure(action, output.status, &[output.stdout, output.stderr].concat()))
    }

    pub(crate) fn failure(
        &self,
        action: &str,
        status: std::process::ExitStatus,
        said: &[u8],
    ) -> Error {
        let said = String::from_utf8_lossy(said);
        let lines: Vec<_> = said.trim().lines().collect();
        let last = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
        let summary = format!("{} failed ({status})", self.program.display());
        Error::setup(action, io::Error::other([&[summary.as_str()], last].concat().join("\n")))
    }
}
