//! What can go wrong with session directories.

use std::io;
use std::path::{Path, PathBuf};

/// A session directory could not be made, found or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// No variable says where state belongs.
    #[error("there is nowhere to keep sessions: neither AGENTCORE_HOME nor HOME is set")]
    NoHome,
    /// No session has that id.
    #[error("there is no session {0:?}")]
    Unknown(String),
    /// Part of an id fits several sessions.
    #[error("{count} sessions match {given:?}")]
    Ambiguous {
        /// The part.
        given: String,
        /// How many it fits.
        count: usize,
    },
    /// The session, or another that continues its conversation, is running.
    #[error("the session {0} is in use")]
    InUse(String),
    /// A later release wrote the record.
    #[error("{} has format version {version}, which this release cannot read", path.display())]
    TooNew {
        /// The record.
        path: PathBuf,
        /// Its version.
        version: u32,
    },
    /// The ledger could not be read or written.
    #[error(transparent)]
    Ledger(#[from] agentcore_ops::LedgerError),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What failed.
        cause: io::Error,
    },
}

impl StoreError {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        Some(String::from(match self {
            Self::Io { cause, .. }
                if matches!(
                    cause.kind(),
                    io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof
                ) =>
            {
                "the file is damaged: restore it, or remove the session directory that it is in"
            }
            Self::NoHome | Self::Io { .. } => {
                "set AGENTCORE_HOME to a directory that you can write and that has room"
            }
            Self::Unknown(id) if id == "last" => {
                "there are none yet: start one with `agentcore run`"
            }
            Self::Unknown(_) => "`agentcore sessions` lists the ids",
            Self::Ambiguous { .. } => "give more of the id",
            Self::InUse(_) => "wait for it to end, or stop it with `agentcore kill`",
            Self::Ledger(error) => return error.remedy(),
            Self::TooNew { .. } => "upgrade agentcore",
        }))
    }
}
