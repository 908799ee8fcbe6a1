//! The shapes of request body.

use agentcore_model::WireApi;

/// The shape of a request body. Several wire APIs share one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Chat,
    Responses,
    Messages,
    Converse,
    Gemini,
    Pi,
}

impl Dialect {
    /// `None` for an API that is newer than this crate, whose requests it could not hold to the grants.
    pub(crate) fn of(api: WireApi) -> Option<Self> {
        Some(match api {
            WireApi::ChatCompletions | WireApi::Mistral => Self::Chat,
            WireApi::Responses | WireApi::AzureResponses | WireApi::CodexResponses => {
                Self::Responses
            }
            WireApi::Anthropic => Self::Messages,
            WireApi::Bedrock => Self::Converse,
            WireApi::Gemini | WireApi::Vertex => Self::Gemini,
            WireApi::PiMessages => Self::Pi,
            _ => return None,
        })
    }

    /// The field that holds the conversation. Pi's is inside `context`.
    pub(crate) fn history(self) -> &'static str {
        match self {
            Self::Responses => "input",
            Self::Gemini => "contents",
            Self::Chat | Self::Messages | Self::Converse | Self::Pi => "messages",
        }
    }
}
