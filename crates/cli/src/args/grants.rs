//! Where a session runs, and what it may reach.

use std::path::{Path, PathBuf};

use agentcore::agent::Runner;
use agentcore::gateway::Outbound;
use agentcore::grants::{BoxOptions, HostRule};
use agentcore::task::{Registry, Scope};
use agentcore::types::{Placement, Profile, VcsLevel};
use clap::Args;

use crate::failure::Failure;

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Place")]
pub(crate) struct PlaceArgs {
    /// The working directory
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    pub(crate) dir: PathBuf,
    /// What enforces the grants: os, container, sbx, claude or none [default: os]
    #[arg(long, value_name = "PLACEMENT")]
    pub(crate) sandbox: Option<Placement>,
    /// A container's image
    #[arg(long, value_name = "IMAGE", conflicts_with = "container_use")]
    image: Option<String>,
    /// Build a container's image from DIR/.container-use/environment.json, under the working directory
    #[arg(long, value_name = "DIR")]
    container_use: Option<PathBuf>,
    /// The container engine [default: docker if it answers, else podman]
    #[arg(long, value_name = "PROGRAM")]
    engine: Option<String>,
    /// A Docker Sandbox's template [default: the agent's usual one]
    #[arg(long, value_name = "IMAGE")]
    template: Option<String>,
    /// The processors of a container or Docker Sandbox
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// The memory of a container or Docker Sandbox, such as 4g
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// The most processes and threads in a container [default: 4096]
    #[arg(long, value_name = "N")]
    pids: Option<u32>,
    /// Further certificate authorities to trust, in PEM form
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl PlaceArgs {
    /// The placement and its options: the flags, over what `profile` has for that same placement.
    pub(crate) fn over(&self, profile: &Profile) -> (Placement, BoxOptions) {
        let placement = self.sandbox.unwrap_or(profile.placement);
        let is_moved = placement != profile.placement && profile.placement != Placement::Os;
        let mut options = if is_moved { BoxOptions::default() } else { BoxOptions::of(profile) };
        if self.image.is_some() || self.container_use.is_some() {
            (options.image, options.container_use) =
                (self.image.clone(), self.container_use.clone());
        }
        options.engine = self.engine.clone().or(options.engine);
        options.template = self.template.clone().or(options.template);
        options.cpus = self.cpus.or(options.cpus);
        options.memory = self.memory.clone().or(options.memory);
        options.pids = self.pids.or(options.pids);
        (placement, options)
    }

    pub(crate) fn runner(&self) -> Result<Runner, Failure> {
        let runner = Runner::from_env()?;
        let Some(file) = &self.ca_file else { return Ok(runner) };
        Ok(runner.outbound(
            Outbound::from_env().with_ca_file(file).map_err(agentcore::agent::Error::from)?,
        ))
    }
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Grants (those with a value are repeatable)")]
pub(crate) struct GrantArgs {
    /// Let it read a path
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let it read and change a path
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Keep a path from it, inside whatever else is granted
    #[arg(long, value_name = "PATH")]
    hide: Vec<PathBuf>,
    /// Pass a variable on (or all with PREFIX*), or set one
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Grant exactly these tools: read, search, edit, shell, web, or the agent's own names [default: the first four]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Let it reach a host, a *.domain, or an address range
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostRule>,
    /// Let it reach a package registry: npm, pypi, crates or go [default URL: your own client's]
    #[arg(long, value_name = "NAME[=URL]")]
    allow_registry: Vec<Registry>,
    /// Make a TCP port of this machine's loopback appear on its own
    #[arg(long, value_name = "PORT")]
    host_port: Vec<u16>,
    /// Version control: none, read or write [default: read]
    #[arg(long, value_name = "LEVEL")]
    vcs: Option<VcsLevel>,
    /// Make the working directory read-only
    #[arg(long)]
    read_only: bool,
}

impl GrantArgs {
    /// Adds the flags to a profile's grants. Paths in flags start where the command was typed.
    pub(crate) fn added_to(self, mut scope: Scope) -> Scope {
        let absolute = |path: PathBuf| match path.starts_with(Path::new("~")) {
            true => path,
            false => std::path::absolute(&path).unwrap_or(path),
        };
        scope.read.extend(self.read.into_iter().map(absolute));
        scope.write.extend(self.write.into_iter().map(absolute));
        scope.hide.extend(self.hide.into_iter().map(absolute));
        scope.env.extend(self.env);
        scope.allow_hosts.extend(self.allow_host);
        scope.allow_registries.extend(self.allow_registry);
        scope.host_ports.extend(self.host_port);
        if !self.tool.is_empty() {
            scope.tools = self.tool;
        }
        scope.vcs = self.vcs.or(scope.vcs);
        scope.read_only |= self.read_only;
        scope
    }
}
