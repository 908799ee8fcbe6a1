//! Tool grants. They are names, which each backend maps to its agent's tools.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::{Ask, Refusal};

const MCP: &str = "mcp__";

/// The tools that a session may use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Tools {
    granted: BTreeSet<String>,
    /// The agent's own names for the granted portable ones.
    #[serde(skip)]
    aliases: BTreeSet<String>,
}

impl Tools {
    pub(crate) fn verify(granted: &[String], ask: &Ask) -> Result<Self, Refusal> {
        if let Some(name) = granted.iter().find(|name| !is_grant(name)) {
            return Err(Refusal::invalid(
                format!("{name:?} is not a tool's name"),
                "grant one name at a time, with no pattern: `shell`, `*`, `mcp__server` or `mcp__server__tool`",
            ));
        }
        let aliases = granted.iter().filter_map(|name| ask.tool_aliases.get(name)).flatten();
        let tools = Self {
            granted: granted.iter().cloned().collect(),
            aliases: aliases.cloned().collect(),
        };
        let refuse = |what: &str, name: &str, grant: &str| {
            Refusal::not_granted(
                format!("the {what} {name:?} is not granted"),
                format!("grant it (--tool {})", grant.escape_debug()),
            )
        };
        if let Some(tool) = ask.tools.iter().find(|tool| !tools.allows(tool)) {
            return Err(refuse("tool", tool, without_pattern(tool)));
        }
        for server in ask.mcp_servers.keys() {
            if !is_word(server) || server.contains("__") {
                return Err(Refusal::invalid(
                    format!("{server:?} cannot be an MCP server's name"),
                    "use letters, digits, `-`, `.` and single `_`",
                ));
            }
            if !tools.allows_server(server) {
                return Err(refuse("MCP server", server, &format!("{MCP}{server}")));
            }
        }
        Ok(tools)
    }

    /// The names as they were granted, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.granted.iter().map(String::as_str)
    }

    /// Whether `*` is granted. It never covers MCP tools.
    pub fn allows_all_built_in(&self) -> bool {
        self.granted.contains("*")
    }

    /// Whether a tool is granted, judged by the part of its name before any `(`.
    pub fn allows(&self, tool: &str) -> bool {
        let tool = without_pattern(tool);
        self.granted.contains(tool)
            || match tool.strip_prefix(MCP) {
                Some(rest) => rest
                    .split_once("__")
                    .is_some_and(|(server, _)| self.granted.contains(&format!("{MCP}{server}"))),
                None => self.allows_all_built_in() || self.aliases.contains(tool),
            }
    }

    /// Whether an MCP server is granted, whole or for some of its tools.
    pub fn allows_server(&self, server: &str) -> bool {
        self.names()
            .filter_map(|name| name.strip_prefix(MCP))
            .any(|rest| rest.split_once("__").map_or(rest, |(server, _)| server) == server)
    }
}

fn without_pattern(tool: &str) -> &str {
    tool.split_once('(').map_or(tool, |(name, _)| name).trim()
}

fn is_grant(name: &str) -> bool {
    match name.strip_prefix(MCP) {
        Some(rest) => rest.splitn(2, "__").all(is_word),
        None => name == "*" || is_word(name),
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c| c != '-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}
