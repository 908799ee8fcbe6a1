//! What a piece of work may reach: safe defaults for a project, and the user's changes to them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use agentcore_agent::Runner;
use agentcore_grants::{Access, Environment, Grants, HostRule, Scan};
use agentcore_sandbox::Abilities;
use agentcore_types::{McpTransport, Placement, Profile, Tool, VcsLevel};
use agentcore_workspace::{self as workspace, Attach, Identity, Repo, Settings, ViewRequest};
use serde::{Deserialize, Serialize};

use crate::newcomers::Newcomers;
use crate::toolchains::Registries;
use crate::{Error, Registry, Toolchains};

/// Variables that shape how programs behave, and hold no secret.
const HARMLESS_VARIABLES: [&str; 9] =
    ["PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "COLORTERM", "NO_COLOR", "CI"];
/// The directory, in a session's, that has its private git directories.
pub(crate) const VIEW: &str = "vcs";
const DEFAULT_TOOLS: [Tool; 4] = [Tool::Read, Tool::Search, Tool::Edit, Tool::Shell];

/// Changes to the default grants.
///
/// By default the working directory is writable, less its untracked `.env` files; version control is read-only,
/// through a private git directory; the system and the toolchains on `PATH` are readable; the tools are `read`,
/// `search`, `edit` and `shell`; and the network is the model alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Scope {
    /// Further paths to read. Relative ones, here and below, start at the working directory, and `~/` at the home.
    pub read: Vec<PathBuf>,
    /// Further paths to write.
    pub write: Vec<PathBuf>,
    /// Further paths to hide.
    pub hide: Vec<PathBuf>,
    /// Variables: `NAME` or `PREFIX*` passes the host's, and `NAME=VALUE` sets one.
    pub env: Vec<String>,
    /// The tools to grant. Built-in ones named here take the place of the default four.
    pub tools: Vec<String>,
    /// Hosts to reach.
    pub allow_hosts: Vec<HostRule>,
    /// Package registries to reach, each with its client set up and a cache that belongs to the task.
    pub allow_registries: Vec<Registry>,
    /// Ports of the host's loopback that appear on the session's.
    pub host_ports: Vec<u16>,
    /// The access to version control, in place of `read`.
    pub vcs: Option<VcsLevel>,
    /// Makes the working directory read-only.
    pub read_only: bool,
}

/// A scope worked out for one directory.
#[derive(Debug)]
pub(crate) struct Granted {
    /// The directory's real path.
    pub(crate) dir: PathBuf,
    pub(crate) grants: Grants,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) hidden: Vec<PathBuf>,
    /// The VCS metadata in the directory, sorted.
    pub(crate) metadata: Vec<PathBuf>,
}

impl Granted {
    /// Leads git to the private directory by a `.git` file, in a copy that has none. Variables would also lead it
    /// there from any repository that the project's own tests make.
    pub(crate) fn lead_git_by_file(&mut self) -> Result<(), Error> {
        let is_top = self.variables.get("GIT_WORK_TREE").is_some_and(|top| self.dir == *top);
        let Some(private) = self.variables.get("GIT_DIR").filter(|_| is_top) else { return Ok(()) };
        let file = self.dir.join(".git");
        std::fs::write(&file, format!("gitdir: {private}\n")).map_err(Error::at(&file))?;
        self.variables.retain(|name, _| !matches!(name.as_str(), "GIT_DIR" | "GIT_WORK_TREE"));
        self.metadata.push(file);
        self.metadata.sort();
        Ok(())
    }
}

/// Where a scope is worked out.
pub(crate) struct Site<'a> {
    pub(crate) dir: &'a Path,
    pub(crate) host: &'a Environment,
    pub(crate) placement: Placement,
    /// For generated files. The session must not be granted it, nor `view`.
    pub(crate) scratch: &'a Path,
    /// Has the private git directories, under [`VIEW`].
    pub(crate) view: &'a Path,
    /// The repository that `dir` is in, where that is known without asking the directory.
    pub(crate) repo: Option<&'a Repo>,
    pub(crate) identity: Option<&'a Identity>,
    /// The registries that only scripts reach. The session has their caches, to build on what was fetched.
    pub(crate) fetched_from: &'a [Registry],
    pub(crate) newcomers: Newcomers,
}

impl<'a> Site<'a> {
    pub(crate) fn new(
        dir: &'a Path,
        runner: &'a Runner,
        placement: Placement,
        scratch: &'a Path,
    ) -> Self {
        Self {
            dir,
            host: runner.host(),
            placement,
            scratch,
            view: scratch,
            repo: None,
            identity: None,
            fetched_from: &[],
            newcomers: Newcomers::of(runner.store()),
        }
    }

    /// What the host can do, where the placement depends on it. Call it on a runtime's blocking thread.
    pub(crate) fn abilities(placement: Placement) -> Option<Abilities> {
        let runtime = tokio::runtime::Handle::current();
        (placement == Placement::Os).then(|| runtime.block_on(Abilities::probe()))
    }

