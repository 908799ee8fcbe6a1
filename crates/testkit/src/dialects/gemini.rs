//! Gemini CLI's tools, as a model calls them.

use std::path::Path;

use serde_json::json;

use crate::{Action, Reply};

pub(super) fn reply(action: Action, project: &Path) -> Reply {
    match action {
        Action::Shell(command) => Reply::tool("run_shell_command", json!({"command": command})),
        Action::Read(path) | Action::ReadWithoutShell(path) => {
            Reply::tool("read_file", json!({"file_path": project.join(path)}))
        }
        Action::Edit { path, old, new } => Reply::tool(
            "replace",
            json!({"file_path": project.join(path), "instruction": "Change it", "old_string": old, "new_string": new}),
        ),
        Action::Mcp { server, tool, input } => Reply::tool(format!("mcp_{server}_{tool}"), input),
        Action::Output(output) => Reply::text(output.to_string()),
        Action::Reply(reply) => *reply,
    }
}
