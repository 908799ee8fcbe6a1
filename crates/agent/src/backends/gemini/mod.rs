//! Gemini CLI, through ACP.

mod launch;

use std::collections::BTreeMap;

use agentcore_model::WireApi;
use agentcore_types::{McpServer, Tool};
use serde_json::{Value, json};

pub(super) use self::launch::thinking_config;
use super::acp::{AcpDriver, Adapter, Call, ToolKind, as_text, mcp_name};
use crate::backend::{
    Account, Assistance, Backend, Descriptor, Driver, Feature, Launch, ToolNames, Turn, Unsupported,
};

static DESCRIPTOR: Descriptor = Descriptor {
    name: "gemini",
    title: "Gemini CLI",
    executable: "gemini",
    install: "npm install -g @google/gemini-cli",
    tested_versions: "~0.72.0",
    providers: &["google"],
    key_variables: &[],
    wire_apis: &[WireApi::Gemini],
    tools: ToolNames {
        portable: &[
            (Tool::Read, &["read_file"]),
            (Tool::Search, &["glob", "grep_search", "list_directory"]),
            (Tool::Edit, &["replace", "write_file"]),
            (Tool::Shell, &["run_shell_command"]),
            (Tool::Web, &["web_fetch", "google_web_search"]),
        ],
        other: &[],
        served: &[],
        removed: &[],
        inert: &[],
    },
    features: &[Feature::Approvals],
    project_code: &[".gemini"],
    instruction_files: &["GEMINI.md", "AGENTS.md"],
};

/// Google's Gemini CLI.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gemini;

impl Backend for Gemini {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn assistance(&self) -> Assistance {
        Assistance {
            probe_servers: true,
            system_prompt: true,
            loaded_instructions: &["GEMINI.md"],
            ..Assistance::NONE
        }
    }

    fn account(&self) -> Account {
        Account::instructed(".gemini", &["GEMINI.md"])
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        launch::launch(turn)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(AcpDriver::new(turn, *self))
    }
}

impl Adapter for Gemini {
    /// A call's id is the tool's name, two underscores and a number.
    fn tool_name(&self, call: &Call<'_>, turn: &Turn) -> String {
        let name = call.id.rsplit_once("__").map_or(call.name, |(name, _)| name);
        let mut permitted = turn.permitted_mcp_tools();
        let known = permitted.find(|(server, tool)| launch::wire_name(server, tool) == name);
        let as_mcp = (known.map(|(server, tool)| format!("mcp__{server}__{tool}")))
            .or_else(|| mcp_name(name.strip_prefix("mcp_")?, '_', turn));
        as_mcp.unwrap_or_else(|| name.to_owned())
    }

    /// It sends no arguments. A command's title is the command.
    fn input(&self, call: &Call<'_>) -> Value {
        match call.kind {
            _ if !call.input.is_null() => call.input.clone(),
            ToolKind::Execute => json!({"command": call.title}),
            _ => json!({"title": call.title}),
        }
    }

    fn guard(&self, prompt: String) -> String {
        as_text(prompt)
    }

    fn servers(&self, _: &Turn) -> BTreeMap<String, McpServer> {
        BTreeMap::new()
    }
}
