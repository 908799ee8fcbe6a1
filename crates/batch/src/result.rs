//! What became of a task, and of a batch.

use std::path::PathBuf;

use agentcore_types::{Ending, Report, Usd};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Name, Problem, Spec};

/// What became of one task. In JSON it is a session's report with further fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskResult {
    /// The last session's report, made to speak for the task: the spend is that of all attempts and the review, the
    /// changed files are the whole branch's, and a failed review or delivery is its ending. With no session, its id
    /// is empty.
    #[serde(flatten)]
    pub report: Report,
    /// The task's id.
    pub task: Name,
    /// Whether a later run would take it up again.
    pub status: Status,
    /// What to do about the ending, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// The repository that has its branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The commit at which its branch starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// Its review, if it has had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Reviewed>,
    /// The git bundle of its branch, if one was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundle: Option<PathBuf>,
    /// The Temporal worker whose machine these paths are on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// Whether its result comes from an earlier command.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub earlier: bool,
    /// Stands for the task's prompt, repository and revision.
    pub(crate) digest: String,
}

/// How far a task has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Its agent completed, and its check, review and delivery passed.
    Completed,
    /// It was tried and will not be tried again.
    Failed,
    /// Something other than its own work stopped it. The next run goes on with it.
    Unfinished,
}

/// A task's review in brief.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reviewed {
    /// Whether every file was read from every angle.
    pub complete: bool,
    /// How many findings it has.
    pub findings: usize,
    /// The review's own directory, which has them.
    pub directory: PathBuf,
}

impl TaskResult {
    /// An unfinished task that has no session to report.
    pub(crate) fn unfinished(spec: &Spec, ending: Ending) -> Self {
        let mut report = Report::new("", "", ending, Timestamp::UNIX_EPOCH);
        report.cost_usd = Some(Usd::ZERO);
        let (remedy, repository, base, review, bundle, worker, earlier) = Default::default();
        let (task, status, digest) = (spec.id.clone(), Status::Unfinished, spec.digest());
        Self {
            report,
            task,
            status,
            remedy,
            repository,
            base,
            review,
            bundle,
            worker,
            earlier,
            digest,
        }
    }

    /// Leaves the task unfinished because of `problem`.
    pub(crate) fn blocked_by(&mut self, problem: &Problem) {
        self.report.ending = Ending::Failed { message: problem.to_string() };
        (self.status, self.remedy) = (Status::Unfinished, problem.remedy());
    }
}

/// The remedy for a task that the budget has stopped.
pub(crate) const RAISE_BUDGET: &str = "run the batch again with a higher --budget";

/// What became of a batch.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// One for each task, in the file's order.
    pub results: Vec<TaskResult>,
    /// Things that went wrong without stopping a task.
    pub notices: Vec<String>,
}

impl Summary {
    /// How many tasks have this status.
    pub fn count(&self, status: Status) -> usize {
        self.results.iter().filter(|result| result.status == status).count()
    }

    /// What these tasks have cost, earlier commands included, or `None` if that of any is not known.
    pub fn cost_usd(&self) -> Option<Usd> {
        self.results.iter().map(|result| result.report.cost_usd).sum()
    }

    /// 0 if all completed. Otherwise the first that applies: 130 if it was interrupted, 3 if the budget ran out, 4
    /// if there was no capacity, and 1.
    pub fn exit_code(&self) -> u8 {
        let left = self.results.iter().filter(|result| result.status == Status::Unfinished);
        let codes: Vec<_> = left.map(|result| result.report.ending.exit_code()).collect();
        let otherwise = u8::from(self.count(Status::Completed) < self.results.len());
        [130, 3, 4].into_iter().find(|code| codes.contains(code)).unwrap_or(otherwise)
    }
}
