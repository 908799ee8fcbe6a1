//! A server on streamable HTTP, behind a bearer token.
//!
//! `Host` is not checked: a container arrives under a name of its own, and a page that rebinds a
//! name still lacks the token.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use crate::Server;
use crate::server::Handler;
use crate::wire::{MAX_MESSAGE_BYTES, Message};

pub(crate) const PATH: &str = "/mcp";

type Answer = Response<BoxBody<Bytes, Infallible>>;

pub(crate) struct Front {
    server: Server,
    token: SecretString,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

impl Front {
    pub(crate) fn new(server: Server, token: SecretString, end: CancellationToken) -> Arc<Self> {
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_sse_keep_alive(Some(Duration::from_secs(15)))
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_cancellation_token(end);
        let served = server.clone();
        let handler = move || Ok(Handler(served.clone()));
        let rmcp = StreamableHttpService::new(handler, Arc::default(), config);
        Arc::new(Self { server, token, rmcp })
    }

    pub(crate) async fn serve(self: Arc<Self>, socket: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| {
            let front = self.clone();
            async move { Ok::<_, Infallible>(front.answer(request).await) }
        });
        // A connection that breaks is its client's affair.
        let _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service).await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        if !self.is_authorized(&head) {
            let mut answer = plain(StatusCode::UNAUTHORIZED, "a valid bearer token is required");
            answer.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return answer;
        }
        if head.uri.path() != PATH {
            return plain(StatusCode::NOT_FOUND, "the endpoint is /mcp");
        }
        let too_large = || plain(StatusCode::PAYLOAD_TOO_LARGE, "the message is too large");
        if body.size_hint().lower() > MAX_MESSAGE_BYTES as u64 {
            return too_large();
        }
        let Ok(body) = Limited::new(body, MAX_MESSAGE_BYTES).collect().await else {
            return too_large();
        };
        let body = body.to_bytes();
        let text = str::from_utf8(&body).ok().filter(|_| is_plain_post(&head));
        let call = text.and_then(|text| self.server.plain_call(&Message::parse(text).ok()?));
        let Some(call) = call else {
            return self.rmcp.handle(Request::from_parts(head, Full::new(body))).await;
        };
        let mut answer = plain(StatusCode::OK, call.await);
        answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        answer
    }

    fn is_authorized(&self, head: &Parts) -> bool {
        let value = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        value.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, token)| {
            let matches = token.as_bytes().ct_eq(self.token.expose_secret().as_bytes());
            scheme.eq_ignore_ascii_case("bearer") && bool::from(matches)
        })
    }
}

/// A JSON post in a version of the protocol that has no rules for the headers of a call.
fn is_plain_post(head: &Parts) -> bool {
    let is_plain = |version: &HeaderValue| {
        let mut known = ProtocolVersion::KNOWN_VERSIONS.iter().map(ProtocolVersion::as_str);
        known.any(|it| version == it && it <= ProtocolVersion::LATEST_WITH_INITIALIZE.as_str())
    };
    head.method == Method::POST
        && head.headers.get(CONTENT_TYPE).is_some_and(|it| it == "application/json")
        && head.headers.get("mcp-protocol-version").is_none_or(is_plain)
}

fn plain(status: StatusCode, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(body.into()).boxed());
    *answer.status_mut() = status;
    answer
}
