//! Setting up a client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{Client, Inner};
use crate::catalog::Overrides;
use crate::net::Network;
use crate::wire::{Codec, Limits};
use crate::{
    Credential, ModelInfo, Pricing, Provider, SetupError, Variables, WireApi, catalog, provider,
};

/// The settings of a [`Client`]. Nothing is read from the environment unless it is passed in.
#[must_use]
pub struct ClientBuilder {
    provider: Result<Option<&'static Provider>, SetupError>,
    model: ModelInfo,
    api: Option<WireApi>,
    base_url: Option<String>,
    credential: Option<Credential>,
    variables: Variables,
    headers: Vec<(String, String)>,
    network: Network,
    limits: Limits,
    idle_timeout: Duration,
}

impl ClientBuilder {
    pub(super) fn new(provider: Option<&str>, model: &str) -> Self {
        let (provider, model) = (provider.map(Provider::named).transpose(), model.trim());
        Self {
            model: match provider {
                Ok(Some(provider)) => provider.model_info(model),
                _ => custom_model(model),
            },
            provider,
            api: None,
            base_url: None,
            credential: None,
            variables: Variables::default(),
            headers: Vec::new(),
            network: Network::default(),
            limits: Limits::default(),
            idle_timeout: Duration::from_secs(600),
        }
    }

    /// Chooses among the provider's wire APIs.
    pub fn api(self, api: WireApi) -> Self {
        Self { api: Some(api), ..self }
    }

    /// Replaces the provider's base URL.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sets the API key.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        self.credential(Credential::key(key.into()))
    }

    /// Sets any kind of credential.
    pub fn credential(self, credential: Credential) -> Self {
        Self { credential: Some(credential), ..self }
    }

    /// Where to look for the key, and for the parts of the base URL, when they are not given.
    pub fn variables(self, variables: Variables) -> Self {
        Self { variables, ..self }
    }

    /// Adds a header to each request. It replaces a generated one of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets proxies and certificate authorities.
    pub fn network(self, network: Network) -> Self {
        Self { network, ..self }
    }

    /// Sets the size limits of a reply.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// How long the provider may stay silent, before or within a reply. The default is ten minutes.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Replaces the model's price.
    pub fn price(self, pricing: impl Into<Pricing>) -> Self {
        self.edit_model(|model| model.pricing = Some(pricing.into()))
    }

    /// Applies a user's corrections to the catalog.
    pub fn overrides(self, overrides: &Overrides) -> Self {
        Self { model: overrides.apply(self.model), ..self }
    }

    /// Changes anything that is known of the model, such as its limits or quirks.
    pub fn edit_model(mut self, edit: impl FnOnce(&mut ModelInfo)) -> Self {
        edit(&mut self.model);
        self
    }

    /// Checks the settings. It connects to nothing.
    pub fn build(self) -> Result<Client, SetupError> {
        let (provider, name) = (self.provider?, self.model.origin.model.as_str());
        if name.is_empty() {
            return Err(SetupError::EmptyModel);
        }
        let api =
            self.api.or(provider.map(|p| p.api_for(name))).unwrap_or(WireApi::ChatCompletions);
        provider.map(|provider| provider.template(api)).transpose()?;
        let mut variables = self.variables;
        let key = self.credential.as_ref().and_then(Credential::api_key);
        if let Some((provider, key)) = provider.zip(key) {
            // The address depends on the key for Vertex and for Copilot.
            variables = variables.with(provider.key_variables[0], key);
        }
        let base_url = match (self.base_url, provider) {
            (None, Some(provider)) => provider.base_url(api, name, &variables)?,
            (given, _) => given.unwrap_or_default(),
        };
        let credential = match (self.credential, provider) {
            (None, Some(provider)) => provider.credential(name, &variables)?,
            (given, _) => given.unwrap_or_default(),
        };
        Ok(Client(Arc::new(Inner {
            api,
            base_url: parse_base_url(&base_url)?,
            credential: credential.through(&self.network),
            auth_style: provider.map_or(api.into(), |provider| provider.auth_style(api)),
            headers: parse_headers(self.headers)?,
            codec: Codec::new(api, self.model),
            http: self.network.http_client(),
            limits: self.limits,
            idle_timeout: self.idle_timeout,
        })))
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("origin", &self.model.origin).finish_non_exhaustive()
    }
}

/// A known model has its maker's limits wherever it runs, but not its maker's price.
fn custom_model(model: &str) -> ModelInfo {
    let guess = provider::unlisted("custom", model);
    match catalog::find(model) {
        Some(known) => ModelInfo { origin: guess.origin, pricing: None, ..known },
        None => guess,
    }
}

fn parse_base_url(text: &str) -> Result<Url, SetupError> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(SetupError::BaseUrl("is not an http or https URL"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(SetupError::BaseUrl("has a user name or password, which belongs in a header"));
    }
    Ok(url)
}

fn parse_headers(pairs: Vec<(String, String)>) -> Result<HeaderMap, SetupError> {
    let parse = |(name, value): (String, String)| match (
        name.parse::<HeaderName>(),
        HeaderValue::try_from(value),
    ) {
        (Ok(name), Ok(mut value)) => {
            value.set_sensitive(true);
            Ok((name, value))
        }
        _ => Err(SetupError::Header(name)),
    };
    pairs.into_iter().map(parse).collect()
}
