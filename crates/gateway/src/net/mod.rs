//! The proxy for every host but the model's.

mod outbound;
mod target;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use agentcore_grants::{Network, is_public};
use agentcore_model::net::Proxy;
use agentcore_types::{Denial, DenialReason};
use futures::future::select_ok;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

pub use outbound::{Connection, Dialer, Outbound, Resolver};
pub(crate) use target::Target;

use crate::body::{self, Body};
use crate::journal::Journal;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it, so that a dead IPv6 route costs little.
const HEAD_START: Duration = Duration::from_millis(250);
const SPLICE_BUFFER: usize = 32 * 1024;
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Why the session did not get its connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the proxy takes CONNECT HOST:PORT, or a request for an http:// URL")]
    BadTarget,
    #[error("{}", explain(.0))]
    Denied(Denial),
    #[error("cannot reach {0}: {1}")]
    Unreachable(Target, io::Error),
}

impl Refusal {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::BadTarget => StatusCode::BAD_REQUEST,
            Self::Denied(_) => StatusCode::FORBIDDEN,
            Self::Unreachable(..) => StatusCode::BAD_GATEWAY,
        }
    }
}

fn explain(Denial { host, port, reason, allow_with }: &Denial) -> String {
    match reason {
        DenialReason::ModelHost => format!("{host}:{port} is reached only through the meter"),
        _ => format!("this session may not reach {host}:{port}; {allow_with} would allow it"),
    }
}

/// The way to a target that has passed its checks.
enum Way {
    Direct(Box<dyn Connection>),
    Through(Proxy),
}

#[derive(Debug)]
pub(crate) struct HostProxy {
    granted: Network,
    outbound: Outbound,
    /// The model's host, and the proxy that leads to it. No grant opens them.
    metered: Vec<Target>,
    journal: Arc<Journal>,
}

impl HostProxy {
    pub(crate) fn new(
        granted: Network,
        outbound: Outbound,
        model: Option<&Uri>,
        journal: Arc<Journal>,
    ) -> Self {
        let proxy = model.and_then(|uri| outbound.network.proxy_for(uri));
        let uris = model.into_iter().chain(proxy.as_ref().map(|proxy| &proxy.uri));
        Self { granted, metered: uris.filter_map(Target::of).collect(), outbound, journal }
    }

    pub(crate) async fn open_host_port(&self, port: u16) -> Result<Box<dyn Connection>, Refusal> {
        let target = Target { host: "localhost".to_owned(), port };
        self.keep_off_the_model(&target, &LOOPBACK).await?;
        self.dial(&LOOPBACK, port).await.map_err(|error| Refusal::Unreachable(target, error))
    }

    /// Answers `CONNECT`.
    pub(crate) async fn open_tunnel(&self, uri: &Uri) -> Result<Box<dyn Connection>, Refusal> {
        let target = Target::of(uri).ok_or(Refusal::BadTarget)?;
        match self.open(&target, "https").await? {
            Way::Direct(stream) => Ok(stream),
            Way::Through(proxy) => {
                match timeout(CONNECT_LIMIT, proxy.tunnel(&target.uri("https")?)).await {
                    Ok(Ok(stream)) => Ok(Box::new(stream)),
                    Ok(Err(error)) => Err(Refusal::Unreachable(target, io::Error::other(error))),
                    Err(late) => Err(Refusal::Unreachable(target, late.into())),
                }
            }
        }
    }

