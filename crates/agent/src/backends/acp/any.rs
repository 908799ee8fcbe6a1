//! `acp:COMMAND`: an agent of which nothing is known but the protocol.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use agentcore_model::WireApi;
use agentcore_types::{Profile, Tool};

use super::{AcpDriver, Adapter, Call, as_text};
use crate::backend::{
    Assistance, Backend, Descriptor, Driver, Launch, ProjectTrust, ToolNames, Turn, Unsupported,
};

const PREFIX: &str = "acp:";
const URL: &str = "{{url}}";
const TOKEN: &str = "{{token}}";
const MODEL: &str = "{{model}}";
const EFFORT: &str = "{{effort}}";

/// Without all of these, the session would have tools that it was not granted. The web is held by the gateway.
const NEEDED_TOOLS: [&str; 4] = ["read", "search", "edit", "shell"];

const DESCRIPTOR: Descriptor = Descriptor {
    name: PREFIX,
    title: "this ACP agent",
    executable: "",
    install: "",
    tested_versions: "*",
    providers: &["anthropic", "openai", "google"],
    key_variables: &[],
    wire_apis: &WireApi::ALL,
    tools: ToolNames {
        portable: &[
            (Tool::Read, &["read"]),
            (Tool::Search, &["search"]),
            (Tool::Edit, &["edit"]),
            (Tool::Shell, &["shell"]),
            (Tool::Web, &["web"]),
        ],
        other: &[],
        served: &[],
        removed: &[],
        inert: &[],
    },
    features: &[],
    // Many agents are forks of the known ones, or read their files.
    project_code: &[
        ".claude/settings.json",
        ".claude/settings.local.json",
        ".codex",
        ".gemini",
        ".github/extensions",
        ".github/hooks",
        ".mcp.json",
        ".opencode",
        ".pi",
        "opencode.json",
        "opencode.jsonc",
    ],
    instruction_files: &[],
};

/// Any program that speaks ACP on its standard streams.
///
/// The profile names the wire API and the model. In its `env`, `{{url}}`, `{{token}}`, `{{model}}` and `{{effort}}`
/// mark where the agent takes each. All but the token may also stand in the command.
#[derive(Debug, Clone)]
pub struct AnyAgent {
    descriptor: Descriptor,
}

impl AnyAgent {
    /// The agent that `acp:PROGRAM ARGUMENT…` names, with its words parted by spaces.
    pub fn named(name: &str) -> Option<Self> {
        name.strip_prefix(PREFIX)?.split_whitespace().next()?;
        let name = intern(name);
        let executable = name[PREFIX.len()..].split_whitespace().next()?;
        let install = "the agent's own installer";
        Some(Self { descriptor: Descriptor { name, executable, install, ..DESCRIPTOR } })
    }

    fn args(&self) -> impl Iterator<Item = &'static str> {
        self.descriptor.name[PREFIX.len()..].split_whitespace().skip(1)
    }
}

/// A descriptor's text lives for ever, so each command is kept once.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(kept);
    kept
}

impl Backend for AnyAgent {
    fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    fn assistance(&self) -> Assistance {
        Assistance { probe_servers: true, system_prompt: true, ..Assistance::NONE }
    }

    fn check(&self, profile: &Profile) -> Result<(), Unsupported> {
        if profile.api.is_none() || profile.model.is_none() {
            return Err(Unsupported::new(
                "a profile without `api` and `model`",
                "name the wire API that the agent speaks, and the model as PROVIDER/ID",
            ));
        }
        if self.args().any(|arg| arg.contains(TOKEN)) {
            return Err(Unsupported::new(
                format!("{TOKEN} in its command, where other processes could read it"),
                "put it in the profile's `env`",
            ));
        }
        let marks = [URL, TOKEN, MODEL].into_iter().chain(profile.effort.map(|_| EFFORT));
        let mut missing = marks.filter(|mark| {
            !self.args().any(|arg| arg.contains(mark))
                && !profile.env.values().any(|value| value.contains(mark))
        });
        missing.next().map_or(Ok(()), |mark| {
            Err(Unsupported::new(
                format!("a profile that does not say where it takes {mark}"),
                format!("in the profile's `env`, set the agent's variable to \"{mark}\""),
            ))
        })
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        check_grants(turn)?;
        let fill = |template: &str| {
            template
                .replace(URL, &turn.endpoint.base_url)
                .replace(TOKEN, &turn.endpoint.token)
                .replace(EFFORT, turn.effort.map_or("", |effort| effort.as_str()))
                .replace(MODEL, turn.model.as_deref().unwrap_or_default())
        };
        let mut launch = Launch::default();
        launch.args(self.args().map(fill));
        for (name, template) in &turn.variables {
            launch.env(name, fill(template));
        }
        Ok(launch)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(AcpDriver::new(turn, Unknown))
    }
}

/// The protocol has no way to switch a tool off, or to keep an agent from a project's instructions.
fn check_grants(turn: &Turn) -> Result<(), Unsupported> {
    if let Some(tool) = NEEDED_TOOLS.iter().find(|tool| !turn.tools.has(tool)) {
        return Err(Unsupported::new(
            format!("doing without the tool `{tool}`"),
            "grant read, search, edit and shell, and limit the session by its paths and hosts",
        ));
    }
    if !turn.tools.mcp_only.is_empty() || !turn.tools.mcp_withheld.is_empty() {
        return Err(Unsupported::new(
            "single MCP tools",
            "grant whole servers, and put `agentcore mcp-filter` in front of one to narrow it",
        ));
    }
    if turn.trust == ProjectTrust::Nothing {
        return Err(Unsupported::new(
            "ignoring the project's instructions",
            "choose another agent",
        ));
    }
    Ok(())
}

struct Unknown;

impl Adapter for Unknown {
    /// Agents join a server's name to its tool's in many ways.
    fn tool_name(&self, call: &Call<'_>, turn: &Turn) -> String {
        let letters = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "");
        let called = letters(call.name);
        let found = turn.permitted_mcp_tools().find(|(server, tool)| {
            matches!(called.strip_suffix(&(letters(server) + &letters(tool))), Some("" | "mcp"))
        });
        found
            .map_or_else(|| call.name.to_owned(), |(server, tool)| format!("mcp__{server}__{tool}"))
    }

    /// Every tool is granted, whatever it is called.
    fn permission_name(&self, _: &Call<'_>, _: &Turn) -> String {
        "shell".into()
    }

    fn guard(&self, prompt: String) -> String {
        as_text(prompt)
    }
}
