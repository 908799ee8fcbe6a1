//! `journal.jsonl`: which tasks of a run have begun, and which have finished. Spend is the ledger's to keep.

use std::collections::HashMap;
use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use agentcore_procs::{Identity, Record};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Error, Name, TaskResult};

const VERSION: u32 = 1;
const FILE: &str = "journal.jsonl";
/// The role under which the process that has the run is recorded.
const OWNER: &str = "batch";
const LOCK_PAUSE: Duration = Duration::from_millis(5);
/// Only an owner that cannot be seen from here, as in another container, is waited for so long.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    /// The first line.
    Run { version: u32, began_at: Timestamp },
    /// Written before the task's branch is made.
    Begun(Begun),
    /// Only a final result is written.
    Finished(Box<TaskResult>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Begun {
    pub(crate) task: Name,
    pub(crate) digest: String,
    pub(crate) base: String,
}

/// What earlier commands did.
#[derive(Debug, Default)]
pub(crate) struct Past {
    pub(crate) began_at: Timestamp,
    pub(crate) begun: HashMap<Name, Begun>,
    pub(crate) finished: HashMap<Name, TaskResult>,
}

/// The open journal. Its lock keeps a second process out of the run.
#[derive(Debug)]
pub(crate) struct Journal {
    path: PathBuf,
    file: Mutex<File>,
    owner: Option<Record>,
}

/// Takes the lock, unless a process that is alive has the run.
///
/// A lock lasts as long as any copy of its descriptor. Each child has such copies until it executes its program, and a
/// sandbox is built before that, so the locks of a killed batch can outlive it. Once this one is free, so are those of
/// its sessions and workspaces.
fn lock(file: &File, dir: &Path) -> Result<Option<Record>, TryLockError> {
    let (record, began) = (dir.join(format!("{OWNER}.pid")), Instant::now());
    while let Err(error) = file.try_lock() {
        if !matches!(error, TryLockError::WouldBlock)
            || Record::read(&record).is_ok_and(|owner| owner.is_running())
            || began.elapsed() > LOCK_PATIENCE
        {
            return Err(error);
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    let own = Identity::of(std::process::id());
    own.map(|own| Record::write(dir, OWNER, own)).transpose().map_err(TryLockError::Error)
}

impl Journal {
    pub(crate) fn open(dir: &Path, run: &Name) -> Result<(Self, Past), Error> {
        let path = dir.join(FILE);
        let unusable = |cause| Error::Journal { path: path.clone(), cause };
        create_private_dir(dir).map_err(unusable)?;
        let opened =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
        let mut file = opened.map_err(unusable)?;
        let owner = lock(&file, dir).map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(run.clone()),
            TryLockError::Error(cause) => unusable(cause),
        })?;
        let past = read(&mut file).map_err(unusable)?;
        let journal = Self { path, file: Mutex::new(file), owner };
        let Some(past) = past else {
            let began_at = Timestamp::now();
            journal.append(&Line::Run { version: VERSION, began_at })?;
            return Ok((journal, Past { began_at, ..Past::default() }));
        };
        Ok((journal, past))
    }

    /// Returns once the line is on disk.
    pub(crate) fn append(&self, line: &Line) -> Result<(), Error> {
        let write = || {
            let mut bytes = serde_json::to_vec(line)?;
            bytes.push(b'\n');
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            let length = file.metadata()?.len();
            // Half a line must not end up before a whole one.
            file.write_all(&bytes).inspect_err(|_| drop(file.set_len(length)))?;
            file.sync_data()
        };
        write().map_err(|cause| Error::Journal { path: self.path.clone(), cause })
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Before the next owner can write its own.
        drop(self.owner.take());
        // A child that another thread has forked may share the descriptor, so closing is not enough.
        let _ = self.file.get_mut().map(|file| file.unlock());
    }
}

pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Gives `None` for a new journal, and cuts off a last line that a crash tore.
fn read(file: &mut File) -> io::Result<Option<Past>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    let mut past = Past::default();
    for (number, line) in (1..).zip(bytes[..whole].split_inclusive(|byte| *byte == b'\n')) {
        let damaged = |error| io::Error::other(format!("line {number} is damaged: {error}"));
        match serde_json::from_slice(line).map_err(damaged)? {
            Line::Run { version: VERSION, began_at } => past.began_at = began_at,
            Line::Run { version, .. } => {
                return Err(io::Error::other(format!("its version is {version}, not {VERSION}")));
            }
            Line::Begun(begun) => drop(past.begun.insert(begun.task.clone(), begun)),
            Line::Finished(result) => drop(past.finished.insert(result.task.clone(), *result)),
        }
    }
    file.set_len(whole as u64)?;
    Ok((whole > 0).then_some(past))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    fn sample() -> Vec<u8> {
        include_bytes!("journal.jsonl").to_vec()
    }

    fn open(bytes: &[u8]) -> (tempfile::TempDir, Result<(Journal, Past), Error>) {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(FILE), bytes).unwrap();
        let opened = Journal::open(dir.path(), &"run".parse().unwrap());
        (dir, opened)
    }

    #[test]
    fn a_journal_of_the_first_version_opens_for_one_process() {
        let (dir, opened) = open(&sample());
        let (_journal, past) = opened.unwrap();
        assert_eq!((past.begun.len(), past.finished.len()), (2, 1));
        assert_eq!(past.finished[&"typos".parse().unwrap()].status, Status::Completed);
        assert!(matches!(Journal::open(dir.path(), &"run".parse().unwrap()), Err(Error::InUse(_))));
    }

    #[test]
    fn a_lock_that_outlives_its_owner_is_waited_for() {
        let dir = tempfile::tempdir().unwrap();
        let copy = File::create(dir.path().join(FILE)).unwrap();
        copy.lock().unwrap();
        let mut owner = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let _left = Record::write(dir.path(), OWNER, Identity::of(owner.id()).unwrap()).unwrap();
        let open = || Journal::open(dir.path(), &"run".parse().unwrap());
        assert!(matches!(open(), Err(Error::InUse(_))));

        owner.kill().and_then(|()| owner.wait()).unwrap();
        // It stands for a child that is slow to reach its program.
        let mut straggler =
            std::process::Command::new("sleep").arg("3").stdin(copy).spawn().unwrap();
        open().unwrap();
        straggler.wait().unwrap();
    }

    #[test]
    fn a_journal_cut_at_any_byte_takes_further_lines() {
        let sample = sample();
        for end in (0..sample.len()).step_by(37) {
            let (dir, opened) = open(&sample[..end]);
            let task: Name = "next".parse().unwrap();
            let begun = Begun { task: task.clone(), digest: String::new(), base: String::new() };
            opened.unwrap().0.append(&Line::Begun(begun)).unwrap();
            assert!(Journal::open(dir.path(), &task).unwrap().1.begun.contains_key(&task));
        }
    }

    #[test]
    fn damage_and_a_newer_version_are_named() {
        let text = String::from_utf8(sample()).unwrap();
        let error = |text: String| open(text.as_bytes()).1.unwrap_err().to_string();
        assert!(error(text.replacen("begun", "", 1)).contains("line 2 is damaged"));
        assert!(
            error(text.replacen("\"version\":1", "\"version\":2", 1)).contains("its version is 2")
        );
    }
}
