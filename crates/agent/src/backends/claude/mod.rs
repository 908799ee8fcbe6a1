//! Claude Code, through its `stream-json` protocol.

mod driver;
mod endpoint;
mod launch;
mod own_sandbox;
mod stream;

use agentcore_model::WireApi;
use agentcore_types::Tool;

use crate::backend::{
    Account, Backend, Cloud, Descriptor, Driver, Extensions, Feature, Launch, Login, LoginLookup,
    TokenKind, ToolNames, Turn, Unsupported,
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

const ACCOUNT: Account = Account {
    directory_variable: Some("CLAUDE_CONFIG_DIR"),
    clouds: &[
        Cloud {
            provider: "amazon-bedrock",
            api: WireApi::Bedrock,
            switch: Some("CLAUDE_CODE_USE_BEDROCK"),
            model_variable: Some("ANTHROPIC_MODEL"),
            url_variable: "ANTHROPIC_BEDROCK_BASE_URL",
            aliases: &[],
        },
        Cloud {
            provider: "google-vertex",
            api: WireApi::Vertex,
            switch: Some("CLAUDE_CODE_USE_VERTEX"),
            model_variable: Some("ANTHROPIC_MODEL"),
            url_variable: "ANTHROPIC_VERTEX_BASE_URL",
            aliases: &[
                ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
                ("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
            ],
        },
    ],
    login: Some(Login {
        file: ".credentials.json",
        members: &["claudeAiOauth"],
        tokens: &["/claudeAiOauth/accessToken", "/claudeAiOauth/refreshToken"],
        renewed: &["/claudeAiOauth/expiresAt", "/claudeAiOauth/refreshTokenExpiresAt"],
        identity: None,
        lookup: LoginLookup::Variable("CLAUDE_SECURESTORAGE_CONFIG_DIR"),
        renewal: None,
        hosts: &["api.anthropic.com", "platform.claude.com"],
        command: "claude auth login",
        keychain_sign: Some((".claude.json", "oauthAccount")),
        token_advice: Some(
            "run `claude setup-token`, and set CLAUDE_CODE_OAUTH_TOKEN to what it prints",
        ),
    }),
    extensions: Some(Extensions {
        hooks_file: "settings.json",
        scripts: "hooks",
        servers_file: ".claude.json",
    }),
    ..Account::instructed(".claude", &["CLAUDE.md"])
};

/// Anthropic's Claude Code.
#[derive(Debug, Clone, Copy, Default)]
pub struct Claude;

impl Backend for Claude {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn account(&self) -> Account {
        ACCOUNT
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        let mut launch = launch::launch(turn)?;
        endpoint::redirect(&turn.endpoint, &mut launch);
        Ok(launch)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(driver::ClaudeDriver::new(turn))
    }
}
