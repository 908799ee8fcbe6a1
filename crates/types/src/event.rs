//! What a running session reports, the same for every agent.

use serde::{Deserialize, Serialize};

use crate::{Ending, Usage, Usd};

/// One thing that happened in a session. In JSON its kind is the field `type`.
///
/// All text in an event comes from the agent or the model, and is untrusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The agent is up and has a conversation.
    Started {
        /// The agent's own id for the conversation.
        conversation: String,
        /// The model that it will call, if it says.
        model: Option<String>,
    },
    /// A piece of a message that is still being written. The whole follows as [`Event::Text`].
    TextDelta {
        /// The new piece.
        text: String,
    },
    /// A whole message from the agent.
    Text {
        /// The message.
        text: String,
    },
    /// The model's reasoning, where the provider shows it.
    Thinking {
        /// The reasoning.
        text: String,
    },
    /// The agent began a tool call.
    ToolCall {
        /// Pairs the call with its result.
        id: String,
        /// The agent's own name for the tool, or `mcp__server__tool`.
        name: String,
        /// The arguments.
        input: serde_json::Value,
    },
    /// A tool call ended.
    ToolResult {
        /// The id of the call.
        id: String,
        /// What the tool gave back.
        output: String,
        /// Whether the call failed or was refused.
        is_error: bool,
    },
    /// A model request failed and will be tried again.
    Retry {
        /// Which attempt failed, from 1.
        attempt: u32,
        /// The wait before the next.
        delay_ms: u64,
        /// Why it failed.
        message: String,
    },
    /// The session tried to reach a host that it may not.
    Denied(Denial),
    /// What this run has used so far.
    Spend {
        /// Tokens.
        usage: Usage,
        /// Money, or `None` when it is not known.
        cost_usd: Option<Usd>,
    },
    /// Something that the caller should know, which does not stop the session.
    Notice {
        /// What happened.
        message: String,
    },
    /// The agent has answered a prompt and waits for another.
    Settled {
        /// How that prompt ended.
        #[serde(flatten)]
        ending: Ending,
        /// The answer.
        text: String,
    },
    /// A line of the agent's output that has no meaning here.
    Raw {
        /// The line as it came.
        line: String,
    },
}

/// A connection that the gateway refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    /// The name or address asked for.
    pub host: String,
    /// The port asked for.
    pub port: u16,
    /// Why it was refused.
    pub reason: DenialReason,
    /// The flags of `agentcore run` that would allow it.
    pub allow_with: String,
}

/// Why the gateway refused a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DenialReason {
    /// No grant names this host and port.
    NotGranted,
    /// The name is granted, but resolves to a private, loopback or link-local address that is not.
    PrivateAddress,
    /// The host is the model's, which is reached only through the meter. No flag allows it.
    ModelHost,
}
