//! The user's own files for an agent: instructions by default, hooks and servers on request.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agentcore_grants::{Access, Environment, Policy};
use agentcore_types::{McpServer, Placement};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::backend::{Account, Backend, Extensions, ProjectTrust, Unsupported};
use crate::{Error, Request, Runner, instructions};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// What an agent gets of its user's own files. A turn that takes nothing from the project gets none of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum UserTrust {
    /// Nothing.
    Nothing,
    /// Instructions such as `~/.claude/CLAUDE.md`.
    #[default]
    Instructions,
    /// Hooks too, and after [`Request::adopt_user_servers`] MCP servers. They run inside the sandbox.
    Everything,
}

#[derive(Default, Deserialize)]
struct HooksFile {
    hooks: Option<Value>,
}

#[derive(Default, Deserialize)]
struct ServersFile {
    #[serde(default, rename = "mcpServers")]
    servers: BTreeMap<String, McpServer>,
}

impl Request {
    /// Under [`UserTrust::Everything`], adds the user's own MCP servers to each profile, and grants the scripts of
    /// their hooks. Like any others, the servers must then be granted.
    pub fn adopt_user_servers(&mut self, runner: &Runner) -> Result<(), Error> {
        if self.user_files() != UserTrust::Everything {
            return Ok(());
        }
        for profile in self.fallbacks.iter_mut().chain([&mut self.profile]) {
            let backend = runner.backend_for(&profile.agent)?;
            let (account, files, host) = (backend.account(), extensions(&*backend)?, runner.host());
            let own: ServersFile = read_json(account.home_file(files.servers_file, host))?;
            for (name, server) in own.servers {
                profile.mcp_servers.entry(name).or_insert(server);
            }
            let scripts = account.file(files.scripts, host).filter(|dir| dir.is_dir());
            if let Some(scripts) = scripts.filter(|_| profile.placement != Placement::None) {
                // A hook names its script by the full path, or from `~`.
                let in_home = Path::new(account.directory).join(files.scripts);
                let grants = std::mem::take(&mut self.grants).installation(&scripts);
                self.grants = grants.bind_in_home(scripts, in_home, Access::Read);
            }
        }
        Ok(())
    }

    fn user_files(&self) -> UserTrust {
        if self.trust == ProjectTrust::Nothing { UserTrust::Nothing } else { self.user_trust }
    }
}

/// The user's instructions, as a section for the system prompt.
pub(crate) fn instructions(
    request: &Request,
    account: &Account,
    host: &Environment,
    policy: &Policy,
) -> Option<String> {
    let names =
        account.instruction_files.iter().filter(|_| request.user_files() != UserTrust::Nothing);
    let paths = names.filter_map(|name| account.file(name, host));
    let mut texts = paths.filter_map(|path| match could_be_redirected(&path, policy) {
        true => instructions::read(&path, policy),
        false => instructions::text_of(&path),
    });
    texts
        .find(|text| !text.is_empty())
        .map(|text| format!("# Instructions from the user\n\n{text}"))
}

/// Whether a link on the way is one that the session may replace, as when it works on the user's dotfiles.
fn could_be_redirected(path: &Path, policy: &Policy) -> bool {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let hops: Vec<_> = std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).collect();
    let links = hops.iter().flat_map(|hop| hop.ancestors()).filter(|part| part.is_symlink());
    links.filter_map(|link| link.parent()?.canonicalize().ok()).any(|dir| policy.writes(dir))
}

/// The user's hooks, in the agent's own format, if they were asked for.
pub(crate) fn hooks(
    request: &Request,
    backend: &dyn Backend,
    host: &Environment,
) -> Result<Option<Value>, Error> {
    if request.user_files() != UserTrust::Everything {
        return Ok(None);
    }
    let file = backend.account().file(extensions(backend)?.hooks_file, host);
    Ok(read_json::<HooksFile>(file)?.hooks)
}

fn extensions(backend: &dyn Backend) -> Result<Extensions, Error> {
    backend.account().extensions.ok_or_else(|| Error::Unsupported {
        title: backend.descriptor().title,
        option: Unsupported::new(
            "loading your own hooks and servers here",
            "leave out --trust-user, and name the servers with --mcp FILE",
        ),
    })
}

/// One of the user's JSON files. A missing one has nothing in it.
pub(crate) fn read_json<T: DeserializeOwned + Default>(path: Option<PathBuf>) -> Result<T, Error> {
    let Some(path) = path else { return Ok(T::default()) };
    let parsed = match agentcore_types::text::read_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        text => text.and_then(|text| Ok(serde_json::from_str(&text)?)),
    };
    parsed.map_err(|cause| {
        Error::invalid(format!("cannot use {}: {cause}", path.display()), "correct that file")
    })
}
