//! One message model over ten model APIs.
//!
//! A [`Model`] takes a [`Request`] and streams [`Delta`]s, which an [`Assembler`] turns into an
//! [`AssistantMessage`].
//!
//! ```
//! use agentcore_model::{Assembler, Delta, ModelInfo, StopReason};
//!
//! let mut reply = Assembler::new(&ModelInfo::new("local", "echo"));
//! reply.push(&Delta::text("Hello, "));
//! reply.push(&Delta::text("world"));
//! let message = reply.finish();
//! assert_eq!((message.text().as_str(), message.stop_reason), ("Hello, world", StopReason::Stop));
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

mod api;
mod backoff;
mod block;
#[cfg(feature = "client")]
mod client;
mod credential;
mod delta;
mod error;
mod id;
mod message;
mod model;
mod pricing;
mod provider;
mod quirks;
mod request;
mod shared;

pub mod catalog;
#[cfg(feature = "net")]
pub mod net;
#[cfg(feature = "scripted")]
pub mod scripted;
pub mod wire;

pub use agentcore_types::{Effort, Price, Usage, Usd};
pub use api::{UnknownApi, WireApi};
pub use backoff::Backoff;
pub use block::{Block, Media, MediaKind, MediaSource, ToolCall};
#[cfg(feature = "client")]
pub use client::{Client, ClientBuilder};
#[cfg(feature = "aws")]
pub use credential::AwsKeys;
pub use credential::Credential;
pub use delta::{Assembler, Delta};
pub use error::{ErrorClass, ModelError};
pub use id::new_id;
pub use message::{
    AssistantMessage, Message, Origin, Prompt, Replay, Role, StopReason, ToolResultMessage,
};
pub use model::{DeltaStream, Model, ModelInfo};
pub use pricing::{Pricing, Tier};
pub use provider::{Provider, SetupError, Variables};
pub use quirks::{Quirk, Quirks};
pub use request::{CacheRetention, Options, Reasoning, Request, ToolChoice, ToolSpec};
pub use shared::SharedMessage;
