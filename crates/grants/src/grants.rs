//! What a session may have.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use agentcore_types::VcsLevel;

use crate::{
    Access, Ask, DaggerEngine, Environment, HostRule, Network, Origin, Policy, Refusal,
    SYSTEM_PATHS, Scan,
};

/// What a session may have. It starts empty, and nothing is checked until [`verify`](Self::verify).
///
/// Paths are absolute, must exist, and are judged after following symbolic links. The innermost grant of a path
/// decides; of two grants of the same path, the narrower.
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct Grants {
    pub(crate) variables: Vec<String>,
    pub(crate) tools: Vec<String>,
    pub(crate) paths: Vec<PathGrant>,
    pub(crate) root: Option<PathBuf>,
    pub(crate) empty_repositories: Vec<PathBuf>,
    pub(crate) scans: Vec<Arc<Scan>>,
    pub(crate) network: Network,
    pub(crate) vcs: VcsLevel,
    pub(crate) host_servers: BTreeMap<String, u16>,
    pub(crate) dagger_engine: Option<DaggerEngine>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PathGrant {
    pub(crate) source: PathBuf,
    pub(crate) place: Place,
    pub(crate) access: Access,
    pub(crate) origin: Origin,
}

/// Where the session sees a granted path.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Place {
    Same,
    At(PathBuf),
    InHome(PathBuf),
}

impl Grants {
    /// Nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Admits that no file is held back, as the placement `none` requires: `/` is writable and the VCS level is `write`.
    pub fn unconfined(self) -> Self {
        self.write("/").vcs(VcsLevel::Write)
    }

    /// Lets the session read [`SYSTEM_PATHS`].
    pub fn system(self) -> Self {
        SYSTEM_PATHS.iter().fold(self, |grants, path| {
            grants.path(path.into(), Place::Same, Access::Read, Origin::System)
        })
    }

    /// Lets the session read and run a file or directory.
    pub fn read(self, path: impl Into<PathBuf>) -> Self {
        self.path(path.into(), Place::Same, Access::Read, Origin::Granted)
    }

    /// Lets the session read, run and change a file or directory.
    pub fn write(self, path: impl Into<PathBuf>) -> Self {
        self.path(path.into(), Place::Same, Access::Write, Origin::Granted)
    }

    /// Keeps a file or directory from the session, inside whatever else is granted.
    pub fn hide(self, path: impl Into<PathBuf>) -> Self {
        self.path(path.into(), Place::Same, Access::Hidden, Origin::Granted)
    }

    /// Lets the session read and run installed software, such as a toolchain. Unlike [`read`](Self::read), this does not walk
    /// the directory (VCS metadata is hidden only at its top), and it changes nothing where another grant already decides.
    pub fn installation(self, path: impl Into<PathBuf>) -> Self {
        self.path(path.into(), Place::Same, Access::Read, Origin::Installation)
    }

    /// Shows `source` at `target`. A target inside another mount must exist there, and be of the same kind.
    pub fn bind(
        self,
        source: impl Into<PathBuf>,
        target: impl Into<PathBuf>,
        access: Access,
    ) -> Self {
        self.path(source.into(), Place::At(target.into()), access, Origin::Granted)
    }

    /// Shows installed files or a cache at a relative path in the session's private home, such as `.cargo/registry/cache`.
    /// The directory is not walked.
    pub fn bind_in_home(
        self,
        source: impl Into<PathBuf>,
        target: impl Into<PathBuf>,
        access: Access,
    ) -> Self {
        self.path(source.into(), Place::InHome(target.into()), access, Origin::Installation)
    }

    /// Shows one part of a private view of a repository: a private git directory or gitfile over `REPO/.git`, or an object store.
    ///
    /// It is left out at the VCS level `none`, and is at most readable at `read`. Of a repository's own metadata, only an
    /// `objects` directory may be the source, and only to read. Metadata that no view covers is hidden.
    pub fn vcs_view(
        self,
        source: impl Into<PathBuf>,
        target: impl Into<PathBuf>,
        access: Access,
    ) -> Self {
        self.path(source.into(), Place::At(target.into()), access, Origin::VcsView)
    }

    /// Lets a Docker Sandbox write a freshly initialised git repository with no VCS grant.
    pub fn empty_repository(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.empty_repositories.push(path.clone());
        self.write(path)
    }

    /// Requires every path given to [`read`](Self::read), [`write`](Self::write) and [`bind`](Self::bind) to be inside `root`.
    pub fn within(mut self, root: impl Into<PathBuf>) -> Self {
        self.root = Some(root.into());
        self
    }

    /// Uses a scan that was just made, in place of walking its directory again. It grants nothing.
    pub fn scanned(mut self, scan: impl Into<Arc<Scan>>) -> Self {
        self.scans.push(scan.into());
        self
    }

    /// Lets a variable, or with `PREFIX*` all that start so, pass from the host or be set.
    pub fn env(mut self, name: impl Into<String>) -> Self {
        self.variables.push(name.into());
        self
    }

    /// Grants a tool: a portable name, an agent's own, `*` for all built-in ones, `mcp__server` or `mcp__server__tool`.
    pub fn tool(mut self, name: impl Into<String>) -> Self {
        self.tools.push(name.into());
        self
    }

    /// Lets the session reach hosts through the gateway.
    pub fn host(mut self, rule: HostRule) -> Self {
        self.network.hosts.push(rule);
        self
    }

    /// Makes a TCP port of the host's loopback appear on the session's.
    pub fn host_port(mut self, port: u16) -> Self {
        self.network.host_ports.insert(port);
        self
    }

    /// Sets the most that the session may do with version control.
    pub fn vcs(mut self, level: VcsLevel) -> Self {
        self.vcs = level;
        self
    }

    /// Lets a Docker Sandbox reach an MCP server that the caller runs on loopback. Grant the tool `mcp__NAME` too.
    pub fn host_server(mut self, name: impl Into<String>, port: u16) -> Self {
        self.host_servers.insert(name.into(), port);
        self
    }

    /// Lets a Docker Sandbox use a Dagger engine.
    pub fn dagger_engine(mut self, engine: DaggerEngine) -> Self {
        self.dagger_engine = Some(engine);
        self
    }

    /// The granted VCS level.
    pub fn vcs_level(&self) -> VcsLevel {
        self.vcs
    }

    /// The granted tool names, unchecked.
    pub fn tool_names(&self) -> &[String] {
        &self.tools
    }

    /// Checks the grants, and `ask` against them. `host` is the environment from which granted variables pass.
    ///
    /// This blocks while it walks each granted directory that no [scan](Self::scanned) covers.
    pub fn verify(&self, ask: &Ask, host: &Environment) -> Result<Policy, Refusal> {
        Policy::verify(self, ask, host).map_err(|refusal| refusal.for_profile(&ask.profile))
    }

    fn path(mut self, source: PathBuf, place: Place, access: Access, origin: Origin) -> Self {
        self.paths.push(PathGrant { source, place, access, origin });
        self
    }
}
