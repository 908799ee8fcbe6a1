//! Restricted turns and completions: the one path, with grants that are fixed.

use std::path::PathBuf;
use std::time::Duration;

use agentcore_grants::{Grants, HostRule, Scan};
use agentcore_mcp::CallerServer;
use agentcore_types::{Profile, Tool};

use crate::backend::{ProjectTrust, SystemPrompt, Unsupported};
use crate::servers::{self, Address};
use crate::store::{self, Store};
use crate::{Error, Request};

const CALLER_TOKEN: &str = "CALLER_MCP_TOKEN";
const RESTRICTED_TURNS: u32 = 40;
const RESTRICTED_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const COMPLETION_TURNS: u32 = 8;

impl Request {
    pub(crate) const COMPLETION_TIMEOUT: Duration = Duration::from_secs(5 * 60);

    /// A turn that can only read and search `workdir`, for analysing code that nobody trusts.
    ///
    /// It has no shell, network, version control or `.env` files, and takes no instructions from the project. The
    /// kernel holds that, whatever the agent does. `profiles` is the agent, then its fallbacks; one that asks for
    /// more than a model, limits, skills and a placement is refused. The defaults are 40 turns and 15 minutes.
    ///
    /// It blocks while it looks through `workdir`.
    pub fn restricted(
        profiles: impl IntoIterator<Item = Profile>,
        workdir: impl Into<PathBuf>,
        prompt: impl Into<String>,
    ) -> Result<Self, Error> {
        let scan = Scan::of(workdir.into())?;
        let workdir = scan.root().to_owned();
        let grants =
            scan.env_files().iter().fold(base_grants().read(&workdir), Grants::hide).scanned(scan);
        let grants = grants.tool(Tool::Read.as_str()).tool(Tool::Search.as_str());
        Self::fixed(
            profiles,
            (RESTRICTED_TURNS, RESTRICTED_TIMEOUT),
            workdir,
            grants,
            prompt.into(),
        )
    }

    /// A plain model call through an agent: no tools, an empty directory, and `system_prompt` in place of the
    /// agent's own. With a [`schema`](Self::schema), the report has the answer as data.
    ///
    /// `profiles` is as for [`restricted`](Self::restricted). The defaults are 8 turns and 5 minutes.
    pub fn completion(
        profiles: impl IntoIterator<Item = Profile>,
        store: &Store,
        system_prompt: impl Into<String>,
        prompt: impl Into<String>,
    ) -> Result<Self, Error> {
        let directory = store.create("completion")?;
        let workdir = directory.path().join("empty");
        store::create_private_dir(&workdir)?;
        let mut request = Self::completion_in(profiles, workdir, system_prompt, prompt)?;
        request.directory = Some(directory);
        Ok(request)
    }

    pub(crate) fn completion_in(
        profiles: impl IntoIterator<Item = Profile>,
        empty: PathBuf,
        system_prompt: impl Into<String>,
        prompt: impl Into<String>,
    ) -> Result<Self, Error> {
        let (limits, grants) =
            ((COMPLETION_TURNS, Self::COMPLETION_TIMEOUT), base_grants().read(&empty));
        let mut request = Self::fixed(profiles, limits, empty, grants, prompt.into())?;
        request.system_prompt = SystemPrompt::Replace(system_prompt.into());
        Ok(request)
    }

    /// Lets a restricted turn call a server that the caller keeps running.
    ///
    /// Its tools are listed once, and all must claim to be read-only. Only those are granted, for every attempt.
    pub async fn caller_server(mut self, server: &CallerServer) -> Result<Self, Error> {
        let invalid = |cause: String, remedy: Option<String>| {
            Error::invalid(cause, remedy.unwrap_or_default())
        };
        let tools =
            server.vet().await.map_err(|error| invalid(error.to_string(), error.remedy()))?;
        let names = tools.iter().map(|tool| format!("mcp__{}__{}", server.name(), tool.name));
        self.grants = names.fold(self.grants, Grants::tool).env(CALLER_TOKEN);
        self.grants = match servers::address(server.name(), server.url())? {
            Address::Loopback(port) => self.grants.host_port(port),
            Address::Remote(host, port) => {
                let rule = format!("{host}:{port}").parse::<HostRule>();
                self.grants.host(rule.map_err(|error| invalid(error.to_string(), error.remedy()))?)
            }
        };
        self.env.extend(server.token().map(|token| (CALLER_TOKEN.to_owned(), token.to_owned())));
        for profile in self.fallbacks.iter_mut().chain([&mut self.profile]) {
            profile.mcp_servers.insert(server.name().to_owned(), server.entry(CALLER_TOKEN));
        }
        Ok(self)
    }

    fn fixed(
        profiles: impl IntoIterator<Item = Profile>,
        (turns, timeout): (u32, Duration),
        workdir: PathBuf,
        grants: Grants,
        prompt: String,
    ) -> Result<Self, Error> {
        let mut chain = Vec::new();
        for mut profile in profiles {
            if let Some(option) = excess(&profile) {
                let option = Unsupported::new(
                    format!("{option} (in the profile {:?})", profile.name),
                    "leave it out",
                );
                return Err(Error::Unsupported { title: "a turn with fixed grants", option });
            }
            profile.max_turns.get_or_insert(turns);
            profile.timeout.get_or_insert(timeout);
            chain.push(profile);
        }
        if chain.is_empty() {
            return Err(Error::invalid("no profile was given", "name at least one agent"));
        }
        let mut request = Self::new(chain.remove(0), workdir, grants, prompt);
        request.fallbacks = chain;
        request.trust = ProjectTrust::Nothing;
        Ok(request)
    }
}

fn base_grants() -> Grants {
    Grants::new().system().env("PATH").env("LANG")
}

/// The first thing that `profile` asks for and fixed grants do not have.
fn excess(profile: &Profile) -> Option<&'static str> {
    [
        (!profile.tools.is_empty() || !profile.disallowed_tools.is_empty(), "tool lists"),
        (!profile.mcp_servers.is_empty(), "MCP entries"),
        (!profile.packages.is_empty(), "packages"),
        (profile.vcs.is_some(), "a VCS level"),
        (profile.shell.is_some(), "a shell"),
        (!profile.env.is_empty(), "variables"),
    ]
    .into_iter()
    .find_map(|(is_asked, option)| is_asked.then_some(option))
}
