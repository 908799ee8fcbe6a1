//! From granted, wanted and disallowed tool names to the agent's own.

use std::collections::BTreeSet;

use agentcore_types::Tool;
use serde::Serialize;

use super::{Descriptor, Feature};

const MCP_PREFIX: &str = "mcp__";

/// The tools that a session is offered, by the agent's own names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolSet {
    /// Built-in tools that may be used freely.
    pub builtin: BTreeSet<&'static str>,
    /// Built-in tools that may be used only as a rule says, such as `Bash(git log:*)`.
    pub allow_rules: BTreeSet<String>,
    /// Uses of built-in tools that are forbidden, such as `Bash(rm:*)`.
    pub deny_rules: BTreeSet<String>,
    /// The MCP servers whose tools may be used.
    pub servers: BTreeSet<String>,
    /// Single MCP tools that were granted or asked for, as (server, tool). A server that appears here offers only those.
    pub mcp_only: BTreeSet<(String, String)>,
    /// MCP tools to withhold, as (server, tool).
    pub mcp_withheld: BTreeSet<(String, String)>,
}

/// A tool name that cannot be honoured.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ToolError {
    Unknown(String),
    NotGranted(String),
    RuleUnsupported(String),
}

/// A name as a caller writes it.
enum Name<'a> {
    Builtin(Vec<&'static str>),
    Rule { tool: &'static str, rule: &'a str },
    Server(&'a str),
    McpTool(&'a str, &'a str),
}

impl<'a> Name<'a> {
    fn parse(text: &'a str, agent: &Descriptor) -> Result<Self, ToolError> {
        if let Some(rest) = text.strip_prefix(MCP_PREFIX) {
            return Ok(rest
                .split_once("__")
                .map_or(Self::Server(rest), |(server, tool)| Self::McpTool(server, tool)));
        }
        let unknown = || ToolError::Unknown(text.to_owned());
        let own = |name: &str| agent.tools.all().find(|own| *own == name);
        if let Some((tool, _)) = text.split_once('(') {
            if !agent.has(Feature::ToolRules) {
                return Err(ToolError::RuleUnsupported(text.to_owned()));
            }
            return Ok(Self::Rule { tool: own(tool).ok_or_else(unknown)?, rule: text });
        }
        // An exact portable name wins, so that `edit` means the same for every agent. An exact name of the
        // agent's own comes next, so that Claude's `Edit` is that one tool.
        let names: Vec<_> = match (text.parse::<Tool>(), own(text)) {
            _ if text == "*" => agent.tools.all().collect(),
            (Ok(tool), own) if tool.as_str() == text || own.is_none() => {
                agent.tools.of(tool).to_vec()
            }
            (_, Some(own)) => vec![own],
            _ => agent.tools.all().filter(|own| own.eq_ignore_ascii_case(text)).collect(),
        };
        if names.is_empty() && text != "*" { Err(unknown()) } else { Ok(Self::Builtin(names)) }
    }
}

impl ToolSet {
    /// The `wanted` tools, or all the `granted` ones if none is named, less the `disallowed`.
    pub(crate) fn resolve<'a>(
        agent: &Descriptor,
        granted: impl IntoIterator<Item = &'a str>,
        wanted: &[String],
        disallowed: &[String],
    ) -> Result<Self, ToolError> {
        let (mut granted_tools, mut granted_servers, mut granted_mcp) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for text in granted {
            match Name::parse(text, agent)? {
                Name::Builtin(names) => granted_tools.extend(names),
                Name::Server(server) => _ = granted_servers.insert(server),
                Name::McpTool(server, tool) => _ = granted_mcp.insert((server, tool)),
                Name::Rule { .. } => return Err(ToolError::Unknown(text.to_owned())),
            }
        }

        let mut set = Self::default();
        if wanted.is_empty() {
            set.builtin.clone_from(&granted_tools);
        }
        for text in wanted {
            let is_granted = match Name::parse(text, agent)? {
                Name::Builtin(names) => {
                    set.builtin.extend(&names);
                    names.iter().all(|name| granted_tools.contains(name))
                }
                Name::Rule { tool, rule } => {
                    set.allow_rules.insert(rule.to_owned());
                    granted_tools.contains(tool)
                }
                Name::Server(server) => granted_servers.contains(server),
                Name::McpTool(server, tool) => {
                    set.mcp_only.insert((server.to_owned(), tool.to_owned()));
                    granted_servers.contains(server) || granted_mcp.contains(&(server, tool))
                }
            };
            if !is_granted {
                return Err(ToolError::NotGranted(text.clone()));
            }
        }

        granted_mcp.retain(|(server, _)| {
            !granted_servers.contains(server) && set.only_of(server).is_empty()
        });
        set.mcp_only.extend(
            granted_mcp.iter().map(|(server, tool)| (server.to_string(), tool.to_string())),
        );
        let partly_granted = set.mcp_only.iter().map(|(server, _)| server.as_str());
        set.servers = granted_servers.into_iter().chain(partly_granted).map(Into::into).collect();

        for text in disallowed {
            match Name::parse(text, agent)? {
                Name::Builtin(names) => {
                    set.builtin.retain(|name| !names.contains(name));
                    set.allow_rules.retain(|rule| !names.contains(&Self::tool_of(rule)));
                }
                Name::Rule { rule, .. } => _ = set.deny_rules.insert(rule.to_owned()),
                Name::Server(server) => _ = set.servers.remove(server),
                Name::McpTool(server, tool) => {
                    _ = set.mcp_withheld.insert((server.to_owned(), tool.to_owned()))
                }
            }
        }
        Ok(set)
    }

    fn tool_of(rule: &str) -> &str {
        rule.split_once('(').map_or(rule, |(tool, _)| tool)
    }

    /// The built-in tools that the model is told of: the free ones and those under a rule.
    pub fn offered(&self) -> BTreeSet<&str> {
        self.builtin
            .iter()
            .copied()
            .chain(self.allow_rules.iter().map(|rule| Self::tool_of(rule)))
            .collect()
    }

    /// Whether the built-in tool of this name may be used freely.
    pub fn has(&self, name: &str) -> bool {
        self.builtin.contains(name)
    }

    /// The only tools of `server` to offer; none means all.
    pub fn only_of(&self, server: &str) -> Vec<&str> {
        Self::of_server(&self.mcp_only, server)
    }

    /// The tools of `server` to withhold.
    pub fn withheld_of(&self, server: &str) -> Vec<&str> {
        Self::of_server(&self.mcp_withheld, server)
    }

    fn of_server<'a>(tools: &'a BTreeSet<(String, String)>, server: &str) -> Vec<&'a str> {
        tools.iter().filter(|(owner, _)| owner == server).map(|(_, tool)| tool.as_str()).collect()
    }

    /// Whether a call of `name` is within the set.
    pub fn permits(&self, name: &str) -> bool {
        let Some(rest) = name.strip_prefix(MCP_PREFIX) else { return self.has(name) };
        self.servers.iter().any(|server| {
            let tool = rest.strip_prefix(server.as_str()).and_then(|rest| rest.strip_prefix("__"));
            tool.is_some_and(|tool| {
                let only = self.only_of(server);
                (only.is_empty() || only.contains(&tool))
                    && !self.withheld_of(server).contains(&tool)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Backend;
    use crate::backends::{Claude, Codex};

    fn resolve(
        agent: &dyn Backend,
        granted: &[&str],
        wanted: &[&str],
        disallowed: &[&str],
    ) -> Result<ToolSet, ToolError> {
        let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
        ToolSet::resolve(
            agent.descriptor(),
            granted.iter().copied(),
            &owned(wanted),
            &owned(disallowed),
        )
    }

    #[test]
    fn portable_and_own_names_mix_and_disallowed_ones_narrow() {
        let set = resolve(&Claude, &["search", "Edit", "SHELL"], &[], &["Glob"]).unwrap();
        assert_eq!(Vec::from_iter(set.offered()), ["Bash", "Edit", "Grep"]);
    }

    #[test]
    fn what_is_unknown_or_not_granted_is_refused() {
        assert_eq!(resolve(&Claude, &["Bogus"], &[], &[]), Err(ToolError::Unknown("Bogus".into())));
        assert_eq!(resolve(&Claude, &["*"], &[], &["Bsh"]), Err(ToolError::Unknown("Bsh".into())));
        assert_eq!(
            resolve(&Claude, &["Edit"], &["edit"], &[]),
            Err(ToolError::NotGranted("edit".into()))
        );
        assert_eq!(
            resolve(&Claude, &["*"], &["mcp__s"], &[]),
            Err(ToolError::NotGranted("mcp__s".into()))
        );
        assert_eq!(
            resolve(&Codex, &["*"], &["shell(ls)"], &[]),
            Err(ToolError::RuleUnsupported("shell(ls)".into()))
        );
    }

    #[test]
    fn a_tool_under_a_rule_is_offered_but_not_permitted_freely() {
        let set = resolve(&Claude, &["shell"], &["Bash(git log:*)"], &[]).unwrap();
        assert!(set.offered().contains("Bash") && !set.permits("Bash"));
    }

    #[test]
    fn single_mcp_tools_narrow_their_server_only() {
        let set = resolve(&Claude, &["mcp__a", "mcp__b"], &["mcp__a__x"], &["mcp__b__y"]).unwrap();
        let permitted = ["mcp__a__x", "mcp__a__y", "mcp__b__x", "mcp__b__y", "mcp__c__x"];
        assert_eq!(permitted.map(|name| set.permits(name)), [true, false, true, false, false]);
        let set = resolve(&Claude, &["mcp__a__x"], &[], &[]).unwrap();
        assert_eq!(permitted.map(|name| set.permits(name)), [true, false, false, false, false]);
    }
}
