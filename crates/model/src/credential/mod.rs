//! Credentials, and putting them on a request.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "gcp")]
mod google;

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

#[cfg(feature = "aws")]
pub use self::aws::AwsKeys;
#[cfg(feature = "net")]
use crate::net::Network;
use crate::wire::AuthStyle;
use crate::{ModelError, WireApi};

type Fetch = dyn Fn() -> BoxFuture<'static, Result<Credential, ModelError>> + Send + Sync;

/// What proves to a provider who is calling. Its `Debug` form shows only its kind.
#[derive(Clone, Default)]
pub struct Credential(Kind);

#[derive(Clone, Default)]
enum Kind {
    #[default]
    None,
    Key(SecretString),
    Bearer(SecretString),
    Callback(Arc<Fetch>),
    #[cfg(feature = "aws")]
    Aws(Arc<AwsKeys>),
    #[cfg(feature = "gcp")]
    Google(Arc<google::Tokens>, Network),
}

impl Credential {
    /// No credential, for a server that wants none.
    pub const NONE: Self = Self(Kind::None);

    /// An API key, sent in the API's own header.
    pub fn key(key: impl Into<SecretString>) -> Self {
        Self(Kind::Key(key.into()))
    }

    /// A token, sent as `Authorization: Bearer` whatever the API.
    pub fn bearer(token: impl Into<SecretString>) -> Self {
        Self(Kind::Bearer(token.into()))
    }

    /// A credential that `fetch` supplies for each request, such as a token that expires.
    pub fn callback<F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Self, ModelError>> + Send + 'static,
    {
        Self(Kind::Callback(Arc::new(move || fetch().boxed())))
    }

    /// AWS keys, with which each request is signed.
    #[cfg(feature = "aws")]
    pub fn aws(keys: AwsKeys) -> Self {
        Self(Kind::Aws(Arc::new(keys)))
    }

    /// The same credential, making any requests of its own, such as for Google's tokens, through `network`.
    ///
    /// A client and the gateway do this with their own network.
    #[cfg(feature = "net")]
    #[must_use]
    pub fn through(self, network: &Network) -> Self {
        match self.0 {
            #[cfg(feature = "gcp")]
            Kind::Google(tokens, _) => Self(Kind::Google(tokens, network.clone())),
            Kind::Callback(fetch) => {
                let network = network.clone();
                Self::callback(move || {
                    let network = network.clone();
                    fetch().map(move |found| Ok(found?.through(&network)))
                })
            }
            _ => self,
        }
    }

    /// The key or token, if this is a fixed one.
    pub fn expose_secret(&self) -> Option<&str> {
        match &self.0 {
            Kind::Key(secret) | Kind::Bearer(secret) => Some(secret.expose_secret()),
            _ => None,
        }
    }

    #[cfg(feature = "client")]
    pub(crate) fn api_key(&self) -> Option<&str> {
        self.expose_secret().filter(|_| matches!(self.0, Kind::Key(_)))
    }

    /// Adds this credential to a request for `api`, which is otherwise final: a signature covers
    /// its absolute address, its headers and `body`.
    pub async fn authorize<B>(
        &self,
        api: WireApi,
        request: &mut http::Request<B>,
        body: &[u8],
    ) -> Result<(), ModelError> {
        self.authorize_as(api, api.into(), request, body).await
    }

    /// The same, for a provider that takes keys in the header `style`.
    pub async fn authorize_as<B>(
        &self,
        api: WireApi,
        style: AuthStyle,
        request: &mut http::Request<B>,
        #[cfg_attr(not(feature = "aws"), expect(unused_variables))] body: &[u8],
    ) -> Result<(), ModelError> {
        let mut current = self.clone();
        let (style, secret) = loop {
            match current.0 {
                Kind::None => return Ok(()),
                Kind::Key(key) => break (style, key),
                Kind::Bearer(token) => break (AuthStyle::Bearer, token),
                Kind::Callback(fetch) => current = fetch().await?,
                #[cfg(feature = "aws")]
                Kind::Aws(keys) => return keys.sign(request, body, std::time::SystemTime::now()),
                #[cfg(feature = "gcp")]
                Kind::Google(tokens, network) => {
                    break (AuthStyle::Bearer, tokens.current(&network).await?);
                }
            }
        };
        let (name, value) = style.header(secret.expose_secret())?;
        request.headers_mut().insert(name, value);
        add_companions(api, secret.expose_secret().trim(), request.headers_mut());
        Ok(())
    }
}

/// Adds the headers without which a subscription's token is not accepted.
fn add_companions(api: WireApi, token: &str, headers: &mut HeaderMap) {
    const OAUTH_BETA: &str = "oauth-2025-04-20";
    let mentions_oauth = |value: &HeaderValue| value.to_str().is_ok_and(|v| v.contains(OAUTH_BETA));
    match api {
        WireApi::CodexResponses => {
            if let Some(account) = chatgpt_account(token) {
                headers.insert("chatgpt-account-id", account);
            }
        }
        WireApi::Anthropic
            if token.starts_with("sk-ant-oat")
                && !headers.get_all("anthropic-beta").iter().any(mentions_oauth) =>
        {
            headers.append("anthropic-beta", HeaderValue::from_static(OAUTH_BETA));
        }
        _ => {}
    }
}

fn chatgpt_account(jwt: &str) -> Option<HeaderValue> {
    let claims = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    claims["https://api.openai.com/auth"]["chatgpt_account_id"].as_str()?.parse().ok()
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Kind::None => "Credential::None",
            Kind::Key(_) => "Credential::Key",
            Kind::Bearer(_) => "Credential::Bearer",
            Kind::Callback(_) => "Credential::Callback",
            #[cfg(feature = "aws")]
            Kind::Aws(_) => "Credential::Aws",
            #[cfg(feature = "gcp")]
            Kind::Google(..) => "Credential::Google",
        })
    }
}
