//! A bounded pool for completions, which keeps Docker Sandboxes warm between them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

use agentcore_grants::{Refusal, RefusalKind};
use agentcore_sandbox::Slot;
use agentcore_types::{Ending, Placement, Profile, Report};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::store::{self, SessionDir};
use crate::{Error, Request, Runner, runner};

const WORKDIR: &str = "empty";

/// Runs [completions](Request::completion) of one profile, a bounded number at a time.
///
/// In the placement `sbx`, where starting a machine takes longer than most answers, each place in the pool keeps its
/// Docker Sandbox. It is made when first needed, and replaced after a turn that did not come to an end of its own.
#[derive(Debug)]
pub struct Completer {
    runner: Runner,
    profile: Profile,
    size: u16,
    turns: Semaphore,
    idle: Mutex<Vec<Warm>>,
    closing: CancellationToken,
}

#[derive(Debug)]
struct Warm {
    slot: Arc<Slot>,
    _directory: SessionDir,
}

impl Runner {
    /// A pool of `size` places, and at least one. It starts nothing yet.
    pub fn completer(&self, profile: Profile, size: u16) -> Completer {
        let (runner, size) = (self.clone(), size.max(1));
        let (turns, idle) = (Semaphore::new(size.into()), Mutex::default());
        Completer { runner, profile, size, turns, idle, closing: CancellationToken::new() }
    }
}

impl Completer {
    /// Answers `prompt`. The wait for a place counts towards the profile's timeout.
    pub async fn complete(&self, system_prompt: &str, prompt: &str) -> Result<Report, Error> {
        self.complete_with(system_prompt, prompt, |request| request).await
    }

    /// As [`complete`](Self::complete), with a change to the request, such as a schema or a cost cap.
    pub async fn complete_with(
        &self,
        system_prompt: &str,
        prompt: &str,
        adjust: impl FnOnce(Request) -> Request,
    ) -> Result<Report, Error> {
        let began = Instant::now();
        let timeout = self.profile.timeout.unwrap_or(Request::COMPLETION_TIMEOUT);
        let _turn = tokio::select! {
            biased;
            () = self.closing.cancelled() => return Err(closed()),
            turn = self.turns.acquire() => turn.map_err(|_| closed())?,
            () = tokio::time::sleep(timeout) => return Err(Error::Busy(timeout)),
        };
        let mut profile = self.profile.clone();
        profile.timeout =
            Some(timeout.saturating_sub(began.elapsed()).max(Duration::from_millis(1)));
        if profile.placement != Placement::Sbx {
            let request =
                Request::completion([profile], self.runner.store(), system_prompt, prompt)?;
            return self.runner.run(adjust(request)).await;
        }

        let warm = self.idle().pop();
        let warm = warm.map_or_else(|| self.new_place(), Ok)?;
        let outcome = async {
            let workdir = warm.slot.readable().join(WORKDIR);
            let mut request =
                adjust(Request::completion_in([profile], workdir, system_prompt, prompt)?);
            request.slot = Some(Arc::clone(&warm.slot));
            self.runner.run(request).await
        };
        let outcome = outcome.await;
        // Where the turn was cut short, its processes may still be running in the machine.
        let has_closed = outcome
            .as_ref()
            .is_ok_and(|report| matches!(report.ending, Ending::Completed | Ending::Failed { .. }));
        let slot = Arc::clone(&warm.slot);
        if has_closed && runner::blocking(move || clear(&slot)).await.is_ok() {
            self.idle().push(warm);
        } else {
            warm.slot.discard().await;
        }
        outcome.map(|mut report| {
            report.resumable = false;
            report
        })
    }

    /// Refuses waiting and later calls, waits for running ones, and removes every sandbox. It can be called again.
    pub async fn close(&self) {
        self.closing.cancel();
        let _all = self.turns.acquire_many(self.size.into()).await;
        let idle = std::mem::take(&mut *self.idle());
        futures::future::join_all(idle.iter().map(|warm| warm.slot.discard())).await;
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Warm>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn new_place(&self) -> Result<Warm, Error> {
        let directory = self.runner.store().create("completer")?;
        let slot = Slot::new(directory.path())?;
        store::create_private_dir(&slot.readable().join(WORKDIR))?;
        Ok(Warm { slot: slot.into(), _directory: directory })
    }
}

fn closed() -> Error {
    Refusal::new(RefusalKind::Released, "the completer has been closed", "make another").into()
}

/// Removes what a call left, so that the next finds nothing of it.
fn clear(slot: &Slot) -> io::Result<()> {
    for entry in fs::read_dir(slot.readable())?.chain(fs::read_dir(slot.writable())?) {
        let path = entry?.path();
        if path != slot.readable().join(WORKDIR) {
            fs::remove_dir_all(path)?;
        }
    }
    Ok(())
}
