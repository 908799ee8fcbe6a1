//! The bodies and headers of what the gateway answers.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use tokio::sync::mpsc;

/// Chunks that may wait for a slow reader before the upstream is made to wait too.
const CHUNKS_AHEAD: usize = 8;
const GATHER_LIMIT: usize = 16 * 1024;

const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Pipe = mpsc::Sender<io::Result<Bytes>>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub(crate) fn response(
    status: StatusCode,
    content_type: &'static str,
    bytes: impl Into<Bytes>,
) -> Response<Body> {
    let mut response = Response::new(whole(bytes));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn plain(status: StatusCode, message: &str) -> Response<Body> {
    response(status, "text/plain; charset=utf-8", format!("agentcore: {message}\n"))
}

/// Removes the headers that belong to one connection and must not reach the next.
pub(crate) fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed = listed.flat_map(|names| names.split(','));
    let listed: Vec<HeaderName> = listed.filter_map(|name| name.trim().parse().ok()).collect();
    for name in listed.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// A body fed from another task. An error breaks the connection, as the upstream's broke.
pub(crate) fn piped() -> (Pipe, Body) {
    let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
    (sender, Piped { chunks, error: None }.boxed_unsync())
}

struct Piped {
    chunks: mpsc::Receiver<io::Result<Bytes>>,
    error: Option<io::Error>,
}

impl http_body::Body for Piped {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(error) = self.error.take() {
            return Poll::Ready(Some(Err(error)));
        }
        match ready!(self.chunks.poll_recv(cx)) {
            Some(Err(error)) => {
                // hyper drops what it has buffered when a body fails, so let it write that first.
                self.error = Some(error);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            chunk => Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data))),
        }
    }
}

/// Joins the chunks of `body` that have already arrived, so that a burst of small events costs one
/// write and not one each. It never waits for the network to fill a chunk.
pub(crate) fn gathered(body: Incoming) -> Body {
    Gathered { body, arrived: BytesMut::new(), has_yielded: false, end: None }.boxed_unsync()
}

struct Gathered {
    body: Incoming,
    arrived: BytesMut,
    has_yielded: bool,
    /// How the body ended, kept until what came before has been handed over.
    end: Option<io::Result<()>>,
}

impl http_body::Body for Gathered {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        while self.end.is_none() && self.arrived.len() < GATHER_LIMIT {
            match Pin::new(&mut self.body).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) => {
                    self.arrived.extend_from_slice(&frame.into_data().unwrap_or_default());
                    self.has_yielded = false;
                }
                Poll::Ready(Some(Err(error))) => self.end = Some(Err(io::Error::other(error))),
                Poll::Ready(None) => self.end = Some(Ok(())),
                Poll::Pending if self.arrived.is_empty() => return Poll::Pending,
                Poll::Pending if self.has_yielded => break,
                Poll::Pending => {
                    // hyper's connection task hands over one chunk at a time: give it one turn.
                    self.has_yielded = true;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
        }
        Poll::Ready(if self.arrived.is_empty() {
            self.end.replace(Ok(())).and_then(Result::err).map(Err)
        } else {
            Some(Ok(Frame::data(self.arrived.split().freeze())))
        })
    }
}
