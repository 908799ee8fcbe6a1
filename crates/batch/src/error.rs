//! Why a batch, or one task of it, cannot go on.

use std::io;
use std::path::{Path, PathBuf};

use crate::Name;

const CAUSES_SHOWN: usize = 20;
const LINES_SHOWN: usize = 10;

/// A batch that cannot start or go on. A task that goes wrong has a [`TaskResult`](crate::TaskResult) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// These lines of the task file, counted from 1, cannot run. No task has been started.
    #[error("{}", list(.0))]
    Lines(Vec<(usize, Problem)>),
    /// Another process is at work on the same run.
    #[error("the run {0} is already under way")]
    InUse(Name),
    /// The run's journal cannot be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    Journal {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// Something that all tasks need is missing or wrong.
    #[error(transparent)]
    Batch(#[from] Problem),
}

impl Error {
    /// What would let the batch go on.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Lines(lines) => lines.iter().find_map(|(_, problem)| problem.remedy()),
            Self::InUse(_) => Some("wait for it, or start another run (--run-id ID)".into()),
            Self::Journal { .. } => Some("mend that, or start a new run (--run-id ID)".into()),
            Self::Batch(problem) => problem.remedy(),
        }
    }

    /// Fails if there is any problem.
    pub(crate) fn unless_none(problems: Vec<(usize, Problem)>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self::Lines(problems)) }
    }
}

/// One row for each cause, however many lines share it.
fn list(lines: &[(usize, Problem)]) -> String {
    let mut causes: Vec<(&Problem, Vec<usize>)> = Vec::new();
    let mut others = 0;
    for (line, problem) in lines {
        let has_room = causes.len() < CAUSES_SHOWN;
        match causes.iter_mut().find(|(known, _)| *known == problem) {
            Some((_, lines)) => lines.push(*line),
            None if has_room => causes.push((problem, vec![*line])),
            None => others += 1,
        }
    }
    let rows = causes.iter().map(|(problem, lines)| {
        let also: Vec<_> = lines[1..].iter().take(LINES_SHOWN).map(usize::to_string).collect();
        let also = match lines.len() - 1 - also.len() {
            _ if also.is_empty() => String::new(),
            0 => format!(" (also line {})", also.join(", ")),
            more => format!(" (also line {} and {more} more)", also.join(", ")),
        };
        format!("line {}: {problem}{also}", lines[0])
    });
    rows.chain((others > 0).then(|| format!("and {others} more"))).collect::<Vec<_>>().join("\n")
}

/// A cause and its remedy, as text: it ends up in a result, which may cross machines.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Problem {
    cause: String,
    remedy: Option<String>,
}

impl Problem {
    /// A problem, and what to do about it if that is known.
    pub fn new(cause: impl ToString, remedy: Option<String>) -> Self {
        Self { cause: cause.to_string(), remedy }
    }

    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        self.remedy.clone()
    }

    pub(crate) fn with(cause: impl ToString, remedy: impl Into<String>) -> Self {
        Self::new(cause, Some(remedy.into()))
    }

    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::new(format!("cannot use {}: {cause}", path.display()), None)
    }
}

macro_rules! problems_from {
    ($($error:ty),+) => {$(
        impl From<$error> for Problem {
            fn from(error: $error) -> Self {
                Self::new(&error, error.remedy())
            }
        }
    )+};
}

problems_from!(
    agentcore_agent::Error,
    agentcore_agent::store::StoreError,
    agentcore_ops::LedgerError,
    agentcore_procs::SpawnError,
    agentcore_review::Error,
    agentcore_task::Error,
    agentcore_workspace::Error
);
