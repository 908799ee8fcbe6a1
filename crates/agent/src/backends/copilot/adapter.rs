//! What Copilot means by its calls and messages.

use std::collections::BTreeMap;

use agentcore_types::McpServer;

use super::{Copilot, DESCRIPTOR};
use crate::backend::Turn;
use crate::backends::acp::{Adapter, Call, Chunk, ToolKind, UsageSpan, as_text, mcp_name};

/// Nothing marks its own remarks but their words. A model may write much the same, so only known ones are taken out.
const CHATTER: [&str; 5] = [
    "Warning: No token count multiplier is known",
    "Info: Disabled tools: ",
    "Info: Unknown tool name in the tool allowlist",
    "Info: Operation cancelled by user",
    // The path of a file that it has created.
    "Info: /",
];
const RETRIES: [&str; 2] = ["Info: Request failed", "Info: Response was interrupted"];
const FAILURES: [&str; 3] =
    ["Error: Authentication failed", "Error: Execution failed", "Error: Failed to get response"];

impl Adapter for Copilot {
    /// It names no tool. The title is the model's own text if the call has a `description`.
    fn tool_name(&self, call: &Call<'_>, turn: &Turn) -> String {
        let is_described = call.input.get("description").is_some();
        let as_mcp = mcp_name(call.name, '-', turn)
            .filter(|_| !is_described && !call.name.contains(char::is_whitespace));
        let own = DESCRIPTOR.tools.all().find(|name| *name == call.name && !is_described);
        let name = match call.kind {
            _ if as_mcp.is_some() || own.is_some() => own,
            ToolKind::Execute if call.input.get("command").is_some() => Some("bash"),
            ToolKind::Read if call.name.starts_with("Viewing ") => Some("view"),
            ToolKind::Read if call.name.starts_with("Finding ") => Some("glob"),
            ToolKind::Read if call.input.get("pattern").is_some() => Some("grep"),
            ToolKind::Edit if call.name.starts_with("Creating ") => Some("create"),
            ToolKind::Edit if call.name.starts_with("Editing ") => Some("edit"),
            _ => None,
        };
        name.map(Into::into).or(as_mcp).unwrap_or_else(|| call.name.to_owned())
    }

    /// A request for an MCP tool has the tool's name as its title, without the server's.
    fn permission_name(&self, call: &Call<'_>, turn: &Turn) -> String {
        let name = self.tool_name(call, turn);
        let has_it = |(_, tools): &(&String, &Vec<String>)| tools.iter().any(|it| it == call.title);
        let owners: Vec<_> = turn.mcp_tools.iter().filter(has_it).collect();
        match (&owners[..], call.kind) {
            ([(server, _)], ToolKind::Other) => format!("mcp__{server}__{}", call.title),
            _ => name,
        }
    }

    fn stops_at_refusal(&self) -> bool {
        true
    }

    fn classify(&self, text: &str) -> Chunk {
        let is_among = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        match text.strip_prefix("Error: ") {
            Some(cause) if is_among(&FAILURES) => Chunk::Failure(cause.to_owned()),
            Some(cause) => Chunk::FailureIfAlone(cause.to_owned()),
            _ if is_among(&RETRIES) => Chunk::Restart,
            _ if is_among(&CHATTER) => Chunk::Chatter,
            _ => Chunk::Text,
        }
    }

    fn guard(&self, prompt: String) -> String {
        as_text(prompt)
    }

    fn usage_span(&self) -> UsageSpan {
        UsageSpan::Process
    }

    /// A loaded session would keep its earlier model.
    fn options(&self, turn: &Turn) -> Vec<(&'static str, String)> {
        Vec::from_iter(
            turn.resume.iter().zip(turn.model.clone()).map(|(_, model)| ("model", model)),
        )
    }

    fn servers(&self, _: &Turn) -> BTreeMap<String, McpServer> {
        BTreeMap::new()
    }
}
