//! Verified grants.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use agentcore_types::{Placement, VcsLevel};
use serde::Serialize;

use crate::environment::Allowlist;
use crate::layout::Layout;
use crate::{
    Access, Ask, BoxOptions, DaggerEngine, Environment, Grants, Link, Mount, Network, Origin,
    Refusal, RefusalKind, Tools, boxes, mount, placement, resolve, services, vcs,
};

/// What a session gets, checked against its grants and the host's files. [`Grants::verify`] makes it.
///
/// It serialises with the names of its variables and none of their values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Policy {
    profile: String,
    #[serde(skip)]
    agent: String,
    placement: Placement,
    #[serde(rename = "box", skip_serializing_if = "BoxOptions::is_empty")]
    box_options: BoxOptions,
    #[serde(serialize_with = "mount::lossy")]
    working_directory: PathBuf,
    #[serde(flatten)]
    layout: Layout,
    vcs: VcsLevel,
    granted_variables: Allowlist,
    #[serde(rename = "variables")]
    environment: Environment,
    tools: Tools,
    mcp_servers: Vec<String>,
    network: Network,
    host_servers: BTreeMap<String, u16>,
    dagger_engine: Option<DaggerEngine>,
}

impl Policy {
    pub(crate) fn verify(grants: &Grants, ask: &Ask, host: &Environment) -> Result<Self, Refusal> {
        if *grants == Grants::new() {
            return Err(Refusal::new(
                RefusalKind::NoGrants,
                "the session has no grants",
                "grant at least its working directory",
            ));
        }
        if grants.network.host_ports.contains(&0) {
            return Err(Refusal::invalid("0 is not a host port", "give a port from 1 to 65535"));
        }
        boxes::check(&ask.box_options, ask.placement)?;
        let vcs = vcs::level(grants.vcs, ask.vcs)?;
        let granted_variables = Allowlist::new(&grants.variables, grants.vcs)?;
        let mut policy = Self {
            profile: ask.profile.clone(),
            agent: ask.agent.clone(),
            placement: ask.placement,
            box_options: ask.box_options.clone(),
            vcs,
            environment: granted_variables.apply(ask, vcs, host)?,
            granted_variables,
            tools: Tools::verify(&grants.tools, ask)?,
            mcp_servers: ask.mcp_servers.keys().cloned().collect(),
            network: grants.network.clone(),
            host_servers: services::host_servers(&grants.host_servers, ask)?,
            dagger_engine: services::dagger_engine(grants.dagger_engine.as_ref(), ask)?,
            layout: Layout::new(grants, ask.placement, vcs)?,
            working_directory: PathBuf::new(),
        };
        policy.working_directory = policy.locate_working_directory(&ask.working_directory)?;
        if let Some(directory) = &ask.box_options.container_use {
            // Its build has the network, so a session must not choose the next one's.
            let definition = policy.working_directory.join(directory).join(".container-use");
            policy.layout.protect(&definition)?;
        }
        placement::check(grants, ask, &policy.layout, vcs, &policy.working_directory)?;
        if placement::can_mask(ask.placement) {
            let scans = policy.layout.scans(&grants.scans)?;
            policy.layout.hide_metadata(&scans)?;
            policy.settle()?;
        }
        if let Some(path) = ask.writable.iter().find(|path| !policy.writes(path)) {
            return Err(Refusal::not_granted(
                format!("the session needs to write {path:?}, which is not granted"),
                format!("grant it (--write {path:?})"),
            ));
        }
        Ok(policy)
    }

    fn locate_working_directory(&mut self, path: &Path) -> Result<PathBuf, Refusal> {
        resolve::require_normal("working directory", path)?;
        let relocated = self.layout.covering(path).filter(|mount| mount.is_relocated());
        let on_host = relocated.and_then(|mount| mount.host_path(path));
        let mut links = Vec::new();
        let (real, metadata) =
            resolve::granted("working directory", on_host.as_deref().unwrap_or(path), &mut links)?;
        if !metadata.is_dir() {
            return Err(Refusal::invalid(
                format!("the working directory {path:?} is not a directory"),
                "name a directory",
            ));
        }
        if on_host.is_some() {
            return Ok(path.to_owned());
        }
        self.layout.links.extend(links);
        self.require_visible("working directory", &real)?;
        Ok(real)
    }

