//! A command that runs in a sandbox.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::process::ExitStatus;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use agentcore_procs::{Killer, PipeReader, PipeWriter, Signal, Tree};

/// What stands in for a version control program at the level `none`.
pub(crate) const VCS_STUB: &str = "#!/bin/sh
echo \"${0##*/}: version control is not granted to this session\" >&2
exit 126
";

/// A change on the host after which the policy no longer held, and for which the process was killed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "the host replaced or removed {path:?}, which was being kept from the session, so the session was killed"
)]
#[non_exhaustive]
pub struct Breach {
    /// The hidden or read-only path, or a directory on the way to it.
    pub path: PathBuf,
}

impl Breach {
    /// How to go on.
    pub fn remedy(&self) -> Option<String> {
        Some("run or resume it again; to change that path meanwhile, give the session a copy (--worktree)".into())
    }
}

/// What a mechanism keeps for as long as a process runs.
pub(crate) trait Escort: fmt::Debug + Send + Sync {
    fn breach(&self) -> Option<Breach>;
}

/// What is removed once the command has exited, such as its box. Dropping it has the same effect, with nobody waiting.
/// The lock only makes it `Sync`.
struct Aftermath(Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>);

impl fmt::Debug for Aftermath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Aftermath")
    }
}

/// A command in a sandbox, and all that it started. Dropping it kills them all, and never blocks.
#[derive(Debug)]
pub struct Process {
    /// Standard input, if it is piped.
    pub stdin: Option<PipeWriter>,
    /// Standard output, if it is piped.
    pub stdout: Option<PipeReader>,
    /// Standard error, if it is piped.
    pub stderr: Option<PipeReader>,
    tree: Tree,
    escort: Option<Box<dyn Escort>>,
    aftermath: Option<Aftermath>,
}

impl Process {
    pub(crate) fn new(mut tree: Tree, escort: Option<Box<dyn Escort>>) -> Self {
        let (stdin, stdout, stderr) = (tree.stdin.take(), tree.stdout.take(), tree.stderr.take());
        Self { stdin, stdout, stderr, tree, escort, aftermath: None }
    }

    pub(crate) fn followed_by(self, removal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { aftermath: Some(Aftermath(Mutex::new(Box::pin(removal)))), ..self }
    }

    /// The command's process id on the host. For a box, that of the engine's client.
    pub fn id(&self) -> u32 {
        self.tree.id()
    }

    /// See [`Tree::wait`]. If the command was killed, [`breach`](Self::breach) may say why.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.tree.wait().await;
        if let Some(Aftermath(removal)) = &mut self.aftermath {
            removal.get_mut().unwrap_or_else(PoisonError::into_inner).await;
        }
        self.aftermath = None;
        status
    }

    /// See [`Tree::signal`].
    pub fn signal(&self, signal: Signal) {
        self.tree.signal(signal);
    }

    /// See [`Tree::kill`].
    pub fn kill(&self) {
        self.tree.kill();
    }

    /// See [`Tree::killer`].
    pub fn killer(&self) -> Killer {
        self.tree.killer()
    }

    /// See [`Tree::stop`].
    pub async fn stop(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        self.tree.stop(grace).await?;
        self.wait().await
    }

    /// The reason, if the sandbox itself killed the process.
    pub fn breach(&self) -> Option<Breach> {
        self.escort.as_ref()?.breach()
    }
}
