//! All that the supervisor tells the process which serves a connection, and the task that this makes of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use agentcore_agent::Runner;
use agentcore_agent::backend::{ProjectTrust, SystemPrompt};
use agentcore_gateway::Outbound;
use agentcore_grants::Environment;
use agentcore_task::{Scope, Task};
use agentcore_types::{Placement, VcsLevel};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::premises;
use crate::team::Membership;
use crate::{Config, Error, install};

/// What the process is started for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Job {
    /// To say whether a session could start.
    Rehearse,
    /// To serve the client on its standard output.
    Serve,
}

/// It holds credentials, and so travels only through a pipe.
#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub(super) config: Config,
    /// Whether the supervisor changed the process's user.
    pub(super) is_demoted: bool,
    host: BTreeMap<String, OsString>,
    team: Membership,
    helper: PathBuf,
}

impl fmt::Debug for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Brief").field("config", &self.config).finish_non_exhaustive()
    }
}

impl Brief {
    pub(super) fn new(
        config: Config,
        host: &Environment,
        team: Membership,
        helper: PathBuf,
        is_demoted: bool,
    ) -> Self {
        let mut host: BTreeMap<_, _> =
            host.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        host.insert("HOME".into(), config.home().into());
        // As the host's own, their values are passed on as they are, and `$` in them means nothing.
        host.extend(team.variables.iter().map(|(name, value)| (name.clone(), value.into())));
        if !config.references.is_empty() {
            let path = host.entry("PATH".into()).or_default();
            *path = [premises::references(&config).as_os_str(), path].join(":".as_ref());
        }
        Self { config, is_demoted, host, team, helper }
    }

    pub(super) fn helper(&self) -> &Path {
        &self.helper
    }

    pub(super) fn line(&self, job: Job) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&(job, self)).map(|line| [line, vec![b'\n']].concat())
    }

    pub(super) fn runner(&self) -> Runner {
        install::runner(&self.config, self.host.iter().collect())
            .helper(&self.helper)
            .outbound(Outbound::from_env())
    }

    pub(super) fn task(&self) -> Result<Task, Error> {
        let Config { harness, workspace, sandbox, trust_project, .. } = &self.config;
        let mut profile = harness.profile();
        (profile.placement, profile.mcp_servers) = (*sandbox, self.team.servers.clone());

        let mut task = Task::new(workspace, "check");
        task.scope = self.scope()?;
        // It would put a second copy in the archive, in a form where no credential could be masked.
        task.checkpoint = false;
        let request = &mut task.request;
        (request.profile, request.max_cost) = (profile, harness.max_cost);
        request.system_prompt =
            self.team.instructions.clone().map(SystemPrompt::Append).unwrap_or_default();
        if *trust_project {
            request.trust = ProjectTrust::Everything;
        }
        Ok(task)
    }

    fn scope(&self) -> Result<Scope, Error> {
        let mut scope = self.config.grants.clone();
        scope.env.extend(self.team.variables.keys().cloned());
        scope.tools.extend(self.team.tools.iter().cloned());
        if self.config.sandbox == Placement::None {
            // Only the worker's own file can say so, which is the admission that this placement asks for.
            scope.write.push("/".into());
            scope.vcs.get_or_insert(VcsLevel::Write);
            return Ok(scope);
        }
        if self.config.team.is_some() {
            scope.vcs.get_or_insert(VcsLevel::Write);
        }
        if !self.team.servers.is_empty() {
            scope.read.push(self.helper.clone());
            scope.read.extend(
                Some(self.config.harness.prefix().join("node")).filter(|node| node.exists()),
            );
        }
        if !self.config.references.is_empty() {
            scope.read.push(premises::references(&self.config));
        }
        self.team.addresses.iter().try_for_each(|url| open_to(&mut scope, url))?;
        Ok(scope)
    }
}

fn open_to(scope: &mut Scope, url: &Url) -> Result<(), Error> {
    let Some((host, port)) = url.host().zip(url.port_or_known_default()) else { return Ok(()) };
    match host {
        Host::Domain("localhost") => scope.host_ports.push(port),
        Host::Ipv4(address) if address.is_loopback() => scope.host_ports.push(port),
        Host::Ipv6(address) if address.is_loopback() => scope.host_ports.push(port),
        _ => scope.allow_hosts.push(
            format!("{host}:{port}")
                .parse()
                .map_err(|error| Error::invalid(error, "correct the address"))?,
        ),
    }
    Ok(())
}
