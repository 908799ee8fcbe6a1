//! Why an archive was not made, trusted or restored.

use std::io;
use std::path::{Path, PathBuf};

/// Why an archive was not made, trusted or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A source or the destination is reached through this symbolic link.
    #[error("{} is a symbolic link", .0.display())]
    Link(PathBuf),
    /// The archives would lie in a directory that they hold.
    #[error("the archives would be kept inside {}, which they hold", .0.display())]
    InsideSource(PathBuf),
    /// A worker is running on this state.
    #[error("a worker is running on {}", .0.display())]
    InUse(PathBuf),
    /// The directory holds no boot.
    #[error("{} holds no boot of a worker", .0.display())]
    NoBoot(PathBuf),
    /// The manifest cannot be understood.
    #[error("the manifest is not valid: {0}")]
    Manifest(String),
    /// The boot has no archive.
    #[error("the boot was not sealed: {0}")]
    Unsealed(String),
    /// The archive is not the one that the manifest describes.
    #[error("the archive is damaged: {0}")]
    Damaged(String),
    /// A credential of the boot cannot be read, and so cannot be kept out.
    #[error("a credential cannot be kept out of the archive, because {0}")]
    UnknownCredential(String),
    /// A restore would mix with what is there.
    #[error("{} is not empty", .0.display())]
    TargetNotEmpty(PathBuf),
}

impl ArchiveError {
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        Some(String::from(match self {
            Self::Io { cause, .. } if cause.kind() == io::ErrorKind::StorageFull => {
                "free some space; a boot that was not sealed then needs `agentcore archive salvage`"
            }
            Self::Io { .. } | Self::Manifest(_) => return None,
            Self::Link(_) => "name the real directory",
            Self::InsideSource(_) => "keep the state outside the home and the workspace",
            Self::InUse(_) => "stop that worker first",
            Self::NoBoot(_) => "name a worker's state directory, which holds `shutdown`",
            Self::Unsealed(_) | Self::Damaged(_) => {
                "keep the home and the workspace, and archive them with `agentcore archive salvage`"
            }
            Self::UnknownCredential(_) => "provide it as the worker had it, or pass --unmasked",
            Self::TargetNotEmpty(_) => "restore into a new directory",
        }))
    }
}
