//! Whether to run a whole session again.

use std::time::Duration;

use agentcore_types::{Ending, Report};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

/// What kind of thing kept a session from the result that the caller wanted.
///
/// The reason to show beside it is the report's [`Ending`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureClass {
    /// The agent finished, or reported a verdict. Another run would repeat its decision.
    Behavioural,
    /// Something cut the agent short before it had decided. Another run may get through.
    Infrastructure,
    /// It spent all that it was allowed. Another run would spend that again.
    CostCap,
    /// The caller stopped it.
    Cancelled,
}

impl FailureClass {
    /// Classifies a finished session. A reported outcome counts whatever happened after it.
    pub fn of(report: &Report) -> Self {
        if report.outcome.as_ref().is_some_and(|outcome| !outcome.status.trim().is_empty()) {
            return Self::Behavioural;
        }
        match report.ending {
            Ending::Completed => Self::Behavioural,
            Ending::CostCap => Self::CostCap,
            Ending::Cancelled => Self::Cancelled,
            _ => Self::Infrastructure,
        }
    }

    /// Whether another run is worth paying for.
    pub fn is_retryable(self) -> bool {
        self == Self::Infrastructure
    }
}

/// How often to run a failed session again. The default never does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RetryPolicy {
    /// Runs after the first: 2 allows three in all.
    pub retries: u32,
    /// The wait before each of them.
    pub delay: Duration,
    /// Whether each of them moves one step down the fallback chain.
    pub use_fallback: bool,
}

/// The decision to run again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retry {
    /// How long to [`sleep`] first.
    pub delay: Duration,
    /// What to pass to [`select_fallback`](crate::select_fallback): 0 keeps the first profile.
    pub fallback_steps: usize,
}

impl RetryPolicy {
    /// Decides what follows the attempt that has just finished. The first is number 1.
    pub fn decide(&self, attempt: u32, class: FailureClass) -> Option<Retry> {
        (class.is_retryable() && (1..=self.retries).contains(&attempt)).then_some(Retry {
            delay: self.delay,
            fallback_steps: if self.use_fallback { attempt as usize } else { 0 },
        })
    }
}

/// A wait was cut short by its cancellation token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("cancelled while waiting")]
pub struct Cancelled;

/// Waits for `delay`, unless `cancel` fires first or has fired already.
pub async fn sleep(delay: Duration, cancel: &CancellationToken) -> Result<(), Cancelled> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Cancelled),
        () = tokio::time::sleep(delay) => Ok(()),
    }
}
