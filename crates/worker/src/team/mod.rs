//! What a member of a team gets: an identity, instructions, credentials and filtered MCP servers.

mod filter;
mod servers;
mod template;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use agentcore_grants::Environment;
use agentcore_types::McpServer;
use serde::{Deserialize, Serialize};
use url::Url;

pub use filter::filter_server;

use crate::config::{Config, Team, read_text};
use crate::{Error, SecretSource};

const DEFAULT_INSTRUCTIONS: &str = include_str!("instructions.md");
/// These may be missing, and are then empty.
const USUAL_FRAGMENTS: [&str; 4] = ["objective", "focus", "work_cycle", "delivery"];
/// Tells an `AGENTS.md` that we may replace from the project's own.
const GENERATED: &str =
    "<!-- Written by agentcore at each start of the worker. Changes will be lost. -->\n";

/// A team's settings, worked out.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Membership {
    /// The rendered `AGENTS.md`, until it is written there.
    pub(crate) instructions: Option<String>,
    pub(crate) servers: BTreeMap<String, McpServer>,
    /// Tool grants for the servers that no filter stands in front of.
    pub(crate) tools: Vec<String>,
    /// The session's variables, credentials among them.
    pub(crate) variables: BTreeMap<String, String>,
    /// The services that the session must reach.
    pub(crate) addresses: Vec<Url>,
    pub(crate) credentials: Vec<SecretSource>,
    pub(crate) warnings: Vec<String>,
}

impl Membership {
    /// Reads and checks all that `team` names. `helper` is the program that filters its servers.
    pub(crate) fn of(
        team: &Team,
        config: &Config,
        host: &Environment,
        helper: &Path,
    ) -> Result<Self, Error> {
        if team.name.is_empty() || !team.name.chars().all(template::is_name_char) {
            let cause = format!("{:?} cannot be the name of a team's member", team.name);
            return Err(Error::invalid(cause, "set team.name to letters, digits, `-` and `_`"));
        }
        let email = team.email.clone().unwrap_or_else(|| format!("{}@agents.invalid", team.name));
        let mut variables = team.variables.clone();
        let workspace = config.workspace.display().to_string();
        variables.extend(
            [("name", team.name.clone()), ("email", email.clone()), ("workspace", workspace)]
                .map(|(name, value)| (name.to_owned(), value)),
        );

        let mut membership =
            Self { instructions: Some(instructions(team, variables.clone())?), ..Self::default() };
        membership.read_secrets(team, host)?;
        membership.set_up_git(team, &email)?;
        servers::add(
            &mut membership,
            team,
            &variables,
            config.harness.profile().tool_output_bytes.map(Into::into),
            helper,
        )?;
        Ok(membership)
    }

