//! What a task's attempts add up to, and whether another follows.

use std::time::Duration;

use agentcore_ops::{CapacityPause, FailureClass, RetryPolicy};
use agentcore_types::{Ending, Report, Usage, Usd};
use serde::{Deserialize, Serialize};

/// The longest that a provider's word on its capacity is followed.
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 60 * 60);

/// When a task is tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retries {
    /// For a session that crashed, timed out or failed. By default: twice, after 10 seconds, each time one step down
    /// its fallbacks. A failed check and a reported outcome are the agent's own result, and are never retried.
    pub failures: RetryPolicy,
    /// How often one task may find that there is no capacity before it is left for a later run. The default is 10.
    pub capacity_waits: u32,
    /// How long no task starts after that, if the provider names no time. The default is a minute.
    pub capacity_pause: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            failures: RetryPolicy {
                retries: 2,
                delay: Duration::from_secs(10),
                use_fallback: true,
            },
            capacity_waits: 10,
            capacity_pause: Duration::from_secs(60),
        }
    }
}

impl Retries {
    pub(crate) fn pause(&self) -> CapacityPause {
        CapacityPause::new(self.capacity_pause, LONGEST_PAUSE)
    }
}

/// What one attempt hands to the next.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub(crate) known_cost: Usd,
    unknown_costs: u32,
    pub(crate) usage: Usage,
    pub(crate) turns: u32,
    /// The last session that worked on the task.
    pub(crate) session: Option<String>,
    /// Whether the `--after` command has begun, and its end is not known.
    pub(crate) is_delivering: bool,
    pub(crate) fallback_steps: usize,
    failures: u32,
    capacity_waits: u32,
}

/// What follows an attempt that did not complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// Another, after this long.
    Retry(Duration),
    /// Another, once the provider has capacity.
    Wait(Option<jiff::Timestamp>),
    /// Another with a new share of the budget.
    Refill,
    /// None in this run.
    Leave,
    /// None.
    Fail,
}

impl Tally {
    pub(crate) fn add(&mut self, cost: Option<Usd>, usage: Usage, turns: u32) {
        self.known_cost += cost.unwrap_or_default();
        self.unknown_costs += u32::from(cost.is_none());
        self.usage += usage;
        self.turns = self.turns.saturating_add(turns);
    }

    /// For a later command, which has all its retries again.
    #[cfg(feature = "temporal")]
    pub(crate) fn carried_over(self) -> Self {
        Self { fallback_steps: 0, failures: 0, capacity_waits: 0, ..self }
    }

    pub(crate) fn cost_since(&self, earlier: &Self) -> Option<Usd> {
        (self.unknown_costs == earlier.unknown_costs)
            .then(|| self.known_cost.saturating_sub(earlier.known_cost))
    }

    /// Makes `report` tell of all attempts.
    pub(crate) fn sum_into(&self, report: &mut Report) {
        report.cost_usd = self.cost_since(&Self::default());
        (report.usage, report.turns) = (self.usage, self.turns);
    }

    /// What is left of the task's own cap.
    pub(crate) fn left_of(&self, cap: Option<Usd>) -> Option<Usd> {
        cap.map(|cap| cap.saturating_sub(self.known_cost))
    }

    /// Decides what follows the attempt that `report` tells of, whose spend has been added.
    pub(crate) fn next(
        &mut self,
        report: &Report,
        own_cap: Option<Usd>,
        retries: &Retries,
    ) -> Next {
        let check_failed = report.checks.last().is_some_and(|check| check.failure.is_some());
        match report.ending {
            Ending::Cancelled => Next::Leave,
            Ending::CostCap if self.left_of(own_cap) == Some(Usd::ZERO) => Next::Fail,
            // A cap that stopped it before it spent anything would do so again.
            Ending::CostCap if report.cost_usd.is_none_or(|cost| cost == Usd::ZERO) => Next::Leave,
            Ending::CostCap => Next::Refill,
            Ending::NoCapacity { resets_at, .. } => {
                self.capacity_waits += 1;
                if self.capacity_waits > retries.capacity_waits {
                    Next::Leave
                } else {
                    Next::Wait(resets_at)
                }
            }
            Ending::Failed { .. } if check_failed => Next::Fail,
            _ => {
                // With no reply at all, as under an expired key, it is not the task that has failed.
                let otherwise = if report.turns == 0 { Next::Leave } else { Next::Fail };
                self.retry(FailureClass::of(report), retries).unwrap_or(otherwise)
            }
        }
    }

    pub(crate) fn retry(&mut self, class: FailureClass, retries: &Retries) -> Option<Next> {
        self.failures += 1;
        let retry = retries.failures.decide(self.failures, class)?;
        self.fallback_steps = retry.fallback_steps;
        Some(Next::Retry(retry.delay))
    }
}

#[cfg(test)]
mod tests {
    use agentcore_types::Check;

    use super::*;

    fn ended(ending: Ending) -> Report {
        let mut report = Report::new("id", "agent", ending, Default::default());
        (report.cost_usd, report.turns) = (Some(Usd::from_cents(1)), 1);
        report
    }

    #[test]
    fn a_lack_of_capacity_uses_up_no_retry() {
        let (mut tally, retries) =
            (Tally::default(), Retries { capacity_waits: 1, ..Retries::default() });
        let busy = Ending::NoCapacity { message: String::new(), resets_at: None };
        let endings = [busy.clone(), Ending::Timeout, busy, Ending::Timeout, Ending::Timeout];
        let again = Next::Retry(retries.failures.delay);
        assert_eq!(
            endings.map(|ending| tally.next(&ended(ending), None, &retries)),
            [Next::Wait(None), again, Next::Leave, again, Next::Fail]
        );
        assert_eq!(tally.fallback_steps, 2);
    }

    #[test]
    fn only_the_tasks_own_cap_or_check_fails_it() {
        let (mut tally, retries) = (Tally::default(), Retries::default());
        tally.add(Some(Usd::from_cents(5)), Usage::default(), 1);
        let caps = [None, Some(Usd::from_cents(6)), Some(Usd::from_cents(5))];
        let next = caps.map(|cap| tally.next(&ended(Ending::CostCap), cap, &retries));
        assert_eq!(next, [Next::Refill, Next::Refill, Next::Fail]);

        let mut report = ended(Ending::Failed { message: String::new() });
        report.checks = vec![Check {
            command: "make".into(),
            failure: Some("failed".into()),
            output: String::new(),
        }];
        assert_eq!(tally.next(&report, None, &retries), Next::Fail);
    }
}
