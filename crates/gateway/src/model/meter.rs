//! Letting requests through under the limits, and charging them.

use std::sync::{Arc, Mutex};

use agentcore_model::wire::Observation;
use agentcore_types::{Usage, Usd};
use tokio::sync::watch;

use super::prices::Prices;
use super::shape::Shaped;
use crate::journal::Journal;
use crate::{Limits, ModelSpend, Snapshot, SpendStore, Stop, lock};

/// What requests in flight may yet use.
#[derive(Debug, Clone, Copy, Default)]
struct Held {
    /// Billionths of a dollar, wide enough that no sum of claims overflows.
    nanos: u128,
    turns: u32,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Go,
    /// Those in flight may use up what is left; ask again when one ends.
    Wait,
    Refuse(Stop),
}

/// A request's own claim is left out, so a lone request under the cap always goes, and the cap is
/// overshot by one request at most.
fn judge(limits: Limits, totals: &Snapshot, held: Held, is_turn: bool) -> Verdict {
    let left = limits.max_cost.map(|cap| cap.saturating_sub(totals.cost.unwrap_or(cap)));
    let turns_left =
        limits.max_turns.filter(|_| is_turn).map(|cap| cap.saturating_sub(totals.turns));
    if left == Some(Usd::ZERO) {
        Verdict::Refuse(Stop::CostCap)
    } else if turns_left == Some(0) {
        Verdict::Refuse(Stop::MaxTurns)
    } else if left.is_some_and(|left| held.nanos >= left.nanos().into())
        || turns_left.is_some_and(|left| held.turns >= left)
    {
        Verdict::Wait
    } else {
        Verdict::Go
    }
}

#[derive(Debug)]
pub(crate) struct Meter {
    pub(crate) limits: Limits,
    pub(crate) prices: Prices,
    journal: Arc<Journal>,
    held: watch::Sender<Held>,
    store: Option<Mutex<Arc<dyn SpendStore>>>,
}

impl Meter {
    pub(crate) fn new(
        limits: Limits,
        prices: Prices,
        journal: Arc<Journal>,
        store: Option<Arc<dyn SpendStore>>,
    ) -> Self {
        let held = watch::Sender::default();
        Self { limits, prices, journal, held, store: store.map(Mutex::new) }
    }

    /// Refuses once the cost cap is reached. It is for requests that hold nothing back: free ones, and retries.
    pub(crate) fn check_cap(&self) -> Result<(), Stop> {
        match self.journal.read(|totals| judge(self.limits, totals, Held::default(), false)) {
            Verdict::Refuse(stop) => Err(stop),
            Verdict::Go | Verdict::Wait => Ok(()),
        }
    }

    /// Waits until `request` may go upstream.
    pub(crate) async fn admit(self: &Arc<Self>, request: &Shaped) -> Result<Tab, Stop> {
        self.check_cap()?;
        let model = request.model.clone().unwrap_or_default();
        let mut claim = Held { nanos: 0, turns: request.offers_tools.into() };
        if self.limits.max_cost.is_some() {
            let worst = self.prices.worst_case(&model, request);
            claim.nanos =
                worst.ok_or_else(|| Stop::Unpriced { model: model.clone() })?.nanos().into();
        }
        let mut changes = self.held.subscribe();
        loop {
            let mut verdict = Verdict::Wait;
            self.held.send_if_modified(|held| {
                verdict = self.journal.read(|now| judge(self.limits, now, *held, claim.turns > 0));
                if verdict == Verdict::Go {
                    held.nanos += claim.nanos;
                    held.turns += claim.turns;
                }
                // Taking more lets nobody else through, so nobody is woken.
                false
            });
            match verdict {
                Verdict::Go => break,
                Verdict::Refuse(stop) => return Err(stop),
                Verdict::Wait => changes.changed().await.expect("the meter owns the sender"),
            }
        }
        let request_bytes = request.body.len() as u64;
        let (meter, paid) = (Arc::clone(self), Default::default());
        Ok(Tab { meter, model, request_bytes, claim, paid, unstored: false })
    }
}

