//! From settings to a model, and to the limits of its requests.

use std::collections::BTreeMap;

use agentcore_loop::{ContextPolicy, Summarize};
use agentcore_model::net::Network;
use agentcore_model::{Client, Model, Variables, WireApi};

use crate::{Error, Settings};

pub(crate) fn client(
    settings: &Settings,
    variables: &BTreeMap<String, String>,
    network: Network,
) -> Result<Client, Error> {
    let api = settings.api.as_deref().map(str::parse::<WireApi>).transpose();
    let api = api.map_err(|cause| Error::Settings(cause.to_string()))?;
    let mut builder = match (&settings.provider, api, &settings.base_url) {
        (Some(provider), ..) => Client::builder(provider, &settings.model),
        (None, Some(api), Some(url)) => Client::custom(api, url, &settings.model),
        _ => return Err(Error::Settings("give `provider`, or `api` and `base_url`".to_owned())),
    };
    if let Some(api) = api {
        builder = builder.api(api);
    }
    if let Some(url) = &settings.base_url {
        builder = builder.base_url(url);
    }
    if let Some(name) = &settings.token_env {
        let token = variables.get(name).filter(|token| !token.trim().is_empty());
        builder = builder.api_key(token.ok_or_else(|| Error::MissingVariable(name.clone()))?);
    }
    let variables = variables.iter().fold(Variables::default(), |all, (k, v)| all.with(k, v));
    let builder = builder.variables(variables).network(network).edit_model(|model| {
        model.context_window = settings.context_window.or(model.context_window);
    });
    Ok(builder.build()?)
}

/// Where the window is not known, compaction waits for the provider to report an overflow.
pub(crate) fn context_policy(settings: &Settings, model: &Client) -> Result<ContextPolicy, Error> {
    let fraction = settings.compact_fraction;
    if !(fraction > 0.0 && fraction < 1.0) {
        return Err(Error::Settings("`compact_fraction` must lie between 0 and 1".to_owned()));
    }
    let window = u64::from(model.info().context_window.unwrap_or(0));
    let reserve = (window as f64 * (1.0 - fraction)) as u64;
    Ok(ContextPolicy::default().limit(window, reserve).compactor(Summarize::default().keep(12)))
}
