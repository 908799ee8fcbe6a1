//! The signals with which a user or a service manager asks us to stop.

use std::io;

use agentcore::procs::Signal;
use tokio::signal::unix::{self, SignalKind, signal};

pub(crate) struct StopSignals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// Under `nohup` there is none: catching it would undo what the user asked for.
    hangup: Option<unix::Signal>,
}

impl StopSignals {
    /// From here on these signals no longer end the process.
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!Signal::Hangup.is_ignored())
                .then(|| signal(SignalKind::hangup()))
                .transpose()?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::Interrupt,
            _ = self.terminate.recv() => Signal::Terminate,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::Hangup,
        }
    }
}