    fn require_visible(&self, role: &str, path: &Path) -> Result<(), Refusal> {
        match self.layout.covering(path) {
            Some(mount) if mount.access != Access::Hidden => Ok(()),
            Some(mount) => Err(Refusal::not_granted(
                format!("the {role} {path:?} is inside the hidden path {:?}", mount.target),
                format!("grant it by name (--read {path:?}), or hide less"),
            )),
            None => Err(Refusal::not_granted(
                format!("the {role} {path:?} is not inside a granted path"),
                format!("grant it (--write {path:?} or --read {path:?})"),
            )),
        }
    }

    /// Applies the rules that follow from the mounts, after any change to them.
    fn settle(&mut self) -> Result<(), Refusal> {
        if self.vcs == VcsLevel::None {
            self.layout.hide_programs(self.environment.get("PATH"))?;
        }
        self.layout.settle_relocations()?;
        self.require_visible("working directory", &self.working_directory)
    }

    /// Adds readable installed software, such as the agent itself, by the rules of [`Grants::installation`].
    /// One inside a hidden path is refused.
    pub fn with_installations(
        self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self, Refusal> {
        self.amend(paths, |policy, path| {
            let real = policy.layout.add_preset(path, Origin::Installation)?;
            if real.parent().is_none() && policy.placement != Placement::None {
                return Err(Refusal::invalid(
                    "`/` is not an installation",
                    "install the program in a directory of its own",
                ));
            }
            policy.require_visible("installation", &real)?;
            if placement::can_mask(policy.placement) {
                policy.layout.hide_metadata(&[])?;
            }
            Ok(())
        })
    }

    /// Hides further paths, which must exist. A placement that cannot hide refuses.
    pub fn with_hidden(
        self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self, Refusal> {
        self.amend(paths, |policy, path| {
            if !placement::can_mask(policy.placement) {
                return Err(placement::cannot_hold(policy.placement, path));
            }
            policy.layout.hide(path)
        })
    }

    fn amend(
        mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        change: impl Fn(&mut Self, &Path) -> Result<(), Refusal>,
    ) -> Result<Self, Refusal> {
        let mut changed = paths.into_iter().try_for_each(|path| change(&mut self, path.as_ref()));
        if placement::can_mask(self.placement) {
            changed = changed
                .and_then(|()| self.layout.settle_relocations())
                .and_then(|()| self.require_visible("working directory", &self.working_directory));
        }
        changed.map_err(|refusal| refusal.for_profile(&self.profile))?;
        Ok(self)
    }

    /// The name of the profile that it was verified for.
    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// What must enforce it.
    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// The agent that it was verified for, or nothing for a plain command.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// What the session's container or Docker Sandbox is made of.
    pub fn box_options(&self) -> &BoxOptions {
        &self.box_options
    }

    /// Where the session starts, with no symbolic link on the way.
    pub fn working_directory(&self) -> &Path {
        &self.working_directory
    }

    /// The mounts, hidden paths among them, each before those inside it.
    pub fn mounts(&self) -> impl Iterator<Item = &Mount> {
        self.layout.mounts.values()
    }

    /// The mounts whose targets are relative to the session's private home, each before those inside it.
    pub fn home_mounts(&self) -> &[Mount] {
        &self.layout.home_mounts
    }

    /// The symbolic links on the way to granted paths.
    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.layout.links.iter()
    }

    /// The host's sockets and named pipes in granted directories. A read-only mount does not stop their use.
    pub fn endpoints(&self) -> impl Iterator<Item = &Path> {
        self.layout.endpoints.iter().map(PathBuf::as_path)
    }

    /// The VCS level that is both granted and asked for.
    pub fn vcs(&self) -> VcsLevel {
        self.vcs
    }

    /// The session's variables: the host's granted ones, under those that it asked to set.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Whether a variable is granted, set or not.
    pub fn allows_variable(&self, name: &str) -> bool {
        self.granted_variables.allows(name)
    }

    /// The granted tools.
    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    /// Whether a tool is granted. See [`Tools::allows`].
    pub fn allows_tool(&self, tool: &str) -> bool {
        self.tools.allows(tool)
    }

    /// The names of the session's MCP servers.
    pub fn mcp_servers(&self) -> &[String] {
        &self.mcp_servers
    }

    /// The granted hosts and host ports.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The host servers that are both granted and used, with their ports.
    pub fn host_servers(&self) -> &BTreeMap<String, u16> {
        &self.host_servers
    }

    /// The Dagger engine.
    pub fn dagger_engine(&self) -> Option<&DaggerEngine> {
        self.dagger_engine.as_ref()
    }

    /// The most that the session can do with an absolute path, which need not exist yet, after following links as the
    /// session would. Its private directories, `/dev` and `/proc` are the sandbox's, and are not counted.
    pub fn access(&self, path: impl AsRef<Path>) -> Access {
        let real = resolve::through(path.as_ref(), |path| match self.layout.host_path(path) {
            Some(on_host) => fs::read_link(on_host).ok(),
            None => self.links().find(|link| link.path == path).map(|l| l.destination.clone()),
        });
        real.map_or(Access::Hidden, |real| self.layout.access(&real))
    }

    /// Whether the session may read `path`. See [`access`](Self::access).
    pub fn reads(&self, path: impl AsRef<Path>) -> bool {
        self.access(path) >= Access::Read
    }

    /// Whether the session may change or create `path`. See [`access`](Self::access).
    pub fn writes(&self, path: impl AsRef<Path>) -> bool {
        self.access(path) == Access::Write
    }

    /// Whether the session may run `path`. On the host that is whatever it reads; in a box, whose image brings its own
    /// programs, whatever is not hidden.
    pub fn runs(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let boxed = matches!(self.placement, Placement::Container | Placement::Sbx);
        self.reads(path) || boxed && path.is_absolute() && self.layout.covering(path).is_none()
    }

    /// The drift check: refuses if `fresh`, verified just now from the same grants, holds a session differently.
    pub fn require_unchanged(&self, fresh: &Self) -> Result<(), Refusal> {
        let (before, after) = (self.boundary(), fresh.boundary());
        let only = |these: &[String], those: &[String]| {
            let lines: Vec<_> = these.iter().filter(|l| !those.contains(l)).cloned().collect();
            if lines.is_empty() { "nothing".to_owned() } else { lines.join(", ") }
        };
        if before == after {
            return Ok(());
        }
        let (gone, new) = (only(&before, &after), only(&after, &before));
        Err(Refusal::new(
            RefusalKind::PolicyChanged,
            format!("the policy has changed; before: {gone}; after: {new}"),
            "check that the change is wanted, then prepare again",
        )
        .for_profile(&self.profile))
    }

    fn boundary(&self) -> Vec<String> {
        let mounts = self
            .mounts()
            .chain(self.home_mounts())
            .map(|mount| format!("{:?} at {:?} ({:?})", mount.source, mount.target, mount.access));
        [format!("placement {}", self.placement), format!("VCS level {}", self.vcs)]
            .into_iter()
            .chain(self.tools.names().map(|tool| format!("tool {tool}")))
            .chain(self.network.hosts.iter().map(|host| format!("host {host}")))
            .chain(self.network.host_ports().map(|port| format!("host port {port}")))
            .chain(self.host_servers.iter().map(|(name, port)| format!("server {name} at {port}")))
            .chain(self.dagger_engine.iter().map(|engine| format!("Dagger engine {engine}")))
            .chain(mounts)
            .collect()
    }
}
