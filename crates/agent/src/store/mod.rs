//! Session directories: what each run leaves on disk.
//!
//! | File | Holds |
//! |---|---|
//! | `session.json` | The [`Record`]: who ran, where and when |
//! | `prompt.md`, `system-prompt.md` | What the agent was told |
//! | `transcript.jsonl`, `stderr.log` | What it printed; the second only if it printed any |
//! | `spend.json` | The spend so far, rewritten after each model request |
//! | `outcome.json` | The outcome that the agent reported |
//! | `agent.pid` | The agent's process, while it runs |
//! | `next.json` | The id of the fallback attempt that carried the run on |
//! | `result.json` | The report. A session that has none is running or was interrupted |
//! | `conversation.json`, `totals.json`, `home/` | What a resumed run needs |
//! | `config/`, `tmp/` | Generated files and temporary ones, removed at the end |
//!
//! A session reaches only `home/`, `tmp/` and, read-only, `config/`.

mod directory;
mod error;
mod files;
mod record;
mod stored;
mod upkeep;

use std::io;
use std::path::{Path, PathBuf};

use agentcore_grants::Environment;
use agentcore_ops::Ledger;
use agentcore_types::Report;

pub use directory::SessionDir;
pub(crate) use directory::{Conversation, Home};
pub use error::StoreError;
pub use files::remove_tree;
pub(crate) use files::{create_private_dir, create_private_file, tidy, write_json};
pub use record::{RECORD_VERSION, Record, SpendSoFar};
pub use stored::{Held, State, StoredSession};
pub use upkeep::{Pruned, Pruning, Sessions, Unreadable};

/// The name of a file that keeps [`Store::prune`] from removing the session directory that it is in. Its text is why.
pub const KEEP: &str = "keep";
/// The variable by which a session's processes can be found. Its value is the session's directory.
pub const SESSION_VARIABLE: &str = "AGENTCORE_SESSION_DIR";
pub(crate) const AGENT_ROLE: &str = "agent";

pub(crate) const RECORD: &str = "session.json";
pub(crate) const PROMPT: &str = "prompt.md";
pub(crate) const SYSTEM_PROMPT: &str = "system-prompt.md";
pub(crate) const TRANSCRIPT: &str = "transcript.jsonl";
pub(crate) const STDERR: &str = "stderr.log";
pub(crate) const SPEND: &str = "spend.json";
pub(crate) const OUTCOME: &str = "outcome.json";
pub(crate) const RESULT: &str = "result.json";
/// An empty file: the ledger has this session, though its supervisor did not enter it.
pub(crate) const ENTERED: &str = "entered";
pub(crate) const NEXT: &str = "next.json";
pub(crate) const STOP_NOTE: &str = "interrupted";
/// An empty file, which even a full disk takes: the ledger had no room for this session.
pub(crate) const UNENTERED: &str = "unentered";
pub(crate) const CONVERSATION: &str = "conversation.json";
pub(crate) const TOTALS: &str = "totals.json";
pub(crate) const HOME: &str = "home";
pub(crate) const CONFIG: &str = "config";
pub(crate) const TMP: &str = "tmp";

/// The directory in which agentcore keeps its state. Nothing is created until a session starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// State under `root`.
    pub fn new(root: impl AsRef<Path>) -> Self {
        let root = root.as_ref();
        Self { root: std::path::absolute(root).unwrap_or_else(|_| root.to_owned()) }
    }

    /// State in `$AGENTCORE_HOME`, else in the platform's state directory, going by these variables.
    pub fn from_variables(variables: &Environment) -> Result<Self, StoreError> {
        let set =
            |name: &str| variables.get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let under_home =
            if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
        let platform = set("XDG_STATE_HOME")
            .filter(|dir| dir.is_absolute())
            .or_else(|| Some(set("HOME")?.join(under_home)));
        set("AGENTCORE_HOME")
            .or(platform.map(|dir| dir.join("agentcore")))
            .map(Self::new)
            .ok_or(StoreError::NoHome)
    }

    /// The directory itself.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The parent of every session directory.
    pub fn sessions_dir(&self) -> PathBuf {
        self.root.join("sessions")
    }

    /// The ledger, which has a line for each session even after its directory is pruned.
    pub fn ledger(&self) -> Ledger {
        Ledger::new(self.root.join("ledger"))
    }

    /// Makes the directory of a session that has not begun, for a caller who needs it beforehand.
    pub fn create(&self, name: &str) -> Result<SessionDir, StoreError> {
        SessionDir::create(&self.sessions_dir(), name)
    }

    /// Replaces a session's report, for a caller who has more to add after the agent has ended. Its line in the ledger,
    /// and its own entry among the report's attempts, get the same ending.
    pub fn save_report(&self, report: &mut Report) -> Result<(), StoreError> {
        if let Some(own) = report.attempts.last_mut() {
            own.ending = report.ending.clone();
        }
        let path = report.directory.join(RESULT);
        let stored = files::read_json::<Report>(&path).ok().flatten();
        write_json(&path, report)?;
        if stored.is_none_or(|stored| stored.ending.name() != report.ending.name()) {
            self.ledger().amend_ending(&report.id, report.started_at, &report.ending)?;
        }
        Ok(())
    }

    /// The session with this id, or the only one whose id begins or ends so. `last` is the newest.
    pub fn open(&self, id: &str) -> Result<StoredSession, StoreError> {
        let exact = self.sessions_dir().join(id);
        if directory::is_id(id) && exact.join(RECORD).is_file() {
            return StoredSession::open(exact);
        }
        let mut ids = self.ids()?;
        ids.retain(|known| {
            id == "last" || (!id.is_empty() && (known.starts_with(id) || known.ends_with(id)))
        });
        if id == "last" {
            return self.newest(&ids)?.ok_or_else(|| StoreError::Unknown(id.to_owned()));
        }
        match ids.as_slice() {
            [only] => StoredSession::open(self.sessions_dir().join(only)),
            [] => Err(StoreError::Unknown(id.to_owned())),
            _ => Err(StoreError::Ambiguous { given: id.to_owned(), count: ids.len() }),
        }
    }

    /// Ids order sessions only to the second.
    fn newest(&self, ids: &[String]) -> Result<Option<StoredSession>, StoreError> {
        let Some(last) = ids.last() else { return Ok(None) };
        let second = last.get(..directory::TIME_LENGTH).unwrap_or(last);
        let candidates = ids.iter().rev().take_while(|id| id.starts_with(second));
        let sessions = candidates.map(|id| StoredSession::open(self.sessions_dir().join(id)));
        Ok(sessions
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .max_by_key(|session| session.record().started_at))
    }

    /// The ids of all sessions that have begun, oldest first.
    pub fn ids(&self) -> Result<Vec<String>, StoreError> {
        let dir = self.sessions_dir();
        let entries = match std::fs::read_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries
                .and_then(Iterator::collect::<io::Result<Vec<_>>>)
                .map_err(StoreError::at(&dir))?,
        };
        let begun = entries.into_iter().filter(|entry| entry.path().join(RECORD).is_file());
        let mut ids: Vec<_> =
            begun.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }
}
