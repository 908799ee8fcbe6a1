//! Why the agent could not start, or could not open a session.

use agentcore_acp::RpcError;
use agentcore_loop::{BuildError, SkillFileError, StoreError};
use agentcore_mcp::ClientError;
use agentcore_mcp::files::FileError;
use agentcore_model::SetupError;

/// Why the agent could not start, or could not open a session.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("the settings are not valid: {0}")]
    Settings(String),
    #[error("the variable {0} is not set")]
    MissingVariable(String),
    #[error("the native agent has no tool {0:?}")]
    UnknownTool(String),
    #[error("the MCP server {name:?} did not start: {cause}")]
    Mcp { name: String, cause: ClientError },
    #[error(transparent)]
    Model(#[from] SetupError),
    #[error(transparent)]
    Skill(#[from] SkillFileError),
    #[error(transparent)]
    Workspace(#[from] FileError),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(transparent)]
    Store(#[from] StoreError),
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
