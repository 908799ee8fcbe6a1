//! Why the agent could not start, or could not open a session.

use agentcore_acp::RpcError;
use agentcore_loop::{BuildError, SkillFileError, StoreError};
use agentcore_mcp::ClientError;
use agentcore_mcp::files::FileError;
use agentcore_model::SetupError;

/// Why the agent could not start, or could not open a session.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings cannot be read or used, for this reason.
    #[error("the settings are not valid: {0}")]
    Settings(String),
    /// This variable is needed and not set.
    #[error("the variable {0} is not set")]
    MissingVariable(String),
    /// The settings name this tool, which does not exist.
    #[error("the native agent has no tool {0:?}")]
    UnknownTool(String),
    /// An MCP server did not start.
    #[error("the MCP server {name:?} did not start: {cause}")]
    Mcp {
        /// The server's name.
        name: String,
        /// What went wrong.
        cause: ClientError,
    },
    /// The model's client cannot be set up.
    #[error(transparent)]
    Model(#[from] SetupError),
    /// A skill's file cannot be used.
    #[error(transparent)]
    Skill(#[from] SkillFileError),
    /// The working directory cannot be used.
    #[error(transparent)]
    Workspace(#[from] FileError),
    /// The agent loop cannot be built.
    #[error(transparent)]
    Build(#[from] BuildError),
    /// A conversation cannot be read or saved.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Some other input or output failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::MissingVariable(name) => Some(format!("set {name} for the agent")),
            Self::UnknownTool(_) => {
                Some("name read, search, edit, shell, or a tool of an MCP server".to_owned())
            }
            Self::Mcp { cause, .. } => cause.remedy(),
            Self::Model(cause) => cause.remedy(),
            Self::Build(cause) => cause.remedy(),
            Self::Store(cause) => cause.remedy(),
            _ => None,
        }
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        match (&error, error.remedy()) {
            (Error::Store(StoreError::NotFound(id)), _) => Self::unknown_session(id),
            (_, Some(remedy)) => Self::internal(format!("{error}; {remedy}")),
            (_, None) => Self::internal(error),
        }
    }
}
