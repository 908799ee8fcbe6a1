//! Why the ledger could not be read or written.

use std::io;
use std::path::{Path, PathBuf};

use super::LEDGER_VERSION;
use super::day::MAX_LINE_BYTES;

/// Why the ledger could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The file system refused.
    #[error("cannot use the ledger at {}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A line is neither an entry nor the remains of an interrupted append.
    #[error("line {line} of {} is not a ledger entry: {cause}", path.display())]
    BadLine {
        /// The day's file.
        path: PathBuf,
        /// Counted from 1.
        line: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// A line was written in another version of the format.
    #[error("line {line} of {} has ledger version {version}, not {LEDGER_VERSION}", path.display())]
    OtherVersion {
        /// The day's file.
        path: PathBuf,
        /// Counted from 1.
        line: usize,
        /// The line's version.
        version: u32,
    },
    /// The entry to append has an empty session id.
    #[error("a ledger entry has no session id")]
    NoSession,
    /// The entry to append is too large.
    #[error("a ledger entry takes {bytes} bytes, and the limit is {MAX_LINE_BYTES}")]
    TooLarge {
        /// Its size as a line.
        bytes: usize,
    },
}

impl LedgerError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::Io { .. } => "check that the directory is yours, and that its disk has room",
            Self::BadLine { .. } => "correct or delete that line",
            Self::OtherVersion { .. } => "use the version of agentcore that wrote it",
            Self::NoSession => "give each entry an id of its own",
            Self::TooLarge { .. } => "shorten the work's key and tags",
        };
        Some(remedy.to_owned())
    }

    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
