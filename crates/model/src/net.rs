//! Reaching a provider: connections, proxies and TLS.

use std::error::Error;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::uri::Scheme;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tower_service::Service;

use crate::error::causes;
use crate::{ErrorClass, ModelError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(30);

type BoxError = Box<dyn Error + Send + Sync>;
type Tcp = TokioIo<TcpStream>;
type LazyTls = OnceLock<Result<Arc<ClientConfig>, rustls::Error>>;

/// How connections are made. The default is direct, trusting the system's roots.
///
/// The roots are loaded at the first `https` connection, and shared from then on.
#[derive(Clone, Default)]
pub struct Network {
    proxies: Option<Arc<Matcher>>,
    malformed_variable: Option<&'static str>,
    extra_roots: Option<Arc<ExtraRoots>>,
}

struct ExtraRoots {
    certificates: Vec<CertificateDer<'static>>,
    tls: LazyTls,
    bundle: OnceLock<String>,
}

/// A forward proxy.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Proxy {
    /// Its address, without credentials.
    pub uri: Uri,
    /// The value of `Proxy-Authorization`, marked sensitive.
    pub authorization: Option<HeaderValue>,
}

/// A network setting that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NetworkError {
    /// The address of a proxy is malformed.
    #[error("the proxy's address is not a URL")]
    Proxy,
    /// A proxy variable is malformed. Its value is not repeated, as it may hold a password.
    #[error("{0} is not the URL of a proxy")]
    Variable(&'static str),
    /// The certificates are malformed, or there are none.
    #[error("cannot read the CA certificates: {0}")]
    Certificates(String),
}

impl NetworkError {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::Proxy | Self::Variable(_) => {
                "write it as http://[USER:PASSWORD@]HOST:PORT".to_owned()
            }
            Self::Certificates(_) => "give a PEM file with CERTIFICATE sections".to_owned(),
        })
    }
}

impl Network {
    /// Follows `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either letter case.
    ///
    /// If one is malformed, [`check`](Self::check) fails, and so does each request beyond loopback.
    pub fn from_env() -> Self {
        let is_malformed = |name: &&str| {
            std::env::var(name).is_ok_and(|url| Matcher::builder().all(url).build_strict().is_err())
        };
        let names =
            ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
        Self {
            proxies: Some(Arc::new(Matcher::from_env())),
            malformed_variable: names.into_iter().find(is_malformed),
            extra_roots: None,
        }
    }

    /// Whether the proxy settings can be followed. Call it before relying on
    /// [`proxy_for`](Self::proxy_for), which knows nothing of a malformed one.
    pub fn check(&self) -> Result<(), NetworkError> {
        self.malformed_variable.map(NetworkError::Variable).map_or(Ok(()), Err)
    }

    /// Goes through the proxy at `url`, except to the hosts in the comma-separated `no_proxy`.
    pub fn with_proxy(self, url: &str, no_proxy: &str) -> Result<Self, NetworkError> {
        let matcher = Matcher::builder()
            .all(url)
            .no(no_proxy)
            .build_strict()
            .map_err(|_| NetworkError::Proxy)?;
        Ok(Self { proxies: Some(Arc::new(matcher)), malformed_variable: None, ..self })
    }

    /// Also trusts the certificate authorities in `pem`.
    pub fn with_ca_pem(self, pem: &[u8]) -> Result<Self, NetworkError> {
        let invalid = |cause: &dyn fmt::Display| NetworkError::Certificates(cause.to_string());
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let mut certificates: Vec<_> = CertificateDer::pem_slice_iter(pem)
            .collect::<Result<_, _>>()
            .map_err(|e| invalid(&e))?;
        if certificates.is_empty() {
            return Err(invalid(&"there are none"));
        }
        for certificate in &certificates {
            RootCertStore::empty().add(certificate.clone()).map_err(|e| invalid(&e))?;
        }
        certificates.extend(self.extra_roots.iter().flat_map(|roots| roots.certificates.clone()));
        Ok(Self {
            extra_roots: Some(Arc::new(ExtraRoots {
                certificates,
                tls: OnceLock::new(),
                bundle: OnceLock::new(),
            })),
            ..self
        })
    }

    /// The added authorities and the system's as one PEM text, for other programs to trust. `None` if none was added.
    ///
    /// It has certificates only, whatever else their files held. The first call reads the system's.
    pub fn ca_bundle(&self) -> Option<&str> {
        const BYTES_PER_LINE: usize = 48;
        let pem = |certificate: &CertificateDer<'_>| {
            let lines = certificate.chunks(BYTES_PER_LINE).map(|line| STANDARD.encode(line));
            let body = lines.collect::<Vec<_>>().join("\n");
            format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
        };
        let roots = self.extra_roots.as_ref()?;
        Some(roots.bundle.get_or_init(|| {
            let system = rustls_native_certs::load_native_certs().certs;
            roots.certificates.iter().chain(&system).map(pem).collect()
        }))
    }

    /// The proxy on the way to `target`. Loopback is always reached directly.
    pub fn proxy_for(&self, target: &Uri) -> Option<Proxy> {
        if is_loopback(target) {
            return None;
        }
        let found = self.proxies.as_ref()?.intercept(target)?;
        Some(Proxy { uri: found.uri().clone(), authorization: found.basic_auth().cloned() })
    }

    /// A client with its own pool of connections.
    pub fn http_client(&self) -> HttpClient {
        let mut builder = Client::builder(TokioExecutor::new());
        HttpClient(builder.pool_timer(TokioTimer::new()).build(Connector(self.clone())))
    }

    fn tls(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        static SYSTEM: LazyTls = OnceLock::new();
        match &self.extra_roots {
            Some(roots) => roots.tls.get_or_init(|| tls_config(roots.certificates.clone())).clone(),
            None => SYSTEM.get_or_init(|| tls_config(Vec::new())).clone(),
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").finish_non_exhaustive()
    }
}

