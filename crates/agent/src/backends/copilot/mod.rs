//! GitHub Copilot CLI with a provider of the caller's own, through ACP.

mod adapter;
mod launch;

use std::path::{Path, PathBuf};

use agentcore_model::WireApi;
use agentcore_types::Tool;

use super::acp::AcpDriver;
use crate::backend::{
    Account, Assistance, Backend, Descriptor, Driver, Feature, Installation, Launch, SearchPath,
    ToolNames, Turn, Unpack, Unsupported,
};

static DESCRIPTOR: Descriptor = Descriptor {
    name: "copilot",
    title: "Copilot CLI",
    executable: "copilot",
    install: "npm install -g @github/copilot",
    tested_versions: "~1.0.102",
    providers: &["anthropic", "openai"],
    key_variables: &[],
    wire_apis: &[WireApi::Anthropic, WireApi::Responses, WireApi::ChatCompletions],
    tools: ToolNames {
        // The model's name decides between `grep` and `rg`, and between `apply_patch` and the other two.
        portable: &[
            (Tool::Read, &["view"]),
            (Tool::Search, &["glob", "grep", "rg"]),
            (Tool::Edit, &["create", "edit", "apply_patch"]),
            (Tool::Shell, &["bash", "read_bash", "stop_bash", "list_bash"]),
        ],
        other: &[],
        served: &[],
        removed: &[],
        inert: &[],
    },
    features: &[Feature::Approvals],
    project_code: &[".github/hooks", ".github/extensions", ".github/copilot", ".github/lsp.json"],
    instruction_files: &[],
};

/// GitHub's Copilot CLI.
#[derive(Debug, Clone, Copy, Default)]
pub struct Copilot;

impl Backend for Copilot {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn locate(&self, search: &SearchPath) -> Option<Installation> {
        let found = search.installation(DESCRIPTOR.executable)?;
        Some(native_binary(found.entry()).map_or(found, Installation::standalone))
    }

    fn assistance(&self) -> Assistance {
        Assistance {
            probe_servers: true,
            system_prompt: true,
            loaded_instructions: &[
                "AGENTS.md",
                "CLAUDE.md",
                ".claude/CLAUDE.md",
                "GEMINI.md",
                ".github/copilot-instructions.md",
                ".github/instructions",
            ],
            unpack: Some(Unpack { variable: "COPILOT_PKG_CACHE_HOME", args: &["--help"] }),
            ..Assistance::NONE
        }
    }

    fn account(&self) -> Account {
        Account::instructed(".copilot", &["copilot-instructions.md"])
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        Ok(launch::launch(turn))
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(AcpDriver::new(turn, *self))
    }
}

/// The binary that npm's launcher would start. Skipping the launcher saves a Node process.
fn native_binary(launcher: &Path) -> Option<PathBuf> {
    use std::env::consts::{ARCH, OS};
    let cpu = if ARCH == "aarch64" { "arm64" } else { "x64" };
    let os = if OS == "macos" { "darwin" } else { OS };
    let binary = format!("node_modules/@github/copilot-{os}-{cpu}/copilot");
    let launcher = Some(launcher).filter(|launcher| launcher.ends_with("npm-loader.js"))?;
    launcher.ancestors().find_map(|dir| dir.join(&binary).canonicalize().ok())
}
