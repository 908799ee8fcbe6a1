//! Why a sandbox could not be prepared, or a command started.

use std::io;

use agentcore_grants::Refusal;
use agentcore_procs::SpawnError;

/// Why a sandbox could not be prepared, or a command started. Nothing is left running.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy cannot be held here, or no longer matches the host.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A system call failed, or the program cannot be run.
    #[error(transparent)]
    Spawn(#[from] SpawnError),
}

impl Error {
    /// What may help.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Refused(refusal) => refusal.remedy(),
            Self::Spawn(error) => error.remedy(),
        }
    }

    /// A granted path is no longer the one that was checked.
    #[cfg(target_os = "linux")]
    pub(crate) fn replaced(path: impl std::fmt::Display) -> Self {
        Self::Refused(Refusal::new(
            agentcore_grants::RefusalKind::PolicyChanged,
            format!("{path} has been removed or replaced since the grants were checked"),
            "check that the change is wanted, then start again",
        ))
    }

    pub(crate) fn setup(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        SpawnError::Setup { action: action.into(), cause: cause.into() }.into()
    }
}
