//! What is sent to a model.

use std::sync::Arc;

use agentcore_types::Effort;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::SharedMessage;

/// One call to a model. Cloning it copies no message and no schema.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The system prompt; empty for none.
    pub system: Arc<str>,
    /// The conversation. Every tool call must be followed by its result.
    pub messages: Vec<SharedMessage>,
    /// The tools on offer.
    pub tools: Arc<[ToolSpec]>,
    /// How to answer.
    pub options: Options,
}

impl Request {
    /// A request with these messages and nothing else.
    pub fn new(messages: impl IntoIterator<Item = impl Into<SharedMessage>>) -> Self {
        Self { messages: messages.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Any name. One that an API would reject is mapped on the way out and back.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// A tool whose arguments follow the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// How a model should answer. Whatever is unset is left to the provider.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// The most tokens to write, reasoning included.
    pub max_output_tokens: Option<u32>,
    /// The sampling temperature. Left out where reasoning forbids it.
    pub temperature: Option<f64>,
    /// How much to reason.
    pub reasoning: Option<Reasoning>,
    /// Whether a tool must be called.
    pub tool_choice: ToolChoice,
    /// How long the provider should keep the prompt cached.
    pub cache: CacheRetention,
    /// Names the conversation, so that its requests reach the same prompt cache.
    pub session_id: Option<String>,
    /// Further top-level fields of the request body. They replace generated fields, except those
    /// that carry the conversation or the framing, which are refused.
    pub extra: Map<String, Value>,
}

/// How much a model should reason before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reasoning {
    /// A level, which becomes a token budget on APIs that take one.
    Effort(Effort),
    /// A token budget, which becomes a level on APIs that take one.
    Budget(u32),
}

/// Whether a model must call a tool.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must not.
    None,
    /// It must call some tool.
    Required,
    /// It must call this tool.
    Tool(String),
}

/// How long a provider keeps a prompt cached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CacheRetention {
    /// Ask for no caching.
    None,
    /// The provider's usual few minutes.
    #[default]
    Short,
    /// An hour or more, which some providers charge for.
    Long,
}
