//! One budget for sessions that run at once. Each gets a cap out of what is neither spent nor promised.

use agentcore_types::Usd;

/// What a model request is taken to cost until one has been seen.
const ASSUMED_REQUEST: Usd = Usd::from_cents(50);
/// A share worth fewer requests than this is mostly spent on starting again, so fewer tasks run at once instead.
const LEAST_REQUESTS: u64 = 8;

#[derive(Debug)]
pub(crate) struct Budget {
    total: Usd,
    spent: Usd,
    promised: Usd,
    dearest_request: Option<Usd>,
}

/// Money that is set aside for one attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Share {
    pub(crate) cap: Usd,
    /// The cap and one request more, since the request that crosses a cap is served whole.
    promised: Usd,
}

impl Budget {
    pub(crate) fn new(total: Usd, spent: Usd) -> Self {
        Self { total, spent, promised: Usd::ZERO, dearest_request: None }
    }

    pub(crate) fn saw_request(&mut self, cost: Usd) {
        self.dearest_request = self.dearest_request.max(Some(cost));
    }

    /// Sets aside a share for one of `takers` attempts that could start now, and no more than `wanted`.
    pub(crate) fn share(&mut self, takers: usize, wanted: Option<Usd>) -> Option<Share> {
        let assumed =
            ASSUMED_REQUEST.min(Usd::from_nanos(self.total.saturating_sub(self.spent).nanos() / 2));
        let margin = self.dearest_request.unwrap_or(assumed);
        let free = self.total.saturating_sub(self.spent + self.promised).nanos();
        let least = margin.nanos().saturating_mul(LEAST_REQUESTS);
        let least = wanted.map_or(least, |wanted| least.min((wanted + margin).nanos())).max(1);
        if free < least && self.promised != Usd::ZERO {
            return None;
        }
        let cap = Usd::from_nanos((free / takers.max(1) as u64).max(least).min(free))
            .saturating_sub(margin);
        let cap = wanted.map_or(cap, |wanted| wanted.min(cap));
        let share = (cap != Usd::ZERO).then_some(Share { cap, promised: cap + margin })?;
        self.promised += share.promised;
        Some(share)
    }

    /// Takes a share back. An unknown cost uses up all of it.
    pub(crate) fn settle(&mut self, share: Share, cost: Option<Usd>) {
        self.promised = self.promised.saturating_sub(share.promised);
        self.spent += cost.unwrap_or(share.promised);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_ample_budget_is_split_evenly_and_a_small_one_starts_one_task() {
        let mut ample = Budget::new(Usd::from_cents(4000), Usd::ZERO);
        let caps = [4, 3, 2, 1].map(|takers| ample.share(takers, None).unwrap().cap);
        assert_eq!(caps, [Usd::from_cents(950); 4]);

        let mut small = Budget::new(Usd::from_cents(10), Usd::ZERO);
        let share = small.share(4, None).unwrap();
        assert_eq!(small.share(3, None), None);
        small.settle(share, None);
        assert_eq!(small.share(4, None), None);
    }

    proptest! {
        #[test]
        fn sessions_that_all_overshoot_stay_within_it_and_use_it_up(
            total in 1..100_000u64,
            request in 1..500u64,
            steps in prop::collection::vec((1..9usize, prop::option::of(1..2_000u64), any::<bool>()), 0..60),
        ) {
            let mut budget = Budget::new(Usd::from_nanos(total), Usd::ZERO);
            budget.saw_request(Usd::from_nanos(request));
            let worst = |share: Share| Some(Usd::from_nanos(share.cap.nanos().div_ceil(request) * request));
            let mut running = Vec::new();
            for (takers, wanted, one_ends) in steps {
                running.extend(budget.share(takers, wanted.map(Usd::from_nanos)));
                if let Some(share) = running.pop_if(|_| one_ends) {
                    budget.settle(share, worst(share));
                }
            }
            while let Some(share) = running.pop().or_else(|| budget.share(1, None)) {
                budget.settle(share, worst(share));
            }
            prop_assert!((total.saturating_sub(request)..=total).contains(&budget.spent.nanos()));
        }
    }
}
