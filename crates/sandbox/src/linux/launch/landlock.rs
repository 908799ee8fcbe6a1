//! Landlock. In namespaces it is a second wall, and adds what mounts cannot hold: sockets, pipes and devices in
//! read-only mounts, files reached through a descriptor, and tracing or signalling processes outside.
//!
//! There the rules are added in the child, where the mounts are, so this uses the system calls and no library that allocates.

use std::os::fd::BorrowedFd;
use std::sync::LazyLock;

use rustix::fs::{self, FileType, OFlags};
use rustix::io;

use super::landlock_calls::{Handled, RESOLVE_UNIX, Rules};
use crate::Abilities;

const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICES: u64 = 1 << 6 | 1 << 11;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEV: u64 = 1 << 15;
/// The rights that mean something for a single file.
const ON_FILES: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX;
const CONNECT_TCP: u64 = 1 << 1;
const SCOPE_SIGNAL: u64 = 1 << 1;
const ASK_VERSION: u32 = 1;

/// The version of the kernel's interface, or 0, and no more than the host's setting allows.
pub(crate) fn version() -> u32 {
    static CAP: LazyLock<Option<u32>> =
        LazyLock::new(|| std::env::var(Abilities::MAX_LANDLOCK_VARIABLE).ok()?.parse().ok());
    // SAFETY: asking for the version takes no pointer.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    version.try_into().unwrap_or(0).min(CAP.unwrap_or(u32::MAX))
}

pub(crate) struct Ruleset(Rules);

impl Ruleset {
    pub(crate) fn new() -> io::Result<Self> {
        Self::handling(0)
    }

    /// Also lets the process make no TCP connection by itself.
    pub(crate) fn offline() -> io::Result<Self> {
        Self::handling(CONNECT_TCP)
    }

    fn handling(network: u64) -> io::Result<Self> {
        let version = version();
        let rights = match version {
            ..=2 => 14,
            3..=4 => 15,
            5..=8 => 16,
            9.. => 17,
        };
        let scoped = if version >= 6 { SCOPE_SIGNAL } else { 0 };
        Rules::new(Handled { files: (1 << rights) - 1, network, scoped }).map(Self).map_err(errno)
    }

    pub(crate) fn scopes_signals(&self) -> bool {
        self.0.handled.scoped & SCOPE_SIGNAL != 0
    }

    pub(crate) fn allow_reading(&self, path: BorrowedFd<'_>) -> io::Result<()> {
        self.allow(path, EXECUTE | READ_FILE | if is_directory(path)? { READ_DIR } else { 0 })
    }

    pub(crate) fn allow_listing(&self, directory: BorrowedFd<'_>) -> io::Result<()> {
        self.allow(directory, READ_DIR)
    }

    pub(crate) fn allow_writing(&self, path: BorrowedFd<'_>) -> io::Result<()> {
        self.allow(path, if is_directory(path)? { !MAKE_DEVICES } else { ON_FILES })
    }

    /// Lets `/dev/stdout` and its kin be opened, in the direction in which the stream is open already.
    pub(crate) fn allow_reopening(&self, stream: BorrowedFd<'_>) {
        let (Ok(flags), Ok(found)) = (fs::fcntl_getfl(stream), fs::fstat(stream)) else { return };
        if FileType::from_raw_mode(found.st_mode).is_dir() || flags.contains(OFlags::PATH) {
            return;
        }
        let rights = match flags & OFlags::RWMODE {
            OFlags::RDONLY => READ_FILE,
            OFlags::WRONLY => WRITE_FILE | TRUNCATE,
            _ => READ_FILE | WRITE_FILE | TRUNCATE,
        };
        // Pipes and sockets take no rule, and need none.
        let _ = self.allow(stream, rights | IOCTL_DEV);
    }

    fn allow(&self, path: BorrowedFd<'_>, rights: u64) -> io::Result<()> {
        self.0.allow(path, rights).map_err(errno)
    }

    pub(crate) fn enforce(&self) -> io::Result<()> {
        self.0.enforce().map_err(errno)
    }
}

fn errno(error: std::io::Error) -> io::Errno {
    io::Errno::from_io_error(&error).unwrap_or(io::Errno::IO)
}

fn is_directory(path: BorrowedFd<'_>) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(fs::fstat(path)?.st_mode).is_dir())
}
