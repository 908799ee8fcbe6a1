//! The scripted server's HTTP side.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use ruzstd::decoding::StreamingDecoder;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::render::{Rendered, render};
use super::reply::{Fault, Repeats};
use super::{Cut, Gate, Received, Reply, Script, Shared};
use crate::WireApi;
use crate::wire::{Route, RouteKind, route};

type Answer = Response<StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>>;

/// Serves until `stop` is sent or dropped.
pub(super) fn run(
    listener: std::net::TcpListener,
    shared: Arc<Shared>,
    stop: oneshot::Receiver<()>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::spawn(accept(TcpListener::from_std(listener)?, shared));
        let _ = stop.await;
        Ok(())
    })
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely: give the open connections time to end.
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let shared = Arc::clone(&shared);
        let service = service_fn(move |request| answer(Arc::clone(&shared), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// The API of a request. Those that share a path differ in the prefix of their base URL.
fn recognise(head: &Parts) -> Option<(WireApi, Route)> {
    let path = head.uri.path();
    let mut candidates = [
        (WireApi::Mistral, path.starts_with("/mistral/")),
        (WireApi::PiMessages, path.starts_with("/pi/")),
        (WireApi::AzureResponses, path.starts_with("/openai/")),
        (WireApi::Vertex, path.contains("/publishers/")),
    ]
    .into_iter()
    .filter_map(|(api, marked)| marked.then_some(api))
    .chain([
        WireApi::CodexResponses,
        WireApi::Responses,
        WireApi::ChatCompletions,
        WireApi::Anthropic,
        WireApi::Bedrock,
        WireApi::Gemini,
        WireApi::PiMessages,
    ]);
    candidates.find_map(|api| Some((api, route(api, &head.method, path)?)))
}

async fn answer(shared: Arc<Shared>, request: Request<Incoming>) -> io::Result<Answer> {
    let (head, body) = request.into_parts();
    let mut body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    // Clients of the Codex API compress their requests.
    if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "zstd") {
        body = io::read_to_string(StreamingDecoder::new(&*body).map_err(io::Error::other)?)?.into();
    }
    let Some((api, route)) = recognise(&head) else {
        let body =
            json!({"error": {"message": format!("no model API has the path {}", head.uri.path())}});
        return deliver(Reply::raw(404, "application/json", ""), Rendered::json(body.to_string()))
            .await;
    };
    let mut received = Received::new(api, route, head, body);
    received.index = shared.log.borrow().count;
    let mut reply = shared.script().reply_to(&received);
    if let (false, Some((_, Fault::Error { status, message }))) = (received.streams, &reply.fault) {
        reply = Reply::status(status.as_u16(), message.clone());
    }
    if received.route.dialect == WireApi::Gemini || received.route.dialect == WireApi::Vertex {
        reply.usage.input += std::mem::take(&mut reply.usage.cache_write);
    }
    let rendered = render(&received, &reply);
    if matches!(received.route.kind, RouteKind::Generate | RouteKind::Compact) {
        shared.log.send_modify(|log| {
            log.count += 1;
            if !matches!(reply.fault, Some((Cut::BeforeHeaders, _))) {
                log.billed += reply.usage;
            }
            log.requests.push_back(received);
            log.requests.drain(..log.requests.len().saturating_sub(log.keep));
        });
    }
    deliver(reply, rendered).await
}

impl Script {
    fn reply_to(&mut self, request: &Received) -> Reply {
        let json = |body: serde_json::Value| Reply::raw(200, "application/json", body.to_string());
        let tokens = request.body.len().div_ceil(4);
        match request.route.kind {
            _ if self.key.as_deref().is_some_and(|key| request.key() != Some(key)) => {
                Reply::status(401, "the API key is missing or wrong")
            }
            RouteKind::CountTokens => {
                json(json!({"input_tokens": tokens, "inputTokens": tokens, "totalTokens": tokens}))
            }
            RouteKind::ListModels => {
                json(json!({"object": "list", "data": [], "models": [], "has_more": false}))
            }
            RouteKind::Generate | RouteKind::Compact => catch_unwind(AssertUnwindSafe(|| {
                self.next(request)
            }))
            .unwrap_or_else(|panic| {
                let message = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                Reply::status(400, format!("the script panicked: {}", message.unwrap_or_default()))
            }),
        }
    }

    fn next(&mut self, request: &Received) -> Reply {
        if let Some((_, reply)) = self.rules.iter().find(|(matches, _)| matches(request)) {
            return reply.clone();
        }
        while let Some(mut reply) = self.queue.pop_front() {
            match reply.repeats {
                Repeats::Times(0) => continue,
                Repeats::Times(1) => return reply,
                Repeats::Times(count) => reply.repeats = Repeats::Times(count - 1),
                Repeats::Forever => {}
            }
            self.queue.push_front(reply.clone());
            return reply;
        }
        match &mut self.respond {
            Some(respond) => respond(request),
            None => Reply::status(
                400,
                format!("the script has no reply for request {}", request.index + 1),
            ),
        }
    }
}

enum Step {
    Send(Bytes),
    Wait(Gate),
    Disconnect,
}

async fn deliver(reply: Reply, rendered: Rendered) -> io::Result<Answer> {
    if let Some((Cut::BeforeHeaders, gate)) = &reply.hold {
        gate.pass().await;
    }
    if let Some((Cut::BeforeHeaders, Fault::Disconnect)) = reply.fault {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    let end =
        reply.fault.as_ref().map_or(rendered.body.len(), |(place, _)| rendered.offset(*place));
    let pause = reply.hold.as_ref().map_or(0, |(place, _)| rendered.offset(*place).min(end));
    let steps = [
        Some(Step::Send(rendered.body.slice(..pause))),
        reply.hold.map(|(_, gate)| Step::Wait(gate)),
        Some(Step::Send(rendered.body.slice(pause..end))),
        Some(Step::Send(rendered.error_event)),
        matches!(reply.fault, Some((_, Fault::Disconnect))).then_some(Step::Disconnect),
    ];
    let frames =
        stream::iter(steps).filter_map(future::ready).filter_map(async |step| match step {
            Step::Send(bytes) => (!bytes.is_empty()).then(|| Ok(Frame::data(bytes))),
            Step::Wait(gate) => {
                gate.pass().await;
                None
            }
            Step::Disconnect => {
                // What is buffered goes out only when the body has nothing ready.
                tokio::task::yield_now().await;
                Some(Err(io::ErrorKind::ConnectionAborted.into()))
            }
        });
    let mut response = Response::new(StreamBody::new(frames.boxed()));
    *response.status_mut() = reply.status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(rendered.content_type));
    headers.extend(reply.headers);
    Ok(response)
}
