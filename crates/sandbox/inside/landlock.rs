//! Landlock's system calls. The library and a container's first process are both compiled from this file.
//!
//! Nothing here allocates, so a child can use it before it executes.
#![allow(unsafe_code, reason = "the standard library lacks these calls")]

use std::ffi::c_long;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// The right to reach, by its path, a socket that a process outside made.
pub(crate) const RESOLVE_UNIX: u64 = 1 << 16;

// These numbers are the same on x86-64 and arm64.
const CREATE_RULESET: c_long = 444;
const ADD_RULE: c_long = 445;
const RESTRICT_SELF: c_long = 446;
const RULE_PATH_BENEATH: u32 = 1;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// What a ruleset denies, save where a rule allows it.
#[repr(C)]
pub(crate) struct Handled {
    pub(crate) files: u64,
    pub(crate) network: u64,
    pub(crate) scoped: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    allowed: u64,
    parent: i32,
}

pub(crate) struct Rules {
    fd: OwnedFd,
    pub(crate) handled: Handled,
}

impl Rules {
    pub(crate) fn new(handled: Handled) -> io::Result<Self> {
        // SAFETY: the pointer leads to attributes of the size given, and the new descriptor has no other owner.
        let fd = unsafe {
            let fd = syscall(CREATE_RULESET, &raw const handled, size_of_val(&handled), 0);
            OwnedFd::from_raw_fd(checked(fd)? as i32)
        };
        Ok(Self { fd, handled })
    }

    /// Allows those of `rights` that are handled, at `path` and below it, through mounts too.
    pub(crate) fn allow(&self, path: BorrowedFd<'_>, rights: u64) -> io::Result<()> {
        let rule = PathBeneath { allowed: rights & self.handled.files, parent: path.as_raw_fd() };
        let fd = self.fd.as_raw_fd();
        // SAFETY: the pointer leads to a rule of the type given.
        checked(unsafe { syscall(ADD_RULE, fd, RULE_PATH_BENEATH, &raw const rule, 0) }).map(drop)
    }

    pub(crate) fn enforce(&self) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        checked(unsafe { syscall(RESTRICT_SELF, self.fd.as_raw_fd(), 0) }).map(drop)
    }
}

fn checked(returned: c_long) -> io::Result<c_long> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}
