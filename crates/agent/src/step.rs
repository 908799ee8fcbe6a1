//! One set of limits for a whole run: what each of its attempts may still use.

use std::time::Duration;

use agentcore_types::{Profile, Report, Usd};

use crate::Request;

/// The limit of which a run has nothing left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UsedUp {
    /// Also when the cost so far is not known.
    #[error("nothing is left of the cost cap")]
    Cost,
    /// The limit on the model's replies.
    #[error("no turn is left")]
    Turns,
    /// The total time.
    #[error("no time is left")]
    Time,
}

/// What a run's attempts have used so far.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Used {
    pub(crate) cost: Option<Usd>,
    pub(crate) turns: u32,
    pub(crate) time: Duration,
}

/// Which of a request's profiles to try, and what is left of the limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Step {
    /// 0 for the request's own profile, then its fallbacks.
    pub(crate) index: usize,
    pub(crate) max_cost: Option<Usd>,
    pub(crate) max_turns: Option<u32>,
    pub(crate) timeout: Duration,
}

impl Step {
    /// With nothing used. A fallback that sets no limit of its own has the first profile's.
    pub(crate) fn whole(request: &Request, index: usize) -> Self {
        let (own, first) = (profile_at(request, index), &request.profile);
        Self {
            index,
            max_cost: request.max_cost,
            max_turns: own.max_turns.or(first.max_turns),
            timeout: own.timeout.or(first.timeout).unwrap_or(Profile::DEFAULT_TIMEOUT),
        }
    }

    pub(crate) fn less(self, used: Used) -> Result<Self, UsedUp> {
        let cost_left = |cap: Usd| used.cost.map_or(Usd::ZERO, |cost| cap.saturating_sub(cost));
        let left = Self {
            index: self.index,
            max_cost: self.max_cost.map(cost_left),
            max_turns: self.max_turns.map(|turns| turns.saturating_sub(used.turns)),
            timeout: self.timeout.saturating_sub(used.time),
        };
        match left {
            Self { max_cost: Some(Usd::ZERO), .. } => Err(UsedUp::Cost),
            Self { max_turns: Some(0), .. } => Err(UsedUp::Turns),
            Self { timeout: Duration::ZERO, .. } => Err(UsedUp::Time),
            left => Ok(left),
        }
    }

    pub(crate) fn profile(self, request: &Request) -> &Profile {
        profile_at(request, self.index)
    }

    fn limited_profile(self, request: &Request) -> Profile {
        let mut profile = self.profile(request).clone();
        (profile.max_turns, profile.timeout) = (self.max_turns, Some(self.timeout));
        profile
    }
}

fn profile_at(request: &Request, index: usize) -> &Profile {
    index.checked_sub(1).map_or(&request.profile, |index| &request.fallbacks[index])
}

impl Request {
    /// The request for a further session of the run that gave `report`: the profile that ended it and the fallbacks
    /// after that, under what is left of the limits. `time_used` comes from [`Control`](crate::Control::time_used).
    pub fn remainder(&self, report: &Report, time_used: Duration) -> Result<Self, UsedUp> {
        let used = Used { cost: report.cost_usd, turns: report.turns, time: time_used };
        let left = |index| Step::whole(self, index).less(used);
        let next = left(report.attempts.len().saturating_sub(1).min(self.fallbacks.len()))?;
        let fallbacks = (next.index + 1..=self.fallbacks.len()).flat_map(left);
        Ok(Self {
            profile: next.limited_profile(self),
            fallbacks: fallbacks.map(|step| step.limited_profile(self)).collect(),
            max_cost: next.max_cost,
            ..self.again()
        })
    }
}

#[cfg(test)]
mod tests {
    use agentcore_grants::Grants;
    use agentcore_types::Ending;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn request() -> Request {
        let (mut first, mut patient) = (Profile::new("a"), Profile::new("c"));
        (first.max_turns, first.timeout) = (Some(10), Some(10 * MINUTE));
        patient.timeout = Some(60 * MINUTE);
        Request::new(first, "/", Grants::new(), "x")
            .fallback(Profile::new("b"))
            .fallback(patient)
            .max_cost(Usd::from_cents(10))
    }

    #[test]
    fn any_limit_that_is_used_up_ends_the_run() {
        let left = |cents: Option<u64>, turns, minutes| {
            let used = Used { cost: cents.map(Usd::from_cents), turns, time: minutes * MINUTE };
            Step::whole(&request(), 1).less(used)
        };
        let max_cost = Some(Usd::from_cents(6));
        let expected = Step { index: 1, max_cost, max_turns: Some(7), timeout: 8 * MINUTE };
        assert_eq!(left(Some(4), 3, 2), Ok(expected));
        assert_eq!(
            [left(Some(10), 3, 2), left(None, 3, 2), left(Some(4), 10, 2), left(Some(4), 3, 11)],
            [UsedUp::Cost, UsedUp::Cost, UsedUp::Turns, UsedUp::Time].map(Err)
        );
    }

    #[test]
    fn the_remainder_limits_the_profile_that_answered_and_those_after_it() {
        let mut report = Report::new("second", "b", Ending::Completed, Default::default());
        report.attempts = vec![(&report).into(), (&report).into()];
        (report.cost_usd, report.turns) = (Some(Usd::from_cents(4)), 3);
        let rest = request().remainder(&report, 2 * MINUTE).unwrap();
        let limits = |it: &Profile| (it.agent.clone(), it.max_turns.unwrap(), it.timeout.unwrap());
        assert_eq!(
            Vec::from_iter([&rest.profile].into_iter().chain(&rest.fallbacks).map(limits)),
            [("b".into(), 7, 8 * MINUTE), ("c".into(), 7, 58 * MINUTE)]
        );
        assert_eq!(rest.max_cost, Some(Usd::from_cents(6)));
    }
}