    fn read_secrets(&mut self, team: &Team, host: &Environment) -> Result<(), Error> {
        for (name, secret) in &team.secrets {
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(Error::invalid(
                    format!("the secret {name:?} has no variable's name"),
                    "use letters, digits and `_`",
                ));
            }
            let source = secret
                .file
                .clone()
                .map_or_else(|| SecretSource::Variable(name.clone()), SecretSource::File);
            match source.read(host) {
                Ok(value) => {
                    self.variables.insert(name.clone(), value);
                    self.credentials.push(source);
                }
                Err(cause) if secret.optional => {
                    self.warnings.push(format!("there is no {name}: {cause}"))
                }
                Err(cause) => {
                    return Err(Error::invalid(
                        format!("there is no {name}: {cause}"),
                        "provide it, or mark the secret `optional`",
                    ));
                }
            }
        }
        Ok(())
    }

    /// All of it goes in variables, so that no file ever holds the token.
    fn set_up_git(&mut self, team: &Team, email: &str) -> Result<(), Error> {
        let usual = [
            ("user.name", team.name.as_str()),
            ("user.email", email),
            ("init.defaultBranch", "main"),
        ];
        let mut settings = Vec::from(usual.map(|(key, value)| (key.to_owned(), value.to_owned())));
        if let Some(forge) = &team.forge {
            if !self.variables.contains_key(&forge.token) {
                let cause = format!(
                    "the forge's token, {}, is not among the secrets that were found",
                    forge.token
                );
                return Err(Error::invalid(cause, "give its name under [team.secrets]"));
            }
            let origin = self.reach(&forge.url)?.origin().ascii_serialization();
            let helper = format!(
                "!f() {{ printf 'username={}\\npassword=%s\\n' \"${}\"; }}; f",
                team.name, forge.token
            );
            settings.push((format!("credential.{origin}.helper"), helper));
        }
        self.variables.insert("GIT_CONFIG_COUNT".into(), settings.len().to_string());
        for (index, (key, value)) in settings.into_iter().enumerate() {
            self.variables.extend([
                (format!("GIT_CONFIG_KEY_{index}"), key),
                (format!("GIT_CONFIG_VALUE_{index}"), value),
            ]);
        }
        Ok(())
    }

    /// Notes a service that the session must reach.
    fn reach(&mut self, address: &str) -> Result<Url, Error> {
        let is_plain =
            |url: &Url| ["http", "https"].contains(&url.scheme()) && url.password().is_none();
        let url = Url::parse(address).ok().filter(is_plain).ok_or_else(|| {
            Error::invalid(
                "an address under [team] is not a plain URL",
                "write it as http://HOST:PORT or https://HOST, with no password",
            )
        })?;
        self.addresses.push(url.clone());
        Ok(url)
    }

    /// Writes the instructions as the workspace's `AGENTS.md`. If the project has its own, they stay here and
    /// join the system prompt.
    pub(crate) fn publish_instructions(&mut self, workspace: &Path) -> Result<(), Error> {
        let path = workspace.join("AGENTS.md");
        let is_ours = |file: std::fs::Metadata| {
            file.is_file() && read_text(&path).is_ok_and(|text| text.starts_with(GENERATED))
        };
        let is_free = path.symlink_metadata().map_or(true, is_ours);
        let Some(text) = self.instructions.take_if(|_| is_free) else { return Ok(()) };
        let writing = || -> std::io::Result<()> {
            let mut file = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o644))
                .tempfile_in(workspace)?;
            write!(file, "{GENERATED}\n{text}")?;
            file.persist(&path)?;
            Ok(())
        };
        writing().map_err(Error::at(&path))
    }
}

fn instructions(team: &Team, mut variables: BTreeMap<String, String>) -> Result<String, Error> {
    if let Some(directory) = &team.fragments {
        for entry in directory.read_dir().map_err(Error::at(directory))? {
            let path = entry.map_err(Error::at(directory))?.path();
            if !path.extension().is_some_and(|end| {
                end.eq_ignore_ascii_case("txt") || end.eq_ignore_ascii_case("md")
            }) {
                continue;
            }
            let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            if variables.insert(name.clone(), read_text(&path)?.trim_end().to_owned()).is_some() {
                return Err(Error::invalid(
                    format!("the variable {name} is given twice, once by {}", path.display()),
                    "rename one",
                ));
            }
        }
    }
    for name in USUAL_FRAGMENTS {
        variables.entry(name.to_owned()).or_default();
    }
    let text = team
        .instructions
        .as_deref()
        .map_or_else(|| Ok(DEFAULT_INSTRUCTIONS.to_owned()), read_text)?;
    let rendered = template::render(&text, &variables)
        .map_err(|name| unknown_variable("the instructions", &name, &variables))?;
    Ok(format!("{}\n", rendered.trim_end()))
}

fn unknown_variable(template: &str, name: &str, known: &BTreeMap<String, String>) -> Error {
    let known = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let remedy = format!("add it under [team.variables], or use one of {known}");
    Error::invalid(
        format!("the template of {template} has {{{{{name}}}}}, which is not a variable"),
        remedy,
    )
}
