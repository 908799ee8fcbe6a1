//! Ports on the session's loopback that the supervisor serves.

use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;

use crate::Error;

/// A TCP port on the session's loopback, and the socket on which its connections reach the supervisor.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listener {
    /// What the session dials.
    pub address: SocketAddr,
    /// What the supervisor accepts on. It is already listening, in non-blocking mode.
    pub socket: Socket,
}

/// A listening socket.
#[derive(Debug)]
pub enum Socket {
    /// The port itself.
    Tcp(TcpListener),
    /// The far end of a relay, for a placement whose network the supervisor cannot join.
    Unix(UnixListener),
}

impl Listener {
    pub(crate) fn tcp(socket: std::io::Result<TcpListener>) -> Result<Self, Error> {
        let listener = socket.and_then(|socket| {
            socket.set_nonblocking(true)?;
            Ok(Self { address: socket.local_addr()?, socket: Socket::Tcp(socket) })
        });
        listener.map_err(|cause| Error::setup("listen on loopback", cause))
    }
}
