//! How connections leave this machine.

use std::fmt::Debug;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use agentcore_model::net::Network;
use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Full, Limited};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::Error;

/// A byte stream to somewhere.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Connection for T {}

/// Looks up the hosts that a session asks for.
pub trait Resolver: Debug + Send + Sync {
    /// The addresses of `name`, best first.
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>>;
}

/// Connects to addresses that the gateway has checked.
pub trait Dialer: Debug + Send + Sync {
    /// A connection to exactly `address`.
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Connection>>>;
}

/// Proxies, certificate authorities, name look-up and dialling. The default is direct, with the system's roots.
///
/// Clones share one TLS set-up, which is made when an `https` upstream is first dialled.
#[derive(Debug, Clone)]
pub struct Outbound {
    pub(crate) network: Network,
    pub(crate) resolver: Arc<dyn Resolver>,
    pub(crate) dialer: Arc<dyn Dialer>,
}

impl Default for Outbound {
    fn default() -> Self {
        Network::default().into()
    }
}

impl From<Network> for Outbound {
    fn from(network: Network) -> Self {
        Self { network, resolver: Arc::new(System), dialer: Arc::new(System) }
    }
}

impl Outbound {
    /// Goes through the proxies in this process's `HTTPS_PROXY`, `HTTP_PROXY` and `ALL_PROXY`, less `NO_PROXY`.
    pub fn from_env() -> Self {
        Network::from_env().into()
    }

    /// Also trusts the PEM certificates in `path` for the model's host.
    pub fn with_ca_file(self, path: &Path) -> Result<Self, Error> {
        let unusable = |cause: String| Error::CaFile { path: path.to_owned(), cause };
        let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
        let network =
            self.network.with_ca_pem(&pem).map_err(|error| unusable(error.to_string()))?;
        Ok(Self { network, ..self })
    }

    /// Those certificates and the system's as one PEM text, for the session's tools. `None` if none was added.
    pub fn ca_bundle(&self) -> Option<&str> {
        self.network.ca_bundle()
    }

    /// Sends a request of the supervisor's own, through the proxy and under the added authorities, and gives a
    /// successful answer. No grant is consulted, so `url` must not come from a session.
    pub async fn post_json(&self, url: &str, body: &Value) -> io::Result<Value> {
        const MAX_ANSWER_BYTES: usize = 1024 * 1024;
        let request = http::Request::post(url).header(CONTENT_TYPE, "application/json");
        let request = request.body(Full::from(body.to_string())).map_err(io::Error::other)?;
        let response =
            self.network.http_client().request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("{url} answered {}", response.status())));
        }
        let answer = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
        Ok(serde_json::from_slice(&answer.map_err(io::Error::other)?.to_bytes())?)
    }

    /// Looks up the session's hosts with `resolver`.
    #[must_use]
    pub fn with_resolver(self, resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, ..self }
    }

    /// Connects to the session's hosts and host ports with `dialer`.
    #[must_use]
    pub fn with_dialer(self, dialer: Arc<dyn Dialer>) -> Self {
        Self { dialer, ..self }
    }
}

#[derive(Debug)]
struct System;

impl Resolver for System {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(async move {
            Ok(tokio::net::lookup_host((name, 0)).await?.map(|address| address.ip()).collect())
        })
    }
}

impl Dialer for System {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Connection>>> {
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as _)
        })
    }
}
