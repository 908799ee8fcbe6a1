//! What a request costs, and the most that it could.

use agentcore_model::{ModelInfo, Pricing, catalog};
use agentcore_types::{Price, Usage, Usd};

use super::shape::Shaped;
use crate::Upstream;

/// Stand in for the limits of a model that the table does not list.
const ASSUMED_OUTPUT_LIMIT: u64 = 128_000;
const ASSUMED_CONTEXT_WINDOW: u64 = 1_000_000;
/// Ordinary text takes about four bytes a token, so this errs on the high side.
const BYTES_PER_TOKEN: u64 = 2;

#[derive(Debug)]
pub(crate) struct Prices {
    provider: Option<String>,
    session_model: Option<String>,
    given: Option<Price>,
}

impl Prices {
    pub(crate) fn new(upstream: &Upstream) -> Self {
        // A suffix such as `[1m]` is an instruction to the agent, and is never on the wire.
        let named = upstream.model.as_ref().and_then(|model| model.split('[').next());
        Self {
            provider: upstream.provider.clone(),
            session_model: named.map(str::to_owned),
            given: upstream.price,
        }
    }

    /// Whether a model was named for the session and `model` is a different one.
    pub(crate) fn is_other_model(&self, model: &str) -> bool {
        self.session_model.as_ref().is_some_and(|own| !is_same_model(own, model))
    }

    fn listed(&self, model: &str) -> Option<ModelInfo> {
        let own = self.provider.as_ref().and_then(|provider| catalog::lookup(provider, model));
        own.or_else(|| catalog::find(model))
    }

    /// A given price does not cover a listed model that is not the session's, which may be far dearer.
    pub(crate) fn of(&self, model: &str) -> Option<Pricing> {
        let listed = |model| self.listed(model).and_then(|info| info.pricing);
        let (Some(given), Some(own)) = (self.given, &self.session_model) else {
            return self.given.map(Pricing::from).or_else(|| listed(model));
        };
        let is_other = |pricing: &Pricing| {
            !is_same_model(own, model) || listed(own).is_some_and(|own| own != *pricing)
        };
        listed(model).filter(is_other).or(Some(given.into()))
    }

    /// The session's model, if it plainly has no price. An agent's short name for a family, such as
    /// `sonnet`, passes: the full name is checked when it is on the wire.
    pub(crate) fn unpriced_session_model(&self) -> Option<&str> {
        let own = self.session_model.as_deref().filter(|own| self.of(own).is_none())?;
        let is_of_family = |info: ModelInfo| info.origin.model.split('-').any(|word| word == own);
        (!catalog::models().any(is_of_family)).then_some(own)
    }

    /// The price of a reply. A router or a deployment may answer with another model than the one asked for.
    pub(crate) fn of_reply(&self, asked: &str, answered: &str) -> Option<Pricing> {
        if self.given.is_some() || is_same_model(asked, answered) {
            self.of(asked).or_else(|| self.of(answered))
        } else {
            self.of(answered).or_else(|| self.of(asked))
        }
    }

    /// What to hold back for `request` while it is in flight; `None` if its model has no price.
    pub(crate) fn worst_case(&self, model: &str, request: &Shaped) -> Option<Usd> {
        let pricing = self.of(model)?;
        let limit =
            |of: fn(ModelInfo) -> Option<u32>| self.listed(model).and_then(of).map(u64::from);
        let input = if request.stored_input {
            limit(|info| info.context_window).unwrap_or(ASSUMED_CONTEXT_WINDOW)
        } else {
            request.body.len() as u64 / BYTES_PER_TOKEN
        };
        let output = request.max_output.or_else(|| limit(|info| info.max_output_tokens));
        let output = output.unwrap_or(ASSUMED_OUTPUT_LIMIT).saturating_mul(request.alternatives);
        let fresh = Usage { input, output, ..Usage::default() };
        let cached = Usage { cache_write: input, output, ..Usage::default() };
        Some(pricing.cost(&fresh).max(pricing.cost(&cached)))
    }
}

/// One name is often the other with a date, a region or a family around it.
fn is_same_model(one: &str, other: &str) -> bool {
    let (one, other) = (one.to_ascii_lowercase(), other.to_ascii_lowercase());
    one.contains(&other) || other.contains(&one)
}
