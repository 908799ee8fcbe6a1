//! Pi, through its RPC mode.

mod driver;
mod launch;

use agentcore_model::WireApi;
use agentcore_types::Tool;

use crate::backend::{
    Account, Backend, Descriptor, Driver, Feature, Launch, ToolNames, Turn, Unsupported,
};

static DESCRIPTOR: Descriptor = Descriptor {
    name: "pi",
    title: "Pi",
    executable: "pi",
    install: "npm install -g @earendil-works/pi-coding-agent",
    tested_versions: "~1.11.0",
    providers: &["anthropic", "openai", "google"],
    key_variables: &[],
    wire_apis: &[
        WireApi::Anthropic,
        WireApi::Responses,
        WireApi::ChatCompletions,
        WireApi::Gemini,
        WireApi::Mistral,
        WireApi::AzureResponses,
        WireApi::PiMessages,
    ],
    tools: ToolNames {
        portable: &[
            (Tool::Read, &["read"]),
            (Tool::Search, &["find", "grep", "ls"]),
            (Tool::Edit, &["edit", "write"]),
            (Tool::Shell, &["bash"]),
        ],
        other: &[],
        served: &[],
        removed: &[],
        inert: &["__pi_deferred_placeholder__"],
    },
    features: &[Feature::Steer, Feature::Approvals, Feature::Packages],
    project_code: &[],
    instruction_files: &["AGENTS.md", "CLAUDE.md"],
};

/// The Pi coding agent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pi;

impl Backend for Pi {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn account(&self) -> Account {
        Account::instructed(".pi/agent", &["AGENTS.md"])
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        launch::launch(turn)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(driver::PiDriver::new(turn))
    }
}
