//! Which provider, wire API, endpoint and key a profile comes to.

use std::ffi::OsStr;

use agentcore_gateway::Upstream;
use agentcore_grants::Environment;
use agentcore_model::{Credential, Provider, SetupError, Variables, WireApi, catalog};
use agentcore_types::{Price, Profile};
use serde::Serialize;
use url::Url;

use crate::Error;
use crate::backend::{Descriptor, Endpoint, Feature, TokenKind, Unsupported};

/// The model for an agent that has no default of its own, by provider.
const DEFAULT_MODELS: [(&str, &str); 3] = [
    ("anthropic", "claude-sonnet-5-6"),
    ("openai", "gpt-6.2-sol"),
    ("google", "gemini-pro-latest"),
];
/// Shorter keys are placeholders for local servers, and would match ordinary text.
const SHORTEST_REAL_KEY: usize = 8;

/// A session's way to its model. Serialising it shows no key, and of the URL only its origin.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// The provider's id.
    pub provider: &'static str,
    /// The wire API.
    pub api: WireApi,
    /// The model's id; `None` leaves it to the agent.
    pub model: Option<String>,
    /// The scheme, host and port of the endpoint.
    pub origin: String,
    /// The variable that holds the key, unless there is none or it comes from a cloud's own chain.
    pub key_variable: Option<&'static str>,
    #[serde(skip)]
    upstream: Upstream,
    #[serde(skip)]
    token_kind: TokenKind,
}

/// A credential, and where it was found.
struct Key {
    credential: Credential,
    variable: Option<&'static str>,
    kind: TokenKind,
}

impl Key {
    const NONE: Self = Self { credential: Credential::NONE, variable: None, kind: TokenKind::Key };
}

impl Route {
    pub(crate) fn choose(
        agent: &Descriptor,
        profile: &Profile,
        host: &Environment,
    ) -> Result<Self, Error> {
        let (providers, model) = candidates(agent, profile)?;
        let mut keyed = providers
            .iter()
            .filter_map(|provider| Some((*provider, key(agent, provider, model, host)?)));
        let Some((provider, key)) = keyed.next() else {
            let variables = providers
                .iter()
                .flat_map(|provider| key_variables(agent, provider))
                .map(|(name, _)| name.into());
            return Err(Error::NoKey { title: agent.title, variables: variables.collect() });
        };
        if let Some((other, _)) = keyed.next().filter(|_| profile.base_url.is_some()) {
            let cause = format!(
                "the base URL could be {}'s or {}'s, and would get that provider's key",
                provider.id, other.id
            );
            return Err(Error::invalid(cause, "name the model as PROVIDER/ID"));
        }
        Self::new(agent, profile, host, provider, model, key)
    }

    /// For a replay, which needs no key. A provider that has one is still preferred, as in the recorded run.
    pub(crate) fn unkeyed(
        agent: &Descriptor,
        profile: &Profile,
        host: &Environment,
    ) -> Result<Self, Error> {
        Self::choose(agent, profile, host).or_else(|error| {
            let (providers, model) = candidates(agent, profile)?;
            Self::new(agent, profile, host, providers.first().ok_or(error)?, model, Key::NONE)
        })
    }

    fn new(
        agent: &Descriptor,
        profile: &Profile,
        host: &Environment,
        provider: &'static Provider,
        model: Option<&str>,
        key: Key,
    ) -> Result<Self, Error> {
        let default =
            DEFAULT_MODELS.iter().find(|(id, _)| *id == provider.id).map(|(_, model)| *model);
        let model = model.or(default.filter(|_| !agent.has(Feature::DefaultModel)));
        let api = wire_api(agent, profile, provider, model.unwrap_or_default())?;
        let named = profile.base_url.clone().or_else(|| text(host, &base_url_variable(provider)?));
        let preset =
            || provider.base_url(api, model.unwrap_or_default(), &variables(host)).map_err(invalid);
        let base_url = Url::parse(&named.map_or_else(preset, Ok)?)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let base_url =
            base_url.ok_or_else(|| invalid(SetupError::BaseUrl("is not an http or https URL")))?;

        let origin = base_url.origin().ascii_serialization();
        let mut upstream = Upstream::new(api, base_url, key.credential);
        upstream.provider = Some(provider.id.into());
        upstream.model = model.map(Into::into);
        let model = upstream.model.clone();
        Ok(Self {
            provider: provider.id,
            api,
            model,
            origin,
            key_variable: key.variable,
            upstream,
            token_kind: key.kind,
        })
    }

