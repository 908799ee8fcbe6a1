//! The thread that answers the calls which the filter holds up.
//!
//! A session can change its memory and descriptors while it waits. So wherever the answer depends on either, the
//! broker takes its own copy, judges that, and makes the call itself. It has no capabilities when it does.

mod call;
pub(super) mod metadata;
pub(super) mod processes;
mod sockets;

use std::collections::HashSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{self, Errno};
use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};

use self::call::{Call, Reply};
use crate::linux::launch::drop_privileges;

/// How many of a sandbox's connections may be waiting for a full queue, each on a thread of ours.
const MOST_WAITING: usize = 256;

/// What the commands of one sandbox may reach.
#[derive(Debug)]
pub(super) struct Bounds {
    writable: Vec<PathBuf>,
    /// The supervisor's listeners and the granted ports, on the host's loopback.
    ports: Vec<u16>,
    /// The inodes of the TCP sockets on which the session listens.
    listeners: Mutex<HashSet<u64>>,
    waiting: AtomicUsize,
}

impl Bounds {
    pub(super) fn new(writable: Vec<PathBuf>, ports: Vec<u16>) -> Self {
        Self { writable, ports, listeners: Mutex::default(), waiting: AtomicUsize::new(0) }
    }

    /// A path that leads to exactly this file, if it is one that the session may write.
    fn path_if_writable(&self, file: &OwnedFd) -> Option<String> {
        let pinned = format!("/proc/self/fd/{}", file.as_raw_fd());
        let real = fs::read_link(&pinned).ok()?;
        self.writable.iter().any(|root| real.starts_with(root)).then_some(pinned)
    }
}

/// Serves `listener` until the last process under its filter has gone. If the thread ends sooner, their calls fail.
pub(super) fn start(listener: OwnedFd, keeper: Pid, bounds: Arc<Bounds>) -> std::io::Result<()> {
    let listener = Arc::new(listener);
    let serve = move || -> io::Result<()> {
        drop_privileges()?;
        loop {
            let mut polled = [PollFd::new(&listener, PollFlags::IN)];
            io::retry_on_intr(|| poll(&mut polled, None))?;
            if !polled[0].revents().contains(PollFlags::IN) {
                return Ok(());
            }
            match Call::receive(&listener) {
                Ok(call) => answer(call, keeper, &bounds),
                // The caller was interrupted first, or we were.
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(errno) => return Err(errno),
            }
        }
    };
    thread::Builder::new().name("sandbox-broker".into()).spawn(serve).map(drop)
}

fn answer(call: Call, keeper: Pid, bounds: &Arc<Bounds>) {
    let reply = match call.number() {
        libc::SYS_connect => match sockets::Connection::judge(&call, bounds) {
            Ok(connection) if connection.may_block() => return aside(call, connection, bounds),
            judged => judged.and_then(sockets::Connection::make),
        },
        libc::SYS_listen => sockets::listen(&call, bounds),
        libc::SYS_ioctl => open_terminal(&call),
        number if processes::judges(number) => processes::answer(&call, keeper),
        _ => metadata::change(&call, bounds),
    };
    call.reply(reply);
}

/// Connects on another thread, since the process that would accept may itself be waiting for the broker.
fn aside(call: Call, connection: sockets::Connection, bounds: &Arc<Bounds>) {
    let (theirs, shared) = (call.clone(), Arc::clone(bounds));
    let connect = move || {
        theirs.reply(connection.make());
        shared.waiting.fetch_sub(1, Ordering::Relaxed);
    };
    let has_room = bounds.waiting.fetch_add(1, Ordering::Relaxed) < MOST_WAITING;
    if !has_room || thread::Builder::new().name("sandbox-connect".into()).spawn(connect).is_err() {
        bounds.waiting.fetch_sub(1, Ordering::Relaxed);
        call.reply(Err(Errno::AGAIN));
    }
}

/// The far end of a terminal whose near end the session holds. A rule for `/dev/pts` would open all the user's.
fn open_terminal(call: &Call) -> io::Result<Reply> {
    let asked = OpenptFlags::from_bits_truncate(call.argument(2) as u32);
    let flags = asked | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let file = pty::ioctl_tiocgptpeer(call.descriptor(call.integer(0))?, flags)?;
    Ok(Reply::Descriptor { file, close_on_exec: asked.contains(OpenptFlags::CLOEXEC) })
}
