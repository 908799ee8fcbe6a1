//! One line of the ledger.

use std::time::Duration;

use agentcore_types::{Report, Usage, Usd, WorkRef};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{earlier_by, later_by};

/// The version of the lines that this crate reads and writes.
pub const LEDGER_VERSION: u32 = 1;

/// What one session cost. It holds none of the session's text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    pub(super) version: u32,
    /// The session's id. The ledger holds each only once.
    pub session: String,
    /// When the session ended.
    pub time: Timestamp,
    /// How long it took.
    pub duration_ms: u64,
    /// The backend that ran.
    pub agent: String,
    /// The model that answered, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The name of the profile.
    pub role: String,
    /// The work that it was for.
    #[serde(default, skip_serializing_if = "WorkRef::is_empty")]
    pub work: WorkRef,
    /// The name of its ending, such as `completed` or `timeout`.
    pub ending: String,
    /// The status of the outcome that the agent reported, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// How many replies the model gave.
    pub turns: u32,
    /// Its cost, or `None` when that is not known.
    pub cost_usd: Option<Usd>,
    /// Its tokens.
    pub usage: Usage,
}

impl Entry {
    /// An entry of unknown cost to fill in, for spend that has no [`Report`].
    pub fn new(session: impl Into<String>, time: Timestamp) -> Self {
        Self {
            version: LEDGER_VERSION,
            session: session.into(),
            time,
            duration_ms: 0,
            agent: String::new(),
            model: None,
            role: String::new(),
            work: WorkRef::default(),
            ending: String::new(),
            outcome: None,
            turns: 0,
            cost_usd: None,
            usage: Usage::default(),
        }
    }

    pub(super) fn to_line(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an entry is plain data with string keys")
    }

    /// When the session began.
    pub fn started_at(&self) -> Timestamp {
        earlier_by(self.time, Duration::from_millis(self.duration_ms))
    }
}

impl From<&Report> for Entry {
    fn from(report: &Report) -> Self {
        Self {
            version: LEDGER_VERSION,
            session: report.id.clone(),
            time: later_by(report.started_at, Duration::from_millis(report.duration_ms)),
            duration_ms: report.duration_ms,
            agent: report.agent.clone(),
            model: report.model.clone(),
            role: report.role.clone(),
            work: report.work.clone(),
            ending: report.ending.name().to_owned(),
            outcome: report.outcome.as_ref().map(|outcome| outcome.status.clone()),
            turns: report.turns,
            cost_usd: report.cost_usd,
            usage: report.usage,
        }
    }
}
