//! The worker: a supervisor that keeps the socket and the archives, and for each connection a process of the
//! agent's user that serves it.
//!
//! The supervisor may be root, so it reads nothing that an agent or a client says, and enters the agent's
//! directories only without following links.

mod brief;
mod connection;
mod credentials;
mod premises;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use agentcore_acp::CancellationToken;
use agentcore_grants::Environment;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::Command;

pub use connection::serve_connection;

use self::brief::{Brief, Job};
use crate::archive::{Boot, Contents, Sealed};
use crate::team::Membership;
use crate::{Checked, Config, Error, Socket, install};

/// How long a connection has to end once it is told to. It cancels, waits and stops well within this.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);
/// What the serving process has in its own environment, which other processes of its user may be able to read.
const PROCESS_VARIABLES: [&str; 10] = [
    "PATH",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// A worker that has passed its checks and listens.
#[derive(Debug)]
pub struct Worker {
    harness: Checked,
    warnings: Vec<String>,
    launcher: Launcher,
    socket: Socket,
    boot: Boot,
}

/// Starts the process that serves a connection.
#[derive(Debug)]
struct Launcher {
    brief: Brief,
    identity: Option<(u32, u32)>,
    variables: Environment,
}

impl Worker {
    /// Checks the installation, prepares the directories, tries the grants as the agent's user, and listens.
    ///
    /// `helper` is the `agentcore` program, or one that answers `worker connection` and `worker filter` with
    /// [`serve_connection`] and [`filter_server`](crate::filter_server).
    pub async fn start(
        mut config: Config,
        host: &Environment,
        helper: PathBuf,
    ) -> Result<Self, Error> {
        let identity = config.identity()?;
        let harness = install::check(&config, host).await?;
        config.harness = harness.settings.clone();
        let team = config.team.as_ref().map(|team| Membership::of(team, &config, host, &helper));
        let mut team = team.transpose()?.unwrap_or_default();
        let mut credentials = credentials::among_variables(&config, host)?;
        credentials.append(&mut team.credentials);
        premises::create(&config)?;

        let mut contents = Contents::new(config.home(), &config.workspace);
        contents.harness = Some(format!("{} {}", harness.agent, harness.version));
        contents.credentials = credentials;
        let boot = Boot::begin(&config.state, contents, host)?;

        let warnings = std::mem::take(&mut team.warnings);
        let preparing = async {
            team.publish_instructions(&config.workspace)?;
            premises::hand_over(&config, identity)?;
            let (path, group) = (config.socket(), config.socket_group);
            let launcher = Launcher::new(config, host, team, helper, identity);
            launcher.rehearse().await?;
            Ok((launcher, Socket::bind(&path, group).await?))
        };
        match preparing.await {
            Ok((launcher, socket)) => Ok(Self { harness, warnings, launcher, socket, boot }),
            Err(error) => {
                boot.withdraw();
                Err(error)
            }
        }
    }

    /// The harness that it runs.
    pub fn harness(&self) -> &Checked {
        &self.harness
    }

    /// What it starts without.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Serves one connection at a time until `shutdown` is cancelled. Then it cancels the open prompt, waits for
    /// the agent to stop, and archives. `log` is told of each step.
    pub async fn run(
        self,
        shutdown: CancellationToken,
        log: impl Fn(&str),
    ) -> Result<Sealed, Error> {
        let Self { launcher, socket, boot, .. } = self;
        loop {
            match socket.accept(&shutdown).await {
                Ok(Some(client)) => {
                    log("a client connected");
                    match launcher.serve(client, &shutdown).await {
                        Ok(()) => log("the connection ended"),
                        Err(error) => log(&format!("the connection failed: {error}")),
                    }
                }
                Ok(None) => break,
                Err(error) => break log(&format!("no more clients can be taken: {error}")),
            }
        }
        drop(socket);
        log("archiving");
        let sealed = tokio::task::spawn_blocking(|| boot.seal()).await;
        Ok(sealed.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)
    }
}

impl Launcher {
    fn new(
        config: Config,
        host: &Environment,
        team: Membership,
        helper: PathBuf,
        identity: Option<(u32, u32)>,
    ) -> Self {
        let mut variables: Environment =
            host.iter().filter(|(name, _)| PROCESS_VARIABLES.contains(name)).collect();
        variables.set("HOME", config.home());
        if let Some(file) =
            config.harness.spare_authorities().filter(|_| host.get("SSL_CERT_FILE").is_none())
        {
            variables.set("SSL_CERT_FILE", file);
        }
        Self {
            brief: Brief::new(config, host, team, helper, identity.is_some()),
            identity,
            variables,
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.brief.helper());
        command
            .args(["worker", "connection"])
            .env_clear()
            .envs(self.variables.iter())
            .current_dir("/");
        // In a group of its own, a terminal's Ctrl-C reaches it only through us.
        command.stdin(Stdio::piped()).process_group(0).kill_on_drop(true);
        if let Some((uid, gid)) = self.identity {
            // This also drops the supplementary groups, which the process confirms.
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Has the agent's user check all that a session needs, so that a worker that could serve none does not start.
    async fn rehearse(&self) -> Result<(), Error> {
        let rehearsing = async {
            let mut child = self.command().stdout(Stdio::piped()).spawn()?;
            if let Some(mut input) = child.stdin.take() {
                input.write_all(&self.brief.line(Job::Rehearse)?).await?;
            }
            child.wait_with_output().await
        };
        let output = rehearsing.await.map_err(Error::at(self.brief.helper()))?;
        match serde_json::from_slice::<Result<(), (String, Option<String>)>>(&output.stdout) {
            Ok(verdict) => verdict.map_err(|(cause, remedy)| {
                Error::invalid(cause, remedy.unwrap_or_else(|| "correct the configuration".into()))
            }),
            Err(_) => Err(Error::invalid(
                format!("the serving process failed: {}", output.status),
                "see its error above",
            )),
        }
    }

    async fn serve(&self, client: UnixStream, shutdown: &CancellationToken) -> std::io::Result<()> {
        let mut child = self.command().stdout(OwnedFd::from(client.into_std()?)).spawn()?;
        // Its input is its lifeline: at the end of it, by our choice or our death, the process shuts down.
        let mut lifeline = child.stdin.take();
        if let Some(input) = &mut lifeline {
            input.write_all(&self.brief.line(Job::Serve)?).await?;
        }
        shutdown.run_until_cancelled(child.wait()).await;
        drop(lifeline);
        if tokio::time::timeout(SHUTDOWN_GRACE, child.wait()).await.is_err() {
            // Its sessions die with it.
            child.start_kill()?;
        }
        let status = child.wait().await?;
        if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
    }
}
