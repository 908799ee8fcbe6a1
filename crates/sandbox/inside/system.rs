//! The calls that the standard library lacks. This program is compiled without Cargo, and so has no `libc` crate.
#![expect(unsafe_code, reason = "being a container's first process needs raw system calls")]

use std::ffi::{c_int, c_ulong, c_ushort};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use crate::landlock::Rules;

const PR_SET_DUMPABLE: c_int = 4;
const PR_SET_SECCOMP: c_int = 22;
const SECCOMP_MODE_FILTER: c_ulong = 2;
/// `SIGHUP`, `SIGINT`, `SIGQUIT` and `SIGTERM`.
const PASSED_ON: [c_int; 4] = [1, 2, 3, 15];
const SIGTTOU: c_int = 22;
const O_PATH: c_int = 0o1000_0000;
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;

unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
    fn signal(signal: c_int, handler: usize) -> usize;
    fn wait(status: *mut c_int) -> c_int;
    safe fn getpid() -> c_int;
    safe fn kill(process: c_int, signal: c_int) -> c_int;
    safe fn setpgid(process: c_int, group: c_int) -> c_int;
    safe fn setsid() -> c_int;
    safe fn tcsetpgrp(terminal: c_int, group: c_int) -> c_int;
}

static COMMAND: AtomicI32 = AtomicI32::new(0);

fn checked(returned: c_int) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Keeps the command, which is the same user, from tracing this process or reading its memory and descriptors.
pub(crate) fn keep_to_ourselves() -> io::Result<()> {
    // SAFETY: this option takes a number.
    checked(unsafe { prctl(PR_SET_DUMPABLE, 0 as c_ulong) })
}

/// Opens `path` only to name it, which works for a socket or a pipe too.
pub(crate) fn locate(path: &str) -> io::Result<File> {
    File::options().read(true).custom_flags(O_PATH).open(path)
}

/// Makes `command` lead a process group, with the terminal if there is one, and run under `rules` and a seccomp program.
pub(crate) fn confine(command: &mut Command, rules: Option<Rules>, filter: &[u8]) {
    #[repr(C)]
    struct Program(c_ushort, *const u64);

    let steps: Vec<u64> = filter.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let has_terminal = io::stdin().is_terminal();
    let prepare = move || {
        if has_terminal {
            checked(setpgid(0, 0))?;
            // SAFETY: neither disposition is a function. A group in the background must ignore this signal to take the terminal.
            unsafe {
                signal(SIGTTOU, SIG_IGN);
                tcsetpgrp(0, getpid());
                signal(SIGTTOU, SIG_DFL);
            }
        } else {
            checked(setsid())?;
        }
        rules.as_ref().map_or(Ok(()), Rules::enforce)?;
        let program = Program(steps.len() as c_ushort, steps.as_ptr());
        // SAFETY: the kernel only reads the program, which is as long as it says.
        checked(unsafe { prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const program) })
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(prepare) };
}

pub(crate) fn pass_signals_to(command: u32) {
    extern "C" fn pass_on(signal: c_int) {
        kill(-COMMAND.load(Ordering::Relaxed), signal);
    }
    COMMAND.store(command.cast_signed(), Ordering::Relaxed);
    for number in PASSED_ON {
        // SAFETY: the handler makes one system call, which is allowed there.
        unsafe { signal(number, pass_on as *const () as usize) };
    }
}

/// Reaps every child, and gives the exit code of `command` as a shell would.
pub(crate) fn reap_until(command: u32) -> i32 {
    let mut status = 0;
    // SAFETY: the pointer leads to a number of ours. There is always a child to wait for, until `command` is reaped.
    while unsafe { wait(&raw mut status) } != command.cast_signed() {}
    let status = ExitStatus::from_raw(status);
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}
