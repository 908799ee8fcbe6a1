//! Stopping sessions from outside, accounting for interrupted ones, and removing old ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::time::{Duration, SystemTime};

use agentcore_ops::Entry;
use agentcore_procs::{Discovery, StaleRecords};
use agentcore_types::Report;
use jiff::Timestamp;
use serde::Serialize;

use super::files::{create_private_file, remove_tree};
use super::{
    AGENT_ROLE, ENTERED, KEEP, RECORD, RESULT, SPEND, STOP_NOTE, State, Store, StoreError,
    StoredSession, UNENTERED, stored,
};
use crate::runner::blocking;
use crate::unpacked::Unpacked;

/// Between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// A directory is locked a moment after it is made, so a younger one may not be abandoned.
const LOCKING_TIME: Duration = Duration::from_secs(60);

/// All that [`Store::sessions`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Sessions {
    /// Oldest first.
    pub readable: Vec<StoredSession>,
    /// The others.
    pub unreadable: Vec<Unreadable>,
}

/// A session that was passed over, because its records are damaged or of a later release.
#[derive(Debug)]
pub struct Unreadable {
    /// Its id.
    pub id: String,
    /// What is wrong.
    pub error: StoreError,
}

impl fmt::Display for Unreadable {
    /// The cause and the remedy.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.error)?;
        self.error.remedy().iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}

/// What [`Store::prune`] did, or would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// The ids of the sessions removed.
    pub removed: Vec<String>,
    /// The sessions that stay although they are old enough or cannot be read, each with the reason.
    pub kept: Vec<(String, String)>,
}

/// Whether [`Store::prune`] removes anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pruning {
    /// It does.
    Remove,
    /// It only says what it would remove.
    DryRun,
}

impl StoredSession {
    /// Stops a session that another process may be running, and gives its state afterwards. The supervisor reports
    /// it as `cancelled`, with `note`. A recorded process id that now belongs to another process is never signalled.
    pub async fn stop(&self, note: &str) -> Result<State, StoreError> {
        if matches!(self.state()?, State::Finished(_)) {
            return self.state();
        }
        // A full disk takes the file but not its text, and must not keep the session running.
        let _ = create_private_file(&self.path().join(STOP_NOTE))
            .map(|mut file| file.write_all(note.as_bytes()));
        let record = self.path().join(format!("{AGENT_ROLE}.pid"));
        if let Ok(agent) = agentcore_procs::Record::read(&record) {
            agent.stop(STOP_GRACE).await.map_err(StoreError::at(&record))?;
        }
        // The supervisor lets go of the directory once the report is stored.
        let dir = self.path().to_owned();
        blocking(move || {
            File::open(&dir).and_then(|lock| lock.lock_shared()).map_err(StoreError::at(&dir))
        })
        .await?;
        self.state()
    }

    /// The ledger's line for a session whose supervisor could not write it, from what it had stored.
    fn late_entry(&self) -> Result<Option<Entry>, StoreError> {
        let mut spend = match self.state()? {
            State::Running(_) => return Ok(None),
            State::Finished(report) => return Ok(Some(own_entry(&report))),
            State::Interrupted { spend, .. } => spend,
        };
        // The disk that had no room for its line or its report may have had none for its spend.
        spend.cost_usd.take_if(|_| self.path().join(UNENTERED).exists());
        let record = self.record();
        let last_write = self.path().join(SPEND).metadata().and_then(|file| file.modified()).ok();
        let ended = last_write
            .and_then(|time| Timestamp::try_from(time).ok())
            .unwrap_or(record.started_at)
            .max(record.started_at);
        let mut entry = Entry::new(&record.id, ended);
        entry.duration_ms =
            u64::try_from(ended.duration_since(record.started_at).as_millis()).unwrap_or(0);
        (entry.agent, entry.role, entry.model) =
            (record.agent.clone(), record.role.clone(), record.model.clone());
        (entry.work, entry.ending) = (record.work.clone(), "interrupted".into());
        (entry.turns, entry.cost_usd, entry.usage) = (spend.turns, spend.cost_usd, spend.usage);
        Ok(Some(entry))
    }
}

/// A report sums the attempts of its run, each of which has a line of its own.
fn own_entry(report: &Report) -> Entry {
    let mut entry = Entry::from(report);
    if let Some(own) = report.attempts.iter().find(|attempt| attempt.id == report.id) {
        (entry.cost_usd, entry.usage) = (own.cost_usd, own.usage);
    }
    entry
}

impl Store {
    /// Every session that has begun. One that is removed meanwhile is left out.
    pub fn sessions(&self) -> Result<Sessions, StoreError> {
        let mut all = Sessions::default();
        for id in self.ids()? {
            match StoredSession::open(self.sessions_dir().join(&id)) {
                Ok(session) => all.readable.push(session),
                Err(StoreError::Unknown(_)) => {}
                Err(error) => all.unreadable.push(Unreadable { id, error }),
            }
        }
        all.readable.sort_by_key(|session| session.record().started_at);
        Ok(all)
    }

