//! What can go wrong on a connection.

use agentcore_types::Ending;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A JSON-RPC error, as one side answers it to the other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}{} (code {code})", self.detail())]
pub struct RpcError {
    /// A JSON-RPC code. Some agents put their provider's HTTP status here.
    pub code: i64,
    /// What went wrong.
    pub message: String,
    /// Whatever else the sender attached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    /// The line is not JSON.
    pub const PARSE: i64 = -32700;
    /// The request is malformed, too large, or overlaps another.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The method is not offered.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The work failed.
    pub const INTERNAL: i64 = -32603;
    /// The agent wants a login first.
    pub const AUTH_REQUIRED: i64 = -32000;
    /// There is no such session.
    pub const NOT_FOUND: i64 = -32002;

    /// An error with any code.
    pub fn new(code: i64, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: None }
    }

    /// The work failed.
    pub fn internal(cause: impl ToString) -> Self {
        Self::new(Self::INTERNAL, cause)
    }

    /// The parameters are wrong.
    pub fn invalid_params(cause: impl ToString) -> Self {
        Self::new(Self::INVALID_PARAMS, cause)
    }

    /// There is no session `id`.
    pub fn unknown_session(id: &str) -> Self {
        Self::new(Self::NOT_FOUND, format!("there is no session {id:?}"))
    }

    pub(crate) fn invalid_request(cause: impl ToString) -> Self {
        Self::new(Self::INVALID_REQUEST, cause)
    }

    pub(crate) fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format!("the method {method:?} is not offered"))
    }

    /// How a prompt ended that was answered with this error. It is never `Completed`.
    pub fn ending(&self) -> Ending {
        let stated = self.data.as_ref().and_then(|data| data.get("agentcore"));
        match stated.and_then(|ending| Ending::deserialize(ending).ok()) {
            Some(ending) if ending != Ending::Completed => ending,
            _ if matches!(self.code, 429 | 529) => {
                Ending::NoCapacity { message: self.to_string(), resets_at: None }
            }
            _ => Ending::from_failure(self.to_string()),
        }
    }

    /// The official SDKs answer "Internal error" and put the cause in `data`.
    fn detail(&self) -> String {
        let detail = self.data.as_ref().and_then(|data| data.as_str().or(data["details"].as_str()));
        detail.map(|detail| format!(": {detail}")).unwrap_or_default()
    }
}

/// An error that carries the ending whole, for [`RpcError::ending`] to read on the other side.
impl From<Ending> for RpcError {
    fn from(ending: Ending) -> Self {
        Self { data: Some(Box::new(json!({ "agentcore": ending }))), ..Self::internal(&ending) }
    }
}

/// Why a client's request has no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The agent answered with an error.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// The connection ended first.
    #[error("the agent closed the connection before it answered")]
    Closed,
    /// The agent's answer is not what the protocol prescribes.
    #[error("the agent's answer cannot be read: {0}")]
    Malformed(String),
    /// The agent speaks another version of the protocol.
    #[error("the agent speaks ACP version {0}, not version 1")]
    Version(u64),
    /// The agent did not announce this ability, so it was not asked.
    #[error("the agent does not offer {0}")]
    Unsupported(&'static str),
    /// The session is still answering a prompt.
    #[error("the session is still answering a prompt")]
    Busy,
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::Rpc(RpcError { code: RpcError::AUTH_REQUIRED | 401, .. }) => {
                "check the agent's credentials"
            }
            Self::Closed => "look at the agent's standard error",
            Self::Version(_) => "use a release of the agent that speaks ACP version 1",
            Self::Busy => "wait for the answer, or cancel the prompt first",
            _ => return None,
        };
        Some(remedy.to_owned())
    }

    /// How a prompt ended that failed with this error.
    pub fn ending(&self) -> Ending {
        match self {
            Self::Rpc(error) => error.ending(),
            Self::Closed => Ending::Crashed { message: self.to_string() },
            _ => Ending::Failed { message: self.to_string() },
        }
    }
}
