//! Everything that a launcher tells the agent, as one JSON object.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::str::FromStr;

use agentcore_types::{Effort, McpServer};
use serde::{Deserialize, Serialize};

use crate::Error;

/// How the agent runs. It holds no secret, only the names of variables.
///
/// The crate's front page describes the JSON form. Unknown fields are refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The model's id, as its provider spells it. Required.
    pub model: String,
    /// A provider preset, such as `anthropic`. Without one, `api` and `base_url` are required.
    pub provider: Option<String>,
    /// The wire API, such as `anthropic-messages`, in place of the provider's default.
    pub api: Option<String>,
    /// The endpoint, as the provider's own SDK takes it.
    pub base_url: Option<String>,
    /// The variable that holds the token. Without one, the provider's usual variables are read.
    pub token_env: Option<String>,
    /// How hard the model should think.
    pub effort: Option<Effort>,
    /// The most tokens in one reply.
    pub max_output_tokens: Option<u32>,
    /// How often a failed model request is repeated. Zero behind a gateway that retries.
    pub retries: u32,
    /// The most model replies to one prompt. Without a number there is no limit.
    pub max_turns: Option<u32>,
    /// The tools to offer: portable names, the agent's own, or `mcp__server[__tool]`.
    /// Without a list, all of them; with an empty one, none.
    pub tools: Option<Vec<String>>,
    /// Tools to withhold, named in the same way.
    pub disallowed_tools: Vec<String>,
    /// Whether to ask the client before each call of a tool that does more than read files.
    pub ask_permission: bool,
    /// MCP servers for every session, beside those that the ACP client names.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Replaces the built-in system prompt.
    pub system_prompt: Option<String>,
    /// Follows the system prompt.
    pub append_system_prompt: Option<String>,
    /// Whether the project's `AGENTS.md` files and its own skills reach the model.
    pub project_instructions: bool,
    /// Folders that hold a `SKILL.md`, or folders of such folders.
    pub skill_dirs: Vec<PathBuf>,
    /// A JSON Schema that the answer to each prompt must match.
    pub output_schema: Option<serde_json::Value>,
    /// The model's context window in tokens, in place of the built-in table's.
    pub context_window: Option<u32>,
    /// The share of the window at which older messages are summarised.
    pub compact_fraction: f64,
    /// Whether conversations are stored, so that a later process can resume them.
    pub persist: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: String::new(),
            provider: None,
            api: None,
            base_url: None,
            token_env: None,
            effort: None,
            max_output_tokens: None,
            retries: 3,
            max_turns: None,
            tools: None,
            disallowed_tools: Vec::new(),
            ask_permission: false,
            mcp_servers: BTreeMap::new(),
            system_prompt: None,
            append_system_prompt: None,
            project_instructions: true,
            skill_dirs: Vec::new(),
            output_schema: None,
            context_window: None,
            compact_fraction: 0.8,
            persist: true,
        }
    }
}

impl Settings {
    /// Reads a launcher's argument: a JSON object, or the path of a file that holds one.
    pub fn from_argument(argument: &OsStr) -> Result<Self, Error> {
        match argument.to_str() {
            Some(json) if json.trim_start().starts_with('{') => json.parse(),
            _ => agentcore_types::text::read_file(argument)
                .map_err(|cause| Error::Settings(format!("cannot read {argument:?}: {cause}")))?
                .parse(),
        }
    }
}

impl FromStr for Settings {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self, Error> {
        serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|cause| Error::Settings(cause.to_string()))
    }
}
