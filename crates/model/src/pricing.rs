//! What a model charges.

use agentcore_types::{Price, Usage, Usd};
use serde::{Deserialize, Serialize};

/// A model's prices, which may rise with the size of the request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pricing {
    /// The price below every tier.
    pub base: Price,
    /// Prices for large requests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
}

/// The price of a whole request whose input, cached or not, is above a threshold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tier {
    /// The threshold in tokens.
    pub input_above: u64,
    /// The price of every token of such a request.
    pub price: Price,
}

impl Pricing {
    /// The price of a request with `total_input` tokens.
    pub fn price_at(&self, total_input: u64) -> Price {
        let reached = self.tiers.iter().filter(|tier| total_input > tier.input_above);
        reached.max_by_key(|tier| tier.input_above).map_or(self.base, |tier| tier.price)
    }

    /// The cost of one request. Do not pass a sum of requests: it would reach the wrong tier.
    pub fn cost(&self, usage: &Usage) -> Usd {
        self.cost_with_long_cache(usage, 0)
    }

    /// The cost of one request in which `long_writes` of the cache writes are kept for an hour,
    /// which costs twice the input price.
    pub fn cost_with_long_cache(&self, usage: &Usage, long_writes: u64) -> Usd {
        let long_writes = long_writes.min(usage.cache_write);
        self.price_at(usage.total_input()).cost(&Usage {
            input: usage.input.saturating_add(long_writes.saturating_mul(2)),
            cache_write: usage.cache_write - long_writes,
            ..*usage
        })
    }
}

impl From<Price> for Pricing {
    fn from(base: Price) -> Self {
        Self { base, tiers: Vec::new() }
    }
}
