//! What a scripted model does, in terms that hold for every agent.

use agentcore_model::scripted::Reply;
use serde_json::Value;

/// One reply of a scripted model. Paths start at the project.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Action {
    /// Runs a command.
    Shell(String),
    /// Reads a file.
    Read(String),
    /// Reads a file in a session that has no shell, where some agents need another tool.
    ReadWithoutShell(String),
    /// Replaces the line `old` of a file by `new`.
    Edit {
        /// The file.
        path: String,
        /// The line that is there.
        old: String,
        /// The line to put in its place.
        new: String,
    },
    /// Calls a tool of an MCP server.
    Mcp {
        /// The server.
        server: String,
        /// The tool.
        tool: String,
        /// Its arguments.
        input: Value,
    },
    /// Gives the answer as data, in a session that has a schema.
    Output(Value),
    /// Any reply, as it is.
    Reply(Box<Reply>),
}

impl Action {
    /// Answers with `text`.
    pub fn say(text: &str) -> Self {
        Reply::text(text).into()
    }

    /// Runs `command`.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::Shell(command.into())
    }

    /// Reads the file at `path`.
    pub fn read(path: impl Into<String>) -> Self {
        Self::Read(path.into())
    }

    /// Replaces a whole line of the file at `path`.
    pub fn edit(path: impl Into<String>, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self::Edit { path: path.into(), old: old.into(), new: new.into() }
    }

    /// Calls an MCP tool.
    pub fn mcp(server: impl Into<String>, tool: impl Into<String>, input: Value) -> Self {
        Self::Mcp { server: server.into(), tool: tool.into(), input }
    }
}

impl From<Reply> for Action {
    fn from(reply: Reply) -> Self {
        Self::Reply(Box::new(reply))
    }
}
