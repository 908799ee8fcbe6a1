//! An upstream that does nothing by itself: the test takes each request and writes the reply's bytes.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use futures::SinkExt;
use futures::channel::mpsc as pipe;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

type Frames = pipe::Receiver<io::Result<Frame<Bytes>>>;

pub(crate) struct Puppet {
    pub(crate) address: SocketAddr,
    requests: mpsc::UnboundedReceiver<Asked>,
}

pub(crate) struct Asked {
    pub(crate) request: Request<Bytes>,
    reply: oneshot::Sender<Response<StreamBody<Frames>>>,
}

/// A reply whose head has been sent. Dropping it ends the body.
pub(crate) struct Writing(pipe::Sender<io::Result<Frame<Bytes>>>);

impl Puppet {
    pub(crate) async fn start() -> Self {
        Self::start_behind(|stream| async { Some(stream) }).await
    }

    /// `wrap` may put TLS around each connection.
    pub(crate) async fn start_behind<F, S>(
        wrap: impl Fn(tokio::net::TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Option<S>> + Send,
        S: agentcore_gateway::Connection,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (asked, requests) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Some(stream) = wrap(stream).await else { continue };
                let asked = asked.clone();
                let service = hyper::service::service_fn(move |request: Request<Incoming>| {
                    let asked = asked.clone();
                    async move {
                        let (head, body) = request.into_parts();
                        let request =
                            Request::from_parts(head, body.collect().await.unwrap().to_bytes());
                        let (reply, response) = oneshot::channel();
                        let _ = asked.send(Asked { request, reply });
                        response.await
                    }
                });
                let server = hyper::server::conn::http1::Builder::new();
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { address, requests }
    }

    pub(crate) async fn next(&mut self) -> Asked {
        self.requests.recv().await.unwrap()
    }

    pub(crate) fn has_unanswered(&self) -> bool {
        !self.requests.is_empty()
    }
}

impl Asked {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(self.request.body()).unwrap()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.request.headers().get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn begin(self, status: u16, headers: &[(&str, &str)]) -> Writing {
        let (writing, frames) = pipe::channel(16);
        let mut response = Response::builder().status(status);
        for (name, value) in headers {
            response = response.header(*name, *value);
        }
        let _ = self.reply.send(response.body(StreamBody::new(frames)).unwrap());
        Writing(writing)
    }

    pub(crate) fn stream(self) -> Writing {
        self.begin(200, &[("content-type", "text/event-stream")])
    }

    /// A whole Messages reply of 1,000 tokens in and 100 out.
    pub(crate) async fn say(self, text: &str) {
        self.stream().write(&(opening() + &delta(text) + &closing())).await;
    }

    pub(crate) async fn fail(
        self,
        status: u16,
        headers: &[(&str, &str)],
        kind: &str,
        message: &str,
    ) {
        let body = json!({"type": "error", "error": {"type": kind, "message": message}});
        self.begin(status, headers).write(&body.to_string()).await;
    }
}

impl Writing {
    pub(crate) async fn write(&mut self, text: &str) {
        let _ = self.0.send(Ok(Frame::data(text.to_owned().into()))).await;
    }

    pub(crate) async fn break_off(mut self) {
        let _ = self.0.send(Err(io::ErrorKind::BrokenPipe.into())).await;
    }
}

pub(crate) fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap())
}

pub(crate) fn opening() -> String {
    let message = json!({"usage": {"input_tokens": 1000, "output_tokens": 1}});
    let block = json!({"type": "text", "text": ""});
    event(&json!({"type": "message_start", "message": message}))
        + &event(&json!({"type": "content_block_start", "index": 0, "content_block": block}))
}

pub(crate) fn delta(text: &str) -> String {
    let delta = json!({"type": "text_delta", "text": text});
    event(&json!({"type": "content_block_delta", "index": 0, "delta": delta}))
}

pub(crate) fn closing() -> String {
    let (delta, usage) = (json!({"stop_reason": "end_turn"}), json!({"output_tokens": 100}));
    event(&json!({"type": "message_delta", "delta": delta, "usage": usage}))
        + &event(&json!({"type": "message_stop"}))
}
