//! Codex's tools, as a model calls them.

use std::path::Path;

use serde_json::json;

use crate::{Action, Reply};

pub(super) fn reply(action: Action, project: &Path) -> Reply {
    match action {
        Action::Shell(command) => {
            Reply::tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
        }
        Action::Read(path) => reply(Action::Shell(format!("cat '{path}'")), project),
        Action::ReadWithoutShell(path) => {
            reply(Action::mcp("agentcore", "read_file", json!({"path": path})), project)
        }
        Action::Edit { path, old, new } => {
            let path = project.join(path).display().to_string();
            Reply::custom_tool(
                "apply_patch",
                format!(
                    "*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
                ),
            )
        }
        Action::Mcp { server, tool, input } => {
            Reply::namespaced_tool(format!("mcp__{server}"), tool, input)
        }
        Action::Output(output) => Reply::text(output.to_string()),
        Action::Reply(reply) => *reply,
    }
}
