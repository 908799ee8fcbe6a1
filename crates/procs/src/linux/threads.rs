//! The two threads that all trees share. Each starts on first use and never exits.

use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, PoisonError};
use std::{io, mem, ptr, thread};

use tokio::sync::oneshot;

use crate::SpawnError;

type Job = Box<dyn FnOnce() + Send>;

/// A parent-death signal fires when the *thread* that made the child exits, so only this one makes children.
pub(super) static SPAWNER: Worker = Worker::new("procs-spawner");
/// Waits for the processes of dropped trees.
pub(super) static REAPER: Worker = Worker::new("procs-reaper");

pub(super) struct Worker {
    name: &'static str,
    jobs: Mutex<Option<Sender<Job>>>,
}

impl Worker {
    const fn new(name: &'static str) -> Self {
        Self { name, jobs: Mutex::new(None) }
    }

    pub(super) fn submit(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        let sender = match &mut *jobs {
            Some(sender) => sender,
            None => {
                let (sender, receiver) = mpsc::channel::<Job>();
                thread::Builder::new().name(self.name.into()).spawn(|| {
                    set_signal_mask(Mask::All);
                    receiver.into_iter().for_each(|job| job());
                })?;
                jobs.insert(sender)
            }
        };
        sender.send(Box::new(job)).map_err(|_| io::Error::other("its thread has panicked"))
    }
}

/// Runs `job` on the thread that makes children. That thread blocks every signal, so no handler of ours
/// can run in a child. If the future is dropped, so is the job's result.
pub async fn on_spawner<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, SpawnError> + Send + 'static,
) -> Result<T, SpawnError> {
    let (done, result) = oneshot::channel();
    let failed = |cause| SpawnError::setup("reach the spawner", cause);
    SPAWNER.submit(move || drop(done.send(job()))).map_err(failed)?;
    result.await.map_err(|closed| failed(io::Error::other(closed)))?
}

pub(super) enum Mask {
    All,
    Empty,
}

pub(super) fn set_signal_mask(mask: Mask) {
    // SAFETY: all zeroes is a valid signal set, and the calls get only a pointer to it.
    unsafe {
        let mut set = mem::zeroed();
        if matches!(mask, Mask::All) {
            libc::sigfillset(&mut set);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &set, ptr::null_mut());
    }
}
