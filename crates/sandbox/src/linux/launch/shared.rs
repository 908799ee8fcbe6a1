//! The user and network namespaces that all commands of a sandbox share.

use std::ffi::CStr;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use agentcore_procs::SpawnError;
use agentcore_procs::linux::{Context, Step, checked, on_spawner, run_in_child};
use rustix::fs::{Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::mounts;

#[derive(Debug)]
pub(crate) struct Shared {
    user: OwnedFd,
    network: OwnedFd,
}

impl Shared {
    /// Makes the namespaces, with a listener on each of `ports`.
    pub(crate) async fn create(ports: Vec<u16>) -> Result<(Self, Vec<TcpListener>), SpawnError> {
        on_spawner(move || {
            super::stranger::prepare();
            let ids = Ids::ours();
            let mut sockets: Vec<Option<OwnedFd>> = ports.iter().map(|_| None).collect();
            let mut shared = Err(Errno::SRCH);
            // The child shares our descriptor table, so what it opens is ours.
            let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNET | libc::CLONE_FILES;
            // SAFETY: this is the spawner, and the body makes only system calls.
            unsafe {
                run_in_child(flags, &mut || {
                    ids.map()?;
                    raise_loopback().doing("raise the loopback interface")?;
                    for (port, socket) in ports.iter().zip(&mut sockets) {
                        *socket = Some(listen(*port).doing("listen on the session's loopback")?);
                    }
                    shared = Self::current();
                    Ok(())
                })
            }?;
            let listeners = sockets.into_iter().flatten().map(TcpListener::from).collect();
            Ok((shared.doing("hold the namespaces")?, listeners))
        })
        .await
    }

    fn current() -> io::Result<Self> {
        Ok(Self { user: open(c"/proc/self/ns/user")?, network: open(c"/proc/self/ns/net")? })
    }

    pub(super) fn join(&self) -> Step<'static> {
        move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))
            .doing("join the user namespace")?;
        move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network))
            .doing("join the network namespace")
    }
}

fn open(path: &CStr) -> io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

/// A user namespace whose only id is one that owns no file. Call it on the spawner.
pub(super) fn namespace_without_root() -> Step<'static, OwnedFd> {
    let ids = Ids::ours_as(|_| u32::MAX - 1);
    let mut namespace = Err(Errno::SRCH);
    // SAFETY: this is the spawner, and the body makes only system calls.
    unsafe {
        run_in_child(libc::CLONE_NEWUSER | libc::CLONE_FILES, &mut || {
            namespace = open(c"/proc/self/ns/user");
            ids.map()
        })
    }?;
    namespace.doing("hold the namespace")
}

/// Tries the steps that hosts forbid. Some let the namespaces be made, and then refuse a mount in them.
pub(crate) async fn try_namespaces() -> Result<(), SpawnError> {
    on_spawner(|| {
        let ids = Ids::ours();
        let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID;
        // SAFETY: this is the spawner, and the body makes only system calls.
        Ok(unsafe { run_in_child(flags, &mut || ids.map().and_then(|()| mounts::try_proc())) }?)
    })
    .await
}

/// Maps that give our user and group, and no other, an id inside.
struct Ids {
    user: String,
    group: String,
}

impl Ids {
    fn ours() -> Self {
        Self::ours_as(|id| id)
    }

    fn ours_as(inside: fn(u32) -> u32) -> Self {
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Self { user: format!("{} {uid} 1", inside(uid)), group: format!("{} {gid} 1", inside(gid)) }
    }

    fn map(&self) -> Step<'static> {
        let write = |path: &'static CStr, text: &str| {
            rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
                .and_then(|file| io::write(file, text.as_bytes()))
                .doing_to("write", path)
        };
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/gid_map", &self.group)?;
        write(c"/proc/self/uid_map", &self.user).map(drop)
    }
}

fn tcp_socket() -> io::Result<OwnedFd> {
    net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}

fn raise_loopback() -> io::Result<()> {
    let socket = tcp_socket()?;
    // SAFETY: all zeroes is a valid request, and it is what this ioctl takes.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

fn listen(port: u16) -> io::Result<OwnedFd> {
    let socket = tcp_socket()?;
    net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))?;
    net::listen(&socket, libc::SOMAXCONN)?;
    Ok(socket)
}
