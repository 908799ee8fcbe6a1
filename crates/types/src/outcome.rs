//! The verdict that an agent reports on its own work.

use serde::{Deserialize, Serialize};

use crate::WorkRef;

/// What the agent says became of its task, in the caller's vocabulary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// One of the caller's statuses, trimmed and in lower case.
    pub status: String,
    /// One short line of explanation.
    #[serde(default)]
    pub note: Option<String>,
    /// The work that it is about.
    #[serde(default, skip_serializing_if = "WorkRef::is_empty")]
    pub work: WorkRef,
}

/// The statuses that a session may report.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ValidOutcomes {
    /// Any status that is not blank.
    #[default]
    Any,
    /// Only these. An empty list accepts nothing.
    Only(Vec<String>),
}

impl ValidOutcomes {
    /// Trims `status`, lowers its case and checks it. `role` is named in the rejection.
    pub fn accept(&self, role: &str, status: &str) -> Result<String, InvalidOutcome> {
        let status = normalise(status);
        let choices = match self {
            Self::Any => None,
            Self::Only(choices) => {
                Some(choices.iter().map(|choice| normalise(choice)).collect::<Vec<_>>())
            }
        };
        if !status.is_empty() && choices.as_ref().is_none_or(|choices| choices.contains(&status)) {
            return Ok(status);
        }
        let expected = match choices.as_deref() {
            None => "give a status that is not blank".to_owned(),
            Some([]) => "it may report none".to_owned(),
            Some(choices) => format!("choose one of {}", choices.join(", ")),
        };
        Err(InvalidOutcome { role: role.to_owned(), status, expected })
    }
}

fn normalise(status: &str) -> String {
    status.trim().to_lowercase()
}

/// A status that the session may not report.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{status:?} is not a valid outcome for {role}: {expected}")]
pub struct InvalidOutcome {
    role: String,
    status: String,
    expected: String,
}
