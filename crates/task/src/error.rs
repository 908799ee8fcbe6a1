//! Why a task did not start, or cannot be undone.

use std::io;
use std::path::{Path, PathBuf};

use agentcore_agent::store::StoreError;
use agentcore_grants::Refusal;
use agentcore_types::Denial;

/// A task that did not start, or cannot be undone. One that started and went wrong has a report instead.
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
    /// The repository may be a session's work, and would bring another's files into view.
    #[error("{} appeared after a session worked there, and leads outside itself", path.display())]
    PlantedRepository {
        /// Its metadata.
        path: PathBuf,
        /// The file that records that it was not there before.
        marker: PathBuf,
    },
    /// The set-up command failed.
    #[error("the set-up command {failure}{}{}", if output.trim().is_empty() { "" } else { ":\n" }, output.trim_end())]
    Setup {
        /// How, such as `exited with status 1`.
        failure: String,
        /// The end of what it printed. It is untrusted.
        output: String,
        /// The connections that were refused.
        denied: Vec<Denial>,
    },
    /// A skill could not be had from its repository.
    #[error("cannot get the skill {reference}: {cause}")]
    Skill {
        /// The reference, without credentials.
        reference: String,
        /// What failed.
        cause: String,
    },
    /// A plain command was to have the VCS level `write`.
    #[error("a plain command has no session to import commits from, so they would be lost")]
    CommitsWouldBeLost,
    /// The session to undo worked in a worktree.
    #[error("the session {id} worked in a worktree, and changed none of your files")]
    NotInPlace {
        /// The session.
        id: String,
        /// The branch or bookmark that has its work.
        branch: String,
    },
    /// Nothing records the files as they were before the session to undo.
    #[error("there is no copy of the files as they were before the session {0}")]
    NoCheckpoint(String),
    /// The session to undo died before its changes were recorded.
    #[error("the session {0} was interrupted, so its edits cannot be told from later ones")]
    Interrupted(String),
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
            Self::Setup { denied, .. } => {
                let flags = denied.iter().map(|denial| denial.allow_with.as_str());
                Some(match flags.filter(|flags| !flags.is_empty()).collect::<Vec<_>>().join(" ") {
                    flags if flags.is_empty() => "try the command with `agentcore exec`".into(),
                    flags => format!("connections were refused; allow them with {flags}"),
                })
            }
            Self::Skill { .. } => {
                Some("give a folder, or URL[@REF][#DIR] of a git repository".into())
            }
            Self::PlantedRepository { marker, .. } => {
                Some(format!("remove it, or if you made it yourself, delete {}", marker.display()))
            }
            Self::CommitsWouldBeLost => Some("use --vcs read, and commit afterwards".into()),
            Self::NotInPlace { branch, .. } => {
                Some(format!("to discard its work, delete {branch}"))
            }
            Self::NoCheckpoint(_) => Some("restore them from version control".into()),
            Self::Interrupted(_) => Some("undo every change since its start (--force)".into()),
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
