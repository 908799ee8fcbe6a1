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

    pub(crate) fn setup(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        SpawnError::Setup { action: action.into(), cause: cause.into() }.into()
    }
}
