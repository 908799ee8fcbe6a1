//! What can go wrong, and what to do about it.

use std::path::{Path, PathBuf};

use crate::{Id, Rejection, ReplayError, SignError};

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
    /// A revision names no commit, or more than one.
    #[error("{revision:?} does not name exactly one commit")]
    UnknownRevision {
        /// What was given.
        revision: String,
        /// Whether the clone is shallow, which may be why.
        shallow: bool,
    },
    /// The clone is shallow, and the history that is needed is not in it.
    #[error("the clone is too shallow to hold the commit that both sides come from")]
    TooShallow,
    /// Two commits have no common ancestor.
    #[error("the commits {} and {} have no history in common", .0.short(), .1.short())]
    Unrelated(Id, Id),
    /// A branch was to be created at a given place, and exists.
    #[error("the branch {0:?} exists already")]
    BranchExists(String),
    /// A branch is not where it was expected.
    #[error("the branch {0:?} has been created, moved or deleted meanwhile")]
    BranchMoved(String),
    /// A branch is some checkout's current branch.
    #[error("the branch {0:?} is checked out")]
    BranchCheckedOut(String),
    /// A workspace has this name.
    #[error("there is a workspace named {0:?} already")]
    WorkspaceExists(String),
    /// No workspace has this name.
    #[error("there is no workspace named {0:?}")]
    NoWorkspace(String),
    /// The handle that acquired this temporary workspace still lives.
    #[error("the workspace {0:?} is in use")]
    WorkspaceBusy(String),
    /// A workspace in place was acquired without a branch, so it cannot commit.
    #[error("the workspace {0:?} has no branch to commit on")]
    NoBranch(String),
    /// A file cannot go into a commit.
    #[error("{0:?} cannot be read, or has a name that git refuses")]
    Unstorable(PathBuf),
    /// No view at level `write` was built in this directory.
    #[error("{0:?} holds no writable view")]
    NoWritableView(PathBuf),
    /// A session's commits failed a check.
    #[error("the session's commits were not imported: {0}")]
    Import(#[from] Rejection),
    /// No checkpoint was taken in this directory.
    #[error("{0:?} holds no checkpoint")]
    NoCheckpoint(PathBuf),
    /// The directory is past the limits of a checkpoint.
    #[error(
        "{0:?} was not copied: over 256 MiB or 10,000 files in it are neither committed nor ignored"
    )]
    TooLarge(PathBuf),
    /// The checkpoint was never sealed.
    #[error("the session's end was not recorded, so its changes cannot be told from later ones")]
    NotSealed,
    /// Undoing would overwrite these later edits.
    #[error("edited since the session ended: {}", listed(.0))]
    EditedSince(Vec<PathBuf>),
    /// A replay cannot start or go on.
    #[error(transparent)]
    Replay(#[from] ReplayError),
    /// Signing stopped.
    #[error(transparent)]
    Sign(#[from] SignError),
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
            Self::TooShallow | Self::UnknownRevision { shallow: true, .. } => {
                "fetch the branches that you name with `git fetch --unshallow`; in GitHub Actions set `fetch-depth: 0`"
            }
            Self::UnknownRevision { .. } => "name a branch, tag or commit that the repository has",
            Self::NoWorkspace(_) => "`agentcore workspace list` has the names",
            Self::BranchExists(_) | Self::BranchMoved(_) | Self::BranchCheckedOut(_) => {
                "choose another branch name"
            }
            Self::WorkspaceExists(_) => "release it, or choose another name",
            Self::WorkspaceBusy(_) => "wait for the run that has it, or stop that run",
            Self::NoBranch(_) => "acquire it with a branch, in a repository",
            Self::Unstorable(_) => "make it readable, or rename, ignore or delete it",
            Self::Import(_) => "its working files are intact: look them over and commit those",
            Self::TooLarge(_) => "list the bulk in a `.gitignore`, or work in a smaller directory",
            Self::EditedSince(_) => {
                "move those files away or put them back as the session left them, then undo again"
            }
            Self::Replay(error) => error.remedy()?,
            Self::Sign(error) => error.remedy()?,
            _ => return None,
        };
        Some(advice.to_owned())
    }

    pub(crate) fn too_many_entries(tree: String) -> Self {
        let rule = "it is part of one with more than 5,000,000 entries";
        Self::Invalid { what: "tree", value: tree, rule }
    }

    pub(crate) fn too_deep(path: &[u8]) -> Self {
        let value = String::from_utf8_lossy(path).into_owned();
        Self::Invalid { what: "path", value, rule: "it is more than 256 directories deep" }
    }
}

/// The first few of some paths, quoted.
pub(crate) fn listed(paths: &[PathBuf]) -> String {
    const SHOWN: usize = 10;
    let shown =
        paths.iter().take(SHOWN).map(|path| format!("{path:?}")).collect::<Vec<_>>().join(", ");
    if paths.len() > SHOWN { format!("{shown} and {} more", paths.len() - SHOWN) } else { shown }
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
