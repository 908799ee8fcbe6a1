//! Pi's tools, as a model calls them.

use std::path::Path;

use serde_json::json;

use crate::{Action, Reply};

pub(super) fn reply(action: Action, _project: &Path) -> Reply {
    match action {
        Action::Shell(command) => Reply::tool("bash", json!({"command": command})),
        Action::Read(path) | Action::ReadWithoutShell(path) => {
            Reply::tool("read", json!({"path": path}))
        }
        Action::Edit { path, old, new } => {
            Reply::tool("edit", json!({"path": path, "edits": [{"oldText": old, "newText": new}]}))
        }
        Action::Mcp { server, tool, input } => Reply::tool(format!("mcp__{server}__{tool}"), input),
        Action::Output(output) => Reply::text(output.to_string()),
        Action::Reply(reply) => *reply,
    }
}
