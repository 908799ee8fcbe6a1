//! What an ACP session keeps between connections: `acp/ID/journal.jsonl` in the store, beside `attachments/`.
//!
//! Lines are only ever added, and one that a crash cut short is passed over.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use agentcore_acp::{Past, RpcError};
use agentcore_agent::store::{Record, Store, StoreError};
use agentcore_types::{Event, Usd};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;

const VERSION: u32 = 1;
const SESSIONS: &str = "acp";
const FILE: &str = "journal.jsonl";
const ATTACHMENTS: &str = "attachments";

/// One line of a journal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    /// The first line.
    Begun {
        version: u32,
        agent: String,
        cwd: PathBuf,
    },
    /// The id of a run that began. The lines that follow are of that run.
    Run(String),
    /// What that run has spent so far.
    Spent(Usd),
    /// The id under which that run ended, after it turned to a fallback.
    Became(String),
    User(String),
    Agent(Event),
}

/// An open journal, which no other connection can open meanwhile.
#[derive(Debug)]
pub(super) struct Journal {
    id: String,
    directory: PathBuf,
    file: File,
    /// The id of each run, oldest first, and what it spent.
    runs: Vec<(String, Usd)>,
}

impl Journal {
    pub(super) fn create(store: &Store, agent: &str, cwd: &Path) -> io::Result<Self> {
        let id = format!("{:032x}", fastrand::u128(..));
        let directory = directory_of(store, &id);
        DirBuilder::new().mode(0o700).recursive(true).create(directory.join(ATTACHMENTS))?;
        let file =
            File::options().append(true).create_new(true).mode(0o600).open(directory.join(FILE))?;
        file.lock()?;
        let mut journal = Self { id, directory, file, runs: Vec::new() };
        journal.add(&Entry::Begun {
            version: VERSION,
            agent: agent.to_owned(),
            cwd: cwd.to_owned(),
        })?;
        Ok(journal)
    }

    /// Opens exactly the session `id`, which must be `agent`'s in `cwd`, and gives its history.
    pub(super) fn open(
        store: &Store,
        id: &str,
        agent: &str,
        cwd: &Path,
    ) -> Result<(Self, Vec<Past>), RpcError> {
        let directory = directory_of(store, id);
        let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let file =
            is_id.then(|| File::options().read(true).append(true).open(directory.join(FILE)).ok());
        let file = file.flatten().ok_or_else(|| RpcError::unknown_session(id))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => RpcError::new(
                RpcError::INVALID_REQUEST,
                "the session is open on another connection",
            ),
            TryLockError::Error(cause) => RpcError::internal(cause),
        })?;
        let lines = BufReader::new(file.try_clone().map_err(RpcError::internal)?).split(b'\n');
        let (mut journal, mut history) =
            (Self { id: id.to_owned(), directory, file, runs: Vec::new() }, Vec::new());
        for (index, line) in lines.enumerate() {
            match (index, serde_json::from_slice(&line.map_err(RpcError::internal)?)) {
                (0, Ok(Entry::Begun { version: VERSION, agent: owner, cwd: place }))
                    if owner != agent || place != cwd =>
                {
                    return Err(RpcError::invalid_params(format!(
                        "the session is {owner}'s, in {}",
                        place.display()
                    )));
                }
                (0, Ok(Entry::Begun { version: VERSION, .. })) | (1.., Err(_)) => {}
                (0, _) => {
                    return Err(RpcError::internal(format!(
                        "the session's journal is not of version {VERSION}"
                    )));
                }
                (_, Ok(Entry::User(text))) => history.push(Past::User(text)),
                (_, Ok(Entry::Agent(event))) => history.push(Past::Agent(event)),
                (_, Ok(entry)) => journal.note(&entry),
            }
        }
        // Ends a line that was cut short.
        journal.file.write_all(b"\n").map_err(RpcError::internal)?;
        Ok((journal, history))
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn attachments(&self) -> PathBuf {
        self.directory.join(ATTACHMENTS)
    }

    /// What all its runs have spent, as far as that is known.
    pub(super) fn spent(&self) -> Usd {
        self.runs.iter().map(|(_, spent)| *spent).sum()
    }

    /// The latest run that has a conversation. If one is gone, so is what was said.
    pub(super) fn run_to_resume(&self, store: &Store) -> Result<Option<Record>, RpcError> {
        let gone = |error| {
            RpcError::new(RpcError::NOT_FOUND, format!("the agent's conversation is gone: {error}"))
        };
        for (id, _) in self.runs.iter().rev() {
            let run = store.open(id).map_err(gone)?;
            if run.conversation().map_err(gone)?.is_some() {
                return Ok(Some(run.record().clone()));
            }
        }
        Ok(None)
    }

    pub(super) fn add(&mut self, entry: &Entry) -> io::Result<()> {
        self.note(entry);
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.file.write_all(&line)
    }

    fn note(&mut self, entry: &Entry) {
        match (entry, self.runs.last_mut()) {
            (Entry::Run(id), _) => self.runs.push((id.clone(), Usd::ZERO)),
            (Entry::Spent(total), Some((_, spent))) => *spent = *total,
            (Entry::Became(last), Some((id, _))) => id.clone_from(last),
            _ => {}
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // A child that another thread has forked may share the descriptor for a moment, so closing is not enough.
        let _ = self.file.unlock();
    }
}

