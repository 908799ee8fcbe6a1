//! The directory of a session that this process runs.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{create_private_dir, read_json, remove_tree, write_json};
use super::{CONVERSATION, HOME, RECORD, State, StoreError, StoredSession, TOTALS};
use crate::backend::Spent;

const MAX_NAME_CHARS: usize = 40;
const REMOVAL_TRIES: usize = 16;
/// The length of `YYYYMMDD-HHMMSS`, with which every id begins.
pub(super) const TIME_LENGTH: usize = 15;

/// A session's directory, locked for as long as this value lives: the lock is what tells a running
/// session from an interrupted one. If the session never begins, dropping it removes the directory.
#[derive(Debug)]
pub struct SessionDir {
    id: String,
    path: PathBuf,
    lock: File,
}

impl SessionDir {
    pub(super) fn create(sessions: &Path, name: &str) -> Result<Self, StoreError> {
        create_private_dir(sessions)?;
        let sessions = sessions.canonicalize().map_err(StoreError::at(sessions))?;
        let name: String = name
            .chars()
            .take(MAX_NAME_CHARS)
            .map(|c| if is_id_char(c) { c } else { '-' })
            .collect();
        let id = format!(
            "{}-{name}-{:08x}",
            Timestamp::now().strftime("%Y%m%d-%H%M%S"),
            fastrand::u32(..)
        );
        let path = sessions.join(&id);
        let lock = DirBuilder::new().mode(0o700).create(&path).and_then(|()| File::open(&path));
        let lock = lock.and_then(|dir| dir.lock().map(|()| dir)).map_err(StoreError::at(&path))?;
        Ok(Self { id, path, lock })
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The directory. A caller may keep files of its own here, out of the session's reach.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the private home that the session gets, unless it resumes another.
    pub fn home(&self) -> Result<PathBuf, StoreError> {
        Ok(Home::fresh(self)?.path())
    }
}

impl Drop for SessionDir {
    fn drop(&mut self) {
        if !agentcore_sandbox::has_sbx_record(&self.path) && !self.path.join(RECORD).exists() {
            // An agent whose start failed or was abandoned may write to its home until it has been killed.
            let _ = (0..REMOVAL_TRIES).find(|_| remove_tree(&self.path).is_ok());
        }
        // A child that another thread has forked may share the descriptor for a moment, so closing is not enough.
        let _ = self.lock.unlock();
    }
}

fn is_id_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

pub(super) fn is_id(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(is_id_char)
}

/// The agent's own id for a conversation.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Conversation {
    pub(crate) id: String,
}

/// The private home of a conversation. It stays with the session that began the conversation, because
/// agents store its path.
#[derive(Debug)]
pub(crate) struct Home {
    owner: PathBuf,
    /// Keeps a second resumed run out.
    lock: Option<File>,
}

impl Home {
    pub(crate) fn fresh(session: &SessionDir) -> Result<Self, StoreError> {
        create_private_dir(&session.path.join(HOME))?;
        Ok(Self { owner: session.path.clone(), lock: None })
    }

    pub(crate) fn resumed(session: &StoredSession) -> Result<Self, StoreError> {
        let owner = StoredSession::open(session.home_owner())?;
        let path = owner.path().join(CONVERSATION);
        let lock = File::open(&path).map_err(StoreError::at(&path))?;
        let owner_runs = matches!(owner.state()?, State::Running(_));
        match lock.try_lock() {
            Ok(()) if !owner_runs => {
                let owner = owner.path().canonicalize().map_err(StoreError::at(owner.path()))?;
                Ok(Self { owner, lock: Some(lock) })
            }
            Ok(()) | Err(TryLockError::WouldBlock) => {
                Err(StoreError::InUse(session.record().id.clone()))
            }
            Err(TryLockError::Error(cause)) => Err(StoreError::Io { path, cause }),
        }
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.owner.join(HOME)
    }

    pub(crate) fn owner_id(&self) -> String {
        self.owner.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn has_conversation(&self) -> bool {
        self.owner.join(CONVERSATION).exists()
    }

    /// A resumed conversation keeps the id that it has.
    pub(crate) fn save_conversation(&self, id: &str) -> Result<(), StoreError> {
        match self.lock {
            Some(_) => Ok(()),
            None => write_json(&self.owner.join(CONVERSATION), &Conversation { id: id.to_owned() }),
        }
    }

    /// The agent's own running total at the end of the last run.
    pub(crate) fn totals(&self) -> Result<Spent, StoreError> {
        read_json(&self.owner.join(TOTALS)).map(Option::unwrap_or_default)
    }

    pub(crate) fn save_totals(&self, totals: Spent) -> Result<(), StoreError> {
        write_json(&self.owner.join(TOTALS), &totals)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let _ = self.lock.as_ref().map(File::unlock);
    }
}
