//! One system call that waits for an answer, and the way to its caller's memory and files.
//!
//! The caller is known by an id, which is its own only while it waits. So each look at it is followed by a check
//! that it still does.

use std::ffi::{CStr, CString, c_long};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use agentcore_procs::linux::checked;
use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use super::processes::status_field;

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// C libraries reach an open file by such a path where a call takes no descriptor.
const DESCRIPTOR_PATHS: [&str; 3] = ["/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"];

#[derive(Clone)]
pub(super) struct Call {
    listener: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
}

pub(super) enum Reply {
    /// The broker has done it, and the call returns 0.
    Done,
    /// The kernel goes on with the call. Only for one that was judged by its registers alone.
    Proceed,
    /// The call returns a new descriptor for this file.
    Descriptor { file: OwnedFd, close_on_exec: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

/// # Safety
/// `T` must be what `request` takes.
unsafe fn control<T>(listener: &OwnedFd, request: libc::Ioctl, value: &mut T) -> io::Result<()> {
    // SAFETY: the caller vouches for the type.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(value)) })
        .map(drop)
}

impl Call {
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> io::Result<Self> {
        // SAFETY: the request takes a notice of all zeroes, which is a valid one.
        unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)?;
            Ok(Self { listener: Arc::clone(listener), notice })
        }
    }

    pub(super) fn reply(&self, reply: io::Result<Reply>) {
        let mut response =
            libc::seccomp_notif_resp { id: self.notice.id, val: 0, error: 0, flags: 0 };
        match reply {
            Ok(Reply::Done) => {}
            Ok(Reply::Proceed) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Reply::Descriptor { file, close_on_exec }) => {
                match self.give(&file, close_on_exec) {
                    Ok(()) => return,
                    Err(errno) => response.error = -errno.raw_os_error(),
                }
            }
            Err(errno) => response.error = -errno.raw_os_error(),
        }
        // SAFETY: the request takes a response. It fails only if the caller has been killed.
        let _ = io::retry_on_intr(|| unsafe {
            control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response)
        });
    }

    fn give(&self, file: &OwnedFd, close_on_exec: bool) -> io::Result<()> {
        let mut gift = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the request takes this type.
        unsafe { control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift) }
    }

    fn still_waits(&self) -> io::Result<()> {
        let mut id = self.notice.id;
        // SAFETY: the request takes an id.
        io::retry_on_intr(|| unsafe {
            control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id)
        })
    }

    pub(super) fn number(&self) -> c_long {
        self.notice.data.nr.into()
    }

    pub(super) fn argument(&self, position: usize) -> u64 {
        self.notice.data.args[position]
    }

    /// An argument that the kernel takes as an `int`.
    pub(super) fn integer(&self, position: usize) -> i32 {
        self.argument(position) as i32
    }

    pub(super) fn thread(&self) -> io::Result<Pid> {
        Pid::from_raw(self.notice.pid as i32).ok_or(Errno::SRCH)
    }

    pub(super) fn process(&self) -> io::Result<Pid> {
        status_field(self.thread()?, "Tgid:").ok_or(Errno::SRCH)
    }

    fn open_own(&self, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let path = format!("/proc/{}/{name}", self.notice.pid);
        let opened = fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?;
        self.still_waits().map(|()| opened)
    }

    /// Up to `length` bytes from where an argument points.
    fn read(&self, position: usize, length: usize) -> io::Result<Vec<u8>> {
        let (memory, mut bytes) = (self.open_own("mem", OFlags::RDONLY)?, vec![0; length]);
        let read = io::pread(memory, &mut bytes[..], self.argument(position));
        bytes.truncate(read.map_err(|_| Errno::FAULT)?);
        Ok(bytes)
    }

    pub(super) fn bytes(&self, position: usize, length: usize) -> io::Result<Vec<u8>> {
        Some(self.read(position, length)?).filter(|read| read.len() == length).ok_or(Errno::FAULT)
    }

    pub(super) fn text(&self, position: usize) -> io::Result<CString> {
        let bytes = self.read(position, PATH_MAX)?;
        CStr::from_bytes_until_nul(&bytes).map(Into::into).map_err(|_| Errno::NAMETOOLONG)
    }

    /// Our own descriptor for one of the caller's open files.
    pub(super) fn descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        let open = |pid| process::pidfd_open(pid, PidfdFlags::empty());
        // Only a process's first thread has a pidfd on every kernel.
        let caller = open(self.thread()?).or_else(|_| open(self.process()?))?;
        self.still_waits()?;
        process::pidfd_getfd(caller, number, PidfdGetfdFlags::empty())
    }

    /// The file behind a descriptor, or the working directory.
    pub(super) fn start(&self, directory: i32) -> io::Result<OwnedFd> {
        match directory {
            libc::AT_FDCWD => self.open_own("cwd", OFlags::PATH),
            number => self.descriptor(number),
        }
    }

    /// The file that `path` names for the caller. The links of `/proc` are not followed: they would be ours, or
    /// lead into another mount namespace, where a path means something else.
    pub(super) fn find(&self, directory: i32, path: &CStr, last: LastLink) -> io::Result<OwnedFd> {
        let descriptor = |prefix: &&str| path.to_str().ok()?.strip_prefix(*prefix)?.parse().ok();
        if let (Some(number), LastLink::Follow) =
            (DESCRIPTOR_PATHS.iter().find_map(descriptor), last)
        {
            return self.descriptor(number);
        }
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, last == LastLink::Keep);
        let (mode, resolve) = (Mode::empty(), ResolveFlags::NO_MAGICLINKS);
        match path.to_bytes().starts_with(b"/") {
            true => fs::openat2(CWD, path, flags, mode, resolve),
            false => fs::openat2(self.start(directory)?, path, flags, mode, resolve),
        }
    }
}
