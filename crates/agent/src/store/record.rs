//! What is stored about a session before it has a report.

use std::path::{Path, PathBuf};

use agentcore_types::{Ending, Placement, Report, Usage, Usd, WorkRef};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The version of the session directory's layout and files.
pub const RECORD_VERSION: u32 = 1;

/// Who ran, where and when: a session's `session.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// [`RECORD_VERSION`] when it was written.
    pub version: u32,
    /// The session's id.
    pub id: String,
    /// The backend.
    pub agent: String,
    /// The name of the profile.
    pub role: String,
    /// The model that was asked for, if any.
    pub model: Option<String>,
    /// Where the agent worked.
    pub workdir: PathBuf,
    /// The work that it was for.
    #[serde(default, skip_serializing_if = "WorkRef::is_empty")]
    pub work: WorkRef,
    /// When it began.
    pub started_at: Timestamp,
    /// The session that holds its home and conversation: itself, unless it resumed another.
    pub home: String,
    /// What enforced its grants.
    pub placement: Placement,
    /// The session that it continued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<String>,
}

impl Record {
    /// A report that says what this record does, for the session in `directory`.
    pub fn report(&self, ending: Ending, directory: &Path) -> Report {
        let mut report = Report::new(&self.id, &self.agent, ending, self.started_at);
        report.model.clone_from(&self.model);
        report.role.clone_from(&self.role);
        report.work.clone_from(&self.work);
        report.resumed_from.clone_from(&self.resumed_from);
        report.placement = self.placement;
        report.directory = directory.to_owned();
        report.outcome =
            super::files::read_json(&directory.join(super::OUTCOME)).unwrap_or_default();
        report
    }
}

/// What a session has spent up to its last model request: its `spend.json`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpendSoFar {
    /// Tokens.
    pub usage: Usage,
    /// Money, or `None` when it is not known.
    pub cost_usd: Option<Usd>,
    /// Replies from the model.
    pub turns: u32,
}

impl Default for SpendSoFar {
    fn default() -> Self {
        Self { usage: Usage::default(), cost_usd: Some(Usd::ZERO), turns: 0 }
    }
}
