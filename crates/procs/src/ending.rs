//! Asking a command to end, and learning how it did.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::process::{self, Pid, Signal};
use tokio::sync::oneshot;

/// A tree's status, which can be awaited any number of times.
#[derive(Debug)]
pub(crate) struct Ending {
    ended: oneshot::Receiver<io::Result<ExitStatus>>,
    status: Option<Result<ExitStatus, Arc<io::Error>>>,
}

impl Ending {
    pub(crate) fn new() -> (oneshot::Sender<io::Result<ExitStatus>>, Self) {
        let (done, ended) = oneshot::channel();
        (done, Self { ended, status: None })
    }

    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = match &self.status {
            Some(status) => status,
            None => {
                let stopped = |_| Err(io::Error::other("the runtime that started it has stopped"));
                let status = (&mut self.ended).await.unwrap_or_else(stopped);
                self.status.insert(status.map_err(Arc::new))
            }
        };
        status.clone().map_err(|error| io::Error::new(error.kind(), error))
    }
}

/// Signals a command that has not been reaped, with its group if it leads one.
pub(crate) fn signal_unreaped(command: Pid, leads_group: bool, signal: Signal) {
    let _ = match leads_group {
        true => process::kill_process_group(command, signal),
        false => process::kill_process(command, signal),
    };
}
