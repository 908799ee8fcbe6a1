//! Why a task did not start.

use std::io;
use std::path::{Path, PathBuf};

use agentcore_agent::store::StoreError;
use agentcore_grants::Refusal;

/// A task that did not start. One that started and went wrong has a report instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The session was refused, or failed to start.
    #[error(transparent)]
    Agent(#[from] agentcore_agent::Error),
    /// The repository cannot be used.
    #[error(transparent)]
    Workspace(#[from] agentcore_workspace::Error),
    /// The working directory cannot be used.
    #[error("cannot work in {}: {cause}", path.display())]
    Directory {
        /// The directory.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// The working directory is the user's home, or holds it.
    #[error("working in {} would give the session your whole home directory", .0.display())]
    HomeDirectory(PathBuf),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| StoreError::Io { path: path.to_owned(), cause }.into()
    }

    /// What would let the task start.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Agent(error) => error.remedy(),
            Self::Workspace(error) => error.remedy(),
            Self::Directory { .. } => Some("name a directory that exists (-C DIR)".into()),
            Self::HomeDirectory(dir) => Some(format!(
                "work in a project's directory (-C DIR), or grant this one by name (--write {})",
                dir.display()
            )),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Agent(refusal.into())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Agent(error.into())
    }
}
