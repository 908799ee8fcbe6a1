//! Waking a scheduling loop between its ticks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;
use tokio::time::Interval;
use tokio_util::sync::CancellationToken;

use crate::Cancelled;

/// One loop's signal that there may be work. Anyone may hold a clone; only that loop waits on it.
#[derive(Debug, Clone, Default)]
pub struct Wake(Arc<Signal>);

/// What a loop should do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pass {
    /// A signal came: look at what is cheap to look at.
    Light,
    /// The tick came: look at everything.
    Full,
}

#[derive(Debug, Default)]
struct Signal {
    pending: AtomicBool,
    raised: Notify,
}

impl Wake {
    /// A signal that is not pending.
    pub fn new() -> Self {
        Self::default()
    }

    /// Wakes the loop, without waiting. Signals merge into one until it is consumed.
    pub fn signal(&self) {
        self.0.pending.store(true, Ordering::SeqCst);
        self.0.raised.notify_one();
    }

    /// Consumes the pending signal, as before a full pass, and says whether there was one.
    pub fn drain(&self) -> bool {
        self.0.pending.swap(false, Ordering::SeqCst)
    }

    /// Waits for the loop's next reason to act. Signals never move the schedule of `ticks`.
    ///
    /// Cancellation beats a tick, and a tick beats and consumes a signal. A signal that comes
    /// during a pass stays pending, since that pass may have missed the work.
    pub async fn wait(
        &self,
        ticks: &mut Interval,
        cancel: &CancellationToken,
    ) -> Result<Pass, Cancelled> {
        // Passes that keep signalling must not keep the runtime from firing the tick's timer.
        tokio::task::yield_now().await;
        tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Cancelled),
            _ = ticks.tick() => {
                self.drain();
                Ok(Pass::Full)
            }
            () = self.consume() => Ok(Pass::Light),
        }
    }

    async fn consume(&self) {
        while !self.drain() {
            self.0.raised.notified().await;
        }
    }
}
