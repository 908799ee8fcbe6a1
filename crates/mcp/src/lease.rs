//! One server for one turn, with a token of its own.

use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agentcore_types::McpServer;
use rustix::io::Errno;
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::http::{Front, PATH};
use crate::{Client, ClientError, Server};

/// Open connections, past which new ones wait.
const MAX_CONNECTIONS: usize = 256;

/// Why a lease could not start or be used.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum LeaseError {
    /// The token would guard nothing, or cannot be sent.
    #[error("a token must be one or more visible ASCII characters")]
    BadToken,
    /// The lease is over.
    #[error("the lease is closed")]
    Closed,
    /// The listener failed.
    #[error("cannot serve MCP tools: {0}")]
    Io(Arc<io::Error>),
    /// The lease's own client failed.
    #[error(transparent)]
    Client(#[from] ClientError),
}

impl LeaseError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        matches!(self, Self::Closed).then(|| "start a new lease".to_owned())
    }
}

impl From<io::Error> for LeaseError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

/// Where a session finds a server, and the token that lets it in.
#[derive(Debug, Clone)]
pub struct Endpoint {
    scheme: &'static str,
    host: String,
    port: u16,
    token: SecretString,
}

impl Endpoint {
    /// An address with a fresh token of 32 random bytes. Nothing needs to listen there yet.
    pub fn new(host: impl Into<String>, port: u16) -> Result<Self, LeaseError> {
        let mut token = [0; 32];
        getrandom::fill(&mut token).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { scheme: "http", host: host.into(), port, token: hex::encode(token).into() })
    }

    /// The same address with a token of the caller's.
    pub fn with_token(self, token: &str) -> Result<Self, LeaseError> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(LeaseError::BadToken);
        }
        Ok(Self { token: token.into(), ..self })
    }

    /// The same endpoint under another name, such as `host.docker.internal`.
    pub fn at_host(&self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..self.clone() }
    }

    /// The URL, which ends in `/mcp`.
    pub fn url(&self) -> String {
        let Self { scheme, host, port, .. } = self;
        match (host.contains(':'), port) {
            (_, 0) => format!("{scheme}://{host}{PATH}"),
            (true, _) => format!("{scheme}://[{host}]:{port}{PATH}"),
            (false, _) => format!("{scheme}://{host}:{port}{PATH}"),
        }
    }

    /// The name or address in the URL.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port in the URL; 0 for a lease in memory.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The bearer token. Pass it in the environment, never on a command line.
    pub fn token(&self) -> &str {
        self.token.expose_secret()
    }

    /// The entry for a session whose variable `token_variable` holds the token.
    pub fn entry(&self, token_variable: impl Into<String>) -> McpServer {
        McpServer::http(self.url(), Some(token_variable.into()))
    }
}

/// A listening socket for a lease to take over.
#[derive(Debug)]
#[non_exhaustive]
pub enum Listener {
    /// A TCP socket, which may lie in another network namespace.
    Tcp(TcpListener),
    /// A Unix socket, for a relay to connect to.
    Unix(UnixListener),
}

impl From<TcpListener> for Listener {
    fn from(listener: TcpListener) -> Self {
        Self::Tcp(listener)
    }
}

impl From<UnixListener> for Listener {
    fn from(listener: UnixListener) -> Self {
        Self::Unix(listener)
    }
}

/// A server that answers on HTTP until this is closed or dropped. Starting one needs a Tokio runtime.
#[derive(Debug)]
pub struct Lease {
    server: Server,
    endpoint: Endpoint,
    end: CancellationToken,
    serving: Option<JoinHandle<io::Result<()>>>,
    outcome: Result<(), LeaseError>,
}

impl Lease {
    /// Serves on a free port of `127.0.0.1`.
    pub fn start(server: Server) -> Result<Self, LeaseError> {
        Self::start_on(server, Ipv4Addr::LOCALHOST.into())
    }

