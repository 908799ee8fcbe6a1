//! The providers that work by name.

mod cloud;
mod presets;

use std::collections::BTreeMap;
use std::fmt;

#[cfg(feature = "aws")]
pub(crate) use self::cloud::ini_setting;
use crate::wire::AuthStyle;
use crate::{Credential, ModelInfo, Quirk, WireApi, catalog};

/// A provider's addresses, credential variables and habits.
#[derive(Debug)]
#[non_exhaustive]
pub struct Provider {
    /// Its name, such as `anthropic`.
    pub id: &'static str,
    /// Its wire APIs, the default first, each with its base URL. `{NAME}` stands for a variable.
    pub endpoints: &'static [(WireApi, &'static str)],
    /// The variables that may hold its key, in order of preference.
    pub key_variables: &'static [&'static str],
    auth_style: Option<AuthStyle>,
    quirks: &'static [Quirk],
    /// Assumed of a model that the catalog does not list.
    unlisted_quirks: &'static [Quirk],
}

/// The variables from which providers take keys, regions and the like. `Debug` shows no value.
#[derive(Clone, Default)]
pub struct Variables {
    given: BTreeMap<String, String>,
    from_env: bool,
}

impl Variables {
    /// The process's environment, and through its `HOME` the AWS and Google credential files.
    pub fn from_env() -> Self {
        Self { given: BTreeMap::new(), from_env: true }
    }

    /// These, and `name` set to `value`.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.given.insert(name.into(), value.into());
        self
    }

    /// A variable that is blank counts as unset.
    fn get(&self, name: &str) -> Option<String> {
        let value = self
            .given
            .get(name)
            .cloned()
            .or_else(|| self.from_env.then(|| std::env::var(name).ok())?)?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables")
            .field("given", &self.given.keys())
            .field("from_env", &self.from_env)
            .finish()
    }
}

/// Why a provider or a client cannot be set up.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// No preset has this name.
    #[error("there is no provider named {0:?}")]
    UnknownProvider(String),
    /// The provider does not serve this wire API.
    #[error("{provider} does not serve the API {api}")]
    UnsupportedApi {
        /// The provider.
        provider: &'static str,
        /// The API asked for.
        api: WireApi,
    },
    /// The model's name is empty.
    #[error("the model's name is empty")]
    EmptyModel,
    /// No credential was given or found.
    #[error("there is no credential for {0}")]
    MissingCredential(&'static str),
    /// A variable that the base URL needs is unset, or cannot be part of a URL.
    #[error(
        "the base URL needs {0}, which is unset or has characters other than letters, digits and -_."
    )]
    Variable(&'static str),
    /// The base URL cannot be used. It is not repeated, as it may hold a secret.
    #[error("the base URL {0}")]
    BaseUrl(&'static str),
    /// A header has a name or value that HTTP does not allow.
    #[error("the header {0:?} has an invalid name or value")]
    Header(String),
}

impl SetupError {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::UnknownProvider(_) => {
                let names: Vec<_> = Provider::all().iter().map(|provider| provider.id).collect();
                format!("use one of {}", names.join(", "))
            }
            Self::UnsupportedApi { provider, .. } => {
                let apis: Vec<_> = Provider::named(provider)
                    .ok()?
                    .endpoints
                    .iter()
                    .map(|(api, _)| api.as_str())
                    .collect();
                format!("use {}", apis.join(" or "))
            }
            Self::MissingCredential(provider) => {
                format!("set {}", Provider::named(provider).ok()?.key_variables.join(" or "))
            }
            Self::Variable(name) => format!("set {name}, or give the whole base URL"),
            Self::BaseUrl(_) => "write it as https://HOST[:PORT][/PATH]".to_owned(),
            Self::EmptyModel | Self::Header(_) => return None,
        })
    }
}

