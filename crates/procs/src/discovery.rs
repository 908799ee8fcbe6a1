//! Finding the processes of sessions from outside.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::record::SUFFIX;
use crate::{Identity, Record, platform};

/// A search for the live processes of the sessions in one directory, each of which is a directory in it.
///
/// A process belongs to a session if a [`Record`] there names it, or if it has the [marker](Self::marker).
#[derive(Debug, Clone)]
#[must_use]
pub struct Discovery {
    sessions: PathBuf,
    marker: Option<String>,
}

/// What to do with the record of a process that has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StaleRecords {
    /// Change nothing.
    Keep,
    /// Delete it.
    Delete,
}

/// A session that has live processes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// Its directory, which may have been deleted.
    pub session: PathBuf,
    /// Its processes, by id.
    pub processes: Vec<FoundProcess>,
}

/// One of a session's processes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoundProcess {
    /// Which process it is.
    pub identity: Identity,
    /// The role under which it is recorded, if it is.
    pub role: Option<String>,
}

impl Discovery {
    /// Searches the sessions in `sessions`. An empty path has none.
    pub fn new(sessions: impl Into<PathBuf>) -> Self {
        Self { sessions: sessions.into(), marker: None }
    }

    /// Also finds each process that started with `variable` set to a session's directory, or to a path inside it.
    pub fn marker(mut self, variable: impl Into<String>) -> Self {
        self.marker = Some(variable.into());
        self
    }

    /// Searches, and blocks meanwhile. It never reports the calling process by its marker, and passes over a session
    /// or record that it cannot read.
    pub fn run(&self, stale: StaleRecords) -> io::Result<Vec<Found>> {
        if self.sessions.as_os_str().is_empty() {
            return Ok(Vec::new());
        }
        let mut found: BTreeMap<PathBuf, BTreeMap<Identity, Option<String>>> = BTreeMap::new();
        for (session, identity) in self.marked()? {
            found.entry(session).or_default().insert(identity, None);
        }
        let sessions = match fs::read_dir(&self.sessions) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            sessions => Some(sessions?),
        };
        for session in sessions.into_iter().flatten().flatten().map(|entry| entry.path()) {
            for (role, identity) in recorded(&session, stale) {
                found.entry(session.clone()).or_default().insert(identity, Some(role));
            }
        }
        let found = found.into_iter().map(|(session, processes)| Found {
            session,
            processes: processes
                .into_iter()
                .map(|(identity, role)| FoundProcess { identity, role })
                .collect(),
        });
        Ok(found.collect())
    }

    fn marked(&self) -> io::Result<Vec<(PathBuf, Identity)>> {
        let Some(marker) = &self.marker else { return Ok(Vec::new()) };
        let prefix = format!("{marker}=");
        let scopes = [std::path::absolute(&self.sessions).ok(), self.sessions.canonicalize().ok()];
        let session_of = |process: &sysinfo::Process| {
            let mut variables = process.environ().iter();
            let value =
                variables.find_map(|entry| entry.as_bytes().strip_prefix(prefix.as_bytes()))?;
            let path = Path::new(OsStr::from_bytes(value));
            let within = scopes.iter().flatten().find_map(|scope| path.strip_prefix(scope).ok())?;
            let name = within.iter().next().filter(|_| within.iter().all(|part| part != ".."))?;
            Some(self.sessions.join(name))
        };

        // Identities come before the table is read, so a process that took over an id meanwhile matches none.
        let candidates = platform::mentioning(prefix.as_bytes())?.into_iter();
        let identities: BTreeMap<Pid, Identity> = candidates
            .filter(|pid| *pid != std::process::id())
            .filter_map(|pid| Some((Pid::from_u32(pid), Identity::of(pid)?)))
            .collect();
        let mut table = System::new().map_err(|error| io::Error::other(error.to_string()))?;
        table.refresh_processes_specifics(
            ProcessesToUpdate::Some(&identities.keys().copied().collect::<Vec<_>>()),
            false,
            ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always),
        );
        let confirm = |(pid, identity)| Some((session_of(table.process(pid)?)?, identity));
        Ok(identities.into_iter().filter_map(confirm).collect())
    }
}

fn recorded(session: &Path, stale: StaleRecords) -> impl Iterator<Item = (String, Identity)> {
    fs::read_dir(session).into_iter().flatten().flatten().filter_map(move |entry| {
        let role = entry.file_name().to_str()?.strip_suffix(SUFFIX)?.to_owned();
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        let identity = Record::read(&entry.path()).ok()?;
        if identity.is_running() {
            return Some((role, identity));
        }
        if stale == StaleRecords::Delete {
            // If this fails, the next search tries again.
            let _ = fs::remove_file(entry.path());
        }
        None
    })
}

impl Found {
    /// Stops all its processes, with one `grace` between them all, and deletes their records.
    /// It goes on after a failure, and gives the first.
    pub async fn stop(&self, grace: Duration) -> io::Result<()> {
        let deadline = tokio::time::Instant::now() + grace;
        let mut result = Ok(());
        for process in &self.processes {
            result = result.and(process.identity.signal(crate::Signal::Terminate));
        }
        for process in &self.processes {
            let grace = deadline.saturating_duration_since(tokio::time::Instant::now());
            result = result.and(process.identity.kill_after(grace).await);
        }
        recorded(&self.session, StaleRecords::Delete).for_each(drop);
        result
    }
}
