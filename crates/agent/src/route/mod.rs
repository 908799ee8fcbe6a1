//! Which provider, wire API, endpoint and key a profile comes to.

mod clouds;
mod key;

use std::ffi::OsStr;
use std::path::PathBuf;

use agentcore_gateway::Upstream;
use agentcore_grants::{Environment, Policy, Refusal};
use agentcore_model::{Credential, Provider, SetupError, Variables, WireApi, catalog};
use agentcore_types::{Placement, Price, Profile};
use serde::Serialize;
use url::Url;

use self::key::{Key, key, key_variables};
use crate::backend::{Backend, Cloud, Descriptor, Endpoint, Feature, TokenKind, Unsupported};
use crate::{Error, login};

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
    is_login: bool,
    #[serde(skip)]
    region: Option<String>,
    /// What must not show in a session's variables.
    #[serde(skip)]
    secrets: Vec<Credential>,
    /// A cloud's file of credentials, which must not be readable there.
    #[serde(skip)]
    credential_file: Option<PathBuf>,
}

impl Route {
    pub(crate) fn choose(
        backend: &dyn Backend,
        profile: &Profile,
        host: &Environment,
    ) -> Result<Self, Error> {
        let agent = backend.descriptor();
        let (providers, model) = candidates(backend, profile, host)?;
        let model = model.as_deref();
        if profile.login {
            return Self::logged_in(backend, profile, host, &providers, model);
        }
        let mut keyed = providers
            .iter()
            .filter_map(|provider| Some((*provider, key(backend, provider, model, host)?)));
        let in_cloud = || {
            let is_open = named_provider(profile).is_none() && profile.base_url.is_none();
            let unswitched =
                backend.account().clouds.iter().filter(|cloud| is_open && cloud.switch.is_none());
            let mut clouds = unswitched.filter_map(|cloud| Provider::named(cloud.provider).ok());
            clouds.find_map(|provider| Some((provider, key(backend, provider, model, host)?)))
        };
        let Some((provider, key)) = keyed.next().or_else(in_cloud) else {
            let advice =
                login::advice(backend, host).filter(|_| is_vendors(agent, profile, &providers));
            let variables = providers.iter().flat_map(|provider| {
                let keys = key_variables(agent, provider).map(|(name, _)| name);
                clouds::usual_variables(provider).iter().copied().chain(keys)
            });
            return Err(match advice {
                Some(advice) => Error::OnlyLogin { title: agent.title, advice },
                None => Error::NoKey {
                    title: agent.title,
                    variables: variables.map(Into::into).collect(),
                },
            });
        };
        if let Some((other, _)) = keyed.next().filter(|_| profile.base_url.is_some()) {
            let cause = format!(
                "the base URL could be {}'s or {}'s, and would get that provider's key",
                provider.id, other.id
            );
            return Err(Error::invalid(cause, "name the model as PROVIDER/ID"));
        }
        Self::new(backend, profile, host, provider, model, key)
    }

    /// For a replay, which needs no key. A provider that has one is still preferred, as in the recorded run.
    pub(crate) fn unkeyed(
        backend: &dyn Backend,
        profile: &Profile,
        host: &Environment,
    ) -> Result<Self, Error> {
        Self::choose(backend, profile, host).or_else(|error| {
            let (providers, model) = candidates(backend, profile, host)?;
            let provider = providers.first().ok_or(error)?;
            Self::new(backend, profile, host, provider, model.as_deref(), Key::NONE)
        })
    }

