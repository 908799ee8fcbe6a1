//! OpenCode, through ACP.

mod launch;

use std::collections::BTreeMap;

use agentcore_model::WireApi;
use agentcore_types::{McpServer, Tool};

use super::acp::{AcpDriver, Adapter, Call, UsageSpan, as_text, mcp_name};
use crate::backend::{
    Account, Assistance, Backend, Descriptor, Driver, Feature, Launch, ToolNames, Turn, Unsupported,
};

/// One permission covers all of these, and the model's name decides which are offered.
const EDIT_TOOLS: [&str; 3] = ["edit", "write", "apply_patch"];

static DESCRIPTOR: Descriptor = Descriptor {
    name: "opencode",
    title: "OpenCode",
    executable: "opencode",
    install: "npm install -g opencode-ai",
    tested_versions: "~1.19.5",
    providers: &["anthropic", "openai", "google"],
    key_variables: &[],
    wire_apis: &[WireApi::Anthropic, WireApi::Responses, WireApi::ChatCompletions, WireApi::Gemini],
    tools: ToolNames {
        portable: &[
            (Tool::Read, &["read"]),
            (Tool::Search, &["glob", "grep"]),
            (Tool::Edit, &EDIT_TOOLS),
            (Tool::Shell, &["bash"]),
            (Tool::Web, &["webfetch"]),
        ],
        other: &["skill", "task", "todowrite"],
        served: &[],
        removed: &[],
        inert: &[],
    },
    features: &[Feature::Approvals],
    project_code: &[".opencode", "opencode.json", "opencode.jsonc"],
    instruction_files: &["AGENTS.md", "CLAUDE.md"],
};

/// The open-source agent OpenCode.
#[derive(Debug, Clone, Copy, Default)]
pub struct OpenCode;

impl Backend for OpenCode {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn assistance(&self) -> Assistance {
        Assistance {
            probe_servers: true,
            // Its `read` adds those that lie beside the file, or above it.
            loaded_instructions: &["AGENTS.md", "CLAUDE.md", "CONTEXT.md"],
            search_program: Some("rg"),
            ..Assistance::NONE
        }
    }

    fn account(&self) -> Account {
        Account::instructed(".config/opencode", &["AGENTS.md"])
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        launch::launch(turn)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(AcpDriver::new(turn, *self))
    }
}

impl Adapter for OpenCode {
    /// A call's first title is the tool's name.
    fn tool_name(&self, call: &Call<'_>, turn: &Turn) -> String {
        let is_own = DESCRIPTOR.tools.all().any(|name| name == call.name);
        mcp_name(call.name, '_', turn).filter(|_| !is_own).unwrap_or_else(|| call.name.to_owned())
    }

    fn guard(&self, prompt: String) -> String {
        as_text(prompt)
    }

    fn usage_span(&self) -> UsageSpan {
        UsageSpan::Partial
    }

    /// A loaded session would keep its earlier model.
    fn options(&self, turn: &Turn) -> Vec<(&'static str, String)> {
        Vec::from_iter(turn.resume.iter().map(|_| ("model", launch::full_model_name(turn))))
    }

    fn servers(&self, _: &Turn) -> BTreeMap<String, McpServer> {
        BTreeMap::new()
    }
}
