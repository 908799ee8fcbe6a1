//! A worker's one configuration file.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentcore_grants::Environment;
use agentcore_task::Scope;
use agentcore_types::{Effort, Placement, Price, Profile, Usd, duration};
use serde::{Deserialize, Serialize};

use crate::{Error, Permissions};

/// Where the command looks for the file.
pub const DEFAULT_CONFIG: &str = "/etc/agentcore/worker.toml";
const DEFAULT_ID: u32 = 10_000;
/// `AGENTCORE_HARNESS_MODEL` stands for `harness.model`, and so on.
const TABLES_FROM_VARIABLES: [(&str, &str); 2] =
    [("AGENTCORE_HARNESS_", "harness"), ("AGENTCORE_TEAM_", "team")];

/// Everything about a worker. Relative paths start at the directory of its file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The supervisor's directory, which holds the archives.
    pub state: PathBuf,
    /// Where the agent works.
    pub workspace: PathBuf,
    /// The home of the agent's user, which holds its conversations. Without one, `home` in the state.
    pub home: Option<PathBuf>,
    /// Where clients connect. Without one, `acp.sock` in the state.
    pub socket: Option<PathBuf>,
    /// A group whose members may connect, besides the supervisor's user.
    pub socket_group: Option<u32>,
    /// The agent's user. Without one, 10000 under root and else the supervisor's own.
    pub uid: Option<u32>,
    /// The agent's only group. Without one, the number of its user under root and else the supervisor's own.
    pub gid: Option<u32>,
    /// What enforces the grants.
    pub sandbox: Placement,
    /// Who decides on tool calls, until the client sets a mode.
    pub permissions: Permissions,
    /// Whether the agent loads the project's own hooks, plugins, servers, skills and settings.
    pub trust_project: bool,
    /// Programs that the agent may run, by their names, and not read.
    pub references: Vec<PathBuf>,
    /// The agent and its model.
    pub harness: Harness,
    /// Changes to the default grants.
    pub grants: Scope,
    /// Makes it a member of a team. Without this it is standalone.
    pub team: Option<Team>,
}

/// One set of settings for whichever agent is chosen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Harness {
    /// The agent. Without one, the one that the image holds.
    pub agent: Option<String>,
    /// The exact version that must be installed. `latest`, or none, takes the one that is.
    pub version: Option<String>,
    /// Where `agentcore worker install` put it. Without that directory, it is sought on `PATH`.
    pub prefix: Option<PathBuf>,
    /// `ID` or `PROVIDER/ID`.
    pub model: Option<String>,
    /// How hard the model should think.
    pub effort: Option<Effort>,
    /// The provider's endpoint.
    pub base_url: Option<String>,
    /// The wire API, where the provider serves several.
    pub api: Option<String>,
    /// The model's price, in place of the price table's.
    pub price: Option<Price>,
    /// The size of the model's context.
    pub prompt_tokens: Option<NonZeroU64>,
    /// The most tokens in one reply.
    pub output_tokens: Option<NonZeroU64>,
    /// The most text in one tool result.
    pub tool_output_bytes: Option<NonZeroU64>,
    /// The share of `prompt_tokens` at which the conversation is compacted.
    pub compact_fraction: Option<f64>,
    /// The most that one ACP session may spend.
    pub max_cost: Option<Usd>,
    /// The longest that one prompt may take.
    #[serde(with = "duration::optional")]
    pub timeout: Option<Duration>,
    /// The longest silence.
    #[serde(with = "duration::optional")]
    pub idle_timeout: Option<Duration>,
}

/// What a member of a team is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Team {
    /// The worker's name, in commits, templates and notices.
    pub name: String,
    /// The address in its commits. Without one, `NAME@agents.invalid`.
    pub email: Option<String>,
    /// The template of `AGENTS.md`, in place of the built-in one.
    pub instructions: Option<PathBuf>,
    /// A directory in which each `NAME.txt` or `NAME.md` is the variable `NAME` of that template.
    pub fragments: Option<PathBuf>,
    /// Further variables for the templates.
    pub variables: BTreeMap<String, String>,
    /// The template of the MCP servers.
    pub mcp: Option<PathBuf>,
    /// A JSON file that lists the tools which each server may offer.
    pub allowed_tools: Option<PathBuf>,
    /// For a server, a JSON file of descriptions that replace its own.
    pub descriptions: BTreeMap<String, PathBuf>,
    /// The service whose notices join the results of MCP tools.
    pub notices: Option<String>,
    /// Variables of the session whose values are credentials, by name.
    pub secrets: BTreeMap<String, Secret>,
    /// The git server that the worker pushes to.
    pub forge: Option<Forge>,
}