impl Provider {
    /// Every preset, sorted by name.
    pub fn all() -> &'static [Self] {
        presets::ALL
    }

    /// The preset called `id`, in any letter case.
    pub fn named(id: &str) -> Result<&'static Self, SetupError> {
        let found = Self::all().iter().find(|provider| provider.id.eq_ignore_ascii_case(id.trim()));
        found.ok_or_else(|| SetupError::UnknownProvider(id.to_owned()))
    }

    /// The API on which `model` is served: the one that the catalog lists, or else the default.
    pub fn api_for(&self, model: &str) -> WireApi {
        let listed = catalog::lookup(self.id, model).and_then(|info| info.origin.api);
        listed.filter(|api| self.template(*api).is_ok()).unwrap_or(self.endpoints[0].0)
    }

    /// The header in which it takes a key on `api`.
    pub fn auth_style(&self, api: WireApi) -> AuthStyle {
        self.auth_style.unwrap_or(api.into())
    }

    /// The catalog's entry for `model` with this provider's quirks, or a best guess at its quirks.
    pub fn model_info(&self, model: &str) -> ModelInfo {
        let mut info = catalog::lookup(self.id, model).unwrap_or_else(|| {
            let mut info = unlisted(self.id, model);
            info.quirks =
                self.unlisted_quirks.iter().fold(info.quirks, |all, quirk| all.with(*quirk));
            info
        });
        info.quirks = self.quirks.iter().fold(info.quirks, |all, quirk| all.with(*quirk));
        info
    }

    /// The base URL for `model` on `api`.
    pub fn base_url(
        &self,
        api: WireApi,
        model: &str,
        variables: &Variables,
    ) -> Result<String, SetupError> {
        let template = self.template(api)?;
        match api {
            WireApi::Bedrock => fill(template, |_| Some(cloud::aws_region(model, variables))),
            WireApi::Vertex => cloud::vertex_url(template, variables),
            WireApi::AzureResponses => cloud::azure_url(template, variables),
            _ if self.id == "github-copilot" => {
                let token = self.key_variables.iter().find_map(|name| variables.get(name));
                Ok(token.as_deref().and_then(copilot_url).unwrap_or_else(|| template.to_owned()))
            }
            _ => fill(template, |name| variables.get(name)),
        }
    }

    /// The credential that `variables` hold for calling `model`. A key wins over cloud credentials.
    pub fn credential(&self, model: &str, variables: &Variables) -> Result<Credential, SetupError> {
        let key = self.key_variables.iter().find_map(|name| {
            let secret = variables.get(name)?;
            Some(if name.ends_with("_TOKEN") {
                Credential::bearer(secret)
            } else {
                Credential::key(secret)
            })
        });
        let found = key.or_else(|| match self.endpoints[0].0 {
            WireApi::Bedrock => cloud::aws_credential(model, variables),
            WireApi::Vertex => cloud::google_credential(variables),
            _ => None,
        });
        found.ok_or(SetupError::MissingCredential(self.id))
    }

    pub(crate) fn template(&self, api: WireApi) -> Result<&'static str, SetupError> {
        let found = self.endpoints.iter().find(|(served, _)| *served == api);
        found.map(|(_, url)| *url).ok_or(SetupError::UnsupportedApi { provider: self.id, api })
    }
}

/// A model that the catalog does not list, with the quirks that its name suggests.
pub(crate) fn unlisted(provider: &str, model: &str) -> ModelInfo {
    let mentions = |parts: &[&str]| parts.iter().any(|part| model.contains(part));
    let old_claude = ["claude-3", "-4-0", "-4-1", "-4-5", "-4.1", "-4.5", "-4-2025", "-4@"];
    let mut info = ModelInfo::new(provider, model);
    if model.contains("claude") && matches!(provider, "amazon-bedrock" | "openrouter") {
        info.quirks = info.quirks.with(Quirk::CacheMarkers);
    }
    if model.contains("claude") && !mentions(&old_claude) {
        info.quirks = info.quirks.with(Quirk::AdaptiveThinking);
    }
    if mentions(&["gemini-1", "gemini-2"]) {
        info.quirks = info.quirks.with(Quirk::EarlyGemini);
    }
    info
}

/// Each Copilot plan has its own host, which the token names.
fn copilot_url(token: &str) -> Option<String> {
    let host = token.split(';').find_map(|field| field.strip_prefix("proxy-ep=proxy."))?;
    let plan = host.strip_suffix(".githubcopilot.com")?;
    fill("https://api.{PLAN}.githubcopilot.com", |_| Some(plan.to_owned())).ok()
}

/// Replaces each `{NAME}`. A value cannot add to the URL's structure, and so cannot redirect a key.
fn fill(
    template: &'static str,
    value_of: impl Fn(&str) -> Option<String>,
) -> Result<String, SetupError> {
    let is_plain =
        |value: &String| value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let pieces = template.split(['{', '}']).enumerate().map(|(place, piece)| match place % 2 {
        0 => Ok(piece.to_owned()),
        _ => value_of(piece).filter(is_plain).ok_or(SetupError::Variable(piece)),
    });
    pieces.collect()
}