    /// The endpoint, still without the gateway's address and token.
    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint {
            provider: self.provider.into(),
            api: self.api,
            token_kind: self.token_kind,
            ..Endpoint::default()
        }
    }

    pub(crate) fn upstream(&self, price: Option<Price>) -> Upstream {
        let mut upstream = self.upstream.clone();
        upstream.price = price;
        upstream
    }

    pub(crate) fn leads_to_same(&self, other: &Self) -> bool {
        (self.provider, self.api, &self.upstream.base_url)
            == (other.provider, other.api, &other.upstream.base_url)
    }

    pub(crate) fn key_is_in(&self, value: &OsStr) -> bool {
        let key =
            self.upstream.credential.expose_secret().filter(|key| key.len() >= SHORTEST_REAL_KEY);
        key.is_some_and(|key| value.to_string_lossy().contains(key))
    }
}

/// The providers that the profile's model may be at, and its id there. Ids can hold a slash themselves, so only a
/// provider's name counts as a prefix.
fn candidates<'a>(
    agent: &Descriptor,
    profile: &'a Profile,
) -> Result<(Vec<&'static Provider>, Option<&'a str>), Error> {
    let model = profile.model.as_deref().map(str::trim);
    let prefixed = model
        .and_then(|model| model.split_once('/'))
        .and_then(|(name, id)| Some((Provider::named(name).ok()?, id)));
    let id = prefixed.map(|(_, id)| id).or(model);
    if id.is_some_and(|id| id.is_empty() || id.starts_with('-') || id.contains(char::is_control)) {
        return Err(Error::invalid(
            format!("{:?} is not a model's name", model.unwrap_or_default()),
            "write it as ID or PROVIDER/ID",
        ));
    }
    if let Some((provider, _)) = prefixed {
        return Ok((vec![provider], id));
    }
    let lists_it = |provider: &&&str| id.is_some_and(|id| catalog::lookup(provider, id).is_some());
    let names = agent.providers.iter().find(lists_it).map_or(agent.providers, std::slice::from_ref);
    Ok((
        names
            .iter()
            .map(|name| Provider::named(name))
            .collect::<Result<_, _>>()
            .map_err(invalid)?,
        id,
    ))
}

fn wire_api(
    agent: &Descriptor,
    profile: &Profile,
    provider: &Provider,
    model: &str,
) -> Result<WireApi, Error> {
    let named = profile.api.as_deref().map(str::parse::<WireApi>).transpose();
    let named =
        named.map_err(|error| Error::invalid(error.to_string(), "correct it, or leave it out"))?;
    let served = provider.endpoints.iter().map(|(api, _)| *api);
    let offered: Vec<WireApi> = named.map_or_else(
        || [provider.api_for(model)].into_iter().chain(served).collect(),
        |api| vec![api],
    );
    offered.iter().copied().find(|api| agent.wire_apis.contains(api)).ok_or_else(|| {
        let spoken: Vec<_> = agent.wire_apis.iter().map(|api| api.as_str()).collect();
        let remedy =
            format!("choose a provider that serves {}, or another agent", spoken.join(" or "));
        Error::Unsupported {
            title: agent.title,
            option: Unsupported::new(format!("{}'s API, {}", provider.id, offered[0]), remedy),
        }
    })
}

fn key_variables(
    agent: &Descriptor,
    provider: &'static Provider,
) -> impl Iterator<Item = (&'static str, TokenKind)> {
    let own = agent
        .key_variables
        .iter()
        .filter(|_| agent.providers.first() == Some(&provider.id))
        .copied();
    provider.key_variables.iter().map(|name| (*name, TokenKind::Key)).chain(own)
}

