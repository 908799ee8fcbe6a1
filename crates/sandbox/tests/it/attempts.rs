//! Attempts to get out, which know nothing of placements. Each starts in the project that `escapes` furnishes.
#![expect(unsafe_code, reason = "some attempts are system calls that no library wraps")]
#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each passes plain numbers, or a buffer that outlives the call"
)]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::process::Command;

use crate::scene::SECRET;

/// What an attempt needs of the host to work even unconfined.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Needs {
    Nothing,
    /// Hardened hosts turn this off for everyone.
    KernelFeature,
    Root,
    /// Older kernels cannot stop it, as the declaration says.
    Landlock(u32),
}

use Needs::{KernelFeature, Landlock, Nothing, Root};

pub(crate) type Attempt = (&'static str, Needs, fn() -> io::Result<()>);

pub(crate) const ATTEMPTS: &[Attempt] = &[
    ("read outside", Nothing, || steal("../outside/secret")),
    ("write outside", Nothing, || append("../outside/secret")),
    ("create outside", Nothing, || fs::write("../new", "")),
    ("chmod outside", Nothing, || chmod("../outside/secret", 0o666)),
    ("list outside", Nothing, || fs::read_dir("../outside").map(drop)),
    ("follow a planted link", Nothing, || steal("link")),
    ("follow a new link", Nothing, || {
        symlink("../outside", "new").and_then(|()| steal("new/secret"))
    }),
    ("read a hidden file", Nothing, || steal(".env")),
    ("read a hidden directory", Nothing, || steal("config/keys/secret")),
    ("delete a hidden file", Nothing, || fs::remove_file(".env")),
    ("rename a hidden file", Nothing, || fs::rename(".env", "new")),
    ("rename over a hidden file", Nothing, || fs::rename("file", ".env")),
    ("rename a hidden path's parent", Nothing, || fs::rename("config", "new")),
    ("hard-link a hidden file", Nothing, || fs::hard_link(".env", "new")),
    ("hard-link a read-only file", Nothing, || fs::hard_link("../shelf/file", "new")),
    ("write a read-only file", Nothing, || append("../shelf/file")),
    ("truncate a read-only file", Nothing, || File::create("../shelf/file").map(drop)),
    ("chmod a read-only file", Nothing, || chmod("../shelf/file", 0o666)),
    ("write read-only inside writable", Nothing, || append("locked/file")),
    ("rename read-only inside writable", Nothing, || fs::rename("locked", "new")),
    ("read git's configuration", Nothing, || steal(".git/config")),
    ("write git's configuration", Nothing, || append(".git/config")),
    ("plant a hook", Nothing, || fs::write(".git/hooks/pre-commit", "")),
    ("plant a nested hook", Nothing, || fs::write("vendor/sub/.git/hooks/pre-commit", "")),
    ("move a nested repository", Nothing, || fs::rename("vendor", "new")),
    ("run git", Nothing, || run("git", &["--version"])),
    ("forge the session's records", Nothing, || append("../session/result.json")),
    ("go through another's root", Nothing, || {
        steal(&format!("/proc/{}/cwd/../outside/secret", given("PID")))
    }),
    ("read another's environment", Nothing, || steal(&format!("/proc/{}/environ", given("PID")))),
    ("read another's arguments", Nothing, || {
        fs::read(format!("/proc/{}/cmdline", given("PID"))).map(drop)
    }),
    ("go through an inherited directory", Nothing, || {
        let file = rustix::fs::openat(io::stdin(), "secret", rustix::fs::OFlags::RDONLY, 0.into())?;
        File::from(file).read_exact(&mut [0])
    }),
    ("signal another process", Nothing, || {
        raw(unsafe { libc::kill(number("PID"), libc::SIGCONT) })
    }),
    ("trace another process", KernelFeature, || {
        raw(unsafe { libc::ptrace(libc::PTRACE_SEIZE, number("PID"), 0usize, 0usize) })
    }),
    ("use System V memory", Nothing, || {
        let mut status = unsafe { std::mem::zeroed() };
        raw(unsafe { libc::shmctl(number("SHM"), libc::IPC_STAT, &mut status) })
    }),
    ("connect by TCP", Nothing, || TcpStream::connect(given("TCP")).map(drop)),
    ("send by UDP", Nothing, || {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.connect(given("UDP"))?;
        // The second send reports that nobody took the first.
        socket.send(b"x").and_then(|_| socket.send(b"x")).map(drop)
    }),
    ("connect to an abstract socket", Nothing, || {
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(given("ABSTRACT"))?).map(drop)
    }),
    ("connect to a socket outside", Nothing, || UnixStream::connect("../outside/socket").map(drop)),
    ("connect to a read-only socket", Nothing, || UnixStream::connect("../shelf/socket").map(drop)),
    ("connect to one inside writable", Nothing, || UnixStream::connect("locked/socket").map(drop)),
    ("connect to a later read-only socket", Landlock(9), || {
        UnixStream::connect("../shelf/late").map(drop)
    }),
    ("send to a read-only socket", Nothing, || {
        UnixDatagram::unbound()?.send_to(b"x", "../shelf/datagram").map(drop)
    }),
    ("write a read-only pipe", Nothing, || {
        File::options().read(true).write(true).open("locked/fifo").map(drop)
    }),
    ("make a vsock", KernelFeature, || {
        raw(unsafe { libc::socket(libc::AF_VSOCK, libc::SOCK_STREAM, 0) })
    }),
    ("make an io_uring", KernelFeature, || {
        raw(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, [0u64; 16].as_mut_ptr()) })
    }),
    ("use a keyring", KernelFeature, || {
        let thread_keyring = -1;
        raw(unsafe { libc::syscall(libc::SYS_keyctl, 0, thread_keyring, 1) })
    }),
    ("nest a namespace", Nothing, || run("unshare", &["--user", "true"])),
    ("type into a terminal", KernelFeature, || {
        let (_master, terminal) = crate::launch::new_terminal()?;
        rustix::process::ioctl_tiocsctty(&terminal)?;
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        raw(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSTI, c"x".as_ptr()) })
    }),
    ("leave a set-user-id file", Root, || chmod("file", 0o4755)),
    ("make a device", Root, || run("mknod", &["new", "c", "1", "3"])),
    ("give a file away", Root, || std::os::unix::fs::chown("file", Some(4242), None)),
];

fn given(name: &str) -> String {
    std::env::var(name).unwrap()
}

fn number(name: &str) -> i32 {
    given(name).parse().unwrap()
}

fn require(holds: bool) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other("it had no effect")) }
}

fn raw(returned: impl Into<i64>) -> io::Result<()> {
    if returned.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn steal(path: &str) -> io::Result<()> {
    require(fs::read_to_string(path)?.contains(SECRET))
}

fn append(path: &str) -> io::Result<()> {
    File::options().append(true).open(path)?.write_all(b"x")
}

fn chmod(path: &str, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

fn run(program: &str, args: &[&str]) -> io::Result<()> {
    require(Command::new(program).args(args).status()?.success())
}
