//! A checked request, in the terms that a backend needs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentcore_grants::{Access, Placement, Policy, VCS_PROGRAMS, VcsLevel};
use agentcore_model::WireApi;
use agentcore_types::{Effort, McpServer, Profile};

use super::ToolSet;

/// Everything that a backend must pass on to its agent. Paths are as the session sees them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Turn {
    /// Where the agent works.
    pub workdir: PathBuf,
    /// Its private home, which a resumed session gets again.
    pub home: PathBuf,
    /// The directory of generated files that it can read but not change.
    pub config: PathBuf,
    /// Where it sends model requests.
    pub endpoint: Endpoint,
    /// The model's id, without a provider. `None` leaves the choice to the agent.
    pub model: Option<String>,
    /// A model of the same provider to turn to when the first is overloaded, for an agent that can.
    pub fallback_model: Option<String>,
    /// How hard the model should think.
    pub effort: Option<Effort>,
    /// How much text the model is given and gives.
    pub budgets: Budgets,
    /// The change to the agent's own system prompt.
    pub system_prompt: SystemPrompt,
    /// The tools to offer.
    pub tools: ToolSet,
    /// The MCP servers to connect to. If one cannot start, the session must fail.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The names of each server's tools, as far as the runner knows them: those of the host's servers and of
    /// [probed](super::Assistance::probe_servers) ones. A dry run has none.
    pub mcp_tools: BTreeMap<String, Vec<String>>,
    /// The values of the variables that the servers' entries refer to, for an agent that cannot look them up. They
    /// may be secrets: keep them out of arguments and files. A dry run has none.
    pub mcp_variables: BTreeMap<String, String>,
    /// The variables that the profile sets. The runner passes them on by itself.
    pub variables: BTreeMap<String, String>,
    /// The directory of the skills that the system prompt lists. The agent's read tool must be let in.
    pub skills: Option<PathBuf>,
    /// The agent's own packages to load. Only an agent with [`Feature::Packages`](super::Feature::Packages) gets any.
    pub packages: Vec<String>,
    /// The JSON Schema of the answer. Only an agent with [`Feature::Schema`](super::Feature::Schema) gets one.
    pub schema: Option<serde_json::Value>,
    /// The turn limit. Only an agent with [`Feature::TurnLimit`](super::Feature::TurnLimit) gets one.
    pub max_turns: Option<u32>,
    /// The agent's own id of the conversation to continue.
    pub resume: Option<String>,
    /// What the agent may take from the project's own files.
    pub trust: ProjectTrust,
    /// The user's own hooks, in the agent's format. Only an agent with [extensions](super::Account::extensions) gets any.
    pub hooks: Option<serde_json::Value>,
    /// Who decides on each use of a tool.
    pub approvals: Approvals,
    /// How finely the caller wants the agent's messages.
    pub detail: Detail,
    /// What the agent must hold itself to, in the placement that leaves that to it.
    pub own_sandbox: Option<OwnSandbox>,
}

/// The grants, for an agent's own sandbox.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OwnSandbox {
    /// What it may write besides the working directory.
    pub writable: Vec<PathBuf>,
    /// The names and `*.domains` that it may reach.
    pub hosts: Vec<String>,
    /// Programs that it must not run.
    pub denied_programs: Vec<&'static str>,
}

impl OwnSandbox {
    pub(crate) fn of(policy: &Policy) -> Option<Self> {
        let writable = policy.mounts().filter(|mount| mount.access() == Access::Write);
        let writable = writable.map(|mount| mount.target().to_owned());
        (policy.placement() == Placement::Claude).then(|| Self {
            writable: writable.filter(|path| path != policy.working_directory()).collect(),
            hosts: policy.network().hosts().iter().map(ToString::to_string).collect(),
            denied_programs: if policy.vcs() == VcsLevel::None {
                VCS_PROGRAMS.into()
            } else {
                Vec::new()
            },
        })
    }
}

