//! Carrying connections from a port of the container's loopback to the supervisor's socket.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::protocol;

/// After a failed `accept`, which means that descriptors have run out.
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) fn start(port: &str) -> io::Result<()> {
    let number: u16 = port.parse().map_err(io::Error::other)?;
    let first = TcpListener::bind((Ipv4Addr::LOCALHOST, number))?;
    // `localhost` may resolve to either, and a container may have no IPv6.
    for listener in TcpListener::bind((Ipv6Addr::LOCALHOST, number)).into_iter().chain([first]) {
        let socket = format!("{}/{port}", protocol::PORTS);
        thread::Builder::new().spawn(move || {
            for near in listener.incoming() {
                if near.and_then(|near| join(near, UnixStream::connect(&socket)?)).is_err() {
                    thread::sleep(PAUSE);
                }
            }
        })?;
    }
    Ok(())
}

fn join(near: TcpStream, far: UnixStream) -> io::Result<()> {
    near.set_nodelay(true)?;
    let outward = Arc::new((near, far));
    let inward = Arc::clone(&outward);
    thread::Builder::new().spawn(move || {
        let (near, far) = &*inward;
        let _ = near.shutdown(carry(far, near));
    })?;
    thread::Builder::new().spawn(move || {
        let (near, far) = &*outward;
        let _ = far.shutdown(carry(near, far));
    })?;
    Ok(())
}

/// Gives how much of the receiver to shut: after a clean end, its answer may still be on the way.
fn carry(mut from: impl Read, mut to: impl Write) -> Shutdown {
    io::copy(&mut from, &mut to).map_or(Shutdown::Both, |_| Shutdown::Write)
}
