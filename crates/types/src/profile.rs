//! How to run an agent, apart from what it is asked and what it is granted.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::keyword::keywords;
use crate::{McpServer, Price};

/// How to run an agent. What it asks for here must also be granted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// The caller's name for it, reported as the session's role.
    pub name: String,
    /// The backend, such as `claude` or `codex`.
    pub agent: String,
    /// `ID` or `PROVIDER/ID`. Without one, the agent's own default.
    pub model: Option<String>,
    /// How hard the model should think.
    pub effort: Option<Effort>,
    /// The provider's endpoint, as its own SDK takes it.
    pub base_url: Option<String>,
    /// The wire API, such as `openai-completions`, in place of the provider's usual one.
    pub api: Option<String>,
    /// The model's price, in place of the price table's.
    pub price: Option<Price>,
    /// Whether the agent goes to its vendor on the user's stored login, in place of a key. The session can read it.
    pub login: bool,
    /// The size of the model's context. Without one, what the agent takes it to be.
    pub prompt_tokens: Option<NonZeroU64>,
    /// The size at which the conversation is compacted. It needs `prompt_tokens`.
    pub compact_at_tokens: Option<NonZeroU64>,
    /// The most tokens in one reply.
    pub output_tokens: Option<NonZeroU64>,
    /// The most text in one tool result.
    pub tool_output_bytes: Option<NonZeroU64>,
    /// The most model replies that a run may take.
    pub max_turns: Option<u32>,
    /// The total time of a run, set-up included. Without one, [`Profile::DEFAULT_TIMEOUT`].
    #[serde(with = "crate::duration::optional")]
    pub timeout: Option<Duration>,
    /// The longest silence. Without one, [`Profile::DEFAULT_IDLE_TIMEOUT`].
    #[serde(with = "crate::duration::optional")]
    pub idle_timeout: Option<Duration>,
    /// The tools to offer: portable names, the agent's own, or `mcp__server[__tool]`. Empty means all that are granted.
    pub tools: Vec<String>,
    /// Tools to withhold even though they are granted.
    pub disallowed_tools: Vec<String>,
    /// MCP servers by name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// Skills to offer: folders, or `URL[@REF][#DIR]` of a git repository.
    pub skills: Vec<String>,
    /// Pi packages to load, with all their tools: folders that the session can read. `~/` is its private home.
    pub packages: Vec<String>,
    /// What enforces the grants.
    pub placement: Placement,
    /// A container's image.
    pub image: Option<String>,
    /// In place of an image: the directory, from the working one, whose `.container-use/environment.json` to build.
    pub container_use: Option<PathBuf>,
    /// The container engine's program. Without one, `docker` if it answers, else `podman`.
    pub engine: Option<String>,
    /// A Docker Sandbox's template, in place of the agent's usual one.
    pub template: Option<String>,
    /// How many processors a container or Docker Sandbox may use.
    pub cpus: Option<u32>,
    /// How much memory a container or Docker Sandbox may use, such as `512m` or `4g`.
    pub memory: Option<String>,
    /// How many processes and threads a container may have.
    pub pids: Option<u32>,
    /// A Docker Sandbox's Dagger engine: `unix://PATH`, `tcp://HOST:PORT` or `docker-container://NAME`.
    pub dagger_engine: Option<String>,
    /// The release of Dagger's command that goes with that engine, such as `0.20.5`.
    pub dagger_version: Option<String>,
    /// The access to version control that it wants. Without one, whatever is granted.
    pub vcs: Option<VcsLevel>,
    /// The session's `SHELL`.
    pub shell: Option<String>,
    /// Variables to set. `$NAME` in a value stands for a granted variable of the host.
    pub env: BTreeMap<String, String>,
}

impl Profile {
    /// The total time of a run whose profile sets none.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(45 * 60);
    /// The longest silence of a run whose profile sets none. A long build is silent, so it is generous.
    pub const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

    /// The name under which its sessions are reported: its own, else its agent's.
    pub fn role(&self) -> &str {
        if self.name.is_empty() { &self.agent } else { &self.name }
    }

    /// The defaults for one agent, named after it.
    pub fn new(agent: impl Into<String>) -> Self {
        let agent = agent.into();
        Self { name: agent.clone(), agent, ..Self::default() }
    }
}

keywords! {
    /// How hard a model should think. Each backend maps it to the nearest level that its agent has.
    #[non_exhaustive]
    pub enum Effort as "effort" {
        /// No reasoning.
        None = "none",
        /// The least reasoning that there is.
        Minimal = "minimal",
        /// Little reasoning.
        Low = "low",
        /// The usual amount.
        Medium = "medium",
        /// Much reasoning.
        High = "high",
        /// More than high.
        ExtraHigh = "xhigh",
        /// As much as the model can.
        Max = "max",
    }
}

keywords! {
    /// Where a session runs, and so what enforces its grants.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Placement as "placement" {
        /// On this host, confined by its kernel.
        #[default]
        Os = "os",
        /// In a Docker or Podman container.
        Container = "container",
        /// In a Docker Sandbox.
        Sbx = "sbx",
        /// In Claude Code's own sandbox.
        Claude = "claude",
        /// On this host, with nothing held back. The grants must admit that.
        None = "none",
    }
}

keywords! {
    /// What a session may do with version control. It never gets the user's own git directory.
    #[derive(Default)]
    pub enum VcsLevel as "VCS level" {
        /// Programs and metadata are denied.
        #[default]
        None = "none",
        /// It sees history, through a private git directory that it cannot write.
        Read = "read",
        /// It commits into a private git directory, from which the host imports one branch.
        Write = "write",
    }
}

keywords! {
    /// The portable names of built-in tools, which each backend maps to its agent's own.
    #[non_exhaustive]
    pub enum Tool as "tool" {
        /// Read files.
        Read = "read",
        /// Find files and search in them.
        Search = "search",
        /// Create and change files.
        Edit = "edit",
        /// Run commands.
        Shell = "shell",
        /// Fetch and search the web.
        Web = "web",
    }
}
