//! The handle that owns a session's gateway.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use agentcore_types::Usd;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::journal::Journal;
use crate::model::ModelProxy;
use crate::net::HostProxy;
use crate::server::{self, Listener};
use crate::token::Token;
use crate::{Config, Error, Happenings, Snapshot};

/// Open connections from one session. More wait in the listener's backlog, so that a session cannot
/// use up the supervisor's descriptors.
const CONNECTION_LIMIT: usize = 256;

/// One session's way out. Dropping it closes every connection at once.
#[derive(Debug)]
pub struct Gateway(Arc<Shared>);

/// What the gateway's tasks share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) token: Token,
    pub(crate) journal: Arc<Journal>,
    pub(crate) model: Option<Arc<ModelProxy>>,
    pub(crate) hosts: HostProxy,
    pub(crate) connections: Arc<Semaphore>,
    /// Ends the listeners and the session's connections.
    pub(crate) closing: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Shared {
    /// Runs `task` until the gateway closes.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(task));
    }
}

impl Gateway {
    /// Checks the configuration and mints the session token. It starts no task and opens no socket.
    pub fn new(config: Config) -> Result<(Self, Happenings), Error> {
        config.outbound.network.check().map_err(Error::Proxy)?;
        let token = Token::mint().map_err(Error::Random)?;
        let journal = Arc::new(Journal::new(config.upstream.as_ref().map(|_| Usd::ZERO)));
        let closing = CancellationToken::new();
        let model = ModelProxy::new(&config, &token, &journal)?.map(Arc::new);
        let base = model.as_deref().map(ModelProxy::base);
        let hosts = HostProxy::new(config.network, config.outbound, base, Arc::clone(&journal));
        let shared = Shared {
            token,
            model,
            hosts,
            connections: Arc::new(Semaphore::new(CONNECTION_LIMIT)),
            closing,
            tasks: TaskTracker::new(),
            journal,
        };
        let happenings = shared.journal.happenings();
        Ok((Self(Arc::new(shared)), happenings))
    }

    /// What the agent is given as its API key. It works only here, and only until shutdown.
    pub fn token(&self) -> &str {
        self.0.token.as_str()
    }

    /// Serves the model and the host proxy on `listener`. Call it inside a Tokio runtime, once for each listener.
    ///
    /// The session's proxy URL and its model base URL are both `http://ADDRESS`. The base URL may carry
    /// whatever path the agent wants, such as `/v1`: model paths are known by how they end.
    pub fn serve(&self, listener: TcpListener) -> io::Result<()> {
        let own_port = listener.local_addr()?.port();
        server::serve(&self.0, Listener::tcp(listener)?, own_port);
        Ok(())
    }

    /// Like [`Self::serve`], for a session that reaches `listener` through a relay on its own loopback at `relay_port`.
    pub fn serve_unix(&self, listener: UnixListener, relay_port: u16) -> io::Result<()> {
        server::serve(&self.0, Listener::unix(listener)?, relay_port);
        Ok(())
    }

    /// Passes each connection on `listener` to `host_port` on this machine's loopback, as plain TCP.
    pub fn forward(&self, listener: TcpListener, host_port: u16) -> io::Result<()> {
        server::forward(&self.0, Listener::tcp(listener)?, host_port);
        Ok(())
    }

    /// Like [`Self::forward`], for a session that reaches `listener` through a relay.
    pub fn forward_unix(&self, listener: UnixListener, host_port: u16) -> io::Result<()> {
        server::forward(&self.0, Listener::unix(listener)?, host_port);
        Ok(())
    }

    /// Serves on a free port of this machine's loopback, for a session that has no network of its own.
    pub fn serve_loopback(&self) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        self.serve(listener)?;
        Ok(address)
    }

    /// The figures so far. A reply is in them by the time that the agent has its last event.
    pub fn snapshot(&self) -> Snapshot {
        self.0.journal.snapshot()
    }

    /// Closes the session's connections and returns the final figures.
    ///
    /// Replies in flight get `grace` to report their usage, and are then cut and charged an estimate.
    /// With none in flight it does not wait. A recording is saved here; if that fails, a notice says so.
    pub async fn shutdown(self, grace: Duration) -> Snapshot {
        self.0.closing.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        if let Some(model) = &self.0.model {
            model.finish(grace).await;
        }
        self.snapshot()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.0.closing.cancel();
        if let Some(model) = &self.0.model {
            model.cut_off();
        }
        self.0.journal.close();
    }
}
