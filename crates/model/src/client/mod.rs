//! A model at a provider, over HTTP.

mod builder;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use jiff::Timestamp;
use tokio::time::timeout;

pub use self::builder::ClientBuilder;
use crate::error::causes;
use crate::net::HttpClient;
use crate::wire::{
    AuthStyle, CREDENTIAL_HEADERS, Codec, Decoder, EncodedRequest, Limits, presented_key,
};
use crate::{
    Assembler, AssistantMessage, Block, Credential, Delta, DeltaStream, ErrorClass, Model,
    ModelError, ModelInfo, Request, Role, SetupError, Variables, WireApi,
};

/// How long a finished reply's body may take to close. One that closes frees its connection for reuse.
const CLOSE_WAIT: Duration = Duration::from_millis(200);
const ERROR_BODY_WAIT: Duration = Duration::from_secs(10);

/// A [`Model`] behind an HTTP API. Clones share their connections. It needs a Tokio runtime.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    api: WireApi,
    codec: Codec,
    base_url: url::Url,
    credential: Credential,
    auth_style: AuthStyle,
    headers: HeaderMap,
    http: HttpClient,
    limits: Limits,
    idle_timeout: Duration,
}

impl Client {
    /// A client for `model` at a preset [`Provider`](crate::Provider), with its key and any proxy
    /// taken from the environment.
    pub fn from_env(provider: &str, model: &str) -> Result<Self, SetupError> {
        let network = crate::net::Network::from_env();
        Self::builder(provider, model).variables(Variables::from_env()).network(network).build()
    }

    /// Starts a client for `model` at a preset [`Provider`](crate::Provider).
    pub fn builder(provider: &str, model: &str) -> ClientBuilder {
        ClientBuilder::new(Some(provider), model)
    }

    /// Starts a client for `model` on any server that speaks `api`, such as a local one.
    pub fn custom(api: WireApi, base_url: impl Into<String>, model: &str) -> ClientBuilder {
        ClientBuilder::new(None, model).api(api).base_url(base_url)
    }

    /// Makes one attempt at `request`, and waits for the whole reply.
    pub async fn complete(&self, request: Request) -> Result<AssistantMessage, ModelError> {
        let mut reply = Assembler::new(self.info());
        let mut deltas = self.stream(request);
        while let Some(delta) = deltas.next().await {
            reply.push(&delta?);
        }
        Ok(reply.finish())
    }
}

impl Model for Client {
    fn info(&self) -> &ModelInfo {
        self.0.codec.model()
    }

    /// Deltas are decoded a read at a time, so that each costs no more than a step of an iterator.
    fn stream(&self, request: Request) -> DeltaStream {
        let start = Some(Stage::Unsent(Arc::clone(&self.0), request));
        let batches = stream::unfold(start, async |stage| {
            let mut deltas = Vec::new();
            let (next, error) = match stage?.advance(&mut deltas).await {
                Ok(next) => (next, None),
                Err(error) => (None, Some(error)),
            };
            Some((stream::iter(deltas.into_iter().map(Ok).chain(error.map(Err))), next))
        });
        batches.flatten().fuse().boxed()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (origin, host) = (&self.info().origin, self.0.base_url.host_str());
        f.debug_struct("Client")
            .field("origin", origin)
            .field("host", &host)
            .finish_non_exhaustive()
    }
}

enum Stage {
    Unsent(Arc<Inner>, Request),
    Reading(Box<Decoder>, Incoming, Duration),
    Closing(Incoming),
}

impl Stage {
    async fn advance(self, deltas: &mut Vec<Delta>) -> Result<Option<Self>, ModelError> {
        match self {
            Self::Unsent(client, request) => {
                let decoder = Box::new(client.codec.decoder(&request, client.limits));
                Ok(Some(Self::Reading(decoder, client.open(request).await?, client.idle_timeout)))
            }
            Self::Reading(mut decoder, mut body, idle) => {
                let Some(bytes) = next_bytes(&mut body, idle).await? else {
                    return decoder.finish(deltas).map(|()| None);
                };
                decoder.feed(&bytes, deltas)?;
                if !decoder.is_complete() {
                    return Ok(Some(Self::Reading(decoder, body, idle)));
                }
                decoder.finish(deltas).map(|()| Some(Self::Closing(body)))
            }
            Self::Closing(mut body) => {
                let _ =
                    timeout(CLOSE_WAIT, async { while let Some(Ok(_)) = body.frame().await {} })
                        .await;
                Ok(None)
            }
        }
    }
}

