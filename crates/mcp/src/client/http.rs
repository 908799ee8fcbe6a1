//! The client's streamable HTTP transport.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{NoProxy, Proxy};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Host, Url};

use super::{ClientError, Environment};
use crate::MAX_MESSAGE_BYTES;

fn failed(cause: impl Display) -> ClientError {
    ClientError::Connect(cause.to_string())
}

pub(super) fn transport(
    url: &str,
    headers: &BTreeMap<String, String>,
    token_variable: Option<&str>,
    environment: &Environment,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, ClientError> {
    let bearer = token_variable.map(|name| ("authorization", format!("Bearer ${{{name}}}")));
    let templates =
        headers.iter().map(|(name, value)| (name.as_str(), value.clone())).chain(bearer);
    let mut headers = HashMap::new();
    for (name, template) in templates {
        let invalid = || failed(format!("the header {name:?} has a character that is not allowed"));
        let mut value =
            HeaderValue::try_from(environment.expand(&template)?).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(headers)
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    let client = http_client(&Url::parse(url).map_err(failed)?, environment)?;
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// A client for `url` that takes its proxy from `environment` and follows no redirect.
///
/// It is for `agentcore-worker` alone: the type of its result changes with reqwest's version.
#[doc(hidden)]
pub fn http_client(url: &Url, environment: &Environment) -> Result<reqwest::Client, ClientError> {
    #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider);
    let tls = tls.with_safe_default_protocol_versions().map_err(failed)?;
    // Loading the system's roots is slow, and plain HTTP has no use for them.
    let tls = match url.scheme() {
        "https" => tls.with_platform_verifier().map_err(failed)?,
        _ => tls.with_root_certificates(rustls::RootCertStore::empty()),
    };
    // A redirect would carry the headers, and any secret in them, to another host.
    let mut builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy();
    let variable = |name: &str| {
        let value = environment.get(name).or_else(|_| environment.get(&name.to_uppercase()));
        value.ok().filter(|value| !value.is_empty())
    };
    if let Some(proxy) = variable(&format!("{}_proxy", url.scheme())).filter(|_| !is_loopback(url))
    {
        let proxy = Proxy::all(proxy).map_err(|error| failed(error.without_url()))?;
        builder =
            builder.proxy(proxy.no_proxy(variable("no_proxy").and_then(NoProxy::from_string)));
    }
    builder.build().map_err(failed)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
