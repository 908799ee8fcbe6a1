//! What a piece of work may reach: safe defaults for a project, and the user's changes to them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore_grants::{Access, Environment, Grants, HostRule, Scan};
use agentcore_types::{McpTransport, Placement, Profile, Tool, VcsLevel};
use agentcore_workspace::{self as workspace, Settings, ViewRequest};
use serde::{Deserialize, Serialize};

use crate::{Error, Toolchains};

/// Variables that shape how programs behave, and hold no secret.
const HARMLESS_VARIABLES: [&str; 9] =
    ["PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "COLORTERM", "NO_COLOR", "CI"];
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
}

/// Where a scope is worked out.
pub(crate) struct Site<'a> {
    pub(crate) dir: &'a Path,
    pub(crate) host: &'a Environment,
    pub(crate) placement: Placement,
    /// For the private git directory and generated files. The session must not be granted it.
    pub(crate) scratch: &'a Path,
}

impl Scope {
    /// Adds the defaults and this scope to `grants`.
    pub(crate) fn grant(&self, grants: Grants, site: &Site<'_>) -> Result<Granted, Error> {
        let scan = Arc::new(Scan::of(self.checked_dir(site)?)?);
        let dir = scan.root().to_owned();
        let mut variables = BTreeMap::new();
        let mut grants = HARMLESS_VARIABLES.into_iter().fold(grants, Grants::env);
        grants = if self.read_only { grants.read(&dir) } else { grants.write(&dir) };
        grants = grants.vcs(self.vcs.unwrap_or(VcsLevel::Read));

        let resolve = |paths: &[PathBuf]| {
            paths.iter().map(|path| resolve(path, &dir, site.host)).collect::<Vec<_>>()
        };
        let (read, write, mut hidden) =
            (resolve(&self.read), resolve(&self.write), resolve(&self.hide));
        if site.placement != Placement::None {
            let is_asked_for = |file: &PathBuf| read.contains(file) || write.contains(file);
            let secrets = workspace::untracked(scan.env_files(), &Settings::isolated());
            hidden.extend(secrets.into_iter().filter(|file| !is_asked_for(file)));
            let toolchains = Toolchains::discover(site.host, &dir);
            grants = toolchains
                .grant(grants.system(), &mut variables, site.scratch)
                .map_err(Error::at(site.scratch))?;
            grants = show_repositories(grants, &scan, &hidden, site.scratch)?;
        }
        grants = read.into_iter().fold(grants, Grants::read);
        grants = write.into_iter().fold(grants, Grants::write);
        grants = hidden.into_iter().fold(grants, Grants::hide);
        grants = self.allow_hosts.iter().cloned().fold(grants, Grants::host);
        grants = self.host_ports.iter().copied().fold(grants, Grants::host_port);
        grants = self.grant_tools(grants).scanned(scan);
        for entry in &self.env {
            let (name, value) = entry
                .split_once('=')
                .map_or((entry.as_str(), None), |(name, value)| (name, Some(value)));
            grants = grants.env(name);
            // The user's word on a variable beats what a toolchain would have.
            variables.remove(name);
            variables.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        }
        Ok(Granted { dir, grants, variables })
    }

    /// Working in the home would hand over all of it, so that takes a grant by name.
    fn checked_dir(&self, site: &Site<'_>) -> Result<PathBuf, Error> {
        let dir = site.dir.canonicalize().and_then(|dir| dir.read_dir().map(|_| dir));
        let dir = dir.map_err(|cause| Error::Directory { path: site.dir.to_owned(), cause })?;
        let home = site.host.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        let is_named = self
            .read
            .iter()
            .chain(&self.write)
            .any(|path| dir.starts_with(resolve(path, &dir, site.host)));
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
    scan: &Scan,
    hidden: &[PathBuf],
    scratch: &Path,
) -> Result<Grants, Error> {
    // A view inside a hidden path would be the innermost grant there, and show the hidden files' history.
    let real: Vec<_> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_shown = |metadata: &Path| !real.iter().any(|path| metadata.starts_with(path));
    let shown = scan.vcs_metadata().iter().filter(|metadata| is_shown(metadata));
    let roots = shown.filter_map(|metadata| metadata.parent());
    let level =
        if is_shown(&scan.root().join(".git")) { grants.vcs_level() } else { VcsLevel::None };
    let request = ViewRequest::new(scan.root(), level).hidden(hidden).repositories(roots);
    let view = request.build(&scratch.join("vcs"), &Settings::isolated())?;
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
