//! MCP servers that run in the supervisor: the caller's, and our own for outcomes and reading.

use std::collections::BTreeMap;
use std::path::Path;

use agentcore_grants::{Access, Policy, Refusal, RefusalKind};
use agentcore_mcp::files::Roots;
use agentcore_mcp::{Done, Server, Tool, ToolError};
use agentcore_types::{McpServer, Outcome, Tool as PortableTool};

use crate::backend::{Descriptor, ToolSet};
use crate::{Error, Request, store};

/// The name of our own server.
const OWN: &str = "agentcore";

/// The host's tools for one attempt.
#[derive(Debug)]
pub(crate) struct HostTools {
    callers: Vec<Server>,
    /// Read tools for an agent that reads only through a shell, and has none.
    reading: Vec<Tool>,
    done: Option<Done>,
}

impl HostTools {
    /// Checks the servers' names and grants, and admits our own to `tools`.
    pub(crate) fn plan(
        request: &Request,
        role: &str,
        agent: &Descriptor,
        policy: &Policy,
        config: Option<&Path>,
        entries: &BTreeMap<String, McpServer>,
        tools: &mut ToolSet,
    ) -> Result<Self, Error> {
        let mut names: Vec<&str> = entries.keys().map(String::as_str).chain([OWN]).collect();
        names.extend(request.host_servers.iter().map(Server::name));
        if let Some((_, name)) =
            names.iter().enumerate().find(|(index, name)| names[..*index].contains(name))
        {
            return Err(Error::invalid(
                format!("the MCP server name {name:?} is taken"),
                "choose another",
            ));
        }
        if let Some(name) = request
            .host_servers
            .iter()
            .map(Server::name)
            .find(|name| !policy.tools().allows_server(name))
        {
            let cause = format!("the MCP server {name:?} is not granted");
            return Err(Refusal::new(
                RefusalKind::NotGranted,
                cause,
                format!("grant the tool mcp__{name}"),
            )
            .into());
        }
        let callers = request
            .host_servers
            .iter()
            .filter(|server| tools.servers.contains(server.name()))
            .cloned()
            .collect();

        let has_shell = agent.tools.of(PortableTool::Shell).iter().any(|name| tools.has(name));
        let is_served =
            |name: &str| !has_shell && agent.tools.served.contains(&name) && tools.has(name);
        let mut reading = Vec::new();
        if agent.tools.served.iter().any(|name| is_served(name)) {
            reading = readable_roots(policy, config)?.tools();
            reading.retain(|tool| is_served(&tool.info().name));
        }
        let done = request
            .outcomes
            .clone()
            .map(|valid| Done::new(valid).role(role).work(request.work.clone()));
        if done.is_some() || !reading.is_empty() {
            tools.servers.insert(OWN.to_owned());
        }
        Ok(Self { callers, reading, done })
    }

    /// What the model must be told. Some agents do not list MCP tools until the model asks for them by name.
    pub(crate) fn guidance(&self) -> Vec<String> {
        let names: Vec<_> =
            self.reading.iter().map(|tool| format!("`mcp__{OWN}__{}`", tool.info().name)).collect();
        let reading = (!names.is_empty())
            .then(|| format!("You have no shell. Look at files with {}.", names.join(", ")));
        let done = self.done.as_ref().map(|_| {
            format!("Before your last message, report how the task went with the `done` tool of the MCP server `{OWN}`.")
        });
        reading.into_iter().chain(done).collect()
    }

    /// The servers, with outcomes going to the session's `directory`.
    pub(crate) fn servers(self, directory: &Path) -> Result<Vec<Server>, Error> {
        let path = directory.join(store::OUTCOME);
        let keep = move |outcome: Outcome| {
            let stored = store::write_json(&path, &outcome).map(|()| outcome);
            std::future::ready(
                stored.map_err(|_| ToolError::from("the outcome could not be stored; try again")),
            )
        };
        let own: Vec<Tool> =
            self.reading.into_iter().chain(self.done.map(|done| done.tool(keep))).collect();
        let own =
            (!own.is_empty()).then(|| Server::new(OWN, env!("CARGO_PKG_VERSION"), own)).transpose();
        let own = own.map_err(|error| {
            Error::invalid(error.to_string(), error.remedy().unwrap_or_default())
        })?;
        Ok(self.callers.into_iter().chain(own).collect())
    }
}

/// These tools run outside the sandbox, so they get only the skills and the working directory, less all that the
/// policy masks in it.
fn readable_roots(policy: &Policy, config: Option<&Path>) -> Result<Roots, Error> {
    let roots = Roots::new([policy.working_directory()].into_iter().chain(config));
    let roots = roots
        .map_err(|error| Error::invalid(error.to_string(), error.remedy().unwrap_or_default()))?;
    let masked =
        policy.mounts().filter(|mount| mount.access() == Access::Hidden || mount.is_relocated());
    let inside = masked
        .map(|mount| mount.target())
        .filter(|target| target.starts_with(policy.working_directory()));
    Ok(inside.fold(roots, Roots::hide))
}
