//! Tracking the caller's own operations that keep failing.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Mutex;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lock;

/// The operations, such as polling a tracker, whose latest attempt failed.
#[derive(Debug)]
pub struct Degraded {
    threshold: u32,
    streaks: Mutex<BTreeMap<String, FailureStreak>>,
}

/// The failures of one operation since its last success.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailureStreak {
    /// The caller's name for the operation.
    pub operation: String,
    /// How many failures in a row.
    pub count: u32,
    /// When the first happened.
    pub first: Timestamp,
    /// When the latest happened.
    pub last: Timestamp,
    /// What the latest said.
    pub last_error: String,
    /// Whether the count has reached the threshold.
    pub escalated: bool,
}

/// The effect of [`Degraded::failure`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// The streak, this failure included.
    pub streak: FailureStreak,
    /// Whether this failure reached the threshold. It is true once in a streak.
    pub crossed: bool,
}

impl Degraded {
    /// Escalates an operation at its `threshold`th failure in a row; 0 counts as 1.
    pub fn new(threshold: u32) -> Self {
        Self { threshold, streaks: Mutex::default() }
    }

    /// Ends the operation's streak, and returns it if there was one.
    pub fn success(&self, operation: &str) -> Option<FailureStreak> {
        lock(&self.streaks).remove(operation)
    }

    /// Counts a failure.
    pub fn failure(&self, operation: &str, error: impl Display, now: Timestamp) -> Recorded {
        let last_error = error.to_string();
        let mut streaks = lock(&self.streaks);
        let before = streaks.get(operation);
        let count = before.map_or(1, |streak| streak.count.saturating_add(1));
        let escalated = count >= self.threshold;
        let crossed = escalated && !before.is_some_and(|streak| streak.escalated);
        let first = before.map_or(now, |streak| streak.first);
        let streak = FailureStreak {
            operation: operation.to_owned(),
            count,
            first,
            last: now,
            last_error,
            escalated,
        };
        streaks.insert(operation.to_owned(), streak.clone());
        Recorded { streak, crossed }
    }

    /// The current streaks, sorted by operation.
    pub fn snapshot(&self) -> Vec<FailureStreak> {
        lock(&self.streaks).values().cloned().collect()
    }
}
