//! One cap over turns that run at once. Each takes a share up front, so together they cannot pass it.

use agentcore_types::Usd;
use serde::{Deserialize, Serialize};

/// What `spend.json` holds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Spend {
    pub(crate) known_usd: Usd,
    /// The shares of turns that reported no cost, which they may have used in full.
    pub(crate) assumed_usd: Usd,
    pub(crate) unpriced_turns: u32,
}

#[derive(Debug)]
pub(crate) struct Budget {
    cap: Option<Usd>,
    spend: Spend,
    reserved: Usd,
    running: u32,
}

impl Spend {
    pub(crate) fn total(self) -> Option<Usd> {
        (self.unpriced_turns == 0).then_some(self.known_usd)
    }
}

impl Budget {
    pub(crate) fn new(cap: Option<Usd>, spend: Spend) -> Self {
        Self { cap, spend, reserved: Usd::ZERO, running: 0 }
    }

    /// Starts a turn, given how many may run at once and how many are yet to end.
    ///
    /// It gets an even share of the free money among the turns that could start beside it.
    pub(crate) fn reserve(
        &mut self,
        lanes: usize,
        unfinished: usize,
    ) -> Result<Option<Usd>, String> {
        let idle_lanes = lanes.min(unfinished).saturating_sub(self.running as usize).max(1);
        let used = self.spend.known_usd + self.spend.assumed_usd + self.reserved;
        let share = self
            .cap
            .map(|cap| Usd::from_nanos(cap.saturating_sub(used).nanos() / idle_lanes as u64));
        if let (Some(cap), Some(Usd::ZERO)) = (self.cap, share) {
            return Err(format!("the cost cap of {cap} was reached"));
        }
        self.running += 1;
        self.reserved += share.unwrap_or_default();
        Ok(share)
    }

    pub(crate) fn settle(&mut self, share: Option<Usd>, cost: Option<Usd>) {
        self.running -= 1;
        self.reserved = self.reserved.saturating_sub(share.unwrap_or_default());
        match cost {
            Some(cost) => self.spend.known_usd += cost,
            None => {
                self.spend.assumed_usd += share.unwrap_or_default();
                self.spend.unpriced_turns += 1;
            }
        }
    }

    /// Running turns count as unpriced, which is the truth about them if the process dies now.
    pub(crate) fn spend(&self) -> Spend {
        Spend {
            known_usd: self.spend.known_usd,
            assumed_usd: self.spend.assumed_usd + self.reserved,
            unpriced_turns: self.spend.unpriced_turns + self.running,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn turns_that_keep_to_their_shares_keep_to_the_cap(
            cap in 0..10_000u64,
            lanes in 1..6usize,
            turns in prop::collection::vec((0..=100u64, any::<bool>()), 1..30),
        ) {
            let mut budget = Budget::new(Some(Usd::from_nanos(cap)), Spend::default());
            let (mut running, mut really_spent) = (std::collections::VecDeque::new(), 0);
            for (started, (percent, priced)) in turns.iter().enumerate() {
                if running.len() == lanes && let Some((share, cost)) = running.pop_front() {
                    budget.settle(share, cost);
                }
                if let Ok(share) = budget.reserve(lanes, turns.len() - started + running.len()) {
                    let cost = share.unwrap().nanos() * percent / 100;
                    really_spent += cost;
                    running.push_back((share, priced.then_some(Usd::from_nanos(cost))));
                }
            }
            prop_assert!(really_spent <= cap);
        }
    }
}
