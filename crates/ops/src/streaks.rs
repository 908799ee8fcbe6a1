//! Counting how often in a row something went over its budget.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::lock;

/// Consecutive crossings for each subject, such as a work key or a role.
#[derive(Debug, Default)]
pub struct Streaks(Mutex<HashMap<String, u32>>);

impl Streaks {
    /// No streaks yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the subject's streak: one longer if it `crossed` again, and otherwise 0.
    pub fn record(&self, subject: &str, crossed: bool) -> u32 {
        let mut streaks = lock(&self.0);
        if !crossed {
            streaks.remove(subject);
            return 0;
        }
        let streak = streaks.entry(subject.to_owned()).or_default();
        *streak = streak.saturating_add(1);
        *streak
    }
}
