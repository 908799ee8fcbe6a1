//! The tools of agentcore's own agent, as a model calls them.

use std::path::Path;

use serde_json::json;

use crate::{Action, Reply};

pub(super) fn reply(action: Action, _project: &Path) -> Reply {
    match action {
        Action::Shell(command) => Reply::tool("shell", json!({"command": command})),
        Action::Read(path) | Action::ReadWithoutShell(path) => {
            Reply::tool("read_file", json!({"path": path}))
        }
        Action::Edit { path, old, new } => {
            Reply::tool("edit_file", json!({"path": path, "old_text": old, "new_text": new}))
        }
        Action::Mcp { server, tool, input } => Reply::tool(format!("mcp__{server}__{tool}"), input),
        Action::Output(output) => Reply::text(output.to_string()),
        Action::Reply(reply) => *reply,
    }
}
