//! What an attempt's agent may work with: built-in tools, MCP servers and skills.

use std::collections::BTreeMap;
use std::path::Path;

use agentcore_grants::{Environment, Policy, Refusal, RefusalKind};
use agentcore_types::{McpServer, Placement, Profile, Tool};

use super::Subject;
use crate::backend::{Descriptor, SearchPath, ToolError, ToolSet, Unsupported};
use crate::host_tools::HostTools;
use crate::skills::Skills;
use crate::{Error, assist, servers};

pub(super) struct Toolbox {
    pub(super) tools: ToolSet,
    pub(super) mcp_servers: BTreeMap<String, McpServer>,
    pub(super) host_tools: HostTools,
    pub(super) skills: Skills,
    /// The variables that these need, beside the policy's.
    pub(super) environment: Environment,
}

impl Subject<'_> {
    /// Gives the policy back, with any program that the tools run made readable.
    pub(super) fn toolbox(
        &self,
        mut policy: Policy,
        notices: &mut Vec<String>,
    ) -> Result<(Toolbox, Policy), Error> {
        let Self { runner, request, profile, agent, config, .. } = *self;
        let mut tools = ToolSet::resolve(
            agent,
            policy.tools().names(),
            &profile.tools,
            &profile.disallowed_tools,
        )
        .map_err(|error| refuse_tool(error, agent, profile))?;
        let has = |tool| agent.tools.of(tool).iter().any(|name| tools.has(name));

        let mut environment = Environment::new();
        if let Some(name) = self.assistance.search_program
            && profile.placement != Placement::Sbx
            && has(Tool::Search)
        {
            match SearchPath::new(runner.host().get("PATH").unwrap_or_default()).find(name) {
                Some(program) => policy = assist::lend(&program, policy, &mut environment)?,
                None => notices
                    .push(format!("{} searches with `{name}`, which is not on PATH", agent.title)),
            }
        }

        let skills = Skills::find(&profile.skills, config.unwrap_or(Path::new("/")))?;
        if skills.directory().is_some() && !has(Tool::Read) && !has(Tool::Shell) {
            return Err(Error::invalid(
                "a session that cannot read files cannot use skills",
                "grant the tool `read`",
            ));
        }

        let mut mcp_servers = profile.mcp_servers.clone();
        mcp_servers.retain(|name, _| tools.servers.contains(name));
        let host_tools = HostTools::plan(
            request,
            profile.role(),
            agent,
            &policy,
            config,
            &mcp_servers,
            &mut tools,
        )?;
        servers::require_reachable(&mcp_servers, &policy)?;
        environment.extend(servers::by_reference(&mut mcp_servers, policy.environment())?.iter());
        Ok((Toolbox { tools, mcp_servers, host_tools, skills, environment }, policy))
    }
}

fn refuse_tool(error: ToolError, agent: &Descriptor, profile: &Profile) -> Error {
    let unsupported = |what, remedy| Error::Unsupported {
        title: agent.title,
        option: Unsupported::new(what, remedy),
    };
    match error {
        ToolError::Unknown(name) => {
            let portable = agent.tools.portable.iter().map(|(tool, _)| tool.as_str());
            let names: Vec<_> = portable.chain(agent.tools.all()).collect();
            unsupported(
                format!("a tool called {name:?}"),
                format!("choose from {}", names.join(", ")),
            )
        }
        ToolError::RuleUnsupported(rule) => {
            unsupported(format!("the rule {rule:?}"), "name whole tools".to_owned())
        }
        ToolError::NotGranted(name) => {
            let remedy =
                format!("grant it (--tool {})", name.split('(').next().unwrap_or_default());
            let refusal = Refusal::new(
                RefusalKind::NotGranted,
                format!("the tool {name:?} is not granted"),
                remedy,
            );
            refusal.for_profile(&profile.name).into()
        }
    }
}