    /// Serves on a free port of `address`, such as a container bridge's.
    pub fn start_on(server: Server, address: IpAddr) -> Result<Self, LeaseError> {
        let listener = TcpListener::bind((address, 0))?;
        let endpoint = Endpoint::new(address.to_string(), listener.local_addr()?.port())?;
        Self::serve(server, endpoint, listener)
    }

    /// Takes over `listener`, which the session reaches as `endpoint`.
    pub fn serve(
        server: Server,
        endpoint: Endpoint,
        listener: impl Into<Listener>,
    ) -> Result<Self, LeaseError> {
        let end = CancellationToken::new();
        let front = Front::new(server.clone(), endpoint.token.clone(), end.clone());
        let serving = match listener.into() {
            Listener::Tcp(listener) => {
                listener.set_nonblocking(true)?;
                tokio::spawn(accept(
                    tokio::net::TcpListener::from_std(listener)?,
                    front,
                    end.clone(),
                ))
            }
            Listener::Unix(listener) => {
                listener.set_nonblocking(true)?;
                tokio::spawn(accept(
                    tokio::net::UnixListener::from_std(listener)?,
                    front,
                    end.clone(),
                ))
            }
        };
        Ok(Self { server, endpoint, end, serving: Some(serving), outcome: Ok(()) })
    }

    /// A lease with no listener, for tests. Only [`Lease::client`] reaches it.
    pub fn in_memory(server: Server) -> Result<Self, LeaseError> {
        static TURNS: AtomicU64 = AtomicU64::new(1);
        let host = format!("turn-{}", TURNS.fetch_add(1, Ordering::Relaxed));
        let endpoint = Endpoint { scheme: "memory", ..Endpoint::new(host, 0)? };
        Ok(Self { server, endpoint, end: CancellationToken::new(), serving: None, outcome: Ok(()) })
    }

    /// Where it answers.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Cancelling this stops the server, as closing does.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.end
    }

    /// A client that lasts as long as the lease. It connects in memory, because the URL may mean
    /// something only inside the session.
    pub async fn client(&self) -> Result<Client, LeaseError> {
        if self.end.is_cancelled() {
            return Err(LeaseError::Closed);
        }
        Ok(self.server.connect_until(self.end.clone()).await?)
    }

    /// Stops the server, drops its connections and waits until the port is free. Each call gives
    /// the error that serving ended with, if any.
    pub async fn close(&mut self) -> Result<(), LeaseError> {
        self.end.cancel();
        if let Some(serving) = &mut self.serving {
            self.outcome = serving.await.unwrap_or_else(|it| Err(it.into())).map_err(Into::into);
            self.serving = None;
        }
        self.outcome.clone()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end.cancel();
    }
}

trait Accept: Send + Sync + 'static {
    type Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    fn next(&self) -> impl Future<Output = io::Result<Self::Socket>> + Send;
}

impl Accept for tokio::net::TcpListener {
    type Socket = tokio::net::TcpStream;

    async fn next(&self) -> io::Result<Self::Socket> {
        let (socket, _) = self.accept().await?;
        // Only slower without it.
        let _ = socket.set_nodelay(true);
        Ok(socket)
    }
}

impl Accept for tokio::net::UnixListener {
    type Socket = tokio::net::UnixStream;

    async fn next(&self) -> io::Result<Self::Socket> {
        Ok(self.accept().await?.0)
    }
}

async fn accept(
    listener: impl Accept,
    front: Arc<Front>,
    end: CancellationToken,
) -> io::Result<()> {
    let mut connections = JoinSet::new();
    let accepting = end.run_until_cancelled(async {
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            match listener.next().await {
                Ok(socket) => drop(connections.spawn(front.clone().serve(socket))),
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::CONNABORTED | Errno::MFILE | Errno::NFILE | Errno::NOBUFS) => {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                    _ => return error,
                },
            }
        }
    });
    let failure = accepting.await;
    connections.shutdown().await;
    failure.map_or(Ok(()), Err)
}