    /// Whether the placement can put a private git directory in place of a repository's own.
    pub(crate) fn has_views(placement: Placement) -> bool {
        matches!(placement, Placement::Os | Placement::Container)
    }

    /// Whether a worktree's own `.git` would be the session's to write.
    pub(crate) fn exposes_metadata(placement: Placement) -> bool {
        Self::abilities(placement).is_some_and(|host| !host.protects_inside_writable())
    }
}

impl Scope {
    /// Adds the defaults and this scope to `grants`.
    pub(crate) fn grant(&self, grants: Grants, site: &Site<'_>) -> Result<Granted, Error> {
        let scan = Arc::new(Scan::of(site.dir)?);
        let dir = scan.root().to_owned();
        let mut variables = BTreeMap::new();
        let mut grants = HARMLESS_VARIABLES.into_iter().fold(grants, Grants::env);
        grants = if self.read_only { grants.read(&dir) } else { grants.write(&dir) };
        grants = grants.vcs(self.vcs.unwrap_or(VcsLevel::Read));

        let mut scope = self.resolved(&dir, site.host);
        let cached =
            Registries::resolve(site.fetched_from.iter().chain(&self.allow_registries), site.host)?;
        if site.placement != Placement::None {
            let is_asked_for =
                |file: &PathBuf| scope.read.contains(file) || scope.write.contains(file);
            let mut secrets = site.newcomers.secrets(&dir, scan.env_files());
            secrets.retain(|file| !is_asked_for(file));
            scope.hide.extend(secrets);
        }
        // The search for toolchains takes as long as making the views, so the two run side by side.
        let mut toolchains = None;
        let (host, project, found) = (site.host, &dir, &mut toolchains);
        grants = thread::scope(|threads| {
            // A box has its own tools, and Claude Code's sandbox reads all of the host's.
            let search = (site.placement == Placement::Os).then(|| {
                let search = move || *found = Some(Toolchains::discover(host, project));
                thread::Builder::new().spawn_scoped(threads, search)
            });
            search.transpose().map_err(Error::at(&dir))?;
            match Site::has_views(site.placement) {
                true => show_repositories(grants, &mut variables, &scan, &scope.hide, site),
                false => Ok(grants),
            }
        })?;
        if let Some(mut toolchains) = toolchains {
            cached.displace(&mut toolchains);
            grants = toolchains
                .grant(grants.system(), &mut variables, site.scratch)
                .map_err(Error::at(site.scratch))?;
        }
        if matches!(site.placement, Placement::Os | Placement::Container) {
            grants = cached.cache(grants, site.host, site.scratch)?;
        } else {
            cached.require_no_file(site.placement)?;
        }
        grants =
            Registries::resolve(&self.allow_registries, site.host)?.open(grants, &mut variables);
        grants = scope.add_named(grants, &mut variables, &dir, site.host);
        let metadata = scan.vcs_metadata().to_vec();
        grants = self.grant_tools(grants).scanned(scan);
        Ok(Granted { dir, grants, variables, hidden: scope.hide, metadata })
    }

    /// Adds the paths, hosts, ports and variables that this scope names, and no default.
    pub(crate) fn add_named(
        &self,
        mut grants: Grants,
        variables: &mut BTreeMap<String, String>,
        dir: &Path,
        host: &Environment,
    ) -> Grants {
        let scope = self.resolved(dir, host);
        grants = scope.read.into_iter().fold(grants, Grants::read);
        grants = scope.write.into_iter().fold(grants, Grants::write);
        grants = scope.hide.into_iter().fold(grants, Grants::hide);
        grants = scope.allow_hosts.into_iter().fold(grants, Grants::host);
        grants = scope.host_ports.into_iter().fold(grants, Grants::host_port);
        for entry in &self.env {
            let (name, value) = entry
                .split_once('=')
                .map_or((entry.as_str(), None), |(name, value)| (name, Some(value)));
            grants = grants.env(name);
            // The user's word on a variable beats what a toolchain would have.
            variables.remove(name);
            variables.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        }
        grants
    }

    /// The same with absolute paths.
    pub(crate) fn resolved(&self, dir: &Path, host: &Environment) -> Self {
        let mut scope = self.clone();
        for path in [&mut scope.read, &mut scope.write, &mut scope.hide].into_iter().flatten() {
            *path = resolve(path, dir, host);
        }
        scope
    }

    /// A resolved scope for a copy of the checkout `from` at `to`. A path that the copy has means the copy's.
    pub(crate) fn moved(mut self, from: &Path, to: &Path) -> Self {
        let copy_of = |path: &PathBuf| {
            let copy = to.join(path.canonicalize().ok()?.strip_prefix(from).ok()?);
            // A session may have put a link on the branch.
            copy.canonicalize().ok().filter(|real| real.starts_with(to))
        };
        for path in self.read.iter_mut().chain(&mut self.write) {
            *path = copy_of(path).unwrap_or_else(|| path.clone());
        }
        let copies: Vec<_> = self.hide.iter().filter_map(copy_of).collect();
        self.hide.extend(copies);
        self
    }

