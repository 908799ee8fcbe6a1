//! A running command and all that it started.

use std::io;
use std::process::ExitStatus;
use std::sync::Weak;
use std::time::Duration;

use crate::command::Pipes;
use crate::platform;

/// The end of a pipe from a command. It implements `AsyncRead`.
pub type PipeReader = tokio::net::unix::pipe::Receiver;
/// The end of a pipe to a command. It implements `AsyncWrite`, and dropping it closes it.
pub type PipeWriter = tokio::net::unix::pipe::Sender;

/// A request that a process can catch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGHUP`
    Hangup,
    /// `SIGINT`
    Interrupt,
    /// `SIGQUIT`
    Quit,
    /// `SIGTERM`
    Terminate,
}

impl Signal {
    pub(crate) fn raw(self) -> rustix::process::Signal {
        match self {
            Self::Hangup => rustix::process::Signal::HUP,
            Self::Interrupt => rustix::process::Signal::INT,
            Self::Quit => rustix::process::Signal::QUIT,
            Self::Terminate => rustix::process::Signal::TERM,
        }
    }
}

/// A running command and all that it started. Dropping it kills them all, and never blocks.
///
/// When the command exits the rest is killed, so its pipes reach their end without a call to [`wait`](Self::wait).
#[derive(Debug)]
pub struct Tree {
    /// Standard input, if it is piped.
    pub stdin: Option<PipeWriter>,
    /// Standard output, if it is piped.
    pub stdout: Option<PipeReader>,
    /// Standard error, if it is piped.
    pub stderr: Option<PipeReader>,
    scope: platform::Scope,
}

impl Tree {
    pub(crate) fn new(scope: platform::Scope, pipes: Pipes) -> Self {
        Self { stdin: pipes.stdin, stdout: pipes.stdout, stderr: pipes.stderr, scope }
    }

    /// The command's process id on the host.
    pub fn id(&self) -> u32 {
        self.scope.id()
    }

    /// Waits until the command has exited and all that it started is gone, and gives the command's status.
    ///
    /// It can be cancelled and called again.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.scope.wait().await
    }

    /// Signals the command, and its process group unless it shares our terminal. After its end this does nothing.
    pub fn signal(&self, signal: Signal) {
        self.scope.signal(signal.raw());
    }

    /// Kills the whole tree, without waiting for it.
    pub fn kill(&self) {
        self.killer().kill();
    }

    /// A handle with which another task or thread can kill the tree.
    pub fn killer(&self) -> Killer {
        Killer(self.scope.anchor())
    }

    /// Sends `SIGTERM`, kills whatever is left after `grace`, and waits.
    pub async fn stop(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        self.signal(Signal::Terminate);
        if let Ok(status) = tokio::time::timeout(grace, self.wait()).await {
            return status;
        }
        self.kill();
        self.wait().await
    }
}

/// Kills a [`Tree`] from elsewhere. It does not keep the tree alive.
#[derive(Debug, Clone)]
pub struct Killer(Weak<platform::Anchor>);

impl Killer {
    /// Kills the whole tree, if it still runs, without waiting for it.
    pub fn kill(&self) {
        if let Some(anchor) = self.0.upgrade() {
            anchor.kill();
        }
    }
}
