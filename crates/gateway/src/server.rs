//! Accepting the session's connections, and deciding whom each request is for.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::OwnedSemaphorePermit;

use crate::body::{self, Body};
use crate::gateway::Shared;
use crate::net::{Connection, Refusal, Target, splice};

/// Bounds a request's head, and what an idle connection keeps.
const BUFFER_LIMIT: usize = 128 * 1024;
/// The pause after a failed accept, such as for want of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    pub(crate) fn tcp(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener).map(Self::Tcp)
    }

    pub(crate) fn unix(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener).map(Self::Unix)
    }

    async fn accept(&self) -> io::Result<Box<dyn Connection>> {
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            Self::Unix(listener) => Ok(Box::new(listener.accept().await?.0)),
        }
    }
}

/// One connection from the session. It counts against the limit until its last clone is dropped.
#[derive(Debug, Clone)]
struct Client {
    shared: Arc<Shared>,
    _slot: Arc<OwnedSemaphorePermit>,
}

pub(crate) fn serve(shared: &Arc<Shared>, listener: Listener, own_port: u16) {
    accept_each(shared, listener, move |client, stream| client.speak_http(stream, Some(own_port)));
}

pub(crate) fn forward(shared: &Arc<Shared>, listener: Listener, host_port: u16) {
    accept_each(shared, listener, move |client, stream| {
        Box::pin(async move {
            match client.shared.hosts.open_host_port(host_port).await {
                Ok(service) => splice(stream, service).await,
                Err(Refusal::Denied(_)) => {}
                Err(refusal) => client.shared.journal.notice(refusal.to_string()),
            }
        })
    });
}

fn accept_each(
    shared: &Arc<Shared>,
    listener: Listener,
    handle: impl Fn(Client, Box<dyn Connection>) -> BoxFuture<'static, ()> + Send + 'static,
) {
    let owner = Arc::clone(shared);
    shared.spawn(async move {
        loop {
            let Ok(stream) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let Ok(slot) = Arc::clone(&owner.connections).acquire_owned().await else { return };
            owner.spawn(handle(Client { shared: Arc::clone(&owner), _slot: slot.into() }, stream));
        }
    });
}

impl Client {
    /// `own_port` is where the session sees the gateway; `None` inside a tunnel to the gateway itself,
    /// where every request is for the model.
    fn speak_http(self, stream: impl Connection, own_port: Option<u16>) -> BoxFuture<'static, ()> {
        let service = service_fn(move |request| {
            self.clone().answer(request, own_port).map(Ok::<_, Infallible>)
        });
        let mut builder = http1::Builder::new();
        builder.max_buf_size(BUFFER_LIMIT).auto_date_header(false);
        let connection = builder.serve_connection(TokioIo::new(stream), service);
        // A connection that breaks is the session's own affair.
        connection.with_upgrades().map(drop).boxed()
    }

    async fn answer(self, request: Request<Incoming>, own_port: Option<u16>) -> Response<Body> {
        let uri = request.uri();
        let is_for_us = uri.host().is_none() || own_port.is_none_or(|port| names_us(uri, port));
        let answer = match (request.method() == Method::CONNECT, is_for_us, &self.shared.model) {
            (false, true, Some(model)) => Ok(model.answer(request).await),
            (false, true, None) => {
                Ok(body::plain(StatusCode::NOT_FOUND, "this session has no model"))
            }
            (false, false, _) => self.shared.hosts.pass_on(request).await,
            (true, true, _) if own_port.is_none() => Err(Refusal::BadTarget),
            (true, true, _) => {
                Ok(self.clone().tunnel(request, |client, inner| client.speak_http(inner, None)))
            }
            (true, false, _) => self.shared.hosts.open_tunnel(uri).await.map(|far| {
                self.clone().tunnel(request, |client, near| async move {
                    splice(near, far).await;
                    drop(client);
                })
            }),
        };
        answer.unwrap_or_else(|refusal| body::plain(refusal.status(), &refusal.to_string()))
    }

    /// Accepts a `CONNECT`, and hands the connection to `carry` once the answer is written.
    fn tunnel<F: Future<Output = ()> + Send>(
        self,
        request: Request<Incoming>,
        carry: impl FnOnce(Self, TokioIo<hyper::upgrade::Upgraded>) -> F + Send + 'static,
    ) -> Response<Body> {
        Arc::clone(&self.shared).spawn(async move {
            if let Ok(upgraded) = hyper::upgrade::on(request).await {
                carry(self, TokioIo::new(upgraded)).await;
            }
        });
        Response::new(body::whole(""))
    }
}

/// Agents that ignore `NO_PROXY` ask the gateway to proxy to itself.
fn names_us(uri: &Uri, own_port: u16) -> bool {
    Target::of(uri).is_some_and(|target| target.port == own_port && target.is_loopback())
}
