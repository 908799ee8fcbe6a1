//! A command in the form that `execve` takes, and the last steps before that call.

use std::ffi::{CString, OsStr, c_char};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use rustix::io::Errno;
use rustix::stdio;

use super::child::{Context, EXECUTE, Step, checked, last_errno};
use super::threads::{Mask, set_signal_mask};
use crate::command::{DEFAULT_PATH, Pipes};
use crate::{Command, SpawnError};

pub(super) struct Image {
    program: CString,
    /// Where the program may be. Only the child can look, as it may see other files than we do.
    candidates: Vec<CString>,
    args: Strings,
    env: Strings,
    directory: Option<CString>,
    streams: [Option<OwnedFd>; 3],
    pub(super) terminal: Option<BorrowedFd<'static>>,
}

/// A null-terminated array of C strings.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

// SAFETY: the pointers lead into the strings beside them, which never change.
unsafe impl Send for Strings {}

impl FromIterator<CString> for Strings {
    fn from_iter<I: IntoIterator<Item = CString>>(strings: I) -> Self {
        let owned: Vec<_> = strings.into_iter().collect();
        let pointers = owned.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Self { pointers, _owned: owned }
    }
}

fn invalid(cause: String) -> SpawnError {
    SpawnError::setup("pass the command on", io::Error::new(io::ErrorKind::InvalidInput, cause))
}

fn c_string(what: &str, text: impl AsRef<OsStr>) -> Result<CString, SpawnError> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| invalid(format!("{what} has a NUL byte")))
}

impl Image {
    pub(super) fn new(mut command: Command) -> Result<(Self, Pipes), SpawnError> {
        let terminal = command.shared_terminal();
        let (streams, pipes) = command.take_streams()?;
        let Command { program, args, env, directory, .. } = &command;
        let name = c_string("the program", program)?;
        let candidates = if program.is_empty() || program.as_bytes().contains(&b'/') {
            vec![name.clone()]
        } else {
            let path = env.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsStr::new);
            let places = std::env::split_paths(path).map(|directory| directory.join(program));
            places.map(|place| c_string("PATH", place)).collect::<Result<_, _>>()?
        };
        let args = [program].into_iter().chain(args).map(|arg| c_string("an argument", arg));
        let env = env.iter().map(|(name, value)| {
            if name.is_empty() || name.as_bytes().contains(&b'=') {
                return Err(invalid("a variable's name is empty or has a `=`".into()));
            }
            c_string("a variable", [name.as_os_str(), value].join(OsStr::new("=")))
        });
        let image = Self {
            program: name,
            candidates,
            args: args.collect::<Result<_, _>>()?,
            env: env.collect::<Result<_, _>>()?,
            directory: directory.as_ref().map(|d| c_string("the directory", d)).transpose()?,
            streams,
            terminal,
        };
        Ok((image, pipes))
    }

    /// In the child: takes the streams, and leaves our terminal unless it is shared.
    pub(super) fn attach(&self) -> Step<'_> {
        if self.terminal.is_none() {
            rustix::process::setsid().doing("start a session")?;
        }
        let install = [stdio::dup2_stdin, stdio::dup2_stdout, stdio::dup2_stderr];
        for (stream, install) in self.streams.iter().zip(install) {
            stream.as_ref().map_or(Ok(()), install).doing("connect the standard streams")?;
        }
        Ok(())
    }

    /// In the child: becomes the program, and so returns only a failure.
    pub(super) fn execute(&self) -> Step<'_> {
        if let Some(directory) = &self.directory {
            rustix::process::chdir(directory.as_c_str()).doing_to("enter", directory)?;
        }
        close_from(3)?;
        reset_signals();
        set_signal_mask(Mask::Empty);
        let mut errno = Errno::NOENT;
        for candidate in &self.candidates {
            // SAFETY: the path and both arrays are terminated as execve requires.
            unsafe {
                libc::execve(
                    candidate.as_ptr(),
                    self.args.pointers.as_ptr(),
                    self.env.pointers.as_ptr(),
                );
            }
            match last_errno() {
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS => errno = Errno::ACCESS,
                other => return Err(other).doing_to(EXECUTE, &self.program),
            }
        }
        Err(errno).doing_to(EXECUTE, &self.program)
    }
}

/// In a child: closes its copies of our descriptors.
pub(super) fn close_from(first: u32) -> Step<'static> {
    // SAFETY: the child has a table of its own, and uses none of these again.
    let closed = unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) };
    checked(closed).map(drop).doing("close inherited descriptors")
}

/// In a child: forgets our handlers, and what we ignore (Rust programs ignore `SIGPIPE`).
pub(super) fn reset_signals() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the child has dispositions of its own, and the default runs no code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}
