//! A process that is not our child.

use std::io;
use std::time::Duration;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use crate::{Signal, platform};

const POLL: Duration = Duration::from_millis(10);
/// A killed process that is still there after this is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// One process, known by its id and the moment it started, so that a later one with the same id is never taken for it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pid: u32,
    started: String,
}

impl Identity {
    /// The live process that has this id now.
    pub fn of(pid: u32) -> Option<Self> {
        Some(Self { pid, started: platform::birth(raw(pid)?)? })
    }

    /// Its id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Whether that same process still runs.
    pub fn is_running(&self) -> bool {
        Self::of(self.pid).as_ref() == Some(self)
    }

    /// Signals it, and its process group if it leads one. That it has already gone is no error.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        self.send(signal.raw())
    }

    /// Sends `SIGTERM`, and `SIGKILL` after `grace`, and waits until it has gone.
    pub async fn stop(&self, grace: Duration) -> io::Result<()> {
        self.signal(Signal::Terminate)?;
        self.kill_after(grace).await
    }

    pub(crate) async fn kill_after(&self, grace: Duration) -> io::Result<()> {
        if tokio::time::timeout(grace, self.exit()).await.is_err() {
            self.send(rustix::process::Signal::KILL)?;
        }
        tokio::time::timeout(KILL_TIMEOUT, self.exit()).await.map_err(|_| {
            io::Error::new(
                io::ErrorKind::TimedOut,
                format!("process {} outlives SIGKILL", self.pid),
            )
        })
    }

    async fn exit(&self) {
        while self.is_running() {
            tokio::time::sleep(POLL).await;
        }
    }

    fn send(&self, signal: rustix::process::Signal) -> io::Result<()> {
        // To `kill`, the group of process 1 means every process.
        let pid = raw(self.pid).filter(|pid| !pid.is_init());
        pid.map_or(Ok(()), |pid| platform::signal_if(pid, signal, || self.is_running()))
    }
}

fn raw(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}
