//! Our own agent: the helper, speaking ACP inside the sandbox.

use std::collections::BTreeMap;

use agentcore_model::WireApi;
use agentcore_types::{McpServer, Tool};
use serde_json::json;

use super::acp::{AcpDriver, Adapter};
use crate::backend::{
    Account, Approvals, Backend, Descriptor, Driver, Feature, Launch, Place, ProjectTrust,
    SystemPrompt, ToolNames, Turn, Unsupported,
};
use crate::helper;

const TOKEN_VARIABLE: &str = "AGENTCORE_MODEL_TOKEN";

static DESCRIPTOR: Descriptor = Descriptor {
    name: "native",
    title: "agentcore's own agent",
    executable: helper::COMMAND,
    install: "cargo install agentcore-cli",
    tested_versions: concat!("=", env!("CARGO_PKG_VERSION")),
    providers: &["anthropic", "openai", "google"],
    key_variables: &[],
    wire_apis: &WireApi::ALL,
    tools: ToolNames {
        portable: &[
            (Tool::Read, &["read_file", "list_directory"]),
            (Tool::Search, &["search_files", "list_directory"]),
            (Tool::Edit, &["edit_file", "write_file"]),
            (Tool::Shell, &["shell"]),
        ],
        other: &[],
        served: &[],
        removed: &[],
        inert: &["skill"],
    },
    features: &[Feature::Steer, Feature::Schema, Feature::Approvals],
    project_code: &[],
    instruction_files: &[],
};

/// agentcore's own coding agent. It needs only a model endpoint and the [helper](crate::Runner::helper).
#[derive(Debug, Clone, Copy, Default)]
pub struct Native;

impl Backend for Native {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn account(&self) -> Account {
        Account::instructed(".config/agentcore", &["AGENTS.md"])
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        let tools = &turn.tools;
        let mut offered: Vec<String> = tools.builtin.iter().map(ToString::to_string).collect();
        for server in turn.mcp_servers.keys() {
            let only = tools.only_of(server);
            offered.extend(only.is_empty().then(|| format!("mcp__{server}")));
            offered.extend(only.iter().map(|tool| format!("mcp__{server}__{tool}")));
        }
        let withheld: Vec<_> = tools
            .mcp_withheld
            .iter()
            .map(|(server, tool)| format!("mcp__{server}__{tool}"))
            .collect();
        let prompt_field = if matches!(turn.system_prompt, SystemPrompt::Replace(_)) {
            "system_prompt"
        } else {
            "append_system_prompt"
        };
        let mut settings = json!({
            "model": turn.model,
            "provider": turn.endpoint.provider,
            "api": turn.endpoint.api,
            "base_url": turn.endpoint.base_url,
            "token_env": TOKEN_VARIABLE,
            "effort": turn.effort,
            // The gateway retries whatever fails before its first byte, which leaves streams that break later.
            "retries": 3,
            "tools": offered,
            "disallowed_tools": withheld,
            "ask_permission": turn.approvals == Approvals::Caller,
            "mcp_servers": turn.mcp_servers,
            prompt_field: turn.system_prompt.text(),
            "project_instructions": turn.trust != ProjectTrust::Nothing,
            "output_schema": turn.schema,
            "context_window": turn.budgets.prompt_tokens,
            "max_output_tokens": turn.budgets.output_tokens,
        });
        if let Some(share) = turn.budgets.compact_fraction() {
            settings["compact_fraction"] = share.into();
        }
        let mut launch = Launch::default();
        launch
            .args([helper::MARKER, "native"])
            .arg(turn.config.join("native.json"))
            .env(TOKEN_VARIABLE, &turn.endpoint.token);
        launch.file(Place::Config, "native.json", settings.to_string());
        Ok(launch)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(AcpDriver::new(turn, Self))
    }
}

impl Adapter for Native {
    fn servers(&self, _: &Turn) -> BTreeMap<String, McpServer> {
        BTreeMap::new()
    }
}
