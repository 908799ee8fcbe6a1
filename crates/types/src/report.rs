//! The record that closes a session.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Branch, Change, Check, Denial, Ending, Outcome, Placement, Usage, Usd, WorkRef};

/// The version of the report's JSON form.
pub const REPORT_VERSION: u32 = 1;

/// What a session did and cost. It is the session's `result.json` and the last line of `run --json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "result")]
#[non_exhaustive]
pub struct Report {
    /// [`REPORT_VERSION`] when it was written.
    pub version: u32,
    /// The session's id, which is also what resumes it.
    pub id: String,
    /// The backend that ran.
    pub agent: String,
    /// The model that answered, if known.
    pub model: Option<String>,
    /// Why it stopped.
    #[serde(flatten)]
    pub ending: Ending,
    /// The agent's last message.
    pub text: String,
    /// How many replies the model gave.
    pub turns: u32,
    /// This run's own spend, or `None` when it is not known.
    pub cost_usd: Option<Usd>,
    /// Whether part of the spend is an estimate, because a reply broke off before its usage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cost_estimated: bool,
    /// What the agent itself says this attempt cost, if it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_cost_usd: Option<Usd>,
    /// This run's own tokens.
    pub usage: Usage,
    /// The verdict that the agent reported, if any.
    pub outcome: Option<Outcome>,
    /// The connections that were refused, each once.
    pub denied: Vec<Denial>,
    /// The answer as data, when a schema was given. It has been checked against that schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<serde_json::Value>,
    /// The name of the profile.
    pub role: String,
    /// The work that the session was for.
    #[serde(default, skip_serializing_if = "WorkRef::is_empty")]
    pub work: WorkRef,
    /// What enforced the grants.
    pub placement: Placement,
    /// What that placement does not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_held: Vec<String>,
    /// Whether a later run can continue this conversation.
    pub resumable: bool,
    /// The session that this one continued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<String>,
    /// The files that the run changed, ignored ones apart, from the top of the repository or plain directory.
    /// It is `None` if they were not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<Vec<Change>>,
    /// The metadata of repositories that appeared in the working directory, such as `vendor/x/.git`. The session
    /// wrote their configuration, which a version control program obeys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub created_repositories: Vec<String>,
    /// Where the run's commits are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<Branch>,
    /// Whether the changes were made in place and can be undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undoable: bool,
    /// Each run of the check command, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// Every attempt in order, when the run fell back to another profile or had a repair turn. The spend above is
    /// then their sum.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// Things that went wrong without stopping the session.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// When the run began.
    pub started_at: Timestamp,
    /// How long it took, set-up included.
    pub duration_ms: u64,
    /// The directory with the session's records.
    pub directory: PathBuf,
}

impl Report {
    /// A report of a session that did nothing, to be filled in.
    pub fn new(
        id: impl Into<String>,
        agent: impl Into<String>,
        ending: Ending,
        started_at: Timestamp,
    ) -> Self {
        Self {
            version: REPORT_VERSION,
            id: id.into(),
            agent: agent.into(),
            model: None,
            ending,
            text: String::new(),
            turns: 0,
            cost_usd: None,
            cost_estimated: false,
            agent_cost_usd: None,
            usage: Usage::default(),
            outcome: None,
            denied: Vec::new(),
            output: None,
            role: String::new(),
            work: WorkRef::default(),
            placement: Placement::default(),
            not_held: Vec::new(),
            resumable: false,
            resumed_from: None,
            changed_files: None,
            created_repositories: Vec::new(),
            branch: None,
            undoable: false,
            checks: Vec::new(),
            attempts: Vec::new(),
            notices: Vec::new(),
            started_at,
            duration_ms: 0,
            directory: PathBuf::new(),
        }
    }

    /// Adds the attempts and the spend of what went before this in the same run.
    pub fn add_earlier(&mut self, earlier: &Self) {
        let attempts = |report: &Self| match report.attempts.is_empty() {
            true => vec![Attempt::from(report)],
            false => report.attempts.clone(),
        };
        self.attempts = [attempts(earlier), attempts(self)].concat();
        self.started_at = earlier.started_at;
        self.cost_usd = self.cost_usd.zip(earlier.cost_usd).map(|(own, more)| own + more);
        self.cost_estimated |= earlier.cost_estimated;
        self.usage += earlier.usage;
        self.turns += earlier.turns;
        self.duration_ms += earlier.duration_ms;
        self.add_denials(&earlier.denied);
    }

    /// Adds those of `denials` that it does not have.
    pub fn add_denials(&mut self, denials: &[Denial]) {
        for denial in denials {
            if !self.denied.contains(denial) {
                self.denied.push(denial.clone());
            }
        }
    }
}

/// One try at a run's prompt, with one profile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The id of its session.
    pub id: String,
    /// The name of its profile.
    pub role: String,
    /// The backend that ran.
    pub agent: String,
    /// The model that answered, if known.
    pub model: Option<String>,
    /// Why it stopped.
    #[serde(flatten)]
    pub ending: Ending,
    /// Its own spend, or `None` when that is not known.
    pub cost_usd: Option<Usd>,
    /// Its own tokens.
    pub usage: Usage,
}

impl From<&Report> for Attempt {
    fn from(report: &Report) -> Self {
        Self {
            id: report.id.clone(),
            role: report.role.clone(),
            agent: report.agent.clone(),
            model: report.model.clone(),
            ending: report.ending.clone(),
            cost_usd: report.cost_usd,
            usage: report.usage,
        }
    }
}
