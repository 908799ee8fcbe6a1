//! Connecting and listening, on a network that the session shares with the host.
//!
//! It may reach the supervisor's ports, the granted ones and its own listeners, all on loopback, and the
//! Unix sockets in paths that it can write.

use std::collections::HashSet;
use std::ffi::CString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::PoisonError;

use agentcore_procs::linux::checked;
use rustix::fs::{self, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, AddressFamily, SocketAddrAny, SocketAddrUnix, sockopt};

use super::Bounds;
use super::call::{Call, LastLink, Reply};

/// The index of the loopback interface, in every network namespace.
const LOOPBACK: i32 = 1;
const LISTENING: &str = "0A";

/// A connection that has been allowed, and is yet to be made.
pub(super) struct Connection {
    socket: OwnedFd,
    peer: SocketAddrAny,
    /// The file of a Unix socket, through whose descriptor `peer` leads.
    _file: Option<OwnedFd>,
}

impl Connection {
    pub(super) fn judge(call: &Call, bounds: &Bounds) -> io::Result<Self> {
        let socket = call.descriptor(call.integer(0))?;
        let length = usize::try_from(call.integer(2)).ok();
        let length = length.filter(|length| *length <= size_of::<libc::sockaddr_storage>());
        let address = call.bytes(1, length.ok_or(Errno::INVAL)?)?;
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let family = AddressFamily::from_raw(u16::from_ne_bytes(*family));

        if family == AddressFamily::UNIX {
            // An abstract name, which starts with a NUL, is the whole host's.
            let path = rest.split(|byte| *byte == 0).next().filter(|path| !path.is_empty());
            let path = path.and_then(|path| CString::new(path).ok()).ok_or(Errno::CONNREFUSED)?;
            let file = call.find(libc::AT_FDCWD, &path, LastLink::Follow)?;
            let peer = SocketAddrUnix::new(bounds.path_if_writable(&file).ok_or(Errno::ACCESS)?)?;
            return Ok(Self { socket, peer: peer.into(), _file: Some(file) });
        }
        let peer = internet_address(family, rest).ok_or(Errno::AFNOSUPPORT)?;
        match reach(peer.ip()) {
            Reach::Elsewhere => return Err(Errno::NETUNREACH),
            Reach::Localhost if bounds.ports.contains(&peer.port()) => {}
            _ => {
                let listeners = listeners_on(peer.port())?;
                if listeners.is_empty() || !are_own(&listeners, bounds) {
                    return Err(Errno::CONNREFUSED);
                }
            }
        }
        keep_on_loopback(&socket)?;
        Ok(Self { socket, peer: peer.into(), _file: None })
    }

    pub(super) fn may_block(&self) -> bool {
        !fs::fcntl_getfl(&self.socket).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK))
    }

    pub(super) fn make(self) -> io::Result<Reply> {
        net::connect(&self.socket, &self.peer).map(|()| Reply::Done)
    }
}

pub(super) fn listen(call: &Call, bounds: &Bounds) -> io::Result<Reply> {
    let (socket, backlog) = (call.descriptor(call.integer(0))?, call.integer(1));
    if sockopt::socket_domain(&socket)? == AddressFamily::UNIX {
        // Landlock judged a path when it was bound. An abstract name could be one that the host's programs dial.
        SocketAddrUnix::try_from(net::getsockname(&socket)?)?.path().ok_or(Errno::ACCESS)?;
        return net::listen(&socket, backlog).map(|()| Reply::Done);
    }
    // With `SO_REUSEPORT` it could share a port of the host's, and take its connections.
    let require_own_port = || {
        let port = SocketAddr::try_from(net::getsockname(&socket)?)?.port();
        are_own(&listeners_on(port)?, bounds).then_some(Reply::Done).ok_or(Errno::ADDRINUSE)
    };
    require_own_port()?;
    keep_on_loopback(&socket)?;
    let inode = fs::fstat(&socket)?.st_ino;
    bounds.listeners.lock().unwrap_or_else(PoisonError::into_inner).insert(inode);
    net::listen(&socket, backlog)?;
    // Another thread may have bound it meanwhile.
    require_own_port().inspect_err(|_| _ = net::shutdown(&socket, net::Shutdown::Read))
}

/// Reads what follows the family in a socket address.
fn internet_address(family: AddressFamily, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let ip = match family {
        AddressFamily::INET => IpAddr::from(*rest.first_chunk::<4>()?),
        AddressFamily::INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}

#[derive(Debug, PartialEq, Eq)]
enum Reach {
    /// The addresses at which a port of the host is granted.
    Localhost,
    OtherLoopback,
    Elsewhere,
}

fn reach(ip: IpAddr) -> Reach {
    match ip.to_canonical() {
        IpAddr::V4(Ipv4Addr::LOCALHOST) | IpAddr::V6(Ipv6Addr::LOCALHOST) => Reach::Localhost,
        ip if ip.is_loopback() || ip.is_unspecified() => Reach::OtherLoopback,
        _ => Reach::Elsewhere,
    }
}

/// Ties a socket to the loopback interface, so that a server on `0.0.0.0` is not on the network and no source
/// route leads off the host. Only a capability can undo it.
fn keep_on_loopback(socket: &OwnedFd) -> io::Result<()> {
    let (fd, mut index, mut length) = (socket.as_raw_fd(), 0, size_of::<i32>() as libc::socklen_t);
    let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX);
    // SAFETY: the option is an integer, and both calls get one with its length.
    unsafe {
        checked(libc::getsockopt(fd, level, option, (&raw mut index).cast(), &mut length))?;
        if index != LOOPBACK {
            index = LOOPBACK;
            checked(libc::setsockopt(fd, level, option, (&raw const index).cast(), length))?;
        }
    }
    Ok(())
}

fn are_own(listeners: &HashSet<u64>, bounds: &Bounds) -> bool {
    listeners.is_subset(&bounds.listeners.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The inodes of all TCP sockets that listen on `port`, at any address.
fn listeners_on(port: u16) -> io::Result<HashSet<u64>> {
    let (mut inodes, suffix) = (HashSet::new(), format!(":{port:04X}"));
    for table in ["/proc/self/net/tcp", "/proc/self/net/tcp6"] {
        let lines = match File::open(table) {
            Ok(table) => BufReader::new(table).lines().skip(1),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            Err(_) => return Err(Errno::NOBUFS),
        };
        for line in lines {
            let line = line.map_err(|_| Errno::NOBUFS)?;
            // The kernel lists every listener before any connection.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                break;
            };
            if local.ends_with(&suffix) {
                inodes.insert(inode.parse().map_err(|_| Errno::NOBUFS)?);
            }
        }
    }
    Ok(inodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_in_reach() {
        let cases = [
            (Reach::Localhost, &["127.0.0.1", "::1", "::ffff:127.0.0.1"][..]),
            (Reach::OtherLoopback, &["127.0.0.53", "0.0.0.0", "::"]),
            (Reach::Elsewhere, &["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1", "::127.0.0.1"]),
        ];
        for (expected, addresses) in cases {
            for address in addresses {
                assert_eq!(address.parse().map(reach).as_ref(), Ok(&expected), "{address}");
            }
        }
    }
}
