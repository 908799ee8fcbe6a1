//! What a session wants.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentcore_types::{McpServer, Placement, Profile, VcsLevel};

use crate::{BoxOptions, Environment};

/// What a session wants. All of it must be granted.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ask {
    /// The profile's name, for messages.
    pub profile: String,
    /// The agent's name, or nothing for a plain command.
    pub agent: String,
    /// What enforces the grants.
    pub placement: Placement,
    /// Where the session starts. It must be inside a mount.
    pub working_directory: PathBuf,
    /// Directories that the session must be able to write.
    pub writable: Vec<PathBuf>,
    /// The profile's variables, in whose values `$NAME` and `${NAME}` stand for granted variables of the host, and `$$` for `$`.
    pub profile_variables: Environment,
    /// The request's variables, taken literally. They win over the profile's.
    pub variables: Environment,
    /// Variables that are set, over all others, only while the VCS level is not `none`.
    pub vcs_variables: Environment,
    /// The session's `SHELL`, which needs no grant.
    pub shell: Option<String>,
    /// Names of further variables that the session reads or passes on.
    pub forwarded: Vec<String>,
    /// Variables of the host that start with this are dropped even if granted. Empty drops none.
    pub stripped_prefix: String,
    /// Tools to offer. Only the part before a `(` is judged.
    pub tools: Vec<String>,
    /// The agent's own names for each portable tool name. A grant of the portable name covers them.
    pub tool_aliases: BTreeMap<String, Vec<String>>,
    /// MCP servers by name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The access to version control. Without one, whatever is granted.
    pub vcs: Option<VcsLevel>,
    /// What its container or Docker Sandbox is made of.
    pub box_options: BoxOptions,
}

impl Ask {
    /// Asks only to start in `working_directory`, under the placement `os`.
    pub fn new(working_directory: impl Into<PathBuf>) -> Self {
        Self { working_directory: working_directory.into(), ..Self::default() }
    }

    /// Asks for all that `profile` names.
    pub fn from_profile(profile: &Profile, working_directory: impl Into<PathBuf>) -> Self {
        Self {
            profile: profile.name.clone(),
            agent: profile.agent.clone(),
            placement: profile.placement,
            box_options: BoxOptions::of(profile),
            profile_variables: profile.env.iter().collect(),
            shell: profile.shell.clone(),
            tools: profile.tools.clone(),
            mcp_servers: profile.mcp_servers.clone(),
            vcs: profile.vcs,
            ..Self::new(working_directory)
        }
    }

    /// Asks for another placement.
    #[must_use]
    pub fn placement(mut self, placement: Placement) -> Self {
        self.placement = placement;
        self
    }
}
