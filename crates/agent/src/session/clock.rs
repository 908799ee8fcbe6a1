//! The total and idle timeouts. Neither runs while the session waits for its caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::Instant;

/// Which limit has passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiry {
    Total,
    Idle,
}

/// What the session is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    /// The agent: both limits run.
    Agent,
    /// A caller who is slow to read events. The agent is held up, which is not its silence.
    Reader,
    /// A prompt or an approval: no limit runs.
    Caller,
}

/// The time that a run's finished attempts have used, shared between its supervisor and its caller.
#[derive(Debug, Clone, Default)]
pub(crate) struct TimeUsed(Arc<AtomicU64>);

impl TimeUsed {
    pub(super) fn add(&self, time: Duration) {
        self.0.fetch_add(u64::try_from(time.as_millis()).unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::Relaxed))
    }
}

#[derive(Debug)]
pub(crate) struct Clock {
    idle: Duration,
    total: Duration,
    /// When the session would have begun, had it never waited for its caller.
    counts_from: Instant,
    last_activity: Instant,
    waiting: Waiting,
    waiting_since: Instant,
}

impl Clock {
    pub(crate) fn new(began: Instant, total: Duration, idle: Duration) -> Self {
        // Far enough for any session, and near enough that sums of instants cannot overflow.
        const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
        Self {
            idle: idle.min(LONGEST),
            total: total.min(LONGEST),
            counts_from: began,
            last_activity: began,
            waiting: Waiting::Agent,
            waiting_since: began,
        }
    }

    pub(crate) fn touch(&mut self, now: Instant) {
        self.last_activity = now;
    }

    pub(crate) fn wait_for(&mut self, waiting: Waiting, now: Instant) {
        if waiting == self.waiting {
            return;
        }
        if self.waiting == Waiting::Caller {
            self.counts_from += now - self.waiting_since;
        }
        (self.waiting, self.waiting_since, self.last_activity) = (waiting, now, now);
    }

    /// How much of the total time has gone.
    pub(crate) fn used(&self, now: Instant) -> Duration {
        (if self.waiting == Waiting::Caller { self.waiting_since } else { now }) - self.counts_from
    }

    /// The limit that comes first, and when.
    pub(crate) fn next(&self) -> Option<(Expiry, Instant)> {
        let idle_deadline = self.last_activity + self.idle;
        let total_deadline = self.counts_from + self.total;
        match self.waiting {
            Waiting::Agent if idle_deadline < total_deadline => Some((Expiry::Idle, idle_deadline)),
            Waiting::Agent | Waiting::Reader => Some((Expiry::Total, total_deadline)),
            Waiting::Caller => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_agents_own_time_counts() {
        let began = Instant::now();
        let at = |seconds| began + Duration::from_secs(seconds);
        let mut clock = Clock::new(began, Duration::from_secs(100), Duration::from_secs(30));
        clock.touch(at(10));
        assert_eq!(clock.next(), Some((Expiry::Idle, at(40))));
        clock.wait_for(Waiting::Reader, at(20));
        assert_eq!(clock.next(), Some((Expiry::Total, at(100))));
        clock.wait_for(Waiting::Caller, at(80));
        assert_eq!((clock.next(), clock.used(at(500)).as_secs()), (None, 80));
        clock.wait_for(Waiting::Agent, at(1080));
        assert_eq!(clock.next(), Some((Expiry::Total, at(1100))));
        assert_eq!(clock.used(at(1090)).as_secs(), 90);
    }
}