    /// The agent goes to its vendor by itself, so there is no endpoint to choose.
    fn logged_in(
        backend: &dyn Backend,
        profile: &Profile,
        host: &Environment,
        providers: &[&'static Provider],
        model: Option<&str>,
    ) -> Result<Self, Error> {
        let (format, _) = login::find(backend, host)?;
        if !is_vendors(backend.descriptor(), profile, providers) || profile.price.is_some() {
            return Err(Error::invalid(
                "a stored login works only at its vendor's own endpoint, and is not metered",
                "leave out either --login, or the provider, base URL and price",
            ));
        }
        let route =
            Self::new(backend, profile, &Environment::new(), providers[0], model, Key::NONE)?;
        Ok(Self {
            origin: format.hosts.iter().take(1).map(|host| format!("https://{host}")).collect(),
            is_login: true,
            ..route
        })
    }

    fn new(
        backend: &dyn Backend,
        profile: &Profile,
        host: &Environment,
        provider: &'static Provider,
        model: Option<&str>,
        key: Key,
    ) -> Result<Self, Error> {
        let (agent, cloud) = (backend.descriptor(), cloud(backend, provider));
        let host = &as_provider_reads(backend, provider, host);
        let default =
            DEFAULT_MODELS.iter().find(|(id, _)| *id == provider.id).map(|(_, model)| *model);
        let model = model.or(default.filter(|_| !agent.has(Feature::DefaultModel)));
        let api = match cloud.filter(|_| profile.api.is_none()) {
            Some(cloud) => cloud.api,
            None => wire_api(agent, profile, provider, model.unwrap_or_default())?,
        };
        let named = profile.base_url.clone().or_else(|| text(host, &base_url_variable(provider)?));
        let preset = || provider.base_url(api, model.unwrap_or_default(), &variables(host));
        let usual = || cloud.map_or_else(preset, |cloud| cloud.base_url(host, preset));
        let base_url = Url::parse(&named.map_or_else(usual, Ok).map_err(invalid)?)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let base_url =
            base_url.ok_or_else(|| invalid(SetupError::BaseUrl("is not an http or https URL")))?;

        let region = cloud.and_then(|_| clouds::region(&preset().ok()?));
        let secrets = clouds::secrets(api, host).into_iter().map(Credential::key);
        let secrets = secrets.chain([key.credential.clone()]).collect();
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
            is_login: false,
            region,
            secrets,
            credential_file: clouds::credential_file(api, host),
        })
    }

    /// The endpoint, still without the gateway's address and token.
    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint {
            provider: self.provider.into(),
            api: self.api,
            token_kind: self.token_kind,
            is_login: self.is_login,
            region: self.region.clone(),
            ..Endpoint::default()
        }
    }

    /// Whether the agent goes to its vendor on the user's stored login, unmetered.
    pub fn is_login(&self) -> bool {
        self.is_login
    }

    /// What this route does not hold, whatever the placement.
    pub(crate) fn not_held(&self) -> Option<String> {
        self.is_login().then(|| login::NOT_HELD.into())
    }

    pub(crate) fn upstream(&self, price: Option<Price>) -> Upstream {
        let mut upstream = self.upstream.clone();
        upstream.price = price;
        upstream
    }

    pub(crate) fn leads_to_same(&self, other: &Self) -> bool {
        (self.provider, self.api, &self.upstream.base_url, self.is_login())
            == (other.provider, other.api, &other.upstream.base_url, other.is_login())
    }

    pub(crate) fn hide_credential_file(&self, policy: Policy) -> Result<Policy, Refusal> {
        let is_exposed =
            |file: &&PathBuf| policy.placement() != Placement::None && policy.reads(file);
        let exposed = self.credential_file.as_ref().filter(is_exposed);
        policy.with_hidden(exposed)
    }

    pub(crate) fn key_is_in(&self, value: &OsStr) -> bool {
        let mut keys = self.secrets.iter().filter_map(Credential::expose_secret);
        keys.any(|key| key.len() >= SHORTEST_REAL_KEY && value.to_string_lossy().contains(key))
    }
}

/// The provider before the profile's model, and the id after it. Ids can hold a slash themselves, so only a provider's
/// name counts as a prefix.
fn named_provider(profile: &Profile) -> Option<(&'static Provider, &str)> {
    let (name, id) = profile.model.as_deref()?.trim().split_once('/')?;
    Some((clouds::provider_named(name)?, id))
}

fn is_vendors(agent: &Descriptor, profile: &Profile, providers: &[&Provider]) -> bool {
    let is_first = |provider: &&Provider| agent.providers.first() == Some(&provider.id);
    profile.base_url.is_none() && providers.first().is_some_and(is_first)
}

