//! What can go wrong, and what to do about it.

use std::path::{Path, PathBuf};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. `Display` gives the cause and [`Error::remedy`] the advice.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or directory could not be used.
    #[error("cannot use {path:?}: {source}")]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// The repository could not be read or written.
    #[error("cannot {action}: {cause}")]
    Vcs {
        /// What was being done.
        action: &'static str,
        /// What the git or jj library said.
        cause: String,
    },
    /// Neither the directory nor any above it has a repository.
    #[error("{0:?} is not in a git or jj repository")]
    NotARepository(PathBuf),
    /// The repository is of a kind that cannot be used for this.
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// An argument is not acceptable.
    #[error("{value:?} is not a valid {what}: {rule}")]
    Invalid {
        /// The kind of argument.
        what: &'static str,
        /// What was given.
        value: String,
        /// What is required of it.
        rule: &'static str,
    },
    /// A stored record is damaged, or has a version that this release does not know.
    #[error("cannot read the record {path:?}: {cause}")]
    Record {
        /// The record's file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}

/// A kind of repository that is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unsupported {
    /// References are stored in the reftable format.
    #[error("the repository keeps its references in a reftable, which is not supported")]
    Reftable,
    /// A partial clone lacks an object that is needed. Nothing is ever fetched on demand.
    #[error("the repository is a partial clone, and an object that is needed has not been fetched")]
    PartialClone,
    /// The index has entries for whole directories.
    #[error("the repository has a sparse index, which is not supported")]
    SparseIndex,
    /// It is a jj repository, and the feature `jj` is off.
    #[error("this is a jj repository, and this build has no jj support")]
    Jj,
}

impl Error {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match self {
            Self::NotARepository(_) => "run `git init` there, or choose another directory",
            Self::Unsupported(Unsupported::Reftable) => {
                "convert it with `git refs migrate --ref-format=files`"
            }
            Self::Unsupported(Unsupported::PartialClone) => {
                "fetch the rest with `git fetch --refetch --no-filter`"
            }
            Self::Unsupported(Unsupported::SparseIndex) => {
                "run `git sparse-checkout reapply --no-sparse-index`"
            }
            Self::Unsupported(Unsupported::Jj) => "build with the feature `jj`",
            Self::Record { .. } => "use the release that wrote it, or delete the file",
            Self::Io { .. } | Self::Vcs { .. } | Self::Invalid { .. } => return None,
        };
        Some(advice.to_owned())
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), source: source.into() })
    }
}

/// Names the action that a library's error interrupted.
pub(crate) trait During<T> {
    fn during(self, action: &'static str) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> During<T> for Result<T, E> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|error| Error::Vcs { action, cause: chain(&*error.into()) })
    }
}

/// An error and its sources on one line, with nothing that a terminal would act on.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    causes.join(": ").replace(char::is_control, " ")
}
