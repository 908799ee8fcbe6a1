//! The wire APIs that providers speak.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The protocol of a model endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
#[non_exhaustive]
pub enum WireApi {
    /// OpenAI Chat Completions, and the many hosts that copy it.
    ChatCompletions,
    /// OpenAI Responses.
    Responses,
    /// Responses on Azure.
    AzureResponses,
    /// Responses on a ChatGPT subscription.
    CodexResponses,
    /// Anthropic Messages.
    Anthropic,
    /// Amazon Bedrock Converse.
    Bedrock,
    /// The Gemini API.
    Gemini,
    /// Gemini on Google Vertex AI.
    Vertex,
    /// Mistral's dialect of Chat Completions.
    Mistral,
    /// Pi Messages.
    PiMessages,
}

impl WireApi {
    /// Every API.
    pub const ALL: [Self; 10] = [
        Self::ChatCompletions,
        Self::Responses,
        Self::AzureResponses,
        Self::CodexResponses,
        Self::Anthropic,
        Self::Bedrock,
        Self::Gemini,
        Self::Vertex,
        Self::Mistral,
        Self::PiMessages,
    ];

    /// The name in configuration and stored messages, which is also Pi's name for it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ChatCompletions => "openai-completions",
            Self::Responses => "openai-responses",
            Self::AzureResponses => "azure-openai-responses",
            Self::CodexResponses => "openai-codex-responses",
            Self::Anthropic => "anthropic-messages",
            Self::Bedrock => "bedrock-converse-stream",
            Self::Gemini => "google-generative-ai",
            Self::Vertex => "google-vertex",
            Self::Mistral => "mistral-conversations",
            Self::PiMessages => "pi-messages",
        }
    }
}

/// The seven body formats behind the ten APIs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Chat,
    Mistral,
    Responses,
    Anthropic,
    Bedrock,
    Gemini,
    Pi,
}

impl From<WireApi> for Dialect {
    fn from(api: WireApi) -> Self {
        match api {
            WireApi::ChatCompletions => Self::Chat,
            WireApi::Mistral => Self::Mistral,
            WireApi::Responses | WireApi::AzureResponses | WireApi::CodexResponses => {
                Self::Responses
            }
            WireApi::Anthropic => Self::Anthropic,
            WireApi::Bedrock => Self::Bedrock,
            WireApi::Gemini | WireApi::Vertex => Self::Gemini,
            WireApi::PiMessages => Self::Pi,
        }
    }
}

/// A name that is not one of the wire APIs.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a wire API: expected one of {names}", names = WireApi::ALL.map(WireApi::as_str).join(", "))]
pub struct UnknownApi(String);

impl FromStr for WireApi {
    type Err = UnknownApi;

    fn from_str(text: &str) -> Result<Self, UnknownApi> {
        let found = Self::ALL.into_iter().find(|a| a.as_str().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| UnknownApi(text.to_owned()))
    }
}

impl TryFrom<String> for WireApi {
    type Error = UnknownApi;

    fn try_from(text: String) -> Result<Self, UnknownApi> {
        text.parse()
    }
}

impl From<WireApi> for &'static str {
    fn from(api: WireApi) -> Self {
        api.as_str()
    }
}

impl fmt::Display for WireApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
