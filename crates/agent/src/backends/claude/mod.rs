//! Claude Code, through its `stream-json` protocol.

mod driver;
mod launch;
mod own_sandbox;
mod stream;

use agentcore_model::WireApi;
use agentcore_types::Tool;

use crate::backend::{
    Backend, Descriptor, Driver, Feature, Launch, TokenKind, ToolNames, Turn, Unsupported,
};

static DESCRIPTOR: Descriptor = Descriptor {
    name: "claude",
    title: "Claude Code",
    executable: "claude",
    install: "npm install -g @anthropic-ai/claude-code",
    tested_versions: "~2.1.358",
    providers: &["anthropic"],
    key_variables: &[("CLAUDE_CODE_OAUTH_TOKEN", TokenKind::Subscription)],
    wire_apis: &[WireApi::Anthropic],
    tools: ToolNames {
        portable: &[
            (Tool::Read, &["Read"]),
            (Tool::Search, &["Glob", "Grep"]),
            (Tool::Edit, &["Edit", "Write"]),
            (Tool::Shell, &["Bash"]),
            (Tool::Web, &["WebFetch", "WebSearch"]),
        ],
        other: &["Agent", "NotebookEdit", "Skill", "TaskStop"],
        served: &[],
        removed: &[],
        inert: &["DeferredToolPlaceholder", "StructuredOutput"],
    },
    features: &[
        Feature::Steer,
        Feature::Schema,
        Feature::Approvals,
        Feature::TurnLimit,
        Feature::ToolRules,
        Feature::FallbackModel,
        Feature::DefaultModel,
    ],
    project_code: &[],
    instruction_files: &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"],
};

/// Anthropic's Claude Code.
#[derive(Debug, Clone, Copy, Default)]
pub struct Claude;

impl Backend for Claude {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        launch::launch(turn)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(driver::ClaudeDriver::new(turn))
    }
}
