//! What is known of one boot: its `manifest.json`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ArchiveError, MANIFEST};
use crate::SecretSource;

/// The version of the manifest and of the archive's layout.
pub const MANIFEST_VERSION: u32 = 1;

/// What is known of one boot of a worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// [`MANIFEST_VERSION`] when it was written.
    pub version: u32,
    /// When the worker started.
    pub started_at: Timestamp,
    /// What is archived.
    #[serde(flatten)]
    pub contents: Contents,
    /// How far archiving has come.
    #[serde(flatten)]
    pub status: Status,
}

/// What a boot archives, and what it keeps out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contents {
    /// The directory that becomes `home/`.
    pub home: PathBuf,
    /// The directory that becomes `work/`.
    pub workspace: PathBuf,
    /// The credentials whose values are masked wherever they stand.
    pub credentials: Vec<SecretSource>,
    /// The agent that ran, as `NAME VERSION`.
    pub harness: Option<String>,
}

impl Contents {
    /// These two directories, with no known credential.
    pub fn new(home: impl Into<PathBuf>, workspace: impl Into<PathBuf>) -> Self {
        Self {
            home: home.into(),
            workspace: workspace.into(),
            credentials: Vec::new(),
            harness: None,
        }
    }
}

/// How far the archiving of a boot has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The worker is running, or it crashed.
    Running,
    /// The whole archive is on disk.
    Complete(Seal),
    /// The archive could not be made.
    Failed {
        /// Why not.
        error: String,
    },
}

/// The facts of a finished archive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seal {
    /// When it was sealed.
    pub finished_at: Timestamp,
    /// Its size.
    pub bytes: u64,
    /// Its digest, in hexadecimal.
    pub sha256: String,
    /// How many files, directories and links it holds.
    pub entries: u64,
    /// Whether it was made after the boot had crashed or failed to make one.
    pub salvaged: bool,
    /// What was left out: login files, unpacked harnesses, sockets, pipes and devices.
    pub omitted: Vec<String>,
    /// The files in which a credential was overwritten.
    pub masked: Vec<String>,
    /// Git's files that could not be unpacked to look for credentials, and went in as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsearched: Vec<String>,
}

impl Manifest {
    /// Reads the manifest of the boot in `directory`.
    pub fn read(directory: &Path) -> Result<Self, ArchiveError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = directory.join(MANIFEST);
        let bytes = std::fs::read(&path).map_err(ArchiveError::at(&path))?;
        let invalid = |error: serde_json::Error| ArchiveError::Manifest(error.to_string());
        match serde_json::from_slice(&bytes).map_err(invalid)? {
            Versioned { version: MANIFEST_VERSION } => {
                serde_json::from_slice(&bytes).map_err(invalid)
            }
            Versioned { version } => Err(ArchiveError::Manifest(format!(
                "it has version {version}, and this agentcore reads {MANIFEST_VERSION}"
            ))),
        }
    }

    /// Replaces the manifest in one step, which a loss of power does not undo.
    pub(super) fn write(&self, directory: &Path) -> Result<(), ArchiveError> {
        let path = directory.join(MANIFEST);
        let writing = || {
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(format!("{}\n", serde_json::to_string_pretty(self)?).as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(directory)?.sync_all()
        };
        writing().map_err(ArchiveError::at(&path))
    }
}
