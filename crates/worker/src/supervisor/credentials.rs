//! Which of the supervisor's variables must stay out of the archive.

use agentcore_grants::Environment;
use agentcore_model::Provider;

use crate::{Config, Error, SecretSource, install};

const CREDENTIAL_ENDINGS: [&str; 4] = ["_TOKEN", "_KEY", "_SECRET", "_PASSWORD"];

/// The variables that hold a model's key, and the granted ones that are named like a credential.
pub(super) fn among_variables(
    config: &Config,
    host: &Environment,
) -> Result<Vec<SecretSource>, Error> {
    let grants = &config.grants.env;
    let mut set_by_grants = grants.iter().filter_map(|grant| Some(grant.split_once('=')?.0));
    if let Some(name) = set_by_grants.find(|name| is_named_like_one(name)) {
        let cause =
            format!("grants.env gives {name} a value, which could not be kept out of the archive");
        return Err(Error::invalid(
            cause,
            "set it in the worker's environment, and grant it by name",
        ));
    }
    let runner = install::runner(config, host.clone());
    let of_agents = runner
        .backends()
        .flat_map(|backend| backend.descriptor().key_variables)
        .map(|(name, _)| name);
    let keys: Vec<&str> = Provider::all()
        .iter()
        .flat_map(|provider| provider.key_variables)
        .chain(of_agents)
        .copied()
        .collect();
    let is_granted = |name: &str| {
        grants.iter().any(|grant| {
            grant.strip_suffix('*').map_or(grant == name, |start| name.starts_with(start))
        })
    };
    let names = host
        .names()
        .filter(|name| keys.contains(name) || (is_named_like_one(name) && is_granted(name)));
    let sources = names.map(|name| SecretSource::Variable(name.to_owned()));
    Ok(sources.filter(|source| source.read(host).is_ok()).collect())
}

fn is_named_like_one(name: &str) -> bool {
    CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
