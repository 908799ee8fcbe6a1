//! Where agents differ within the protocol.

use std::collections::BTreeMap;

use agentcore_acp::ToolKind;
use agentcore_types::McpServer;
use serde_json::Value;

use crate::backend::Turn;

/// The ways in which one agent is peculiar. Each default is what the protocol prescribes.
///
/// When a stored transcript is read back, `turn` is empty.
pub trait Adapter: Send + 'static {
    /// The agent's own name for the tool that is called, or `mcp__server__tool`. Permission is refused for a name
    /// that is not among the turn's tools.
    fn tool_name(&self, call: &Call<'_>, _turn: &Turn) -> String {
        call.name.to_owned()
    }

    /// What a piece of the agent's message really is.
    fn classify(&self, _text: &str) -> Chunk {
        Chunk::Text
    }

    /// The prompt in a form that the agent passes to the model and does not take for a command.
    fn guard(&self, prompt: String) -> String {
        prompt
    }

    /// What the tokens in the answer to a prompt cover.
    fn usage_span(&self) -> UsageSpan {
        UsageSpan::Prompt
    }

    /// The MCP servers to name when the session is opened: none, if the launch has put them in a file.
    fn servers(&self, turn: &Turn) -> BTreeMap<String, McpServer> {
        turn.mcp_servers.clone()
    }
}

/// The adapter for an agent with no peculiarities.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plain;

impl Adapter for Plain {}

/// A tool call as the agent describes it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The call's id.
    pub id: &'a str,
    /// The tool's name, or the call's first title where the agent gives no name.
    pub name: &'a str,
    /// The broad kind of tool.
    pub kind: ToolKind,
    /// The arguments, or null.
    pub input: &'a Value,
}

/// What a piece of an agent's message is. Some agents send their own remarks as if the model had written them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Chunk {
    /// The model's text.
    Text,
    /// A remark of the agent's that the caller should see.
    Notice(String),
    /// A remark that says nothing new.
    Chatter,
    /// The reason why the prompt is about to end, although its answer will say that all went well.
    Failure(String),
}

/// What the tokens in the answer to a prompt cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UsageSpan {
    /// That prompt.
    Prompt,
    /// Every prompt since the process started.
    Process,
    /// Only a part of the prompt, so that the figure is of no use.
    Partial,
}
