//! What the two sides exchange, in our own terms.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentcore_types::{Ending, Event, McpServer, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::RpcError;

/// Who an agent is and what it offers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentInfo {
    /// Its name; empty if it gave none.
    pub name: String,
    /// Its version; empty if it gave none.
    pub version: String,
    /// It can load an earlier session.
    pub load: bool,
    /// It takes further input while it answers a prompt.
    pub steer: bool,
    /// It can reach MCP servers over HTTP. Every agent must take stdio servers.
    pub http_mcp: bool,
    /// Prompts may hold images.
    pub images: bool,
    /// Prompts may hold audio.
    pub audio: bool,
    /// Prompts may hold the contents of files.
    pub embedded: bool,
}

impl AgentInfo {
    /// An agent that offers only what the protocol demands.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into(), ..Self::default() }
    }

    /// The first kind of block in `prompt` that the agent does not take.
    pub(crate) fn refuses(&self, prompt: &[Content]) -> Option<&'static str> {
        prompt.iter().find_map(|block| match block {
            Content::Image { .. } if !self.images => Some("images in prompts"),
            Content::Audio { .. } if !self.audio => Some("audio in prompts"),
            Content::File { .. } | Content::Blob { .. } if !self.embedded => {
                Some("embedded files in prompts")
            }
            _ => None,
        })
    }
}

/// Where a session works, and with which MCP servers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setup {
    /// The working directory, which must be absolute.
    pub cwd: PathBuf,
    /// MCP servers by name. Variables that an entry refers to are sent as `${NAME}`, which the
    /// protocol does not oblige an agent to expand.
    pub mcp_servers: BTreeMap<String, McpServer>,
}

impl Setup {
    /// A session in `cwd` with no MCP servers.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), mcp_servers: BTreeMap::new() }
    }

    /// Adds an MCP server.
    pub fn mcp_server(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.mcp_servers.insert(name.into(), server);
        self
    }
}

/// An open session.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The agent's id for it.
    pub id: String,
    /// Its mode, if it has modes.
    pub mode: Option<Choice>,
    /// Its options by id, such as the model.
    pub options: BTreeMap<String, Setting>,
}

impl SessionInfo {
    /// A session with no modes or options.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), mode: None, options: BTreeMap::new() }
    }
}

/// One value out of several.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    /// The value in force.
    pub current: String,
    /// Every value that may be chosen.
    pub available: Vec<String>,
}

/// The state of a session's option.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// One value out of several.
    Select(Choice),
    /// On or off.
    Switch(bool),
}

/// One block of a prompt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// Plain text.
    Text(String),
    /// A picture.
    Image {
        /// Such as `image/png`.
        mime_type: String,
        /// The bytes, in base64.
        data: String,
    },
    /// A recording.
    Audio {
        /// Such as `audio/wav`.
        mime_type: String,
        /// The bytes, in base64.
        data: String,
    },
    /// A reference to something that the agent can fetch.
    Link {
        /// What to call it.
        name: String,
        /// Where it is.
        uri: String,
    },
    /// The contents of a text file.
    File {
        /// Where it came from.
        uri: String,
        /// The contents.
        text: String,
    },
    /// The contents of a binary file.
    Blob {
        /// Where it came from.
        uri: String,
        /// Its type, if known.
        mime_type: Option<String>,
        /// The bytes, in base64.
        data: String,
    },
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// The prompt as one text, a block to a line. A binary block is named, not included.
    pub fn join_text(prompt: &[Self]) -> String {
        let blocks = prompt.iter().map(|block| match block {
            Self::Text(text) => text.clone(),
            Self::Link { name, uri } => format!("[{name}]({uri})"),
            Self::File { uri, text } => format!("<file uri={uri:?}>\n{text}\n</file>"),
            Self::Image { mime_type, .. } | Self::Audio { mime_type, .. } => {
                format!("[{mime_type}]")
            }
            Self::Blob { uri, .. } => format!("[binary file {uri}]"),
        });
        blocks.collect::<Vec<_>>().join("\n")
    }
}

/// One item of a loaded session's history.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Past {
    /// What the user said.
    User(String),
    /// What the agent said or did.
    Agent(Event),
}

/// Why an agent stopped working on a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// It finished.
    EndTurn,
    /// The model reached its token limit.
    MaxTokens,
    /// It made as many model requests as it may.
    MaxTurnRequests,
    /// The model refused.
    Refusal,
    /// The client cancelled.
    Cancelled,
}

impl StopReason {
    /// The ending that it stands for.
    pub fn ending(self) -> Ending {
        let failed = |message: &str| Ending::Failed { message: message.to_owned() };
        match self {
            Self::EndTurn => Ending::Completed,
            Self::MaxTokens => failed("the model stopped at its token limit"),
            Self::MaxTurnRequests => Ending::MaxTurns,
            Self::Refusal => failed("the model refused to go on"),
            Self::Cancelled => Ending::Cancelled,
        }
    }
}

/// The one answer to a prompt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// Why the agent stopped.
    pub stop: StopReason,
    /// The tokens that it reports. Agents differ in whether that covers the last model request,
    /// the prompt or the session.
    pub usage: Option<Usage>,
}

impl Answer {
    /// An answer that reports no usage.
    pub fn new(stop: StopReason) -> Self {
        Self { stop, usage: None }
    }

    /// Adds the tokens used.
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// The answer for `ending`: a stop reason where the protocol has one, and otherwise an error.
    pub fn from_ending(ending: Ending) -> Result<Self, RpcError> {
        match ending {
            Ending::Completed => Ok(Self::new(StopReason::EndTurn)),
            Ending::MaxTurns => Ok(Self::new(StopReason::MaxTurnRequests)),
            Ending::Cancelled => Ok(Self::new(StopReason::Cancelled)),
            other => Err(other.into()),
        }
    }
}

/// What became of input sent to steer a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Steering {
    /// The agent took it.
    Taken,
    /// No prompt was running any more. Send it as a new one.
    TooLate,
}

/// The broad kind of a tool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    /// Reads files.
    Read,
    /// Changes files.
    Edit,
    /// Removes files.
    Delete,
    /// Moves files.
    Move,
    /// Searches.
    Search,
    /// Runs a command.
    Execute,
    /// Reasons or plans.
    Think,
    /// Fetches from the network.
    Fetch,
    /// Anything else, MCP tools included.
    #[default]
    #[serde(other)]
    Other,
}

/// An agent asks whether it may make a tool call. All of it is the agent's claim, and untrusted.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct PermissionRequest {
    /// The session that asks.
    pub session: String,
    /// The id of the call.
    pub id: String,
    /// The tool's name, or the call's first title where the agent gives no name.
    pub name: String,
    /// A description for people.
    pub title: String,
    /// The kind of tool.
    pub kind: ToolKind,
    /// The arguments, or null.
    pub input: Value,
    /// The files that it says it will touch.
    pub paths: Vec<PathBuf>,
}

impl PermissionRequest {
    /// A request to make the call `id` of the tool `name`.
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        let name = name.into();
        Self { id: id.into(), title: name.clone(), name, input, ..Self::default() }
    }
}

/// The answer to a [`PermissionRequest`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// This call may run. It is never widened to later calls.
    Allow,
    /// The call must not run.
    Reject,
    /// The prompt was cancelled, and the call must not run.
    Cancelled,
}
