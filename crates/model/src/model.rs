//! The trait that every model implements.

use std::sync::Arc;

use futures::stream::BoxStream;

use crate::{Delta, ModelError, Origin, Pricing, Quirks, Request};

/// The deltas of one reply. It ends after its first error; ending without one means the reply is
/// whole. Dropping it cancels the request.
pub type DeltaStream = BoxStream<'static, Result<Delta, ModelError>>;

/// Something that answers requests: a provider over HTTP, an adapter or a fake.
pub trait Model: Send + Sync {
    /// Which model this is, with its limits and prices.
    fn info(&self) -> &ModelInfo;

    /// Makes one attempt at `request`. Retrying is the caller's job.
    fn stream(&self, request: Request) -> DeltaStream;
}

impl<M: Model + ?Sized> Model for Arc<M> {
    fn info(&self) -> &ModelInfo {
        (**self).info()
    }

    fn stream(&self, request: Request) -> DeltaStream {
        (**self).stream(request)
    }
}

impl<M: Model + ?Sized> Model for Box<M> {
    fn info(&self) -> &ModelInfo {
        (**self).info()
    }

    fn stream(&self, request: Request) -> DeltaStream {
        (**self).stream(request)
    }
}

/// What is known about a model. `None` means unknown.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Provider, API and model identifier.
    pub origin: Origin,
    /// The most tokens that a request and its reply may hold together.
    pub context_window: Option<u32>,
    /// The most tokens in a reply.
    pub max_output_tokens: Option<u32>,
    /// What it charges.
    pub pricing: Option<Pricing>,
    /// Whether it takes images.
    pub images: Option<bool>,
    /// Whether it can reason.
    pub reasoning: Option<bool>,
    /// How its endpoint departs from the plain wire API.
    pub quirks: Quirks,
}

impl ModelInfo {
    /// A model of which only the name is known.
    pub fn new(provider: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            origin: Origin { provider: provider.into(), api: None, model: model.into() },
            context_window: None,
            max_output_tokens: None,
            pricing: None,
            images: None,
            reasoning: None,
            quirks: Quirks::NONE,
        }
    }
}
