//! This process's standard streams, as a socket.
//!
//! Tokio's own stdin and stdout block a thread that the runtime waits for when it shuts down, so a
//! client that neither writes nor reads would keep the process alive. These threads are detached.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;

use tokio::sync::oneshot;

use crate::lines::BUFFER_BYTES;

/// The socket, and a signal that all that was written to it before its shutdown has gone out.
pub(super) fn bridge() -> io::Result<(tokio::net::UnixStream, oneshot::Receiver<()>)> {
    let (ours, inward) = UnixStream::pair()?;
    let outward = inward.try_clone()?;
    let (drained, is_drained) = oneshot::channel();
    thread::Builder::new().name("acp-stdin".into()).spawn(move || {
        // A failure and the end of input mean the same here: the client has left.
        let _ = pump(io::stdin(), &inward).and(inward.shutdown(Shutdown::Write));
    })?;
    thread::Builder::new().name("acp-stdout".into()).spawn(move || {
        let _ = pump(&outward, io::stdout()).and(outward.shutdown(Shutdown::Both));
        let _ = drained.send(());
    })?;
    ours.set_nonblocking(true)?;
    Ok((tokio::net::UnixStream::from_std(ours)?, is_drained))
}

/// `io::copy` may splice, which holds a pipe's lock while it waits for input.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count]).and_then(|()| to.flush())?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
