//! OpenCode's tools, as a model calls them.

use std::path::Path;

use serde_json::json;

use crate::{Action, Reply};

pub(super) fn reply(action: Action, project: &Path) -> Reply {
    match action {
        Action::Shell(command) => Reply::tool("bash", json!({"command": command})),
        Action::Read(path) | Action::ReadWithoutShell(path) => {
            Reply::tool("read", json!({"filePath": project.join(path)}))
        }
        Action::Edit { path, old, new } => Reply::tool(
            "edit",
            json!({"filePath": project.join(path), "oldString": old, "newString": new}),
        ),
        Action::Mcp { server, tool, input } => Reply::tool(format!("{server}_{tool}"), input),
        Action::Output(output) => Reply::text(output.to_string()),
        Action::Reply(reply) => *reply,
    }
}
