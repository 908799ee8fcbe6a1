//! Where to ask, which model, and with whose key.

use std::time::Duration;

use agentcore_types::duration;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use url::Url;

use crate::Error;

const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// Settings that are safe to store: they name the key's variable and never hold the key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Whether a [`Judge`](crate::Judge) may send anything.
    pub enabled: bool,
    /// The base URL. A path is kept.
    pub url: String,
    /// The model to ask.
    pub model: String,
    /// The name of the environment variable that holds the key.
    pub key_variable: String,
    /// The deadline of each request, at most a minute.
    #[serde(serialize_with = "write_timeout", deserialize_with = "read_timeout")]
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: false,
            url: "https://api.typesafe.ai".into(),
            model: "jev-latest".into(),
            key_variable: "TYPESAFE_API_KEY".into(),
            timeout: Duration::from_secs(10),
        }
    }
}

impl Settings {
    /// TypeSafe's own service, switched on.
    pub fn typesafe() -> Self {
        Self { enabled: true, ..Self::default() }
    }

    /// Jev through OpenRouter, switched on.
    pub fn openrouter() -> Self {
        Self {
            url: "https://openrouter.ai/api".into(),
            model: "~typesafe/jev-latest".into(),
            key_variable: "OPENROUTER_API_KEY".into(),
            ..Self::typesafe()
        }
    }

    /// [`Self::typesafe`], changed by `TYPESAFE_BASE_URL` and `TYPESAFE_DEFAULT_MODEL`.
    pub fn from_env() -> Self {
        let read = |name| {
            let value = std::env::var(name).ok()?;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let defaults = Self::typesafe();
        Self {
            url: read("TYPESAFE_BASE_URL").unwrap_or(defaults.url),
            model: read("TYPESAFE_DEFAULT_MODEL").unwrap_or(defaults.model),
            ..defaults
        }
    }

    /// Checks every setting, whether or not they are enabled.
    ///
    /// A message never repeats a value, since a key may have been pasted in the wrong place.
    pub fn validate(&self) -> Result<(), Error> {
        let plain_url = Url::parse(&self.url).is_ok_and(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        });
        let variable = &self.key_variable;
        let is_name = variable.starts_with(|c: char| !c.is_ascii_digit())
            && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let flaw = if !plain_url {
            "the URL must be http or https, with no user, query or fragment"
        } else if !(1..=128).contains(&self.model.len()) || self.model.contains(char::is_whitespace)
        {
            "the model's name must have 1 to 128 bytes and no whitespace"
        } else if !is_name {
            "key_variable must be the name of an environment variable, not a key"
        } else if self.timeout.is_zero() || self.timeout > MAX_TIMEOUT {
            "the timeout must be above zero and at most a minute"
        } else {
            return Ok(());
        };
        Err(Error::Unconfigured(flaw.into()))
    }

    /// Checks the settings and joins them to a key.
    pub fn endpoint(&self, key: &str) -> Result<Endpoint, Error> {
        self.validate()?;
        let key = key.trim();
        if key.is_empty() {
            return Err(Error::Unconfigured("the key's variable is not set".into()));
        }
        if !key.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::Unconfigured("the key has a character that no key has".into()));
        }
        Ok(Endpoint { settings: self.clone(), key: key.into() })
    }
}

/// Valid [`Settings`] and a key: all that a request needs. Made by [`Settings::endpoint`].
#[derive(Debug, Clone)]
pub struct Endpoint {
    settings: Settings,
    pub(crate) key: SecretString,
}

impl Endpoint {
    /// The settings that it was made from.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.settings.url.trim().trim_end_matches('/'))
    }
}

fn write_timeout<S: Serializer>(timeout: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&duration::format(*timeout))
}

fn read_timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}
