//! Children that share our memory.

use std::ffi::{CStr, c_int, c_void};
use std::{io, ptr};

use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use rustix::process::{Pid, WaitOptions};

use crate::SpawnError;

/// The result of work in a child.
pub type Step<'a, T = ()> = Result<T, Failure<'a>>;

/// A failed system call, described without allocating.
#[derive(Debug, Clone, Copy)]
pub struct Failure<'a> {
    action: &'static str,
    subject: &'a CStr,
    errno: Errno,
}

pub(super) const EXECUTE: &str = "run";

impl From<Failure<'_>> for SpawnError {
    fn from(Failure { action, subject, errno }: Failure<'_>) -> Self {
        let subject = subject.to_string_lossy();
        match action {
            EXECUTE => Self::Program { program: subject.into_owned(), cause: errno.into() },
            _ if subject.is_empty() => Self::setup(action, errno),
            _ => Self::setup(&format!("{action} {subject:?}"), errno),
        }
    }
}

/// Says what a system call was for. An action completes the words "cannot …".
pub trait Context<T>: Sized {
    /// Names the action and what it was done to.
    fn doing_to<'a>(self, action: &'static str, subject: &'a CStr) -> Step<'a, T>;

    /// Names the action.
    fn doing(self, action: &'static str) -> Step<'static, T> {
        self.doing_to(action, c"")
    }
}

impl<T> Context<T> for Result<T, Errno> {
    fn doing_to<'a>(self, action: &'static str, subject: &'a CStr) -> Step<'a, T> {
        self.map_err(|errno| Failure { action, subject, errno })
    }
}

/// Turns what a C function returned into a result.
pub fn checked<T: Default + PartialOrd>(returned: T) -> Result<T, Errno> {
    if returned < T::default() { Err(last_errno()) } else { Ok(returned) }
}

pub(super) fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

/// A child's stack, with a guard below it.
#[derive(Debug)]
pub(super) struct Stack(*mut c_void);

// SAFETY: it owns its mapping, and gives no access to it through a reference.
unsafe impl Send for Stack {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stack {}

impl Stack {
    const SIZE: usize = 256 * 1024;
    /// A whole number of pages on every architecture.
    const GUARD: usize = 64 * 1024;

    pub(super) fn new() -> Result<Self, Errno> {
        let (protection, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::STACK);
        // SAFETY: the mapping is new, so nothing refers to it.
        unsafe {
            let stack = Self(mm::mmap_anonymous(ptr::null_mut(), Self::SIZE, protection, flags)?);
            mm::mprotect(stack.0, Self::GUARD, MprotectFlags::empty())?;
            Ok(stack)
        }
    }

    /// Starts a child that runs `entry(argument)` here, in our memory.
    ///
    /// # Safety
    /// The stack and the argument must outlive the child's use of them, and `entry` must keep to the module's rules.
    pub(super) unsafe fn start(
        &self,
        entry: extern "C" fn(*mut c_void) -> c_int,
        flags: c_int,
        argument: *mut c_void,
    ) -> Result<Pid, Errno> {
        let flags = flags | libc::CLONE_VM | libc::SIGCHLD;
        // SAFETY: the pointer is the mapping's end, and the caller vouches for the rest.
        let pid = unsafe { libc::clone(entry, self.0.byte_add(Self::SIZE), flags, argument) };
        Pid::from_raw(checked(pid)?).ok_or(Errno::SRCH)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: whoever started a child here kept the stack until that child was done with it.
        let _ = unsafe { mm::munmap(self.0, Self::SIZE) };
    }
}

/// Runs `body` in a new child, and goes on once that has exited or executed a program.
/// Sets `pid` if there is a child to reap, which there may be after a failure too.
///
/// # Safety
/// As for [`run_in_child`].
pub(super) unsafe fn vfork<'a>(
    flags: c_int,
    pid: &mut Option<Pid>,
    body: &mut dyn FnMut() -> Step<'a>,
) -> Step<'a> {
    struct Call<'a, 'b> {
        body: &'b mut dyn FnMut() -> Step<'a>,
        result: Step<'a>,
    }
    extern "C" fn entry(call: *mut c_void) -> c_int {
        // SAFETY: this is the `Call` below, whose owner is suspended.
        let call = unsafe { &mut *call.cast::<Call<'_, '_>>() };
        call.result = (call.body)();
        127
    }
    let stack = Stack::new().doing("make a stack")?;
    let mut call = Call { body, result: Ok(()) };
    // SAFETY: CLONE_VFORK suspends this thread until the child is done with the stack and the call.
    let started = unsafe { stack.start(entry, flags | libc::CLONE_VFORK, (&raw mut call).cast()) };
    let action = if flags & libc::CLONE_NEWUSER == 0 {
        "start a process"
    } else {
        "create a user namespace"
    };
    *pid = Some(started.doing(action)?);
    call.result
}

/// Runs `body` to its end in a short-lived child, made with the further `clone` flags.
///
/// # Safety
/// Call it within [`on_spawner`](super::on_spawner). `body` must not allocate, lock or panic.
pub unsafe fn run_in_child<'a>(flags: c_int, body: &mut dyn FnMut() -> Step<'a>) -> Step<'a> {
    let (mut pid, mut finished) = (None, false);
    // SAFETY: the caller vouches for `body`.
    let result = unsafe {
        vfork(flags, &mut pid, &mut || {
            body()?;
            finished = true;
            Ok(())
        })
    };
    pid.into_iter().for_each(reap);
    result?;
    if finished { Ok(()) } else { Err(Errno::INTR).doing("finish setting up") }
}

/// Waits for a child whose status is of no interest.
pub(super) fn reap(pid: Pid) {
    let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty()));
}
