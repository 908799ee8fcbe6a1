//! When to try a failed request again.

use std::time::Duration;

use crate::ModelError;

/// A retry policy: exponential delays with jitter, unless the server names the delay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    /// How many attempts to make, counting the first.
    pub attempts: u32,
    /// The delay after the first failure. It doubles each time.
    pub initial: Duration,
    /// The longest delay that doubling reaches.
    pub max: Duration,
    /// The longest delay asked by a server that is waited for; a longer one is reported instead.
    pub max_retry_after: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            attempts: 4,
            initial: Duration::from_millis(500),
            max: Duration::from_secs(8),
            max_retry_after: Duration::from_secs(60),
        }
    }
}

impl Backoff {
    /// How long to wait after `attempt` (from 1) failed with `error`, or `None` to give up.
    pub fn next_delay(&self, attempt: u32, error: &ModelError) -> Option<Duration> {
        if !error.retryable || attempt >= self.attempts {
            return None;
        }
        match error.retry_after {
            Some(asked) => (asked <= self.max_retry_after).then_some(asked),
            None => Some(self.delay(attempt)),
        }
    }

    /// The delay after `attempt` (from 1), less up to a quarter so that clients spread out.
    pub fn delay(&self, attempt: u32) -> Duration {
        let doubled = self.initial.saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1)));
        let full = doubled.min(self.max);
        full - full.mul_f64(fastrand::f64() / 4.0)
    }
}