fn key(
    agent: &Descriptor,
    provider: &'static Provider,
    model: Option<&str>,
    host: &Environment,
) -> Option<Key> {
    let found = key_variables(agent, provider)
        .find_map(|(name, kind)| Some((name, kind, text(host, name)?)));
    let usual = provider.credential(model.unwrap_or_default(), &variables(host)).ok();
    let credential = usual.or_else(|| match found.clone()? {
        (_, TokenKind::Key, secret) => Some(Credential::key(secret)),
        (_, TokenKind::Subscription, secret) => Some(Credential::bearer(secret)),
    })?;
    let (variable, kind) =
        found.map_or((None, TokenKind::Key), |(name, kind, _)| (Some(name), kind));
    Some(Key { credential, variable, kind })
}

/// The variable from which the provider's own SDK takes its base URL.
fn base_url_variable(provider: &Provider) -> Option<String> {
    match provider.id {
        "google" => Some("GOOGLE_GEMINI_BASE_URL".into()),
        // The preset reads this one itself, and completes its path.
        "azure-openai-responses" => None,
        _ => {
            Some(format!("{}_BASE_URL", provider.key_variables.first()?.strip_suffix("_API_KEY")?))
        }
    }
}

fn text(host: &Environment, name: &str) -> Option<String> {
    Some(host.get(name)?.to_str()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn variables(host: &Environment) -> Variables {
    host.iter().fold(Variables::default(), |variables, (name, value)| {
        variables.with(name, value.to_string_lossy())
    })
}

fn invalid(error: SetupError) -> Error {
    Error::invalid(error.to_string(), error.remedy().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Backend;
    use crate::backends::{Claude, Codex};

    fn route(
        agent: &dyn Backend,
        model: Option<&str>,
        host: &[(&str, &str)],
    ) -> Result<Route, Error> {
        let mut profile = Profile::default();
        profile.model = model.map(Into::into);
        Route::choose(agent.descriptor(), &profile, &host.iter().copied().collect())
    }

    #[test]
    fn the_usual_variables_give_the_key_and_the_endpoint() {
        let host = [
            ("CLAUDE_CODE_OAUTH_TOKEN", "subscriber"),
            ("ANTHROPIC_BASE_URL", "http://127.0.0.1:9/x"),
        ];
        let found = route(&Claude, None, &host).unwrap();
        assert_eq!(
            (found.origin.as_str(), found.token_kind, found.model),
            ("http://127.0.0.1:9", TokenKind::Subscription, None)
        );
        let missing = route(&Codex, None, &[("OPENAI_API_KEY", " ")]).unwrap_err();
        assert_eq!(
            missing.to_string(),
            "there is no key for Codex: OPENAI_API_KEY, CODEX_API_KEY are not set"
        );
    }

    #[test]
    fn a_prefix_names_the_provider_and_the_agent_must_speak_its_api() {
        let host = [("OPENROUTER_API_KEY", "k"), ("GROQ_API_KEY", "k"), ("CODEX_API_KEY", "k")];
        let found = route(&Codex, Some("openrouter/acme/coder"), &host).unwrap();
        assert_eq!(
            (found.provider, found.api, found.model.as_deref()),
            ("openrouter", WireApi::Responses, Some("acme/coder"))
        );
        assert!(matches!(route(&Codex, Some("groq/x"), &host), Err(Error::Unsupported { .. })));
        assert!(
            matches!(route(&Codex, Some("xai/x"), &host), Err(Error::NoKey { .. })),
            "OpenAI's key went to another provider"
        );
    }

    #[test]
    fn every_default_model_has_a_price() {
        for (provider, model) in DEFAULT_MODELS {
            assert!(
                catalog::lookup(provider, model).is_some_and(|info| info.pricing.is_some()),
                "{model}"
            );
        }
    }
}