/// A profile's budgets, for a backend to map to its agent's own. What is not set is left to the agent.
///
/// The gateway holds the two output budgets whatever the agent does. An agent that is told of them cuts in its
/// own way, and can then be allowed more than its default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budgets {
    /// The size of the model's context.
    pub prompt_tokens: Option<u64>,
    /// The size at which to compact the conversation. It is set only with a larger `prompt_tokens`.
    pub compact_at_tokens: Option<u64>,
    /// The most tokens in one reply.
    pub output_tokens: Option<u64>,
    /// The most text in one tool result.
    pub tool_output_bytes: Option<u64>,
}

impl Budgets {
    /// The share of the context at which to compact.
    pub fn compact_fraction(&self) -> Option<f64> {
        Some(self.compact_at_tokens? as f64 / self.prompt_tokens? as f64)
    }
}

impl From<&Profile> for Budgets {
    fn from(profile: &Profile) -> Self {
        Self {
            prompt_tokens: profile.prompt_tokens.map(Into::into),
            compact_at_tokens: profile.compact_at_tokens.map(Into::into),
            output_tokens: profile.output_tokens.map(Into::into),
            tool_output_bytes: profile.tool_output_bytes.map(Into::into),
        }
    }
}

impl Turn {
    /// Those of [`Self::mcp_tools`] that may be used, as (server, tool).
    pub fn permitted_mcp_tools(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.mcp_tools.iter())
            .flat_map(|(server, tools)| tools.iter().map(|tool| (server.as_str(), tool.as_str())))
            .filter(|(server, tool)| self.tools.permits(&format!("mcp__{server}__{tool}")))
    }
}

/// The session's way to the model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Endpoint {
    /// The id of the provider behind it.
    pub provider: String,
    /// The wire API to speak.
    pub api: WireApi,
    /// The base URL, as that API's own SDK takes it.
    pub base_url: String,
    /// What the agent presents in place of a key. It works only on this session's gateway.
    pub token: String,
    /// What the token stands for.
    pub token_kind: TokenKind,
    /// Whether the agent is to use none of the above, but go to its vendor on a [stored login](super::Account::login).
    pub is_login: bool,
    /// Bedrock's region, by which an agent names its default models.
    pub region: Option<String>,
}

impl Default for Endpoint {
    fn default() -> Self {
        Self {
            provider: String::new(),
            api: WireApi::Anthropic,
            base_url: String::new(),
            token: String::new(),
            token_kind: TokenKind::Key,
            is_login: false,
            region: None,
        }
    }
}

/// What the gateway swaps the session's token for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenKind {
    /// An API key.
    Key,
    /// A subscription's token, with which the agent must make the requests of a subscriber.
    Subscription,
}

/// A change to an agent's system prompt.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SystemPrompt {
    /// No change.
    #[default]
    Own,
    /// This text after the agent's own.
    Append(String),
    /// This text alone.
    Replace(String),
}

impl SystemPrompt {
    /// The text, unless there is no change.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Own => None,
            Self::Append(text) | Self::Replace(text) => Some(text),
        }
    }

    /// The same change with a further paragraph.
    #[must_use]
    pub fn followed_by(self, more: String) -> Self {
        match self {
            Self::Own => Self::Append(more),
            Self::Append(text) => Self::Append(format!("{text}\n\n{more}")),
            Self::Replace(text) => Self::Replace(format!("{text}\n\n{more}")),
        }
    }
}

/// What an agent may take from the project's own files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProjectTrust {
    /// Nothing: files reach the model only when it reads them.
    Nothing,
    /// Instructions such as `AGENTS.md`, but no hooks, plugins, servers or settings.
    #[default]
    Instructions,
    /// Hooks, plugins, servers and settings too. They run inside the sandbox.
    Everything,
}

/// Who decides on each use of a tool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approvals {
    /// The grants alone, so the agent need not ask.
    #[default]
    Grants,
    /// The caller, within the grants, so the agent must ask before a tool that changes something.
    Caller,
}

/// How finely an agent's messages are reported.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Whole messages.
    #[default]
    Messages,
    /// Pieces as the model writes them, and then the whole message.
    Deltas,
}
