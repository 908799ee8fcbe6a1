//! Tasks that have ended or died: undoing them, and recovering their work.

use std::path::{Path, PathBuf};

use agentcore_agent::store::{State, Store, StoreError, Unreadable};
use agentcore_types::{Ending, Report};
use agentcore_workspace::{self as workspace, Checkpoint, Settings};

use crate::Error;
use crate::record::{self, Hold, Record};
use crate::workplace::{CHECKPOINT, Workplace};

/// What [`undo`] does with a session that died before its changes were recorded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum IfInterrupted {
    /// Refuses, since its edits cannot be told from later ones.
    #[default]
    Refuse,
    /// Takes every change since its start as its own.
    UndoAll,
}

/// Puts back the files that the session `id` changed in place, and returns their paths.
///
/// If any has been edited since, nothing is touched. It blocks.
pub fn undo(
    store: &Store,
    id: &str,
    interrupted: IfInterrupted,
    git: &Settings,
) -> Result<Vec<PathBuf>, Error> {
    let session = store.open(id)?;
    let id = &session.record().id;
    let record = Record::of(&session)?.ok_or_else(|| Error::NoCheckpoint(id.clone()))?;
    if record.workspace.is_some() {
        return Err(Error::NotInPlace { id: id.clone(), branch: record.branch });
    }
    let directory = session.path().with_file_name(&record.session);
    let _hold = Hold::take(&directory)?;
    let mut checkpoint = match Checkpoint::open(&directory.join(CHECKPOINT), git) {
        Err(workspace::Error::NoCheckpoint(_)) => return Err(Error::NoCheckpoint(id.clone())),
        opened => opened?,
    };
    match (checkpoint.is_sealed(), interrupted) {
        (true, _) => {}
        (false, IfInterrupted::Refuse) => return Err(Error::Interrupted(id.clone())),
        (false, IfInterrupted::UndoAll) => drop(checkpoint.seal()?),
    }
    Ok(checkpoint.undo()?)
}

/// What [`recover`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recovered {
    /// One for each task, which says where its work is now.
    pub reports: Vec<Report>,
    /// The sessions that were left as they are, of whichever project.
    pub unreadable: Vec<Unreadable>,
}

/// Imports the commits and commits the worktrees of the tasks under `dir` whose process died. It blocks.
pub fn recover(store: &Store, dir: &Path, git: &Settings) -> Result<Recovered, Error> {
    let mut recovered = Recovered::default();
    for id in store.ids()? {
        match unsettled(store, &id, dir) {
            Ok(None) => {}
            Ok(Some(record)) => match settle(store, record, git) {
                Err(Error::Agent(agentcore_agent::Error::Store(StoreError::InUse(_)))) => {}
                settled => recovered.reports.push(settled?),
            },
            Err(Error::Agent(agentcore_agent::Error::Store(error))) => {
                recovered.unreadable.push(Unreadable { id, error });
            }
            Err(error) => return Err(error),
        }
    }
    Ok(recovered)
}

/// The record of the session's task, if that is under `dir`, has work to put in place, and can be read whole.
fn unsettled(store: &Store, id: &str, dir: &Path) -> Result<Option<Record>, Error> {
    let directory = store.sessions_dir().join(id);
    let record = if record::is_kept(&directory) { Record::load(&directory)? } else { None };
    let record = record.filter(|record| !record.settled && record.dir.starts_with(dir));
    record.as_ref().map(|record| store.open(&record.session)?.state()).transpose()?;
    Ok(record)
}

/// The record of an earlier task, once its work is where it belongs.
pub(crate) fn settled(store: &Store, record: Record, git: &Settings) -> Result<Record, Error> {
    if record.settled {
        return Ok(record);
    }
    let report = settle(store, record.clone(), git)?;
    Ok(Record::load(&report.directory)?.unwrap_or(record))
}

fn settle(store: &Store, record: Record, git: &Settings) -> Result<Report, Error> {
    let session = store.open(&record.session)?;
    let place = Workplace::reopen(record, store, git)?;
    let State::Finished(mut report) = session.state()? else {
        let ending = Ending::Crashed { message: "its supervisor died".into() };
        let mut report = session.record().report(ending, session.path());
        place.settle(&mut report);
        return Ok(report);
    };
    place.settle(&mut report);
    session.path().clone_into(&mut report.directory);
    store.save_report(&mut report)?;
    Ok(*report)
}