impl Inner {
    async fn open(&self, request: Request) -> Result<Incoming, ModelError> {
        let outgoing = self.prepare(request).await?;
        let key = presented_key(outgoing.headers()).map(str::to_owned);
        let sent = timeout(self.idle_timeout, self.http.request(outgoing)).await;
        let response = sent.map_err(|_| silent(self.idle_timeout))??;
        // ChatGPT's backend names no content type.
        let content_type =
            response.headers().get(CONTENT_TYPE).map(|v| v.as_bytes().to_ascii_lowercase());
        let streams = content_type.is_none_or(|kind| {
            kind.starts_with(b"text/event-stream")
                || kind.starts_with(crate::wire::AWS_EVENT_STREAM.as_bytes())
        });
        if response.status().is_success() && streams {
            return Ok(response.into_body());
        }
        let mut error = self.read_error(response).await;
        // A short one is a placeholder, and may well be an ordinary word.
        if let Some(key) = key.filter(|key| key.len() >= 8) {
            error.message = error.message.replace(&key, "[key]");
        }
        Err(error)
    }

    async fn prepare(&self, request: Request) -> Result<http::Request<Full<Bytes>>, ModelError> {
        let encoded = self.codec.encode(&request)?;
        let mut outgoing = http::Request::new(Full::new(encoded.body.clone()));
        *outgoing.method_mut() = Method::POST;
        *outgoing.uri_mut() = self.address(&encoded)?;
        *outgoing.headers_mut() = encoded.headers;
        let headers = outgoing.headers_mut();
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("agentcore/", env!("CARGO_PKG_VERSION"))),
        );
        add_provider_headers(&self.codec.model().origin.provider, &request, headers);
        headers.extend(self.headers.clone());
        self.credential
            .authorize_as(self.api, self.auth_style, &mut outgoing, &encoded.body)
            .await?;
        for name in CREDENTIAL_HEADERS {
            outgoing
                .headers_mut()
                .extend(self.headers.get(&name).cloned().map(|value| (name, value)));
        }
        Ok(outgoing)
    }

    fn address(&self, encoded: &EncodedRequest) -> Result<Uri, ModelError> {
        let mut url = self.base_url.clone();
        let base = self.base_url.path().trim_end_matches('/');
        // The base may already end with the start of the API's path, such as `/v1`, or all of it.
        let ends = encoded.path.match_indices('/').map(|(at, _)| at).chain([encoded.path.len()]);
        let shared = ends.rev().find(|end| base.ends_with(&encoded.path[..*end])).unwrap_or(0);
        url.set_path(&format!("{base}{}", &encoded.path[shared..]));
        if let Some((name, value)) = encoded.query.split_once('=')
            && url.query_pairs().all(|(given, _)| given != name)
        {
            url.query_pairs_mut().append_pair(name, value);
        }
        url.as_str().parse().map_err(|error| {
            ModelError::new(
                ErrorClass::InvalidRequest,
                format!("the request's address is invalid: {error}"),
            )
        })
    }

    async fn read_error(&self, response: Response<Incoming>) -> ModelError {
        let (head, mut body) = response.into_parts();
        let mut text = Vec::new();
        let read = async {
            while text.len() < self.limits.error_bytes
                && let Ok(Some(bytes)) = next_bytes(&mut body, self.idle_timeout).await
            {
                text.extend_from_slice(&bytes);
            }
        };
        let _ = timeout(ERROR_BODY_WAIT, read).await;
        text.truncate(self.limits.error_bytes);
        let error = ModelError::from_http(head.status, &head.headers, &text, Timestamp::now());
        match head.status.is_success() {
            true => ModelError::new(
                ErrorClass::Protocol,
                format!("the reply is not an event stream: {}", error.message),
            ),
            false => error,
        }
    }
}

/// Headers that particular providers route or bill by.
fn add_provider_headers(provider: &str, request: &Request, headers: &mut HeaderMap) {
    let mut set = |name: &'static str, value: &str| {
        if let Ok(value) = HeaderValue::from_str(value) {
            headers.insert(name, value);
        }
    };
    match (provider, &request.options.session_id) {
        ("github-copilot", _) => {
            let from_user = request.messages.last().is_some_and(|last| last.role() == Role::User);
            set("x-initiator", if from_user { "user" } else { "agent" });
            set("openai-intent", "conversation-edits");
            if request
                .messages
                .iter()
                .flat_map(|m| m.content())
                .any(|block| matches!(block, Block::Media(_)))
            {
                set("copilot-vision-request", "true");
            }
        }
        ("opencode" | "opencode-go", Some(session)) => set("x-opencode-session", session),
        ("nvidia", _) => set("nvcf-poll-seconds", "3600"),
        _ => {}
    }
}

async fn next_bytes(body: &mut Incoming, idle: Duration) -> Result<Option<Bytes>, ModelError> {
    match timeout(idle, body.frame()).await.map_err(|_| silent(idle))? {
        Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
        Some(Err(error)) => Err(ModelError::new(
            ErrorClass::Truncated,
            format!("the reply broke off: {}", causes(&error)),
        )),
        None => Ok(None),
    }
}

fn silent(idle: Duration) -> ModelError {
    ModelError::new(ErrorClass::Connection, format!("the provider sent nothing for {idle:?}"))
}
