//! Profiles from the user's configuration file. The repository under work never supplies one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentcore::grants::Environment;
use agentcore::task::Scope;
use agentcore::types::{Profile, Usd};
use serde::Deserialize;

use crate::failure::Failure;
use crate::input;

const DEFAULT_PROFILE: &str = "default";

/// The profiles of one `config.toml`, by their names in lower case.
#[derive(Debug, Default)]
pub(crate) struct Config {
    path: PathBuf,
    profiles: BTreeMap<String, Entry>,
}

/// A `[profiles.NAME]` table.
#[derive(Debug, Clone, Default)]
pub(crate) struct Entry {
    pub(crate) profile: Profile,
    pub(crate) grants: Scope,
    pub(crate) max_cost: Option<Usd>,
    fallback: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    profiles: BTreeMap<String, toml::Table>,
}

/// The keys of a profile's table that are not the profile's own.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
    grants: Scope,
    max_cost: Option<Usd>,
    fallback: Option<String>,
}

impl Config {
    /// Reads the file that was named, or else the user's own if there is one.
    pub(crate) fn load(named: Option<&Path>, host: &Environment) -> Result<Self, Failure> {
        let variable = |name| host.get(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
        let dir = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
        let usual = dir.unwrap_or_else(|| "~/.config".into()).join("agentcore/config.toml");
        match named {
            None if usual.is_relative() || !usual.exists() => {
                Ok(Self { path: usual, ..Self::default() })
            }
            _ => Self::parse(named.unwrap_or(&usual), &input::file(named.unwrap_or(&usual))?),
        }
    }

    fn parse(path: &Path, text: &str) -> Result<Self, Failure> {
        let wrong = |cause: String| {
            Failure::new(format!("{}: {}", path.display(), cause.trim()), "correct the file")
        };
        let file: File = toml::from_str(text).map_err(|error| wrong(error.to_string()))?;
        let mut profiles = BTreeMap::new();
        for (name, mut table) in file.profiles {
            let wrong = |error: toml::de::Error| wrong(format!("in the profile {name:?}: {error}"));
            let extras = ["grants", "max_cost", "fallback"]
                .into_iter()
                .filter_map(|key| table.remove_entry(key));
            let Extras { grants, max_cost, fallback } =
                extras.collect::<toml::Table>().try_into().map_err(wrong)?;
            let mut profile: Profile = table.try_into().map_err(wrong)?;
            profile.name.clone_from(&name);
            if profiles
                .insert(name.to_lowercase(), Entry { profile, grants, max_cost, fallback })
                .is_some()
            {
                let cause = format!(
                    "{}: two profiles are called {name:?} but for letter case",
                    path.display()
                );
                return Err(Failure::new(cause, "rename one"));
            }
        }
        Ok(Self { path: path.to_owned(), profiles })
    }

    /// The profile of this name. With no name: the one called `default`, if there is one.
    pub(crate) fn entry(&self, name: Option<&str>) -> Result<Entry, Failure> {
        let found = self.profiles.get(&name.unwrap_or(DEFAULT_PROFILE).to_lowercase()).cloned();
        match (found, name) {
            (None, Some(name)) => {
                let known: Vec<_> = self.profiles.keys().map(String::as_str).collect();
                let others = if known.is_empty() {
                    String::new()
                } else {
                    format!(", or use one of {}", known.join(", "))
                };
                let remedy = format!("add [profiles.{name}] to {}{others}", self.path.display());
                Err(Failure::new(format!("there is no profile {name:?}"), remedy))
            }
            (found, _) => Ok(found.unwrap_or_default()),
        }
    }

    /// The profiles that follow `entry`: those `named`, else its own `fallback`, each with the chain behind it.
    /// A name that is no profile's may be an agent's.
    pub(crate) fn fallbacks(
        &self,
        entry: &Entry,
        named: &[String],
        agents: &[&str],
    ) -> Result<Vec<Profile>, Failure> {
        let mut chain: Vec<Profile> = Vec::new();
        let heads = if named.is_empty() { entry.fallback.as_slice() } else { named };
        for head in heads {
            let mut next = Some(head.clone());
            while let Some(name) = next.take() {
                if chain
                    .iter()
                    .chain([&entry.profile])
                    .any(|profile| profile.name.eq_ignore_ascii_case(&name))
                {
                    return Err(Failure::new(
                        format!("the fallbacks come back to {name:?}"),
                        "name each profile once",
                    ));
                }
                let link = match self.entry(Some(&name)) {
                    Err(_) if agents.iter().any(|agent| agent.eq_ignore_ascii_case(&name)) => {
                        Entry { profile: Profile::new(name), ..Entry::default() }
                    }
                    found => found?,
                };
                next = link.fallback;
                chain.push(link.profile);
            }
        }
        Ok(chain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"
        [profiles.Night]
        agent = "claude"
        timeout = "2h"
        max_cost = 5
        fallback = "cheap"
        grants = { allow_hosts = ["docs.rs"] }

        [profiles.cheap]
        agent = "codex"
        fallback = "pi"
    "#;

    #[test]
    fn a_profile_brings_its_grants_cap_and_chain() {
        let config = Config::parse("c.toml".as_ref(), FILE).unwrap();
        let night = config.entry(Some("NIGHT")).unwrap();
        assert_eq!(
            (night.max_cost, night.grants.allow_hosts.len()),
            (Some(Usd::from_cents(500)), 1)
        );
        let chain = config.fallbacks(&night, &[], &["pi"]).unwrap();
        assert_eq!(
            chain.iter().map(|profile| profile.agent.as_str()).collect::<Vec<_>>(),
            ["codex", "pi"]
        );
    }

    #[test]
    fn a_cycle_or_an_unknown_key_is_named() {
        let config =
            Config::parse("c.toml".as_ref(), &FILE.replace("\"pi\"", "\"night\"")).unwrap();
        let cycle = config.fallbacks(&config.entry(Some("night")).unwrap(), &[], &[]).unwrap_err();
        assert!(format!("{cycle:?}").contains("come back to"));
        let unknown =
            Config::parse("c.toml".as_ref(), &FILE.replace("timeout", "timeot")).unwrap_err();
        assert!(format!("{unknown:?}").contains("unknown field `timeot`"), "{unknown:?}");
    }
}
