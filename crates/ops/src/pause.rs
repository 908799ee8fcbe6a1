//! Leaving a provider alone while it has no capacity.

use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;

use crate::{later_by, lock};

/// A deadline before which no session should start, shared by all that use one account.
#[derive(Debug)]
pub struct CapacityPause {
    backoff: Duration,
    maximum: Duration,
    until: Mutex<Option<Timestamp>>,
}

/// The effect of [`CapacityPause::extend`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extension {
    /// The deadline now in force.
    pub until: Timestamp,
    /// Whether no pause was running before, which is the moment to tell someone.
    pub new_episode: bool,
}

/// The answer of [`CapacityPause::check`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PauseState {
    /// Sessions may start.
    Open,
    /// They should wait.
    Paused {
        /// The deadline.
        until: Timestamp,
    },
    /// Sessions may start again. Only the first check after the deadline gets this.
    Released,
}

impl CapacityPause {
    /// Pauses for `backoff` when the provider names no reset time, and for at most `maximum` when it does.
    pub fn new(backoff: Duration, maximum: Duration) -> Self {
        Self { backoff, maximum, until: Mutex::new(None) }
    }

    /// The deadline for a refusal seen `now`. A reset time that has passed counts as none.
    pub fn deadline(&self, now: Timestamp, resets_at: Option<Timestamp>) -> Timestamp {
        match resets_at.filter(|reset| *reset > now) {
            Some(reset) => reset.min(later_by(now, self.maximum)),
            None => later_by(now, self.backoff),
        }
    }

    /// Pauses until the [`deadline`](Self::deadline) of an ending `NoCapacity`, unless already paused for longer.
    pub fn extend(&self, now: Timestamp, resets_at: Option<Timestamp>) -> Extension {
        let deadline = self.deadline(now, resets_at);
        let mut current = lock(&self.until);
        let running = current.filter(|until| *until > now);
        let until = running.map_or(deadline, |until| until.max(deadline));
        *current = Some(until);
        Extension { until, new_episode: running.is_none() }
    }

    /// Whether sessions may start `now`.
    pub fn check(&self, now: Timestamp) -> PauseState {
        let mut current = lock(&self.until);
        match current.take_if(|until| *until <= now) {
            Some(_) => PauseState::Released,
            None => current.map_or(PauseState::Open, |until| PauseState::Paused { until }),
        }
    }
}
