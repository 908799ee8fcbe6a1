//! One entry of a session's file system.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

/// What a session may do with a path. Less comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Its contents are out of reach, and it cannot be changed.
    Hidden,
    /// Read and run.
    Read,
    /// Read, run and change.
    Write,
}

/// Why a mount is in a policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// The caller named it.
    Granted,
    /// It is one of [`SYSTEM_PATHS`](crate::SYSTEM_PATHS).
    System,
    /// It is installed software: a toolchain, or the agent.
    Installation,
    /// It is part of a private view of a repository.
    VcsView,
    /// It is hidden as a repository's own metadata.
    VcsMetadata,
    /// It is hidden as a version control program, at the VCS level `none`.
    VcsProgram,
    /// It is hidden because it could not be searched for metadata.
    Unreadable,
}

impl Origin {
    /// Presets give way to whatever the caller said of the same place.
    pub(crate) fn is_preset(self) -> bool {
        matches!(self, Self::System | Self::Installation)
    }
}

/// A file or directory of the host, and where and how a session sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Mount {
    #[serde(serialize_with = "lossy")]
    pub(crate) target: PathBuf,
    #[serde(serialize_with = "lossy")]
    pub(crate) source: PathBuf,
    pub(crate) access: Access,
    pub(crate) origin: Origin,
    #[serde(skip)]
    pub(crate) directory: Option<(u64, u64)>,
}

impl Mount {
    pub(crate) fn new(path: PathBuf, metadata: &Metadata, access: Access, origin: Origin) -> Self {
        let directory = metadata.is_dir().then(|| (metadata.dev(), metadata.ino()));
        Self { target: path.clone(), source: path, access, origin, directory }
    }

    /// Where the session sees it.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Where it is on the host, with no symbolic link on the way.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// What the session may do with it.
    pub fn access(&self) -> Access {
        self.access
    }

    /// Why it is there.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Whether the source is a directory.
    pub fn is_directory(&self) -> bool {
        self.directory.is_some()
    }

    /// The device and inode of the directory that was checked. A file has none: saving it makes a new inode.
    pub fn directory_identity(&self) -> Option<(u64, u64)> {
        self.directory
    }

    /// Whether the session sees it somewhere other than where the host has it.
    pub fn is_relocated(&self) -> bool {
        self.source != self.target
    }

    /// The host's path for `inside`, a path at or below the target.
    pub fn host_path(&self, inside: &Path) -> Option<PathBuf> {
        rebase(inside, &self.target, &self.source)
    }
}

/// A symbolic link on the way to a granted path, such as `/bin`. The session must find it too.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// Where the link is.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Where it leads in the end.
    #[serde(serialize_with = "lossy")]
    pub destination: PathBuf,
}

/// Moves `path` from below `from` to below `to`.
pub(crate) fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
}

/// A policy is serialised to be shown, which a name that is not Unicode must not prevent.
pub(crate) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
