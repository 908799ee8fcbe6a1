//! Building blocks for a loop that schedules agent sessions.
//!
//! They poll nothing, log nothing and escalate nothing: limits and the time are passed in, and the
//! caller acts on the answer. Those with state can be shared between threads.
//!
//! | Question | Answer |
//! |---|---|
//! | Is this session worth running again, and with what? | [`FailureClass`], [`RetryPolicy`], [`select_fallback`] |
//! | What have we spent, and is it too much? | [`Ledger`], [`Spend`], [`RollingWindow`], [`Streaks`] |
//! | How long do we leave the provider alone? | [`CapacityPause`] |
//! | Which of our own operations keep failing? | [`Degraded`] |
//! | What is going on? | [`Bus`] |
//! | Whose turn is it? | [`Pool`], [`Wake`] |
//!
//! ```
//! use agentcore_ops::{Entry, FailureClass, Ledger};
//! use agentcore_types::{Ending, Report, Usd};
//! use jiff::Timestamp;
//!
//! # let dir = tempfile::tempdir()?;
//! let mut report = Report::new("s1", "codex", Ending::Timeout, Timestamp::now());
//! report.cost_usd = Some(Usd::from_cents(120));
//!
//! let ledger = Ledger::new(dir.path());
//! ledger.append(&Entry::from(&report))?;
//! let spend = ledger.spend(Timestamp::MIN, None)?;
//!
//! assert!(FailureClass::of(&report).is_retryable());
//! assert!(spend.is_over(Usd::from_cents(100)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bus;
mod degraded;
mod fallback;
mod ledger;
mod pause;
mod pool;
mod retry;
mod spend;
mod streaks;
mod wake;
mod window;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

pub use bus::{Bus, Delivery, Subscription};
pub use degraded::{Degraded, FailureStreak, Recorded};
pub use fallback::{Selected, select_fallback};
pub use ledger::{Appended, Entry, LEDGER_VERSION, Ledger, LedgerError};
pub use pause::{CapacityPause, Extension, PauseState};
pub use pool::{InvalidClaim, Member, Pool, PoolStatus, Slots};
pub use retry::{Cancelled, FailureClass, Retry, RetryPolicy, sleep};
pub use spend::{GroupBy, Spend};
pub use streaks::Streaks;
pub use wake::{Pass, Wake};
pub use window::{InvalidResumePercent, RollingWindow, WindowState, WindowStatus};

/// No update under these locks can panic halfway, so a poisoned one still guards valid state.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn later_by(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

fn earlier_by(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_sub(duration).unwrap_or(Timestamp::MIN)
}
