//! The headers that carry a credential.

use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::{ErrorClass, ModelError, WireApi};

const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");
const API_KEY: HeaderName = HeaderName::from_static("api-key");
const GOOGLE_KEY: HeaderName = HeaderName::from_static("x-goog-api-key");
const CLOUDFLARE_KEY: HeaderName = HeaderName::from_static("cf-aig-authorization");

/// Every header in which some API takes a key. A proxy removes them all before adding its own.
pub const CREDENTIAL_HEADERS: [HeaderName; 5] =
    [X_API_KEY, API_KEY, GOOGLE_KEY, CLOUDFLARE_KEY, AUTHORIZATION];

/// The header in which a key travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuthStyle {
    /// `Authorization: Bearer`.
    Bearer,
    /// `x-api-key`.
    Anthropic,
    /// `api-key`.
    Azure,
    /// `x-goog-api-key`.
    Google,
    /// `cf-aig-authorization: Bearer`.
    CloudflareGateway,
}

impl AuthStyle {
    /// The header for `key`, marked sensitive. Space around the key is ignored.
    pub fn header(self, key: &str) -> Result<(HeaderName, HeaderValue), ModelError> {
        let (name, scheme) = match self {
            Self::Bearer => (AUTHORIZATION, "Bearer "),
            Self::Anthropic => (X_API_KEY, ""),
            Self::Azure => (API_KEY, ""),
            Self::Google => (GOOGLE_KEY, ""),
            Self::CloudflareGateway => (CLOUDFLARE_KEY, "Bearer "),
        };
        let mut value = HeaderValue::try_from(format!("{scheme}{}", key.trim())).map_err(|_| {
            ModelError::new(
                ErrorClass::Auth,
                "the key has a line break or another control character",
            )
        })?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}

impl From<WireApi> for AuthStyle {
    fn from(api: WireApi) -> Self {
        match api {
            WireApi::Anthropic => Self::Anthropic,
            WireApi::AzureResponses => Self::Azure,
            WireApi::Gemini | WireApi::Vertex => Self::Google,
            _ => Self::Bearer,
        }
    }
}

/// The header in which `api` takes the API key `key`.
pub fn auth_header(api: WireApi, key: &str) -> Result<(HeaderName, HeaderValue), ModelError> {
    AuthStyle::from(api).header(key)
}

/// The key that a request carries, in any API's header.
pub fn presented_key(headers: &HeaderMap) -> Option<&str> {
    CREDENTIAL_HEADERS.iter().find_map(|name| {
        let value = headers.get(name)?.to_str().ok()?;
        let key = match value.split_once(' ') {
            Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => key,
            _ => value,
        };
        (!key.is_empty()).then_some(key)
    })
}