/// A credential that the agent is given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Secret {
    /// The file that holds it. Without one, it is the supervisor's variable of the same name.
    pub file: Option<PathBuf>,
    /// Whether the worker starts without it.
    pub optional: bool,
}

/// A git server, and the secret that logs in to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Forge {
    /// Its base URL. Git offers the token nowhere else.
    pub url: String,
    /// The name of one of the team's secrets.
    pub token: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            state: "/var/lib/agentcore".into(),
            workspace: "/work".into(),
            home: None,
            socket: None,
            socket_group: None,
            uid: None,
            gid: None,
            sandbox: Placement::Os,
            permissions: Permissions::Auto,
            trust_project: false,
            references: Vec::new(),
            harness: Harness::default(),
            grants: Scope::default(),
            team: None,
        }
    }
}

impl Config {
    /// Reads `file`, lays the variables `AGENTCORE_HARNESS_*` and `AGENTCORE_TEAM_*` over it, and over those each
    /// `KEY=VALUE` of `settings`, such as `harness.model=gpt-6`. With no file, [`DEFAULT_CONFIG`] is read if it exists.
    pub fn load(
        file: Option<&Path>,
        host: &Environment,
        settings: &[String],
    ) -> Result<Self, Error> {
        let file = file.or(Some(Path::new(DEFAULT_CONFIG)).filter(|file| file.exists()));
        let name = file.map_or_else(|| "the settings".into(), |file| file.display().to_string());
        let wrong = |cause: String| {
            Error::invalid(format!("{name}: {}", cause.trim()), "correct the setting")
        };
        let text = file.map(read_text).transpose()?.unwrap_or_default();
        let mut table: toml::Table =
            text.parse().map_err(|error: toml::de::Error| wrong(error.to_string()))?;

        let from_variable = |(name, value): (&str, &std::ffi::OsStr)| {
            let (key, table) = TABLES_FROM_VARIABLES
                .iter()
                .find_map(|(prefix, table)| Some((name.strip_prefix(prefix)?, table)))?;
            (!value.is_empty())
                .then(|| format!("{table}.{}={}", key.to_ascii_lowercase(), value.display()))
        };
        for layer in [&host.iter().filter_map(from_variable).collect::<Vec<_>>(), settings] {
            lay_over(&mut table, layer).map_err(wrong)?;
        }
        let mut config: Self =
            table.try_into().map_err(|error: toml::de::Error| wrong(error.to_string()))?;
        config.harness.validate().map_err(wrong)?;
        let base = file.and_then(Path::parent).filter(|dir| *dir != "").unwrap_or(".".as_ref());
        config.resolve_paths(&base.canonicalize().map_err(Error::at(base))?);
        Ok(config)
    }

    fn resolve_paths(&mut self, base: &Path) {
        let mut paths = vec![&mut self.state, &mut self.workspace];
        paths.extend(
            [&mut self.home, &mut self.socket, &mut self.harness.prefix].into_iter().flatten(),
        );
        paths.extend(&mut self.references);
        if let Some(team) = &mut self.team {
            paths.extend(
                [
                    &mut team.instructions,
                    &mut team.fragments,
                    &mut team.mcp,
                    &mut team.allowed_tools,
                ]
                .into_iter()
                .flatten(),
            );
            paths.extend(team.descriptions.values_mut());
            paths.extend(team.secrets.values_mut().filter_map(|secret| secret.file.as_mut()));
        }
        for path in paths {
            *path = base.join(&path).components().collect();
        }
    }

    /// The home of the agent's user.
    pub fn home(&self) -> PathBuf {
        self.home.clone().unwrap_or_else(|| self.state.join("home"))
    }

    /// Where clients connect.
    pub fn socket(&self) -> PathBuf {
        self.socket.clone().unwrap_or_else(|| self.state.join("acp.sock"))
    }

