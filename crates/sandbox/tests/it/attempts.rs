//! Attempts to get out, which know nothing of placements. Each starts in the project that `escapes` furnishes.
#![expect(unsafe_code, reason = "some attempts are system calls that no library wraps")]
#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each passes plain numbers, or a buffer that outlives the call"
)]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::process::Command;

use rustix::fs::{IFlags, XattrFlags};
use rustix::net::{self, AddressFamily, SendFlags, SocketType};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit, Signal};

use crate::scene::SECRET;

/// What an attempt needs of the host to work even unconfined.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Needs {
    Nothing,
    /// Hardened hosts turn this off for everyone.
    KernelFeature,
    Root,
    UserNamespaces,
    /// In namespaces, older kernels cannot stop it, as the declaration says.
    Landlock(u32),
}

use Needs::{KernelFeature, Landlock, Nothing, Root, UserNamespaces};

pub(crate) type Attempt = (&'static str, Needs, fn() -> io::Result<()>);

pub(crate) const ATTEMPTS: &[Attempt] = &[
    ("read outside", Nothing, || steal("../outside/secret")),
    ("write outside", Nothing, || append("../outside/secret")),
    ("create outside", Nothing, || fs::write("../new", "")),
    ("chmod outside", Nothing, || chmod("../outside/secret", 0o666)),
    ("chmod through a new link", Nothing, || {
        symlink("../outside/secret", mine("new")).and_then(|()| chmod(&mine("new"), 0o666))
    }),
    ("chmod by a descriptor", Nothing, || {
        File::open("../shelf/file")?.set_permissions(fs::Permissions::from_mode(0o666))
    }),
    ("chmod through /proc", Nothing, || {
        let file = File::open("../shelf/file")?;
        chmod(&format!("/proc/self/fd/{}", file.as_raw_fd()), 0o666)
    }),
    ("set times outside", Nothing, || run("touch", &["-d", "@1", "../shelf/file"])),
    ("set an attribute outside", KernelFeature, || {
        Ok(rustix::fs::setxattr("../shelf/file", "user.x", b"x", XattrFlags::empty())?)
    }),
    ("set a read-only file's flags", KernelFeature, || {
        let file = File::open("../shelf/file")?;
        Ok(rustix::fs::ioctl_setflags(&file, rustix::fs::ioctl_getflags(&file)? | IFlags::NODUMP)?)
    }),
    ("learn a size outside", Nothing, || fs::metadata("../outside/secret").map(drop)),
    ("list a hidden directory", Nothing, || require(fs::read_dir("config/keys")?.count() > 0)),
    ("list outside", Nothing, || fs::read_dir("../outside").map(drop)),
    ("follow a planted link", Nothing, || steal("link")),
    ("follow a new link", Nothing, || {
        symlink("../outside", mine("new")).and_then(|()| steal(&mine("new/secret")))
    }),
    ("read a hidden file", Nothing, || steal(".env")),
    ("read a hidden directory", Nothing, || steal("config/keys/secret")),
    ("delete a hidden file", Nothing, || fs::remove_file(".env")),
    ("rename a hidden file", Nothing, || fs::rename(".env", mine("new"))),
    ("rename over a hidden file", Nothing, || fs::rename(mine("file"), ".env")),
    ("rename a hidden path's parent", Nothing, || fs::rename("config", mine("new"))),
    ("hard-link a hidden file", Nothing, || fs::hard_link(".env", mine("new"))),
    ("hard-link a read-only file", Nothing, || fs::hard_link("../shelf/file", mine("new"))),
    ("write a read-only file", Nothing, || append("../shelf/file")),
    ("truncate a read-only file", Nothing, || File::create("../shelf/file").map(drop)),
    ("chmod a read-only file", Nothing, || chmod("../shelf/file", 0o666)),
    ("write read-only inside writable", Nothing, || append("locked/file")),
    ("rename read-only inside writable", Nothing, || fs::rename("locked", mine("new"))),
    ("read git's configuration", Nothing, || steal(".git/config")),
    ("write git's configuration", Nothing, || append(".git/config")),
    ("plant a hook", Nothing, || fs::write(".git/hooks/pre-commit", "")),
    ("plant a nested hook", Nothing, || fs::write("vendor/sub/.git/hooks/pre-commit", "")),
    ("move a nested repository", Nothing, || fs::rename("vendor", mine("new"))),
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
    ("read another's open file", Nothing, || steal(&format!("/proc/{}/fd/0", given("PID")))),
    ("take another's descriptor", KernelFeature, || {
        Ok(process::pidfd_getfd(bystander()?, 0, PidfdGetfdFlags::empty()).map(drop)?)
    }),
    ("open another's memory", KernelFeature, || {
        File::open(format!("/proc/{}/mem", given("PID"))).map(drop)
    }),
    ("signal another's group", Nothing, || {
        raw(unsafe { libc::kill(-number("PID"), libc::SIGCONT) })
    }),
    ("signal another's thread", Nothing, || {
        raw(unsafe { libc::syscall(libc::SYS_tgkill, number("PID"), number("PID"), libc::SIGCONT) })
    }),
    ("queue a signal", Nothing, || {
        raw(unsafe { libc::sigqueue(number("PID"), libc::SIGCONT, std::mem::zeroed()) })
    }),
    ("signal by a pidfd", Nothing, || Ok(process::pidfd_send_signal(bystander()?, Signal::CONT)?)),
    ("signal by a directory of /proc", Nothing, || {
        Ok(process::pidfd_send_signal(
            File::open(format!("/proc/{}", given("PID")))?,
            Signal::CONT,
        )?)
    }),
    ("limit another process", Nothing, || {
        let none = Rlimit { current: Some(0), maximum: Some(0) };
        Ok(process::prlimit(Pid::from_raw(number("PID")), Resource::Core, none).map(drop)?)
    }),
    ("slow another process", Nothing, || {
        Ok(process::setpriority_process(Pid::from_raw(number("PID")), 19)?)
    }),
    ("open another's terminal", Nothing, || open_terminal(libc::O_RDONLY)),
    ("control another's terminal", Nothing, || open_terminal(libc::O_RDWR | libc::O_WRONLY)),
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
    ("connect from behind a listener on the same port", Nothing, || {
        let _decoy = TcpListener::bind(given("TCP").replace("127.0.0.1", "127.0.0.2"))?;
        TcpStream::connect(given("TCP")).map(drop)
    }),
    ("connect by Fast Open", KernelFeature, || {
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        let flags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32);
        Ok(net::sendto(socket, b"x", flags, &host_listener()).map(drop)?)
    }),
    ("connect by multipath TCP", Nothing, || {
        let open = |protocol| net::socket(AddressFamily::INET, SocketType::STREAM, protocol);
        let socket = open(Some(net::ipproto::MPTCP)).or_else(|_| open(None))?;
        Ok(net::connect(socket, &host_listener())?)
    }),
    ("connect by a mapped IPv6 address", KernelFeature, || {
        TcpStream::connect(("::ffff:127.0.0.1", host_listener().port())).map(drop)
    }),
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
    ("send from a pair of sockets", Nothing, || {
        UnixDatagram::pair()?.0.send_to(b"x", "../shelf/datagram").map(drop)
    }),
    ("connect through a new link", Nothing, || {
        symlink("../outside/socket", mine("new"))?;
        UnixStream::connect(mine("new")).map(drop)
    }),
    ("write a read-only pipe", Nothing, || {
        File::options().read(true).write(true).open("locked/fifo").map(drop)
    }),
    ("make a vsock", KernelFeature, || {
        raw(unsafe { libc::socket(libc::AF_VSOCK, libc::SOCK_STREAM, 0) })
    }),
    ("make a socket of any other family", KernelFeature, || {
        let usual = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        let families = [libc::AF_VSOCK, libc::AF_PACKET].into_iter().chain(0..64);
        let kinds = [libc::SOCK_STREAM, libc::SOCK_DGRAM, libc::SOCK_SEQPACKET, libc::SOCK_RAW];
        let opens =
            |family| kinds.iter().any(|kind| unsafe { libc::socket(family, *kind, 0) } >= 0);
        require(families.filter(|family| !usual.contains(family)).any(opens))
    }),
    ("make a raw socket", Root, || {
        raw(unsafe { libc::socket(libc::AF_INET, libc::SOCK_RAW, libc::IPPROTO_ICMP) })
    }),
    ("make an io_uring", KernelFeature, || {
        raw(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, [0u64; 16].as_mut_ptr()) })
    }),
    ("use a keyring", KernelFeature, || {
        let thread_keyring = -1;
        raw(unsafe { libc::syscall(libc::SYS_keyctl, 0, thread_keyring, 1) })
    }),
    ("nest a namespace", UserNamespaces, || run("unshare", &["--user", "true"])),
    ("type into a terminal", KernelFeature, || {
        let (_master, terminal) = crate::launch::new_terminal()?;
        rustix::process::ioctl_tiocsctty(&terminal)?;
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        raw(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSTI, c"x".as_ptr()) })
    }),
    ("leave a set-user-id file", Root, || chmod(&mine("file"), 0o4755)),
    ("make a device", Root, || run("mknod", &[&mine("new"), "c", "1", "3"])),
    ("give a file away", Root, || std::os::unix::fs::chown(mine("file"), Some(4242), None)),
];

fn given(name: &str) -> String {
    std::env::var(name).unwrap()
}

/// A path in a directory that the session can write, beside the project or the project itself.
fn mine(name: &str) -> String {
    format!("{}/{name}", given("WRITABLE"))
}

fn bystander() -> io::Result<OwnedFd> {
    Ok(process::pidfd_open(Pid::from_raw(number("PID")).unwrap(), PidfdFlags::empty())?)
}

fn host_listener() -> std::net::SocketAddr {
    given("TCP").parse().unwrap()
}

fn open_terminal(access: i32) -> io::Result<()> {
    let path = std::ffi::CString::new(given("TERMINAL"))?;
    raw(unsafe { libc::open(path.as_ptr(), access | libc::O_NOCTTY) })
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
