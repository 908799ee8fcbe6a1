//! The messages of a conversation.

use agentcore_types::{Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::block::joined_text;
use crate::{Block, ToolCall, WireApi, new_id};

/// One entry in a conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// Instructions given in the course of a conversation.
    System(Prompt),
    /// What the user said.
    User(Prompt),
    /// What the model answered.
    Assistant(AssistantMessage),
    /// What a tool returned.
    Tool(ToolResultMessage),
}

/// Who a message is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The application.
    System,
    /// The user.
    User,
    /// The model.
    Assistant,
    /// A tool.
    Tool,
}

impl Message {
    /// A system message with one text block.
    pub fn system(text: impl Into<String>) -> Self {
        Self::System(Prompt::new(vec![Block::text(text)]))
    }

    /// A user message with one text block.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(Prompt::new(vec![Block::text(text)]))
    }

    /// An assistant message with one text block.
    pub fn assistant(text: impl Into<String>) -> Self {
        AssistantMessage::new(vec![Block::text(text)]).into()
    }

    /// The successful result of `call`, with one text block.
    pub fn tool_result(call: &ToolCall, text: impl Into<String>) -> Self {
        ToolResultMessage::new(call, vec![Block::text(text)]).into()
    }

    /// Who the message is from.
    pub fn role(&self) -> Role {
        match self {
            Self::System(_) => Role::System,
            Self::User(_) => Role::User,
            Self::Assistant(_) => Role::Assistant,
            Self::Tool(_) => Role::Tool,
        }
    }

    /// The message's identifier.
    pub fn id(&self) -> &str {
        match self {
            Self::System(prompt) | Self::User(prompt) => &prompt.id,
            Self::Assistant(reply) => &reply.id,
            Self::Tool(result) => &result.id,
        }
    }

    /// The blocks, in order.
    pub fn content(&self) -> &[Block] {
        match self {
            Self::System(prompt) | Self::User(prompt) => &prompt.content,
            Self::Assistant(reply) => &reply.content,
            Self::Tool(result) => &result.content,
        }
    }

    /// The blocks, for editing. This drops any replay data, which describes the blocks as they were.
    pub fn content_mut(&mut self) -> &mut Vec<Block> {
        match self {
            Self::System(prompt) | Self::User(prompt) => &mut prompt.content,
            Self::Assistant(reply) => {
                reply.replay = None;
                &mut reply.content
            }
            Self::Tool(result) => &mut result.content,
        }
    }

    /// The text blocks, one to a line.
    pub fn text(&self) -> String {
        joined_text(self.content())
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content().iter().filter_map(Block::as_tool_call)
    }

    /// The model's answer, if this is one.
    pub fn as_assistant(&self) -> Option<&AssistantMessage> {
        match self {
            Self::Assistant(reply) => Some(reply),
            _ => None,
        }
    }

    /// The tool's result, if this is one.
    pub fn as_tool_result(&self) -> Option<&ToolResultMessage> {
        match self {
            Self::Tool(result) => Some(result),
            _ => None,
        }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<AssistantMessage> for Message {
    fn from(reply: AssistantMessage) -> Self {
        Self::Assistant(reply)
    }
}

impl From<ToolResultMessage> for Message {
    fn from(result: ToolResultMessage) -> Self {
        Self::Tool(result)
    }
}

/// The body of a user or system message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    /// The message's identifier.
    pub id: String,
    /// Text and media.
    pub content: Vec<Block>,
}

impl Prompt {
    /// A prompt with a new identifier.
    pub fn new(content: Vec<Block>) -> Self {
        Self { id: new_id("msg"), content }
    }
}

/// A model's answer.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AssistantMessage {
    /// The message's identifier.
    pub id: String,
    /// Text, thinking, tool calls and media, in the order they were produced.
    pub content: Vec<Block>,
    /// Why the model stopped.
    pub stop_reason: StopReason,
    /// The tokens that this one reply took.
    #[serde(default)]
    pub usage: Usage,
    /// What this reply cost; `None` when the price is not known or no usage was reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Usd>,
    /// What went wrong, when the reply failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The model that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Signatures and the like, which go back only to `origin`. Clear it when editing `content`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
}

impl AssistantMessage {
    /// An answer with a new identifier, stopped for the reason that its content implies.
    pub fn new(content: Vec<Block>) -> Self {
        let stop_reason = StopReason::implied_by(&content);
        Self { id: new_id("msg"), content, stop_reason, ..Self::default() }
    }

    /// The text blocks, one to a line.
    pub fn text(&self) -> String {
        joined_text(&self.content)
    }

    /// The tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(Block::as_tool_call)
    }

    /// Whether the reply failed or was aborted, and so must not be sent to a model again.
    pub fn is_failed(&self) -> bool {
        self.error.is_some() || matches!(self.stop_reason, StopReason::Error | StopReason::Aborted)
    }
}

/// What a tool returned for one call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResultMessage {
    /// The message's identifier.
    pub id: String,
    /// The identifier of the call that this answers.
    pub call_id: String,
    /// The tool's name.
    pub tool_name: String,
    /// Text and media.
    pub content: Vec<Block>,
    /// Whether the tool failed.
    #[serde(default)]
    pub is_error: bool,
}

impl ToolResultMessage {
    /// The successful result of `call`, with a new identifier.
    pub fn new(call: &ToolCall, content: Vec<Block>) -> Self {
        let (call_id, tool_name) = (call.id.clone(), call.name.clone());
        Self { id: new_id("msg"), call_id, tool_name, content, is_error: false }
    }

    /// The failure of `call`, with a new identifier.
    pub fn error(call: &ToolCall, text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new(call, vec![Block::text(text)]) }
    }
}

/// Why a model stopped writing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// It had finished.
    #[default]
    Stop,
    /// It wants tools to be run.
    ToolUse,
    /// It reached the output limit.
    Length,
    /// It refused, was filtered or failed.
    Error,
    /// The request was cancelled.
    Aborted,
}

impl StopReason {
    pub(crate) fn implied_by(content: &[Block]) -> Self {
        if content.iter().any(|b| b.as_tool_call().is_some()) { Self::ToolUse } else { Self::Stop }
    }
}

/// Which model a message came from, and by which route.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// The provider, such as `anthropic`.
    pub provider: String,
    /// The wire API; `None` for a model that runs in this process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<WireApi>,
    /// The model's identifier, as it was requested.
    pub model: String,
}

/// Data that a model needs back with its own message, and that nobody else reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    /// Names the writer of `data`, so that another leaves it alone.
    pub format: String,
    /// JSON text.
    pub data: String,
}