fn directory_of(store: &Store, id: &str) -> PathBuf {
    store.root().join(SESSIONS).join(id)
}

/// Removes the history and attachments of each ACP session whose last run has been pruned, or that has no run and
/// was last used before `cutoff`. One that is open stays.
pub fn prune_histories(store: &Store, cutoff: Timestamp) -> Result<(), Error> {
    for entry in store.root().join(SESSIONS).read_dir().into_iter().flatten().flatten() {
        let directory = entry.path();
        let Ok(file) = File::open(directory.join(FILE)) else { continue };
        if file.try_lock().is_ok() && is_obsolete(&file, store, cutoff).unwrap_or(false) {
            std::fs::remove_dir_all(&directory).map_err(Error::at(&directory))?;
        }
    }
    Ok(())
}

fn is_obsolete(journal: &File, store: &Store, cutoff: Timestamp) -> io::Result<bool> {
    let (mut has_begun, mut last_run) = (false, None);
    for line in BufReader::new(journal).split(b'\n') {
        match serde_json::from_slice(&line?) {
            Ok(Entry::Begun { version: VERSION, .. }) => has_begun = true,
            Ok(Entry::Run(id) | Entry::Became(id)) => last_run = Some(id),
            _ => {}
        }
    }
    let used_at = Timestamp::try_from(journal.metadata()?.modified()?).map_err(io::Error::other)?;
    let is_gone = |id: String| matches!(store.open(&id), Err(StoreError::Unknown(_)));
    Ok(has_begun && last_run.map_or(used_at < cutoff, is_gone))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_opens_once_and_a_torn_last_line_costs_only_itself() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let sample = include_str!("journal.jsonl").to_owned();
        std::fs::create_dir_all(directory_of(&store, "ab")).unwrap();
        std::fs::write(directory_of(&store, "ab").join(FILE), sample + r#"{"user":"cut sh"#)
            .unwrap();
        let open = |id, agent| Journal::open(&store, id, agent, "/work".as_ref());

        let (mut journal, history) = open("ab", "claude").unwrap();
        assert_eq!((journal.spent(), history.len()), (Usd::from_cents(5), 4));
        assert_eq!(open("ab", "claude").unwrap_err().code, RpcError::INVALID_REQUEST);
        journal.add(&Entry::User("after".into())).unwrap();
        drop(journal);
        assert_eq!(open("ab", "claude").unwrap().1.last(), Some(&Past::User("after".into())));
        assert_eq!(open("ab", "codex").unwrap_err().code, RpcError::INVALID_PARAMS);
        assert_eq!(open("../acp/ab", "claude").unwrap_err().code, RpcError::NOT_FOUND);
    }
}
