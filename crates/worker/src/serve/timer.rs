//! A prompt's time limit, which does not run while the client is being asked.

use std::time::Duration;

use tokio::time::Instant;

/// Far enough for any prompt, and near enough that adding it to an instant cannot overflow.
pub(super) const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Timer {
    /// It ends at this instant.
    Running(Instant),
    /// This much is left.
    Paused(Duration),
}

impl Timer {
    pub(super) fn start(length: Duration, now: Instant) -> Self {
        Self::Running(now + length.min(LONGEST))
    }

    pub(super) fn paused(self, now: Instant) -> Self {
        match self {
            Self::Running(end) => Self::Paused(end.saturating_duration_since(now)),
            Self::Paused(_) => self,
        }
    }

    pub(super) fn resumed(self, now: Instant) -> Self {
        match self {
            Self::Running(_) => self,
            Self::Paused(left) => Self::start(left, now),
        }
    }

    /// Waits for its end, which never comes while it is paused.
    pub(super) async fn ends(self) {
        match self {
            Self::Running(end) => tokio::time::sleep_until(end).await,
            Self::Paused(_) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_of_overlapping_questions_is_not_counted() {
        let began = Instant::now();
        let at = |seconds| began + Duration::from_secs(seconds);
        let timer = Timer::start(Duration::from_secs(60), began).paused(at(10)).paused(at(500));
        assert_eq!(timer.resumed(at(1000)).resumed(at(1020)), Timer::Running(at(1050)));
    }
}
