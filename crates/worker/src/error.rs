//! Why an agent could not be served.

use std::io;
use std::path::{Path, PathBuf};

use agentcore_acp::RpcError;

use crate::archive::ArchiveError;

/// Why an agent could not be served, or a worker could not start or finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, a template or the host does not allow it.
    #[error("{cause}")]
    Invalid {
        /// What is wrong.
        cause: String,
        /// What to do about it.
        remedy: String,
    },
    /// The installed agent is not the one that the worker is set to run.
    #[error("{0}")]
    Installation(String),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The agent cannot run as asked.
    #[error(transparent)]
    Task(#[from] agentcore_task::Error),
    /// The archive could not be begun or sealed.
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    /// An MCP server's filter cannot run.
    #[error(transparent)]
    Filter(#[from] agentcore_mcp::filter::FilterError),
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString, remedy: impl Into<String>) -> Self {
        Self::Invalid { cause: cause.to_string(), remedy: remedy.into() }
    }

    pub(crate) fn at(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.as_ref().to_owned(), cause }
    }

    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Invalid { remedy, .. } => Some(remedy.clone()),
            Self::Installation(_) => {
                Some("rebuild the image with this one harness and version, or change [harness] to match it".into())
            }
            Self::Io { .. } => None,
            Self::Task(error) => error.remedy(),
            Self::Archive(error) => error.remedy(),
            Self::Filter(error) => error.remedy(),
        }
    }
}

impl From<agentcore_agent::Error> for Error {
    fn from(error: agentcore_agent::Error) -> Self {
        Self::Task(error.into())
    }
}

/// A client shows only the message, so the remedy joins it.
impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        Self::internal(
            error.remedy().map_or_else(|| error.to_string(), |remedy| format!("{error}; {remedy}")),
        )
    }
}