    /// Enters into the ledger what interrupted sessions had spent, and those that ended on a full disk. Doing
    /// it again changes nothing. Gives those of them that cannot be read, whose spend the ledger may lack.
    pub fn account_for_interrupted(&self) -> Result<Vec<Unreadable>, StoreError> {
        let mut unreadable = Vec::new();
        for id in self.ids()? {
            let dir = self.sessions_dir().join(&id);
            let has = |name| dir.join(name).exists();
            if (has(RESULT) || has(ENTERED)) && !has(UNENTERED) {
                continue;
            }
            match StoredSession::open(&dir).and_then(|session| session.late_entry()) {
                Ok(Some(entry)) => {
                    self.ledger().append(&entry)?;
                    // If either fails, the ledger is only searched again.
                    let _ = create_private_file(&dir.join(ENTERED));
                    let _ = std::fs::remove_file(dir.join(UNENTERED));
                }
                Ok(None) | Err(StoreError::Unknown(_)) => {}
                Err(error) => unreadable.push(Unreadable { id, error }),
            }
        }
        Ok(unreadable)
    }

    /// Stops the processes of sessions whose supervisor has died, and gives those sessions' ids.
    pub async fn stop_orphans(&self) -> Result<Vec<String>, StoreError> {
        let dir = self.sessions_dir();
        let discovery = Discovery::new(&dir).marker(super::SESSION_VARIABLE);
        let found = blocking(move || discovery.run(StaleRecords::Delete))
            .await
            .map_err(StoreError::at(&dir))?;
        let orphans =
            found.iter().filter(|found| !stored::is_held(&found.session).unwrap_or(false));
        let stopping = orphans.map(|orphan| async {
            orphan.stop(STOP_GRACE).await.map_err(StoreError::at(&orphan.session))?;
            Ok(orphan.session.file_name().unwrap_or_default().to_string_lossy().into_owned())
        });
        futures::future::join_all(stopping).await.into_iter().collect()
    }

    /// Removes the sessions that began before `cutoff`, and the unpacked agents that only they used. The ledger
    /// keeps their spend.
    ///
    /// It spares one that runs, one that holds the conversation of a session that stays, one with a [`KEEP`] file,
    /// and one that cannot be read.
    pub fn prune(&self, cutoff: Timestamp, pruning: Pruning) -> Result<Pruned, StoreError> {
        let (mut pruned, mut homes_in_use) = (Pruned::default(), BTreeSet::new());
        let mut unaccounted = Vec::new();
        if pruning == Pruning::Remove {
            unaccounted = self.account_for_interrupted()?;
            self.remove_abandoned()?;
        }
        let Sessions { readable, unreadable } = self.sessions()?;
        let passed_over = unaccounted.into_iter().chain(unreadable);
        let passed_over =
            BTreeMap::from_iter(passed_over.map(|it| (it.id.clone(), it.to_string())));
        let mut oldest_kept = cutoff;
        // Newest first, so that a session is judged after all that resumed it.
        for session in readable.into_iter().rev() {
            let record = session.record();
            let reason = match std::fs::read_to_string(session.path().join(KEEP)) {
                _ if record.started_at >= cutoff || passed_over.contains_key(&record.id) => None,
                Ok(reason) => Some(reason.trim().to_owned()),
                Err(_) if stored::is_held(session.path())? => Some("it is running".to_owned()),
                Err(_) if agentcore_sandbox::has_sbx_record(session.path()) => {
                    Some("its Docker Sandbox is left; run `agentcore kill --orphans`".to_owned())
                }
                Err(_) if homes_in_use.contains(&record.id) => {
                    Some("a later session continues its conversation".to_owned())
                }
                Err(_) => {
                    if pruning == Pruning::Remove {
                        // The record goes first, so that a crash leaves a directory that the next call sweeps.
                        let path = session.path().join(RECORD);
                        std::fs::remove_file(&path).map_err(StoreError::at(&path))?;
                        remove_tree(session.path())?;
                    }
                    pruned.removed.push(record.id.clone());
                    continue;
                }
            };
            oldest_kept = oldest_kept.min(record.started_at);
            homes_in_use.insert(record.home.clone());
            pruned.kept.extend(reason.map(|reason| (record.id.clone(), reason)));
        }
        pruned.kept.extend(passed_over);
        if pruning == Pruning::Remove {
            Unpacked::prune(self, oldest_kept.min(Timestamp::now()))?;
        }
        Ok(pruned)
    }

    /// Removes what a killed supervisor left of a command, or of a session that had not begun.
    fn remove_abandoned(&self) -> Result<(), StoreError> {
        for entry in std::fs::read_dir(self.sessions_dir()).into_iter().flatten().flatten() {
            let (dir, is_ours) =
                (entry.path(), entry.file_name().to_str().is_some_and(super::directory::is_id));
            let modified = entry
                .metadata()
                .ok()
                .filter(|found| found.is_dir())
                .and_then(|found| found.modified().ok());
            let is_old = modified.is_some_and(|time| time + LOCKING_TIME < SystemTime::now());
            if is_ours
                && is_old
                && ![RECORD, KEEP].iter().any(|name| dir.join(name).exists())
                && !stored::is_held(&dir)?
                && !agentcore_sandbox::has_sbx_record(&dir)
            {
                remove_tree(&dir)?;
            }
        }
        Ok(())
    }
}
