//! The service as an HTTP server on loopback.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::Script;
use crate::{Response, Settings};

/// A server that replies from a script. Dropping it closes the port and every connection.
#[derive(Debug)]
pub struct Fake {
    address: SocketAddr,
    script: Arc<Script<Received, Reply>>,
    server: JoinHandle<()>,
}

/// One scripted HTTP reply.
#[derive(Debug, Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    /// `None` never answers.
    body: Option<String>,
}

/// A request as the server saw it, without the key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received {
    /// Such as `POST`.
    pub method: String,
    /// With the query, if any.
    pub path: String,
    /// By lowercase name. Of `authorization` only the scheme is kept.
    pub headers: BTreeMap<String, String>,
    /// As sent.
    pub body: String,
}

impl Reply {
    /// Any status and body.
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: Some(body.to_string()) }
    }

    /// A success.
    pub fn answer(response: &Response) -> Self {
        Self::new(200, serde_json::json!(response))
    }

    /// No reply at all.
    pub fn silence() -> Self {
        Self { body: None, ..Self::new(200, "") }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

impl Fake {
    /// Listens on a free port.
    ///
    /// # Panics
    /// If there are no replies.
    pub async fn start(replies: impl IntoIterator<Item = Reply>) -> io::Result<Self> {
        let script = Arc::new(Script::new(replies));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        Ok(Self { address, server: tokio::spawn(serve(listener, script.clone())), script })
    }

    /// Enabled settings that point here.
    pub fn settings(&self) -> Settings {
        Settings { url: format!("http://{}", self.address), ..Settings::typesafe() }
    }

    /// What it has received so far.
    pub fn requests(&self) -> Vec<Received> {
        self.script.seen().clone()
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, script: Arc<Script<Received, Reply>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let script = script.clone();
        let service = service_fn(move |request| respond(request, script.clone()));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    request: hyper::Request<Incoming>,
    script: Arc<Script<Received, Reply>>,
) -> io::Result<hyper::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let headers = head.headers.iter().map(|(name, value)| {
        let mut value = value.to_str().unwrap_or_default();
        if name == "authorization" {
            value = value.split_once(' ').map_or("", |(scheme, _)| scheme);
        }
        (name.to_string(), value.to_owned())
    });
    let reply = script.next(Received {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: headers.collect(),
        body: String::from_utf8_lossy(&body).into_owned(),
    });
    let Some(body) = reply.body else { return std::future::pending().await };
    let mut response =
        hyper::Response::builder().status(reply.status).header("content-type", "application/json");
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response.body(body.into()).map_err(io::Error::other)
}