/// One admitted request's account. Dropping it frees what was held back for it.
#[derive(Debug)]
pub(crate) struct Tab {
    meter: Arc<Meter>,
    model: String,
    request_bytes: u64,
    claim: Held,
    /// What the current attempt has been charged already.
    paid: (Usage, Usd),
    unstored: bool,
}

impl Tab {
    /// Charges what `seen` shows beyond the last call. A reply that did not report its usage is estimated.
    pub(crate) fn charge(&mut self, seen: &Observation) {
        let usage = seen.estimated_usage(self.request_bytes);
        let growth = usage.since(self.paid.0);
        if growth.total() == 0 {
            return;
        }
        let model = seen.model.as_ref().filter(|model| !model.is_empty()).unwrap_or(&self.model);
        let pricing = self.meter.prices.of_reply(&self.model, model);
        let cost = pricing.map(|price| price.cost_with_long_cache(&usage, seen.long_cache_writes));
        let owed = cost.map(|cost| cost.saturating_sub(self.paid.1));
        let charge = ModelSpend { model: model.clone(), usage: growth, cost: owed };
        self.meter.journal.charged(charge, !seen.usage_is_final);
        self.paid = (usage, cost.unwrap_or_default());
        self.unstored = true;
    }

    /// Counts from nothing again: the provider bills each attempt.
    pub(crate) fn next_attempt(&mut self) {
        self.paid = Default::default();
    }

    /// Frees what was held back. Call it only after the charge, or a waiting request could slip past the cap.
    pub(crate) fn release(&mut self) {
        let claim = std::mem::take(&mut self.claim);
        self.meter.held.send_modify(|held| {
            held.nanos -= claim.nanos;
            held.turns -= claim.turns;
        });
    }

    /// Hands the totals to the store, if this request has changed them.
    pub(crate) async fn store(&mut self) {
        if !std::mem::take(&mut self.unstored) || self.meter.store.is_none() {
            return;
        }
        let meter = Arc::clone(&self.meter);
        let saved = tokio::task::spawn_blocking(move || {
            // The totals are read under the store's lock, so that older ones never replace newer.
            meter.store.iter().try_for_each(|store| lock(store).store(&meter.journal.snapshot()))
        });
        if let Err(error) = saved.await.unwrap_or_else(|panic| Err(panic.into())) {
            self.meter.journal.notice(format!("the spend so far could not be stored: {error}"));
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Each step starts a request with a claim and a true cost, or ends the oldest.
        #[test]
        fn in_any_order_the_cap_is_overshot_by_one_request_at_most(
            cap in 1..500u64,
            steps in prop::collection::vec(prop::option::of((1..100u64, 0..=100u64)), 0..80),
        ) {
            let limits = Limits { max_cost: Some(Usd::from_nanos(cap)), max_turns: None };
            let (mut spent, mut flying) = (0, std::collections::VecDeque::<(u64, u64)>::new());
            for step in steps {
                let Some((claim, percent)) = step else {
                    spent += flying.pop_front().map_or(0, |(_, cost)| cost);
                    continue;
                };
                let totals = Snapshot { cost: Some(Usd::from_nanos(spent)), ..Snapshot::default() };
                let nanos = flying.iter().map(|(claim, _)| u128::from(*claim)).sum();
                match judge(limits, &totals, Held { nanos, turns: 0 }, false) {
                    Verdict::Go => {
                        let owed: u64 = flying.iter().map(|(_, cost)| cost).sum();
                        prop_assert!(spent + owed < cap);
                        flying.push_back((claim, claim * percent / 100));
                    }
                    Verdict::Wait => prop_assert!(!flying.is_empty()),
                    Verdict::Refuse(_) => prop_assert!(spent >= cap),
                }
            }
        }
    }
}
