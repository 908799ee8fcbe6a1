//! What a piece of work left behind.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};

/// A file that differs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Its path from the top, the new one if it was renamed.
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    /// What happened to it.
    #[serde(flatten)]
    pub kind: ChangeKind,
}

/// What happened to a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content, its executable bit or its type changed.
    Modified,
    /// It is gone.
    Deleted,
    /// It moved, and may have changed too.
    Renamed {
        /// Where it was.
        #[serde(serialize_with = "lossy_path")]
        from: PathBuf,
    },
}

/// The branch or bookmark that has a run's work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    /// Its name.
    pub name: String,
    /// The commit that it was left at.
    pub commit: String,
}

/// One run of the command that checks a session's work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// The command.
    pub command: String,
    /// How it failed, such as `exited with status 1`, or `None` if it passed.
    pub failure: Option<String>,
    /// The end of what it printed. It is untrusted.
    pub output: String,
}

/// Serialises a path as text, with U+FFFD in place of bytes that are not UTF-8.
pub fn lossy_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
