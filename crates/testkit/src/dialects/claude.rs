//! Claude Code's tools, as a model calls them.

use std::path::Path;

use serde_json::json;

use crate::{Action, Reply};

pub(super) fn reply(action: Action, project: &Path) -> Reply {
    match action {
        Action::Shell(command) => Reply::tool("Bash", json!({"command": command})),
        Action::Read(path) | Action::ReadWithoutShell(path) => {
            Reply::tool("Read", json!({"file_path": project.join(path)}))
        }
        Action::Edit { path, old, new } => Reply::tool(
            "Edit",
            json!({"file_path": project.join(path), "old_string": old, "new_string": new}),
        ),
        Action::Mcp { server, tool, input } => Reply::tool(format!("mcp__{server}__{tool}"), input),
        Action::Output(output) => Reply::tool("StructuredOutput", output),
        Action::Reply(reply) => *reply,
    }
}
