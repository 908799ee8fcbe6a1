//! A session as another process, or a later run, finds it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use agentcore_types::Report;
use serde::Deserialize;

use super::files::read_json;
use super::{
    CONVERSATION, Conversation, HOME, PROMPT, RECORD, RECORD_VERSION, RESULT, Record, SPEND,
    STOP_NOTE, SpendSoFar, StoreError,
};

/// A session on disk.
#[derive(Debug, Clone)]
pub struct StoredSession {
    path: PathBuf,
    record: Record,
}

/// Keeps a session [running](State::Running) until it is dropped.
#[derive(Debug)]
pub struct Held(File);

impl Drop for Held {
    fn drop(&mut self) {
        // A child that another thread has forked may share the descriptor, so closing is not enough.
        let _ = self.0.unlock();
    }
}

/// How far a stored session has come.
#[derive(Debug, Clone, PartialEq)]
pub enum State {
    /// A supervisor holds it.
    Running(SpendSoFar),
    /// It has ended.
    Finished(Box<Report>),
    /// Its supervisor died before it ended.
    Interrupted {
        /// What it had spent by then.
        spend: SpendSoFar,
        /// The reason, if someone stopped it on purpose.
        note: Option<String>,
    },
}

impl State {
    /// `running`, `interrupted`, or the name of the ending.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Running(_) => "running",
            Self::Finished(report) => report.ending.name(),
            Self::Interrupted { .. } => "interrupted",
        }
    }

    /// What the session has spent.
    pub fn spend(&self) -> SpendSoFar {
        match self {
            Self::Running(spend) | Self::Interrupted { spend, .. } => *spend,
            Self::Finished(report) => {
                SpendSoFar { usage: report.usage, cost_usd: report.cost_usd, turns: report.turns }
            }
        }
    }
}

/// Whether a supervisor holds the session directory at `path`.
pub(super) fn is_held(path: &Path) -> Result<bool, StoreError> {
    match File::open(path).map_err(TryLockError::Error).and_then(|dir| dir.try_lock_shared()) {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) => Err(StoreError::Io { path: path.to_owned(), cause }),
    }
}

impl StoredSession {
    /// Opens the session directory at `path`.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = path.into();
        let file = path.join(RECORD);
        let record = read_json::<Record>(&file);
        let version = match &record {
            Ok(record) => record.as_ref().map(|record| record.version),
            Err(_) => read_json::<Versioned>(&file)?.map(|versioned| versioned.version),
        };
        if let Some(version) = version.filter(|version| *version > RECORD_VERSION) {
            return Err(StoreError::TooNew { path: file, version });
        }
        let unknown = || {
            StoreError::Unknown(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
        };
        Ok(Self { record: record?.ok_or_else(unknown)?, path })
    }

    /// The session's directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Who ran, where and when.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Whether it is running, finished or interrupted, as of now.
    pub fn state(&self) -> Result<State, StoreError> {
        // The lock is looked at first: a supervisor writes the report before it lets go.
        let is_held = is_held(&self.path)?;
        if !is_held && let Some(report) = read_json(&self.path.join(RESULT))? {
            return Ok(State::Finished(report));
        }
        let unknown = SpendSoFar { cost_usd: None, ..SpendSoFar::default() };
        let spend = read_json(&self.path.join(SPEND)).map_or(unknown, Option::unwrap_or_default);
        Ok(if is_held {
            State::Running(spend)
        } else {
            State::Interrupted { spend, note: self.stop_note() }
        })
    }

    /// Makes a finished session count as running again, for a caller who has more to do in it. It waits for any
    /// other holder.
    pub fn hold(&self) -> Result<Held, StoreError> {
        let locked = File::open(&self.path).and_then(|dir| dir.lock().map(|()| dir));
        locked.map(Held).map_err(StoreError::at(&self.path))
    }

    /// The note with which another process has asked it to [stop](Self::stop), if one has.
    pub fn stop_note(&self) -> Option<String> {
        std::fs::read_to_string(self.path.join(STOP_NOTE)).ok()
    }

    /// What the agent was asked.
    pub fn prompt(&self) -> Result<String, StoreError> {
        let path = self.path.join(PROMPT);
        std::fs::read_to_string(&path).map_err(StoreError::at(&path))
    }

    /// The agent's own id for the conversation, if a later run can continue it.
    pub fn conversation(&self) -> Result<Option<String>, StoreError> {
        let owner = self.home_owner();
        let conversation = read_json::<Conversation>(&owner.join(CONVERSATION))?;
        Ok(conversation.filter(|_| owner.join(HOME).is_dir()).map(|conversation| conversation.id))
    }

    /// The private home of its conversation.
    pub fn home(&self) -> PathBuf {
        self.home_owner().join(HOME)
    }

    /// The latest attempt of the run that this session belongs to: itself, unless a fallback took over.
    pub fn last_attempt(mut self) -> Result<Self, StoreError> {
        while let Some(next) = read_json::<String>(&self.path.join(super::NEXT))? {
            self = Self::open(self.path.with_file_name(next))?;
        }
        Ok(self)
    }

    pub(crate) fn home_owner(&self) -> PathBuf {
        self.path.with_file_name(&self.record.home)
    }
}
