//! The facts about an agent, as data. Help, `doctor`, refusals and the conformance suite derive from them.

use std::fmt;

use agentcore_model::WireApi;
use agentcore_types::Tool;
use semver::{Version, VersionReq};

use super::TokenKind;

/// The facts about an agent.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Descriptor {
    /// The name that profiles and `--agent` use.
    pub name: &'static str,
    /// The name that its makers use.
    pub title: &'static str,
    /// The program to look for on `PATH`.
    pub executable: &'static str,
    /// A command that installs it.
    pub install: &'static str,
    /// The versions that the backend was tested with, as a semver requirement. Others run, with a notice.
    pub tested_versions: &'static str,
    /// The providers to try, in order, for a model named without one. The first with a key is used.
    pub providers: &'static [&'static str],
    /// Variables of its own that may hold a key for the first of those providers, after the provider's usual ones.
    pub key_variables: &'static [(&'static str, TokenKind)],
    /// The wire APIs that it can speak, best first.
    pub wire_apis: &'static [WireApi],
    /// Its built-in tools.
    pub tools: ToolNames,
    /// What it can do beyond answering a prompt.
    pub features: &'static [Feature],
    /// Project files that it would execute whatever its switches say. Unless the project is trusted they are
    /// hidden, in the working directory and each directory above it.
    pub project_code: &'static [&'static str],
    /// Instruction files that the runner reads for it, because the switches that keep an untrusted
    /// project's settings out also stop the agent from reading them itself.
    pub instruction_files: &'static [&'static str],
}

impl Descriptor {
    /// An agent whose title and executable are its name, and whose other fields are empty: set those that apply.
    pub const fn new(name: &'static str, tools: ToolNames) -> Self {
        Self {
            name,
            title: name,
            executable: name,
            install: "",
            tested_versions: "",
            providers: &[],
            key_variables: &[],
            wire_apis: &[],
            tools,
            features: &[],
            project_code: &[],
            instruction_files: &[],
        }
    }

    /// Whether the agent has `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Whether the backend was tested with this version of the agent.
    pub fn is_tested(&self, version: &str) -> bool {
        match (VersionReq::parse(self.tested_versions), Version::parse(version)) {
            (Ok(tested), Ok(version)) => tested.matches(&version),
            _ => false,
        }
    }
}

/// An agent's own names for its built-in tools.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ToolNames {
    /// The tools behind each portable name. A portable name that is missing here is refused.
    pub portable: &'static [(Tool, &'static [&'static str])],
    /// Tools that have no portable name.
    pub other: &'static [&'static str],
    /// Those of the portable tools that the agent lacks, and that the runner serves over MCP when it has no shell:
    /// `read_file`, `list_directory` and `search_files`.
    pub served: &'static [&'static str],
    /// Tools that no switch turns off and that make no sense unattended. The gateway takes them out of each request.
    pub removed: &'static [&'static str],
    /// Tools that it offers to the model whatever is granted, and that reach nothing by themselves.
    pub inert: &'static [&'static str],
}

impl ToolNames {
    /// An agent's names for the portable tools, and no others.
    pub const fn new(portable: &'static [(Tool, &'static [&'static str])]) -> Self {
        Self { portable, other: &[], served: &[], removed: &[], inert: &[] }
    }

    /// Every tool that can be granted.
    pub fn all(&self) -> impl Iterator<Item = &'static str> {
        self.portable.iter().flat_map(|(_, names)| names.iter()).chain(self.other).copied()
    }

    /// The tools behind a portable name.
    pub fn of(&self, tool: Tool) -> &'static [&'static str] {
        self.portable.iter().find(|(portable, _)| *portable == tool).map_or(&[], |(_, names)| names)
    }
}

/// Something that not every agent can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// Takes further text while it works on a prompt.
    Steer,
    /// Gives its answer as data that fits a JSON Schema.
    Schema,
    /// Asks before it uses a tool, so that a caller can approve each use.
    Approvals,
    /// Counts its own turns and stops at a limit. Without it, the gateway counts the model's replies.
    TurnLimit,
    /// Limits a tool to some arguments, as in `Bash(git log:*)`.
    ToolRules,
    /// Turns to another model by itself when the first is overloaded.
    FallbackModel,
    /// Chooses a model by itself. Without it, a turn always names one.
    DefaultModel,
    /// Loads packages of its own kind, such as Pi's.
    Packages,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Steer => "steering",
            Self::Schema => "schema output",
            Self::Approvals => "approvals",
            Self::TurnLimit => "a turn limit of its own",
            Self::ToolRules => "rules on a tool's arguments",
            Self::FallbackModel => "a fallback model",
            Self::DefaultModel => "a default model",
            Self::Packages => "packages",
        })
    }
}
