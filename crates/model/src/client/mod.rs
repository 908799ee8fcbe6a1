//! A model at a provider, over HTTP.

mod builder;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use jiff::Timestamp;
use tokio::time::timeout;

pub use self::builder::ClientBuilder;
use crate::error::causes;
use crate::net::HttpClient;
use crate::wire::{
    AWS_EVENT_STREAM, AuthStyle, CREDENTIAL_HEADERS, Codec, Decoder, EncodedRequest, Limits,
    presented_key,
};
use crate::{
    Assembler, AssistantMessage, Block, Credential, Delta, DeltaStream, ErrorClass, Model,
    ModelError, ModelInfo, Quirk, Request, Role, SetupError, Variables, WireApi,
};

/// How long a finished reply's body may take to close. One that closes frees its connection for reuse.
const CLOSE_WAIT: Duration = Duration::from_millis(200);
const ANTHROPIC_BETA: HeaderName = HeaderName::from_static("anthropic-beta");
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
        let exchange = Exchange { client: Arc::clone(&self.0), key: None };
        let start = (exchange, Some(Stage::Unsent(request)));
        let batches = stream::unfold(start, async |(mut exchange, stage)| {
            let mut deltas = Vec::new();
            let (next, error) = match exchange.advance(stage?, &mut deltas).await {
                Ok(next) => (next, None),
                Err(error) => (None, Some(exchange.without_key(error))),
            };
            let batch = deltas.into_iter().map(Ok).chain(error.map(Err));
            Some((stream::iter(batch), (exchange, next)))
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

/// One request and its reply.
struct Exchange {
    client: Arc<Inner>,
    /// The key that was sent, which a provider may repeat in an error.
    key: Option<String>,
}

enum Stage {
    Unsent(Request),
    Reading(Box<Decoder>, Incoming),
    Closing(Incoming),
}

impl Exchange {
    async fn advance(
        &mut self,
        stage: Stage,
        deltas: &mut Vec<Delta>,
    ) -> Result<Option<Stage>, ModelError> {
        let client = &self.client;
        match stage {
            Stage::Unsent(request) => {
                let decoder = Box::new(client.codec.decoder(&request, client.limits));
                let outgoing = client.prepare(request).await?;
                self.key = presented_key(outgoing.headers()).map(str::to_owned);
                Ok(Some(Stage::Reading(decoder, client.open(outgoing).await?)))
            }
            Stage::Reading(mut decoder, mut body) => {
                let Some(bytes) = next_bytes(&mut body, client.idle_timeout).await? else {
                    return decoder.finish(deltas).map(|()| None);
                };
                decoder.feed(&bytes, deltas)?;
                if !decoder.is_complete() {
                    return Ok(Some(Stage::Reading(decoder, body)));
                }
                decoder.finish(deltas).map(|()| Some(Stage::Closing(body)))
            }
            Stage::Closing(mut body) => {
                let drain = async { while let Some(Ok(_)) = body.frame().await {} };
                let _ = timeout(CLOSE_WAIT, drain).await;
                Ok(None)
            }
        }
    }

    fn without_key(&self, mut error: ModelError) -> ModelError {
        // A short one is a placeholder, and may well be an ordinary word.
        if let Some(key) = self.key.as_deref().filter(|key| key.len() >= 8) {
            error.message = error.message.replace(key, "[key]");
        }
        error
    }
}

impl Inner {
    async fn open(&self, outgoing: http::Request<Full<Bytes>>) -> Result<Incoming, ModelError> {
        let sent = timeout(self.idle_timeout, self.http.request(outgoing)).await;
        let response = sent.map_err(|_| silent(self.idle_timeout))??;
        // ChatGPT's backend names no content type.
        let streams = response.headers().get(CONTENT_TYPE).is_none_or(|kind| {
            let kind = kind.as_bytes().to_ascii_lowercase();
            ["text/event-stream", AWS_EVENT_STREAM].iter().any(|s| kind.starts_with(s.as_bytes()))
        });
        match response.status().is_success() && streams {
            true => Ok(response.into_body()),
            false => Err(self.read_error(response).await),
        }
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
        // The body may depend on a beta, so the caller's betas are added to ours.
        let beta = headers.remove(ANTHROPIC_BETA);
        headers.extend(self.headers.clone());
        headers.extend(beta.map(|value| (ANTHROPIC_BETA, value)));
        self.credential
            .authorize_as(self.api, self.auth_style, &mut outgoing, &encoded.body)
            .await?;
        for (name, value) in
            self.headers.iter().filter(|(name, _)| CREDENTIAL_HEADERS.contains(name))
        {
            outgoing.headers_mut().insert(name, value.clone());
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
        let mut error = ModelError::from_http(head.status, &head.headers, &text, Timestamp::now());
        if head.status == 400
            && text.is_empty()
            && self.codec.model().quirks.has(Quirk::BareOverflow)
        {
            error.class = ErrorClass::ContextOverflow;
        }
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
