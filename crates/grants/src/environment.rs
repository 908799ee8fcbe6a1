//! The allowlist of variables, and the environment that it lets through.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;

use agentcore_types::{McpTransport, VcsLevel};
use serde::{Serialize, Serializer};

use crate::{Ask, Refusal};

/// Variables that carry version control's credentials or redirect it.
const VCS_VARIABLES: [&str; 8] = [
    "GH_*",
    "GITHUB_*",
    "GIT_*",
    "GCM_*",
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "SSH_ASKPASS_REQUIRE",
];

/// A set of variables. `Debug` and `Serialize` show their names and never their values.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<String, OsString>);

impl Environment {
    /// No variables.
    pub fn new() -> Self {
        Self::default()
    }

    /// The variables of this process. One whose name is not Unicode could not be granted, and is left out.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .collect()
    }

    /// Sets a variable.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// Removes a variable, and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<OsString> {
        self.0.remove(name)
    }

    /// The value of a variable.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(OsString::as_os_str)
    }

    /// The names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_os_str()))
    }
}

impl<N: Into<String>, V: Into<OsString>> Extend<(N, V)> for Environment {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, variables: I) {
        self.0.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
    }
}

impl<N: Into<String>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let mut environment = Self::new();
        environment.extend(variables);
        environment
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.names())
    }
}

/// Checked names and `PREFIX*` patterns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Allowlist(Vec<String>);

impl Allowlist {
    pub(crate) fn new(entries: &[String], granted_vcs: VcsLevel) -> Result<Self, Refusal> {
        for entry in entries {
            if !is_name(entry.strip_suffix('*').unwrap_or(entry)) {
                // Someone who wrote `NAME=secret` here must not find the secret in a log.
                let shown = entry.split_inclusive('=').next().unwrap_or_default();
                return Err(Refusal::invalid(
                    format!("{shown:?} is neither a variable's name nor PREFIX*"),
                    "use letters, digits and `_`, with one optional `*` after them",
                ));
            }
            let overlap = VCS_VARIABLES.iter().find(|vcs| covers(vcs, entry) || covers(entry, vcs));
            if let (VcsLevel::None, Some(vcs)) = (granted_vcs, overlap) {
                return Err(Refusal::not_granted(
                    format!("the variable grant {entry} overlaps {vcs}, which needs a VCS grant"),
                    "narrow it, or grant version control (--vcs read)",
                ));
            }
        }
        Ok(Self(entries.to_vec()))
    }

    pub(crate) fn allows(&self, name: &str) -> bool {
        is_name(name) && self.0.iter().any(|entry| covers(entry, name))
    }

    /// The session's environment. The weakest source comes first.
    pub(crate) fn apply(
        &self,
        ask: &Ask,
        vcs: VcsLevel,
        host: &Environment,
    ) -> Result<Environment, Refusal> {
        let set = [&ask.profile_variables, &ask.variables].into_iter().flat_map(Environment::names);
        let forwarded = ask.forwarded.iter().map(String::as_str);
        set.chain(forwarded).try_for_each(|name| self.require(name, "the session"))?;
        for (server, entry) in &ask.mcp_servers {
            let mut names = entry.referenced_variables();
            if let McpTransport::Stdio { env, .. } = &entry.transport {
                names.extend(env.keys().map(String::as_str));
            }
            let user = format!("the MCP server {server:?}");
            names.into_iter().try_for_each(|name| self.require(name, &user))?;
        }

        let supplied = |name: &str| {
            vcs != VcsLevel::None || !VCS_VARIABLES.iter().any(|pattern| covers(pattern, name))
        };
        let stripped =
            |name: &str| !ask.stripped_prefix.is_empty() && name.starts_with(&ask.stripped_prefix);
        let inherited: Environment = host
            .iter()
            .filter(|(name, _)| self.allows(name) && supplied(name) && !stripped(name))
            .collect();

        let mut session = inherited.clone();
        for (name, value) in ask.profile_variables.iter() {
            session.set(name, self.expand(name, value, &inherited)?);
        }
        session.extend(ask.shell.iter().map(|shell| ("SHELL", shell)));
        session.extend(ask.variables.iter());
        if vcs != VcsLevel::None {
            ask.vcs_variables.names().try_for_each(|name| self.require(name, "the session"))?;
            session.extend(ask.vcs_variables.iter());
        }
        session.0.retain(|name, _| supplied(name));
        Ok(session)
    }

    fn require(&self, name: &str, user: &str) -> Result<(), Refusal> {
        if self.allows(name) {
            return Ok(());
        }
        Err(Refusal::not_granted(
            format!("{user} uses the variable {name:?}, which is not granted"),
            format!("grant it (--env {})", name.escape_debug()),
        ))
    }

    /// Replaces references as a shell does: a granted variable that is not set stands for nothing.
    fn expand(&self, owner: &str, value: &OsStr, from: &Environment) -> Result<OsString, Refusal> {
        let Some(mut rest) = value.to_str() else { return Ok(value.to_owned()) };
        let mut expanded = OsString::new();
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push(before);
            let (name, tail) = match after.strip_prefix('{') {
                Some(braced) => {
                    braced.split_once('}').filter(|(name, _)| is_name(name)).ok_or_else(|| {
                        Refusal::invalid(
                            format!("the value of {owner} has a `${{` that is not `${{NAME}}`"),
                            "write `$$` for a plain dollar sign",
                        )
                    })?
                }
                None if after.starts_with(|c: char| c.is_ascii_digit()) => ("", after),
                None => after.split_at(after.find(|c| !is_name_char(c)).unwrap_or(after.len())),
            };
            if name.is_empty() {
                expanded.push("$");
                rest = tail.strip_prefix('$').unwrap_or(tail);
            } else {
                self.require(name, &format!("the value of {owner}"))?;
                expanded.push(from.get(name).unwrap_or_default());
                rest = tail;
            }
        }
        expanded.push(rest);
        Ok(expanded)
    }
}

fn covers(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
