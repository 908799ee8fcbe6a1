//! What a running attempt writes about itself, out of the session's reach.

use std::io;
use std::path::{Path, PathBuf};

use agentcore_gateway::{Snapshot, SpendStore};
use agentcore_ops::{Entry, Ledger};
use agentcore_procs::Identity;
use agentcore_types::{Ending, Report};
use tokio::time::Instant;

use crate::backend::Spent;
use crate::runner;
use crate::store::{self, Home, Record, SessionDir, SpendSoFar, StoreError};

pub(crate) struct Records {
    record: Record,
    began: Instant,
    not_held: Vec<String>,
    /// A replay has none: it spends nothing, though it reports what the recording cost.
    ledger: Option<Ledger>,
    /// By which `kill` finds the agent.
    process: Option<agentcore_procs::Record>,
    home: Home,
    directory: SessionDir,
}

impl Records {
    /// Writes the record, from which moment the directory is kept.
    pub(crate) fn begin(
        ledger: Option<Ledger>,
        directory: SessionDir,
        home: Home,
        record: Record,
        pid: u32,
        began: Instant,
        not_held: Vec<String>,
    ) -> Result<Self, StoreError> {
        let note =
            |agent| agentcore_procs::Record::write(directory.path(), store::AGENT_ROLE, agent);
        let process =
            Identity::of(pid).map(note).transpose().map_err(StoreError::at(directory.path()))?;
        store::write_json(&directory.path().join(store::RECORD), &record)?;
        Ok(Self { record, began, not_held, ledger, process, home, directory })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn save_conversation(&self, id: &str) -> Result<(), StoreError> {
        self.home.save_conversation(id)
    }

    pub(crate) fn save_totals(&self, totals: Spent) -> Result<(), StoreError> {
        self.home.save_totals(totals)
    }

    /// Why another process stopped the session, if one did.
    pub(crate) fn stop_note(&self) -> Option<String> {
        std::fs::read_to_string(self.path().join(store::STOP_NOTE)).ok()
    }

    /// A report with all that is known without asking the agent or the gateway.
    pub(crate) fn report(&self, ending: Ending) -> Report {
        let mut report = self.record.report(ending, self.path());
        report.not_held.clone_from(&self.not_held);
        report.resumable = self.home.has_conversation();
        report.duration_ms = u64::try_from(self.began.elapsed().as_millis()).unwrap_or(u64::MAX);
        report
    }

    /// Enters the attempt's own spend in the ledger, and removes what only the running agent needed.
    pub(crate) async fn settle(&self, report: &mut Report) {
        let (ledger, entry, path) =
            (self.ledger.clone(), Entry::from(&*report), self.path().to_owned());
        let settling = runner::blocking(move || {
            // First, since it may free the space that the ledger needs.
            let untidy =
                store::tidy(&path).err().map(|error| format!("temporary files are left: {error}"));
            let unrecorded =
                ledger.and_then(|ledger| ledger.append_new(&entry).err()).map(|error| {
                    let _ = store::create_private_file(&path.join(store::UNENTERED));
                    format!(
                        "the ledger lacks this session until the next `agentcore cost`: {error}"
                    )
                });
            [unrecorded, untidy]
        });
        report.notices.extend(settling.await.into_iter().flatten());
    }

    /// Names the attempt that carries the run on, so that stopping this session's id reaches it.
    pub(crate) fn hand_over(&self, next: &str, report: &mut Report) {
        let written = store::write_json(&self.path().join(store::NEXT), &next);
        report.notices.extend(written.err().map(|error| error.to_string()));
    }

    /// Writes `result.json` and lets go of the directory.
    pub(crate) fn store(self, report: &mut Report) {
        drop(self.process);
        let path = self.directory.path();
        tracing::info!(ending = report.ending.name(), turns = report.turns, "ended");
        if let Err(error) = store::write_json(&path.join(store::RESULT), report) {
            report.notices.push(format!("this report could not be stored: {error}"));
        }
    }
}

/// Keeps the spend after each model request, so that a crash loses none.
#[derive(Debug)]
pub(crate) struct SpendFile(pub(crate) PathBuf);

impl SpendStore for SpendFile {
    fn store(&self, totals: &Snapshot) -> io::Result<()> {
        let spend =
            SpendSoFar { usage: totals.usage, cost_usd: totals.cost, turns: totals.replies };
        store::write_json(&self.0, &spend).map_err(io::Error::other)
    }
}
