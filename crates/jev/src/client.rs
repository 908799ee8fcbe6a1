//! One HTTP request at a time: no retry, no redirect, a bounded answer.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{RequestBuilder, StatusCode};
use rustls_platform_verifier::BuilderVerifierExt;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{Endpoint, Error, Request, Response};

/// The largest body that is read.
pub const MAX_RESPONSE_BYTES: usize = 4 << 20;
const MAX_MESSAGE_CHARS: usize = 300;

/// Whatever answers questions for a [`Judge`](crate::Judge). Dropping the future cancels it.
#[async_trait]
pub trait Provider: fmt::Debug + Send + Sync {
    /// Sends `request` once.
    async fn ask(&self, endpoint: &Endpoint, request: &Request) -> Result<Response, Error>;
}

/// The HTTP client. It sets up TLS on first use, and keeps connections open between requests.
#[derive(Debug, Default)]
pub struct Client {
    http: OnceCell<reqwest::Client>,
    proxy_from_env: bool,
}

/// A model that the account may use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Model {
    /// The value for [`Settings::model`](crate::Settings::model).
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// As the service writes it.
    pub release_date: Option<String>,
}

impl Client {
    /// A client that connects directly.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client that obeys `HTTPS_PROXY`, `NO_PROXY` and their kin.
    pub fn from_env() -> Self {
        Self { proxy_from_env: true, ..Self::default() }
    }

    /// Checks `request`, sends it once, and checks the answer against it.
    pub async fn ask(&self, endpoint: &Endpoint, request: &Request) -> Result<Response, Error> {
        request.validate()?;
        let post = self.http().await?.post(endpoint.url("/v1/systemone"));
        let body = request.body(&endpoint.settings().model);
        let post = post.header(CONTENT_TYPE, "application/json").body(body);
        let (mut response, headers): (Response, _) = exchange(post, endpoint).await?;
        response.validate(request)?;
        response.request_id = header(&headers, "x-typesafe-request-id").map(str::to_owned);
        Ok(response)
    }

    /// Lists the models that the key may use.
    pub async fn models(&self, endpoint: &Endpoint) -> Result<Vec<Model>, Error> {
        #[derive(Deserialize)]
        struct List {
            models: Vec<Model>,
        }
        let get = self.http().await?.get(endpoint.url("/v1/models"));
        Ok(exchange::<List>(get, endpoint).await?.0.models)
    }

    async fn http(&self) -> Result<&reqwest::Client, Error> {
        let client = self.http.get_or_try_init(|| async { self.build() }).await;
        client.map_err(|error| Error::Unconfigured(format!("TLS cannot be set up: {error}")))
    }

    fn build(&self) -> Result<reqwest::Client, Box<dyn std::error::Error + Send + Sync>> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange; it is the workspace's one provider"
        )]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ClientConfig::builder_with_provider(ring)
            .with_safe_default_protocol_versions()?
            .with_platform_verifier()?
            .with_no_client_auth();
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .user_agent(concat!("agentcore-jev/", env!("CARGO_PKG_VERSION")));
        Ok(if self.proxy_from_env { builder } else { builder.no_proxy() }.build()?)
    }
}

#[async_trait]
impl Provider for Client {
    async fn ask(&self, endpoint: &Endpoint, request: &Request) -> Result<Response, Error> {
        Client::ask(self, endpoint, request).await
    }
}

async fn exchange<T: DeserializeOwned>(
    request: RequestBuilder,
    endpoint: &Endpoint,
) -> Result<(T, HeaderMap), Error> {
    let key = endpoint.key.expose_secret();
    let request = request.bearer_auth(key).header(ACCEPT, "application/json");
    let mut response =
        request.timeout(endpoint.settings().timeout).send().await.map_err(network)?;
    let headers = std::mem::take(response.headers_mut());
    let status = response.status();
    let body = read_body(response).await;
    // A server may quote the key back at us, and a parser quotes what it could not read.
    let presentable = |message: String| -> String {
        let message = message.replace(key, "[key]").replace(char::is_control, " ");
        message.trim().chars().take(MAX_MESSAGE_CHARS).collect()
    };
    if !status.is_success() {
        let message = format!("{} {}", status.as_u16(), message_in(&body.unwrap_or_default()));
        return Err(classify(status, &headers, presentable(message)));
    }
    match serde_json::from_slice(&body?) {
        Ok(value) => Ok((value, headers)),
        Err(error) => Err(Error::Malformed(presentable(error.to_string()))),
    }
}

async fn read_body(mut response: reqwest::Response) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(network)? {
        if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(Error::Malformed(format!("it is over {MAX_RESPONSE_BYTES} bytes")));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn network(error: reqwest::Error) -> Error {
    if error.is_timeout() {
        return Error::Timeout;
    }
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    Error::Unavailable(cause.to_string())
}

fn classify(status: StatusCode, headers: &HeaderMap, message: String) -> Error {
    match status.as_u16() {
        401 | 403 => Error::Unauthorized(message),
        408 => Error::Timeout,
        429 | 529 => Error::RateLimited { message, retry_after: retry_after(headers) },
        300..500 => Error::Rejected(message),
        _ => Error::Unavailable(message),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        let date = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The service and the gateways in front of it each put the message somewhere else.
fn message_in(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let places = ["", "/error", "/error/message", "/message", "/detail", "/detail/message"];
    if let Some(message) = places.iter().find_map(|place| json.pointer(place)?.as_str()) {
        return message.to_owned();
    }
    let describe = |problem: &Value| {
        let steps = problem["loc"].as_array().into_iter().flatten().filter(|step| *step != "body");
        let steps = steps.map(|step| step.as_str().map_or_else(|| step.to_string(), Into::into));
        Some(format!("{}: {}", steps.collect::<Vec<_>>().join("."), problem["msg"].as_str()?))
    };
    match json["detail"].as_array() {
        Some(problems) => problems.iter().filter_map(describe).collect::<Vec<_>>().join("; "),
        None => String::from_utf8_lossy(body).into_owned(),
    }
}