pub(crate) fn is_loopback(target: &Uri) -> bool {
    let host = target.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the workspace's one crypto library"
)]
pub(crate) fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn tls_config(
    extra_roots: Vec<CertificateDer<'static>>,
) -> Result<Arc<ClientConfig>, rustls::Error> {
    let crypto = Arc::new(crypto());
    let verifier = Verifier::new_with_extra_roots(extra_roots, Arc::clone(&crypto))?;
    let builder =
        ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    // "Dangerous" only in that the verifier is not rustls's own: it is the platform's.
    Ok(Arc::new(
        builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth(),
    ))
}

impl Proxy {
    /// Opens a tunnel to the host and port of `target`.
    pub async fn tunnel(&self, target: &Uri) -> Result<TcpStream, ModelError> {
        if self.uri.scheme() != Some(&Scheme::HTTP) {
            let message =
                format!("the proxy {} is not supported: only http:// proxies are", self.uri);
            return Err(ModelError::new(ErrorClass::InvalidRequest, message));
        }
        let mut tunnel = Tunnel::new(self.uri.clone(), tcp_connector());
        if let Some(authorization) = &self.authorization {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        let default_port = if target.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 };
        let address = format!(
            "{}:{}",
            target.host().unwrap_or_default(),
            target.port_u16().unwrap_or(default_port)
        );
        let failed = |error: &(dyn Error + 'static)| {
            ModelError::new(
                ErrorClass::Connection,
                format!("the proxy {}: {}", self.uri, causes(error)),
            )
        };
        let stream =
            tunnel.call(address.parse().map_err(|e| failed(&e))?).await.map_err(|e| failed(&e))?;
        Ok(stream.into_inner())
    }
}

/// An HTTP/1.1 client that reuses connections, and neither follows redirects nor decompresses.
#[derive(Debug, Clone)]
pub struct HttpClient(Client<Connector, Full<Bytes>>);

impl HttpClient {
    /// Sends `request` and waits for the response's headers. Dropping the future abandons it.
    pub async fn request(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, ModelError> {
        let uri = request.uri().clone();
        self.0.request(request).await.map_err(|error| {
            let cause = error.source().unwrap_or(&error);
            if let Some(ours) = cause.downcast_ref::<ModelError>() {
                return ours.clone();
            }
            let message =
                format!("cannot reach {}: {}", uri.host().unwrap_or_default(), causes(cause));
            let mut failure = ModelError::new(ErrorClass::Connection, message);
            failure.retryable = !is_tls_refusal(cause);
            failure
        })
    }
}

/// Whether TLS itself said no, as for an untrusted certificate, which no retry mends.
fn is_tls_refusal(error: &(dyn Error + 'static)) -> bool {
    match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().is_some_and(|inner| is_tls_refusal(inner)),
        None => error.is::<rustls::Error>(),
    }
}

fn tcp_connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE));
    connector
}

/// Connects, through any proxy, and adds TLS for `https`.
#[derive(Debug, Clone)]
struct Connector(Network);

impl Service<Uri> for Connector {
    type Response = MaybeHttpsStream<Tcp>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let network = self.0.clone();
        let connect = async move {
            if let (Err(error), false) = (network.check(), is_loopback(&target)) {
                return Err(ModelError::new(ErrorClass::InvalidRequest, error.to_string()).into());
            }
            let mut dialer = Dialer(network.proxy_for(&target));
            if target.scheme() == Some(&Scheme::HTTPS) {
                HttpsConnector::from((dialer, network.tls()?)).call(target).await
            } else {
                dialer.call(target).await.map(MaybeHttpsStream::Http)
            }
        };
        Box::pin(async {
            tokio::time::timeout(CONNECT_TIMEOUT, connect)
                .await
                .map_err(|_| "timed out connecting")?
        })
    }
}

#[derive(Clone)]
struct Dialer(Option<Proxy>);

impl Service<Uri> for Dialer {
    type Response = Tcp;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Tcp, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let proxy = self.0.clone();
        Box::pin(async move {
            Ok(match proxy {
                Some(proxy) => TokioIo::new(proxy.tunnel(&target).await?),
                None => tcp_connector().call(target).await?,
            })
        })
    }
}
