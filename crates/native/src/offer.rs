//! Which tools are offered, decided from their names alone.

use agentcore_types::Tool;

use crate::{Error, Settings};

const MCP_PREFIX: &str = "mcp__";

/// Each built-in tool, and the portable names that stand for it.
const BUILT_IN: [(&str, &[Tool]); 6] = [
    ("read_file", &[Tool::Read]),
    ("list_directory", &[Tool::Read, Tool::Search]),
    ("search_files", &[Tool::Search]),
    ("edit_file", &[Tool::Edit]),
    ("write_file", &[Tool::Edit]),
    ("shell", &[Tool::Shell]),
];

pub(crate) struct Offer {
    /// `None` allows everything.
    allowed: Option<Vec<String>>,
    withheld: Vec<String>,
}

impl Offer {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Error> {
        let offer =
            Self { allowed: settings.tools.clone(), withheld: settings.disallowed_tools.clone() };
        // Withholding what the agent lacks is harmless, but a misspelt name would withhold nothing.
        let withheld = offer.withheld.iter().filter(|name| name.parse::<Tool>().is_err());
        let unknown = offer.allowed.iter().flatten().chain(withheld).find(|name| {
            !name.starts_with(MCP_PREFIX) && !BUILT_IN.iter().any(|(own, _)| stands_for(name, own))
        });
        match unknown {
            Some(name) => Err(Error::UnknownTool(name.clone())),
            None => Ok(offer),
        }
    }

    pub(crate) fn has_built_in(&self, own: &str) -> bool {
        self.has(|name| stands_for(name, own))
    }

    pub(crate) fn has_mcp_tool(&self, server: &str, tool: &str) -> bool {
        let names = [format!("{MCP_PREFIX}{server}"), mcp_tool_name(server, tool)];
        self.has(|name| names.iter().any(|it| it == name))
    }

    /// Whether any tool of `server` could be offered, which is what makes it worth starting.
    pub(crate) fn needs_server(&self, server: &str) -> bool {
        let (whole, part) = (format!("{MCP_PREFIX}{server}"), mcp_tool_name(server, ""));
        let wanted =
            |names: &Vec<String>| names.iter().any(|n| *n == whole || n.starts_with(&part));
        self.allowed.as_ref().is_none_or(wanted) && !self.withheld.contains(&whole)
    }

    /// Refuses an MCP name that no server or tool in `known` has.
    pub(crate) fn check_mcp_names(&self, known: &[(String, Vec<String>)]) -> Result<(), Error> {
        let is_known = |name: &str| {
            known.iter().any(|(server, tools)| {
                name.strip_prefix(MCP_PREFIX) == Some(server)
                    || tools.iter().any(|tool| mcp_tool_name(server, tool) == name)
                    || (!self.needs_server(server) && name.starts_with(&mcp_tool_name(server, "")))
            })
        };
        let mut names = self.allowed.iter().flatten();
        match names.find(|name| name.starts_with(MCP_PREFIX) && !is_known(name)) {
            Some(name) => Err(Error::UnknownTool(name.clone())),
            None => Ok(()),
        }
    }

    fn has(&self, covers: impl Fn(&str) -> bool) -> bool {
        let any = |names: &Vec<String>| names.iter().any(|name| covers(name));
        self.allowed.as_ref().is_none_or(any) && !any(&self.withheld)
    }
}

pub(crate) fn mcp_tool_name(server: &str, tool: &str) -> String {
    format!("{MCP_PREFIX}{server}__{tool}")
}

fn stands_for(name: &str, own: &str) -> bool {
    let groups = BUILT_IN.iter().filter(|(tool, _)| *tool == own).flat_map(|(_, groups)| *groups);
    name == own || name.parse().is_ok_and(|portable| groups.copied().any(|it| it == portable))
}
