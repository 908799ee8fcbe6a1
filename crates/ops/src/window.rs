//! A limit on what all work may cost in a trailing stretch of time.

use std::time::Duration;

use agentcore_types::Usd;
use jiff::Timestamp;

use crate::{Ledger, LedgerError, Spend, earlier_by};

/// A limit such as $200 in any 24 hours. It keeps no state: pass the last answer back in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RollingWindow {
    length: Duration,
    limit: Option<Usd>,
    resume_percent: u8,
}

/// Where spend stands against a [`RollingWindow`], and whether that has just changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WindowState {
    /// Below the limit, as before. Start from this.
    #[default]
    Open,
    /// The limit has just been reached.
    Crossed,
    /// It was reached earlier, and spend has not yet fallen far enough.
    Reached,
    /// Spend has just fallen far enough, or the limit was lifted.
    Released,
}

impl WindowState {
    /// Whether new work should wait.
    pub fn is_reached(self) -> bool {
        matches!(self, Self::Crossed | Self::Reached)
    }
}

/// The answer of a [`RollingWindow`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct WindowStatus {
    /// What to act on, and to pass to the next check.
    pub state: WindowState,
    /// What the window holds. Sessions of unknown cost add nothing to it.
    pub spend: Spend,
    /// Once reached, the window opens again below this. `None` without a limit.
    pub resume_below: Option<Usd>,
}

/// A share of the limit at which a window would never release, or would flap.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a budget window cannot resume at {0}% of its limit")]
pub struct InvalidResumePercent(u8);

impl InvalidResumePercent {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        Some("choose a percentage from 1 to 100".to_owned())
    }
}

impl RollingWindow {
    /// A window that opens again as soon as spend is below `limit`. Without one, it never closes.
    pub fn new(length: Duration, limit: Option<Usd>) -> Self {
        Self { length, limit, resume_percent: 100 }
    }

    /// Stays closed until spend is below this share of the limit, so that work resumes with room.
    pub fn resume_at_percent(self, percent: u8) -> Result<Self, InvalidResumePercent> {
        match percent {
            1..=100 => Ok(Self { resume_percent: percent, ..self }),
            _ => Err(InvalidResumePercent(percent)),
        }
    }

    /// Sums the window that ends `now`, its first instant included, and judges it.
    pub fn check(
        &self,
        ledger: &Ledger,
        now: Timestamp,
        previous: WindowState,
    ) -> Result<WindowStatus, LedgerError> {
        Ok(self.judge(ledger.spend(earlier_by(now, self.length), None)?, previous))
    }

    /// Judges a sum that the caller has made.
    pub fn judge(&self, spend: Spend, previous: WindowState) -> WindowStatus {
        let resume_below = self.limit.map(|limit| self.resume_share_of(limit));
        let threshold = if previous.is_reached() { resume_below } else { self.limit };
        let reached = threshold.is_some_and(|threshold| spend.cost_usd >= threshold);
        let state = match (previous.is_reached(), reached) {
            (false, false) => WindowState::Open,
            (false, true) => WindowState::Crossed,
            (true, true) => WindowState::Reached,
            (true, false) => WindowState::Released,
        };
        WindowStatus { state, spend, resume_below }
    }

    /// Rounded up, since nothing is ever below zero.
    fn resume_share_of(&self, limit: Usd) -> Usd {
        let share = (u128::from(limit.nanos()) * u128::from(self.resume_percent)).div_ceil(100);
        u64::try_from(share).map_or(limit, Usd::from_nanos)
    }
}
