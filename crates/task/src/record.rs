//! `task.json`: what a later process needs to undo, resume or recover a task.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agentcore_agent::store::{KEEP, StoreError, StoredSession};
use agentcore_workspace::{Identity, Leftovers};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::scope::VIEW;

const VERSION: u32 = 1;
const RECORD: &str = "task.json";
const LOCK: &str = "task.lock";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    /// The task's first session, whose directory has the lock and the checkpoint.
    pub(crate) session: String,
    /// The user's own directory.
    #[serde(with = "any_path")]
    pub(crate) dir: PathBuf,
    /// How many levels below its repository's top that was at the start. A session may since have planted a `.git`
    /// on the way.
    pub(crate) depth: usize,
    /// The workspace that the task works in, unless it works in place.
    pub(crate) workspace: Option<String>,
    /// Where its commits go.
    pub(crate) branch: String,
    /// The session whose directory has the private git directory, at the VCS level `write`.
    pub(crate) view: Option<String>,
    /// The message and the author of the commit of what is left uncommitted.
    pub(crate) message: String,
    pub(crate) author: (String, String),
    /// Whether the work has been put where it belongs.
    pub(crate) settled: bool,
}

impl Record {
    pub(crate) fn new(session: &str, dir: PathBuf, message: String, author: &Identity) -> Self {
        Self {
            version: VERSION,
            session: session.to_owned(),
            dir,
            depth: 0,
            workspace: None,
            branch: format!("agentcore/{}", session.replace('.', "-")),
            view: None,
            message,
            author: (author.name().to_owned(), author.email().to_owned()),
            settled: false,
        }
    }

    /// The record of the task that `session` was part of, if any.
    pub(crate) fn of(session: &StoredSession) -> Result<Option<Self>, Error> {
        let Some(copy) = Self::load(session.path())? else { return Ok(None) };
        Ok(Self::load(&session.path().with_file_name(&copy.session))?.or(Some(copy)))
    }

    pub(crate) fn load(directory: &Path) -> Result<Option<Self>, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = directory.join(RECORD);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::at(&path))?,
        };
        match serde_json::from_slice(&bytes) {
            Ok(Versioned { version }) if version > VERSION => {
                Err(StoreError::TooNew { path, version }.into())
            }
            _ => serde_json::from_slice(&bytes).map_err(|error| Error::at(&path)(error.into())),
        }
    }

    pub(crate) fn save(&self, directory: &Path) -> Result<(), Error> {
        let path = directory.join(RECORD);
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(Error::at(&path))
    }
}

/// Held from a task's start until its work is settled, which is longer than its first session runs.
#[derive(Debug)]
pub(crate) struct Hold(File);

impl Hold {
    pub(crate) fn take(directory: &Path) -> Result<Self, Error> {
        let path = directory.join(LOCK);
        let file = File::create(&path).map_err(Error::at(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => {
                let id = directory.file_name().unwrap_or_default().to_string_lossy();
                Err(StoreError::InUse(id.into_owned()).into())
            }
            Err(TryLockError::Error(cause)) => Err(Error::at(&path)(cause)),
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A child that another thread has forked may share the descriptor, so closing is not enough.
        let _ = self.0.unlock();
    }
}

/// Keeps a session's directory from being pruned.
pub(crate) fn keep(directory: &Path) -> Result<(), Error> {
    let reason =
        "its work may not be in the repository yet; `agentcore workspace prune` puts it there";
    fs::write(directory.join(KEEP), reason).map_err(Error::at(directory))
}

pub(crate) fn is_kept(directory: &Path) -> bool {
    directory.join(KEEP).exists()
}

/// Lets the directory be pruned, unless it is the only place that has some of the session's commits.
pub(crate) fn let_go(directory: &Path) {
    let marker = directory.join(KEEP);
    // A marker that stays as it is only keeps the directory for longer.
    let _ = match Leftovers::of(&directory.join(VIEW)) {
        Some(_) => {
            let reason = "it has branches or a stash that were not imported; delete its file `keep` to give them up";
            fs::write(marker, reason)
        }
        None => fs::remove_file(marker),
    };
}

/// A path as text where it is UTF-8, and as bytes otherwise.
pub(crate) mod any_path {
    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(OsString),
    }

    pub(crate) fn serialize<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        OsString::from(path).into_string().map_or_else(Stored::Bytes, Stored::Text).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<PathBuf, D::Error> {
        Ok(match Stored::deserialize(from)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => bytes.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_the_first_version_opens() {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/task/v1");
        let record = Record::load(&sample).unwrap().unwrap();
        assert_eq!((record.dir.to_str(), record.settled), (Some("/srv/project"), true));
    }
}
