//! Why a session did not start.

use agentcore_grants::Refusal;
use agentcore_sandbox::SpawnError;

use crate::backend::Unsupported;
use crate::store::StoreError;

/// A session that did not start. One that started and went wrong has a [`Report`](agentcore_types::Report) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The grants do not cover the request, or this host cannot enforce them.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// No backend has that name.
    #[error("there is no agent called {name:?}")]
    UnknownAgent {
        /// The name.
        name: String,
        /// The names that there are.
        known: Vec<&'static str>,
    },
    /// The agent's program was not found.
    #[error("{title} is not installed: there is no `{executable}` on PATH")]
    NotInstalled {
        /// The agent.
        title: &'static str,
        /// The program that was looked for.
        executable: String,
        /// A command that installs it.
        install: &'static str,
    },
    /// No variable holds a key for the provider.
    #[error("there is no key for {title}: {} not set", if .variables.len() == 1 { format!("{} is", .variables[0]) } else { format!("{} are", .variables.join(", ")) })]
    NoKey {
        /// The agent.
        title: &'static str,
        /// The variables that were looked at.
        variables: Vec<String>,
    },
    /// There is no key, but the user is logged in to the agent.
    #[error("there is no key for {title}, only a stored login")]
    OnlyLogin {
        /// The agent.
        title: &'static str,
        /// How to put the login to work.
        advice: &'static str,
    },
    /// The agent cannot honour an option.
    #[error("{title} does not support {option}")]
    Unsupported {
        /// The agent.
        title: &'static str,
        /// The option, and what to do instead.
        option: Unsupported,
    },
    /// Part of the request makes no sense.
    #[error("{cause}")]
    Invalid {
        /// What is wrong.
        cause: String,
        /// What to do instead.
        remedy: String,
    },
    /// A skill cannot be prepared.
    #[error("cannot use the skill {source_name}: {cause}")]
    Skill {
        /// The skill as it was named.
        source_name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The gateway cannot be set up as asked.
    #[error(transparent)]
    Gateway(#[from] agentcore_gateway::Error),
    /// The session's directory cannot be made, or the one to resume cannot be had.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The sandbox, or the program in it, failed to start.
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    /// No place in a pool came free before the timeout.
    #[error("every place in the pool stayed busy for {0:?}")]
    Busy(std::time::Duration),
    /// A port for the session could not be served.
    #[error("cannot serve the session's ports: {0}")]
    Listen(std::io::Error),
}

impl From<agentcore_sandbox::Error> for Error {
    fn from(error: agentcore_sandbox::Error) -> Self {
        match error {
            agentcore_sandbox::Error::Refused(refusal) => refusal.into(),
            agentcore_sandbox::Error::Spawn(error) => error.into(),
            other => Self::invalid(other.to_string(), other.remedy().unwrap_or_default()),
        }
    }
}

impl Error {
    pub(crate) fn invalid(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Invalid { cause: cause.into(), remedy: remedy.into() }
    }

    /// What would let the session start.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Refused(refusal) => refusal.remedy(),
            Self::UnknownAgent { known, .. } => Some(format!("choose one of {}", known.join(", "))),
            Self::NotInstalled { install, .. } => Some(format!("install it with `{install}`, or choose another agent")),
            Self::NoKey { variables, .. } => variables.first().map(|name| format!("set {name}, which the agent never sees; for a server that wants no key, any value will do")),
            Self::OnlyLogin { advice, .. } => Some((*advice).into()),
            Self::Unsupported { option, .. } => Some(option.remedy.clone()),
            Self::Invalid { remedy, .. } => Some(remedy.clone()).filter(|remedy| !remedy.is_empty()),
            Self::Skill { .. } => Some("name a folder that has a SKILL.md, or one whose skills/ holds such folders".into()),
            Self::Gateway(error) => error.remedy(),
            Self::Store(error) => error.remedy(),
            Self::Spawn(error) => error.remedy(),
            Self::Busy(_) => Some("enlarge the pool, or raise the timeout".into()),
            Self::Listen(_) => Some("raise the limit on open files (ulimit -n)".into()),
        }
    }
}