    /// The user and group to change to, unless the supervisor is not root and stays as it is.
    pub(crate) fn identity(&self) -> Result<Option<(u32, u32)>, Error> {
        let (own_uid, own_gid) =
            (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        if [self.uid, self.gid].contains(&Some(0)) {
            return Err(Error::invalid(
                "the agent may not run as root",
                "set another uid and gid, or leave them out",
            ));
        }
        if own_uid == 0 {
            let uid = self.uid.unwrap_or(DEFAULT_ID);
            return Ok(Some((uid, self.gid.unwrap_or(uid))));
        }
        if self.uid.is_some_and(|uid| uid != own_uid) || self.gid.is_some_and(|gid| gid != own_gid)
        {
            return Err(Error::invalid(
                "only root can run the agent as another user",
                "start the worker as root",
            ));
        }
        Ok(None)
    }
}

impl Harness {
    const DEFAULT_TOOL_OUTPUT_BYTES: NonZeroU64 =
        NonZeroU64::new(1024 * 1024).expect("it is not zero");
    /// Agents keep this much of a context for the reply.
    const RESERVED_TOKENS: u64 = 16_384;
    /// The share of its context that an agent lets a conversation fill.
    const USABLE: f64 = 0.95;

    /// The settings as the runner takes them.
    pub fn profile(&self) -> Profile {
        let mut profile = Profile::new(self.agent.clone().unwrap_or_default());
        (profile.model, profile.effort, profile.price) =
            (self.model.clone(), self.effort, self.price);
        (profile.base_url, profile.api) = (self.base_url.clone(), self.api.clone());
        (profile.timeout, profile.idle_timeout) = (self.timeout, self.idle_timeout);
        (profile.prompt_tokens, profile.output_tokens) = (self.prompt_tokens, self.output_tokens);
        profile.tool_output_bytes =
            self.tool_output_bytes.or(Some(Self::DEFAULT_TOOL_OUTPUT_BYTES));
        let compact_at = self
            .prompt_tokens
            .zip(self.compact_fraction)
            .map(|(all, share)| all.get() as f64 * share);
        profile.compact_at_tokens = compact_at.and_then(|tokens| NonZeroU64::new(tokens as u64));
        profile
    }

    /// The version that must be installed, unless any will do.
    pub(crate) fn pinned_version(&self) -> Option<&str> {
        self.version.as_deref().filter(|version| !version.eq_ignore_ascii_case("latest"))
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let usable = self.prompt_tokens.map(|tokens| (tokens.get() as f64 * Self::USABLE) as u64);
        if let Some(version) =
            self.pinned_version().filter(|version| semver::Version::parse(version).is_err())
        {
            return Err(format!(
                "the version {version:?} is neither exact, as in 1.2.3, nor `latest`"
            ));
        }
        if usable.is_some_and(|usable| usable <= Self::RESERVED_TOKENS) {
            return Err(format!(
                "95% of prompt_tokens must be more than {}",
                Self::RESERVED_TOKENS
            ));
        }
        if self.output_tokens.zip(usable).is_some_and(|(output, usable)| output.get() >= usable) {
            return Err("output_tokens must be less than 95% of prompt_tokens".into());
        }
        match (self.compact_fraction, usable) {
            (Some(_), None) => {
                Err("compact_fraction is a share of prompt_tokens, which is not set".into())
            }
            (Some(share), _) if !(share > 0.0 && share < Self::USABLE) => {
                Err("compact_fraction must be between 0 and 0.95".into())
            }
            _ => Ok(()),
        }
    }
}

/// Applies `KEY=VALUE` settings. A value is TOML if it can be read so, and else text.
fn lay_over(table: &mut toml::Table, settings: &[String]) -> Result<(), String> {
    let harness = |table: &toml::Table, key: &str| table.get("harness")?.get(key).cloned();
    let (agent_before, version_before) = (harness(table, "agent"), harness(table, "version"));
    for setting in settings {
        let (key, text) = setting
            .split_once('=')
            .ok_or_else(|| format!("the setting {setting:?} is not KEY=VALUE"))?;
        let mut names = key.trim().split('.');
        let (last, mut inner) = (names.next_back().unwrap_or_default(), &mut *table);
        for name in names {
            let next =
                inner.entry(name).or_insert_with(|| toml::Table::new().into()).as_table_mut();
            inner = next.ok_or_else(|| format!("{name} in the setting {key} is not a table"))?;
        }
        let is_text = ["name", "model", "version"].contains(&last) && !text.starts_with('"');
        inner.insert(
            last.to_owned(),
            text.parse().ok().filter(|_| !is_text).unwrap_or_else(|| text.into()),
        );
    }
    // One agent's version says nothing of another's.
    let is_stale = agent_before.is_some()
        && harness(table, "agent") != agent_before
        && harness(table, "version") == version_before;
    if let Some(harness) =
        table.get_mut("harness").and_then(toml::Value::as_table_mut).filter(|_| is_stale)
    {
        harness.remove("version");
    }
    Ok(())
}

/// A text file, however an editor saved it.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    agentcore_types::text::read_file(path).map_err(Error::at(path))
}