    /// Answers a request for an `http://` URL.
    pub(crate) async fn pass_on(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>, Refusal> {
        let target =
            Target::of(request.uri()).filter(|_| request.uri().scheme_str() == Some("http"));
        let target = target.ok_or(Refusal::BadTarget)?;
        let unreachable = |error| Refusal::Unreachable(target.clone(), error);
        let (stream, proxy) = match self.open(&target, "http").await? {
            Way::Direct(stream) => (stream, None),
            Way::Through(proxy) => {
                (self.dial_proxy(&proxy).await.map_err(unreachable)?, Some(proxy))
            }
        };

        // The server must hear of the host that was checked, whatever the session's own header says.
        let authority = target.to_string();
        let authority = authority.strip_suffix(":80").unwrap_or(&authority);
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = if proxy.is_some() { format!("http://{authority}{path}") } else { path.into() };
        *request.uri_mut() = uri.parse().map_err(|_| Refusal::BadTarget)?;
        let headers = request.headers_mut();
        body::strip_hop_by_hop(headers);
        headers.insert(HOST, HeaderValue::from_str(authority).map_err(|_| Refusal::BadTarget)?);
        headers.extend(proxy.and_then(|it| it.authorization).map(|it| (PROXY_AUTHORIZATION, it)));

        let mut response = send_once(stream, request).await.map_err(unreachable)?;
        body::strip_hop_by_hop(response.headers_mut());
        Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
    }

    async fn open(&self, target: &Target, scheme: &str) -> Result<Way, Refusal> {
        if target.is_loopback() && self.granted.host_ports().any(|port| port == target.port) {
            return self.open_host_port(target.port).await.map(Way::Direct);
        }
        self.keep_off_the_model(target, &[]).await?;
        if !self.granted.allows_host(&target.host, target.port) {
            return Err(self.deny(target.denial(DenialReason::NotGranted, None)));
        }
        let unreachable = |error| Refusal::Unreachable(target.clone(), error);
        let proxy = self.outbound.network.proxy_for(&target.uri(scheme)?);
        let found = match self.resolve(target).await {
            // Behind a company's proxy, outside names often resolve nowhere else.
            Err(_) if proxy.is_some() => Vec::new(),
            found => found.map_err(unreachable)?,
        };
        self.keep_off_the_model(target, &found).await?;
        let (allowed, private): (Vec<_>, Vec<_>) =
            found.iter().partition(|address| self.granted.allows_address(**address, target.port));
        // A proxy picks among the addresses itself, so there every one must pass.
        if let Some(&address) = private.first().filter(|_| allowed.is_empty() || proxy.is_some()) {
            return Err(self.deny(target.denial(DenialReason::PrivateAddress, Some(address))));
        }
        match proxy {
            Some(proxy) => Ok(Way::Through(proxy)),
            None => self.dial(&allowed, target.port).await.map(Way::Direct).map_err(unreachable),
        }
    }

    /// Refuses the model's host by name, and by address where that is private: a local model needs
    /// no key, while a public address may serve many unrelated names.
    async fn keep_off_the_model(&self, target: &Target, found: &[IpAddr]) -> Result<(), Refusal> {
        let is_here = |address: IpAddr| address.is_loopback() || address.is_unspecified();
        let private = || found.iter().map(IpAddr::to_canonical).filter(|it| !is_public(*it));
        for model in self.metered.iter().filter(|model| model.port == target.port) {
            let mut is_model = model == target;
            if !is_model && private().next().is_some() {
                let own = self.resolve(model).await.unwrap_or_default();
                is_model = private().any(|address| {
                    own.iter().any(|own| *own == address || is_here(*own) && is_here(address))
                });
            }
            if is_model {
                return Err(self.deny(target.denial(DenialReason::ModelHost, None)));
            }
        }
        Ok(())
    }

    fn deny(&self, denial: Denial) -> Refusal {
        self.journal.denied(denial.clone());
        Refusal::Denied(denial)
    }

    async fn resolve(&self, target: &Target) -> io::Result<Vec<IpAddr>> {
        match target.address() {
            Some(address) => Ok(vec![address]),
            None => self.outbound.resolver.resolve(&target.host).await,
        }
    }

    async fn dial(&self, addresses: &[IpAddr], port: u16) -> io::Result<Box<dyn Connection>> {
        if addresses.is_empty() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the name has no address"));
        }
        let attempts = (0..).zip(addresses).map(|(turn, &address)| {
            Box::pin(async move {
                if turn > 0 && !address.is_loopback() {
                    tokio::time::sleep(HEAD_START * turn).await;
                }
                self.outbound.dialer.dial(SocketAddr::new(address, port)).await
            })
        });
        Ok(timeout(CONNECT_LIMIT, select_ok(attempts)).await??.0)
    }

    async fn dial_proxy(&self, proxy: &Proxy) -> io::Result<Box<dyn Connection>> {
        let target = Target::of(&proxy.uri).filter(|_| proxy.uri.scheme_str() == Some("http"));
        let target = target.ok_or_else(|| io::Error::other("the proxy's URL is not http://"))?;
        self.dial(&self.resolve(&target).await?, target.port).await
    }
}

/// Sends the only request of a connection. The connection ends with the reply's body, or when that is dropped.
async fn send_once(
    stream: Box<dyn Connection>,
    request: Request<Incoming>,
) -> io::Result<Response<Incoming>> {
    let handshake = http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(io::Error::other)
}

/// Copies both ways until both ends have finished, or either breaks.
pub(crate) async fn splice(mut near: impl Connection, mut far: impl Connection) {
    let size = SPLICE_BUFFER;
    let _ = tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, size, size).await;
}
