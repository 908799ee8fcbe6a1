//! When to stop asking a service that is failing. The caller supplies the time.

use std::time::{Duration, SystemTime};

use crate::Error;

const FIRST: Duration = Duration::from_secs(30);
const LONGEST: Duration = Duration::from_secs(15 * 60);
const FAILURES_TO_START: u32 = 3;

#[derive(Debug, Default)]
pub(crate) struct Cooldown {
    failures: u32,
    episodes: u32,
    until: Option<SystemTime>,
}

impl Cooldown {
    /// The end of the cool-down, if one is running.
    pub(crate) fn until(&self, now: SystemTime) -> Option<SystemTime> {
        self.until.filter(|until| *until > now)
    }

    pub(crate) fn succeeded(&mut self) {
        self.failures = 0;
        self.episodes = 0;
    }

    pub(crate) fn failed(&mut self, error: &Error, now: SystemTime) {
        if let Error::RateLimited { retry_after, .. } = error {
            self.start(*retry_after, now);
        } else if error.is_transient() {
            self.failures += 1;
            if self.failures >= FAILURES_TO_START {
                self.start(None, now);
            }
        }
    }

    fn start(&mut self, asked: Option<Duration>, now: SystemTime) {
        // Requests that were in flight together fail together, and that is one episode.
        if self.until(now).is_none() {
            self.episodes = self.episodes.saturating_add(1);
        }
        let own = FIRST.saturating_mul(2u32.saturating_pow(self.episodes.saturating_sub(1)));
        self.until = self.until.max(Some(now + asked.unwrap_or(own).min(LONGEST)));
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: SystemTime = SystemTime::UNIX_EPOCH;

    fn limited(seconds: Option<u64>) -> Error {
        Error::RateLimited { message: String::new(), retry_after: seconds.map(Duration::from_secs) }
    }

    fn seconds_left(cooldown: &Cooldown, now: SystemTime) -> u64 {
        cooldown.until(now).map_or(0, |until| until.duration_since(now).unwrap().as_secs())
    }

    #[test]
    fn episodes_double_up_to_a_limit_and_a_success_resets_them() {
        let (mut cooldown, mut now) = (Cooldown::default(), NOW);
        for expected in [30, 60, 120, 240, 480, 900, 900] {
            cooldown.failed(&limited(None), now);
            cooldown.failed(&limited(None), now);
            assert_eq!(seconds_left(&cooldown, now), expected);
            now += Duration::from_secs(expected);
        }
        cooldown.succeeded();
        cooldown.failed(&limited(None), now);
        assert_eq!(seconds_left(&cooldown, now), 30);
    }

    #[test]
    fn the_servers_delay_is_obeyed_within_limits() {
        let mut cooldown = Cooldown::default();
        for (asked, expected) in [(5, 5), (2, 5), (u64::MAX, 900)] {
            cooldown.failed(&limited(Some(asked)), NOW);
            assert_eq!(seconds_left(&cooldown, NOW), expected);
        }
    }

    #[test]
    fn rejections_neither_count_nor_reset() {
        let mut cooldown = Cooldown::default();
        for error in [Error::Timeout, Error::Rejected(String::new()), Error::Timeout] {
            cooldown.failed(&error, NOW);
        }
        assert_eq!(seconds_left(&cooldown, NOW), 0);
        cooldown.failed(&Error::Timeout, NOW);
        assert_eq!(seconds_left(&cooldown, NOW), 30);
    }
}
