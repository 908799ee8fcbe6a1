//! What can stop a review.

use std::io;
use std::path::{Path, PathBuf};

use crate::patch::PatchError;

/// A review that could not be made. One that was made in part is an incomplete
/// [`Report`](crate::Report) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The patch cannot be read.
    #[error(transparent)]
    Patch(#[from] PatchError),
    /// The repository cannot give the change.
    #[cfg(feature = "workspace")]
    #[error(transparent)]
    Repository(#[from] agentcore_workspace::Error),
    /// The patch is empty.
    #[error("there is no change to review")]
    NoChange,
    /// A setting cannot be used.
    #[error("invalid review setting: {0}")]
    Settings(String),
    /// The caller's context would not fit in a prompt, and it is never cut.
    #[error("the context has {bytes} bytes, over the limit of {limit}")]
    ContextTooLarge {
        /// Its size.
        bytes: usize,
        /// [`Settings::context_bytes`](crate::Settings::context_bytes).
        limit: usize,
    },
    /// The first agent gave no usable brief, so no angle ran.
    #[error("the change could not be summarised: {0}")]
    Brief(String),
    /// A follow-up question got no answer.
    #[error("the question was not answered: {0}")]
    Unanswered(String),
    /// The caller cancelled before any angle began.
    #[error("the review was cancelled")]
    Cancelled,
    /// The directory has other files in it.
    #[error("{} is not a review's directory", .0.display())]
    NotAReview(PathBuf),
    /// The directory is bound to other revisions.
    #[error("{} holds the review of another change", .0.display())]
    OtherChange(PathBuf),
    /// The review has no findings file yet.
    #[error("the review in {} has not finished", .0.display())]
    Unfinished(PathBuf),
    /// Someone else has the directory open.
    #[error("{} is in use by another review or triage", .0.display())]
    Busy(PathBuf),
    /// A file is not in its format.
    #[error("{} cannot be read: {cause}", path.display())]
    Corrupt {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A triage request that changed nothing.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Reading or writing failed.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

/// Why a triage request was turned down.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// No finding has this id.
    #[error("there is no finding {0:?}")]
    UnknownFinding(String),
    /// The text that the request needs is blank.
    #[error("the {0} is empty")]
    Blank(&'static str),
    /// The angle's agent kept no session.
    #[error("the session that made this finding cannot be resumed")]
    NoSession,
    /// A session belongs to the agent that began it.
    #[error("this finding was made by {0:?}, and only that agent can resume its session")]
    OtherAgent(String),
}

impl Error {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match self {
            Self::Patch(error) => return error.remedy(),
            #[cfg(feature = "workspace")]
            Self::Repository(error) => return error.remedy(),
            Self::NoChange => "change a file first, or give another base, head or patch",
            Self::ContextTooLarge { .. } => "give less context, or raise context_bytes",
            Self::Brief(_) | Self::Unfinished(_) => {
                "run the review again; finished stages are kept"
            }
            Self::NotAReview(_) | Self::OtherChange(_) => {
                "name this review's directory, or a new one to start in"
            }
            Self::Busy(_) => "wait for it to end",
            _ => return None,
        };
        Some(advice.to_owned())
    }

    /// For `map_err`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn corrupt(path: &Path, cause: impl ToString) -> Self {
        Self::Corrupt { path: path.to_owned(), cause: cause.to_string() }
    }
}
