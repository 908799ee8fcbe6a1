//! Copilot's tools, as a model calls them.

use std::path::Path;

use serde_json::json;

use crate::{Action, Reply};

pub(super) fn reply(action: Action, project: &Path) -> Reply {
    match action {
        Action::Shell(command) => Reply::tool(
            "bash",
            json!({"command": command, "description": "Run it", "initial_wait": 60}),
        ),
        Action::Read(path) | Action::ReadWithoutShell(path) => {
            Reply::tool("view", json!({"path": project.join(path)}))
        }
        Action::Edit { path, old, new } => {
            Reply::tool("edit", json!({"path": project.join(path), "old_str": old, "new_str": new}))
        }
        Action::Mcp { server, tool, input } => Reply::tool(format!("{server}-{tool}"), input),
        Action::Output(output) => Reply::text(output.to_string()),
        Action::Reply(reply) => *reply,
    }
}
