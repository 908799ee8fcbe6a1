//! Why a command did not start.

use std::io;

/// Why a command did not start. Nothing of it is left running.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpawnError {
    /// The program is missing, or cannot be executed.
    #[error("cannot run {program:?}: {cause}")]
    Program {
        /// The program as it was named.
        program: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A step before the program failed.
    #[error("cannot {action}: {cause}")]
    Setup {
        /// The step, such as `enter "/work"`.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
}

impl SpawnError {
    pub(crate) fn setup(action: &str, cause: impl Into<io::Error>) -> Self {
        Self::Setup { action: action.to_owned(), cause: cause.into() }
    }

    /// What the system said.
    pub fn cause(&self) -> &io::Error {
        let (Self::Program { cause, .. } | Self::Setup { cause, .. }) = self;
        cause
    }

    /// What may help.
    pub fn remedy(&self) -> Option<String> {
        let remedy = match (self, self.cause().raw_os_error()?) {
            (Self::Program { .. }, libc::ENOENT) => {
                "check that it and its interpreter are installed and on PATH, and in a sandbox that they are granted (--read DIR)"
            }
            (Self::Program { .. }, libc::EACCES) => "check that it is an executable file",
            (Self::Program { .. }, libc::ENOEXEC) => "a script needs a first line like #!/bin/sh",
            (_, libc::E2BIG) => "pass long text in a file or on standard input",
            (_, libc::EMFILE) => "raise the limit on open files (ulimit -n)",
            (_, libc::EAGAIN) => "raise the limit on processes (ulimit -u)",
            _ => return None,
        };
        Some(remedy.to_owned())
    }
}