    /// The real path of `dir`. Working in the home would hand over all of it, so that takes a grant by name.
    pub(crate) fn checked_dir(&self, dir: &Path, host: &Environment) -> Result<PathBuf, Error> {
        let real = dir.canonicalize().and_then(|dir| dir.read_dir().map(|_| dir));
        let dir = real.map_err(|cause| Error::Directory { path: dir.to_owned(), cause })?;
        let home = host.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        let mut named = self.read.iter().chain(&self.write);
        let is_named = named.any(|path| dir.starts_with(resolve(path, &dir, host)));
        if home.is_some_and(|home| home.starts_with(&dir)) && !is_named {
            return Err(Error::HomeDirectory(dir));
        }
        Ok(dir)
    }

    fn grant_tools(&self, grants: Grants) -> Grants {
        let grants = self.tools.iter().fold(grants, Grants::tool);
        if grants.tool_names().iter().any(|name| !name.starts_with("mcp__")) {
            return grants;
        }
        DEFAULT_TOOLS.map(Tool::as_str).into_iter().fold(grants, Grants::tool)
    }
}

/// An absolute path without `..`. Links are left for the grants to follow.
fn resolve(path: &Path, dir: &Path, host: &Environment) -> PathBuf {
    let in_home = path
        .strip_prefix("~")
        .ok()
        .zip(host.get("HOME"))
        .map(|(rest, home)| Path::new(home).join(rest));
    let path: PathBuf = in_home.unwrap_or_else(|| dir.join(path)).components().collect();
    let climbs = path.components().any(|part| part == std::path::Component::ParentDir);
    climbs.then(|| path.canonicalize().ok()).flatten().unwrap_or(path)
}

/// Puts a private git directory in place of each repository's own.
fn show_repositories(
    mut grants: Grants,
    variables: &mut BTreeMap<String, String>,
    scan: &Scan,
    hidden: &[PathBuf],
    site: &Site<'_>,
) -> Result<Grants, Error> {
    // A view inside a hidden path would be the innermost grant there, and show the hidden files' history.
    let real: Vec<_> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_shown = |metadata: &Path| !real.iter().any(|path| metadata.starts_with(path));
    let shown = scan.vcs_metadata().iter().filter(|metadata| is_shown(metadata));
    let roots = shown.filter_map(|metadata| metadata.parent());
    let level =
        if is_shown(&scan.root().join(".git")) { grants.vcs_level() } else { VcsLevel::None };
    let request = ViewRequest::new(scan.root(), level).hidden(hidden).repositories(roots);
    let request = site.repo.into_iter().fold(request, ViewRequest::repo);
    let request = site.identity.cloned().into_iter().fold(request, ViewRequest::identity);
    // Probing the host costs as much as a launch, which a plain directory is spared.
    let is_versioned = |dir: &Path| [".git", ".jj"].iter().any(|name| dir.join(name).exists());
    let has_view = site.repo.is_some()
        || !scan.vcs_metadata().is_empty()
        || scan.root().ancestors().any(is_versioned);
    let host = has_view.then(|| Site::abilities(site.placement)).flatten();
    let mounts = host.is_none_or(|host| host.relocates());
    let request = request.attach(if mounts { Attach::Mounts } else { Attach::Environment });
    let view = request.build(&site.view.join(VIEW), &Settings::isolated())?;
    for (name, value) in view.env {
        grants = grants.env(&name);
        variables.insert(name, value.to_string_lossy().into_owned());
    }
    for mount in view.mounts {
        let access =
            if mount.access == workspace::Access::Writable { Access::Write } else { Access::Read };
        grants = grants.vcs_view(mount.source, mount.target, access);
    }
    Ok(view.hidden.into_iter().fold(grants, Grants::hide))
}

/// Grants the MCP servers of `profile`, and the variables that it sets or that they refer to.
pub(crate) fn grant_what_is_named(mut grants: Grants, profile: &Profile) -> Grants {
    grants = profile.env.keys().fold(grants, Grants::env);
    // One that is malformed is refused with the rest of the profile.
    let engine = profile.dagger_engine.as_deref().and_then(|engine| engine.parse().ok());
    grants = engine.into_iter().fold(grants, Grants::dagger_engine);
    for (name, server) in &profile.mcp_servers {
        let prefix = format!("mcp__{name}__");
        if !grants.tool_names().iter().any(|granted| granted.starts_with(&prefix)) {
            grants = grants.tool(format!("mcp__{name}"));
        }
        grants = server.referenced_variables().into_iter().fold(grants, Grants::env);
        if let McpTransport::Stdio { env, .. } = &server.transport {
            grants = env.keys().fold(grants, Grants::env);
        }
    }
    grants
}