fn cloud(backend: &dyn Backend, provider: &Provider) -> Option<&'static Cloud> {
    backend.account().clouds.iter().find(|cloud| cloud.provider == provider.id)
}

fn as_provider_reads(
    backend: &dyn Backend,
    provider: &Provider,
    host: &Environment,
) -> Environment {
    cloud(backend, provider).map_or_else(|| host.clone(), |cloud| cloud.translate(host))
}

/// The providers that the profile's model may be at, and its id there.
fn candidates(
    backend: &dyn Backend,
    profile: &Profile,
    host: &Environment,
) -> Result<(Vec<&'static Provider>, Option<String>), Error> {
    let (agent, prefixed) = (backend.descriptor(), named_provider(profile));
    let switched = backend.account().clouds.iter().find(|cloud| cloud.is_switched_on(host));
    let switched = switched.filter(|_| !profile.login);
    let usual = switched.and_then(|cloud| text(host, cloud.model_variable?));
    let model = profile.model.as_deref().or(usual.as_deref()).map(str::trim);
    let id = prefixed.map(|(_, id)| id).or(model);
    if id.is_some_and(|id| id.is_empty() || id.starts_with('-') || id.contains(char::is_control)) {
        return Err(Error::invalid(
            format!("{:?} is not a model's name", model.unwrap_or_default()),
            "write it as ID or PROVIDER/ID",
        ));
    }
    if let Some((provider, _)) = prefixed {
        return Ok((vec![provider], id.map(Into::into)));
    }
    let lists_it = |provider: &&&str| id.is_some_and(|id| catalog::lookup(provider, id).is_some());
    let names = agent.providers.iter().find(lists_it).map_or(agent.providers, std::slice::from_ref);
    let names = switched.map_or(names, |cloud| std::slice::from_ref(&cloud.provider));
    Ok((
        names
            .iter()
            .map(|name| Provider::named(name))
            .collect::<Result<_, _>>()
            .map_err(invalid)?,
        id.map(Into::into),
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
    use crate::backends::{Claude, Codex};

    fn route(
        agent: &dyn Backend,
        model: Option<&str>,
        host: &[(&str, &str)],
    ) -> Result<Route, Error> {
        let mut profile = Profile::default();
        profile.model = model.map(Into::into);
        Route::choose(agent, &profile, &host.iter().copied().collect())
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
    fn the_vendors_variables_choose_a_cloud() {
        let url = |route: Route| route.upstream.base_url.to_string();
        let bedrock = [
            ("ANTHROPIC_API_KEY", "k"),
            ("CLAUDE_CODE_USE_BEDROCK", "1"),
            ("AWS_BEARER_TOKEN_BEDROCK", "t"),
            ("AWS_REGION", "eu-west-1"),
        ];
        let found = route(&Claude, None, &bedrock).unwrap();
        assert_eq!(found.region.as_deref(), Some("eu-west-1"));
        assert_eq!(url(found), "https://bedrock-runtime.eu-west-1.amazonaws.com/");
        assert_eq!(route(&Claude, Some("anthropic/x"), &bedrock).unwrap().provider, "anthropic");
        let missing = route(&Claude, None, &bedrock[..2]).unwrap_err();
        assert!(
            missing.to_string().contains("AWS_ACCESS_KEY_ID"),
            "the key took the cloud's place"
        );

        let azure = [
            ("AZURE_OPENAI_API_KEY", "k"),
            ("AZURE_OPENAI_ENDPOINT", "https://own.openai.azure.com/"),
            ("OPENAI_API_KEY", "k"),
        ];
        assert_eq!(
            url(route(&Codex, None, &azure[..2]).unwrap()),
            "https://own.openai.azure.com/openai/v1"
        );
        assert_eq!(route(&Codex, None, &azure).unwrap().provider, "openai");
        assert_eq!(route(&Codex, Some("azure/x"), &azure).unwrap().api, WireApi::AzureResponses);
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
