//! Why a request gave no usable answer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A failed request. No message holds the key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings or the key cannot be used. Nothing was sent.
    #[error("Jev is not configured: {0}")]
    Unconfigured(String),
    /// The request breaks a rule of the service. Nothing was sent.
    #[error("invalid Jev request: {0}")]
    InvalidRequest(String),
    /// Status 401 or 403.
    #[error("Jev refused the key: {0}")]
    Unauthorized(String),
    /// A redirect, or a 4xx status with no meaning of its own.
    #[error("Jev rejected the request: {0}")]
    Rejected(String),
    /// Status 429 or 529.
    #[error("Jev is rate limited: {message}")]
    RateLimited {
        /// What the server said.
        message: String,
        /// How long the server asked us to wait.
        retry_after: Option<Duration>,
    },
    /// A network failure or a 5xx status.
    #[error("Jev is unavailable: {0}")]
    Unavailable(String),
    /// The deadline passed, here or at the server.
    #[error("Jev did not answer in time")]
    Timeout,
    /// A success status with a body that does not answer the request.
    #[error("Jev's answer is unusable: {0}")]
    Malformed(String),
}

impl Error {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match self {
            Self::Unauthorized(_) => "check that the key is current and belongs to this URL",
            Self::Rejected(_) => "check the URL and the model's name",
            Self::RateLimited { .. } | Self::Unavailable(_) => "try again later",
            Self::Timeout => "raise the timeout, or send a smaller state",
            Self::Unconfigured(_) | Self::InvalidRequest(_) | Self::Malformed(_) => return None,
        };
        Some(advice.to_owned())
    }

    /// The reason that a [`Judge`](crate::Judge) gives for this error.
    pub fn reason(&self) -> Reason {
        match self {
            Self::Unconfigured(_) => Reason::Unconfigured,
            Self::InvalidRequest(_) | Self::Unauthorized(_) | Self::Rejected(_) => Reason::Rejected,
            Self::RateLimited { .. } => Reason::RateLimited,
            Self::Unavailable(_) => Reason::Unavailable,
            Self::Timeout => Reason::Timeout,
            Self::Malformed(_) => Reason::Unusable,
        }
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Timeout)
    }
}

/// Why the caller must decide without Jev.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The judge is switched off.
    Disabled,
    /// The settings are invalid, or there is no key.
    Unconfigured,
    /// The request or the key was refused.
    Rejected,
    /// The service asked us to slow down.
    RateLimited,
    /// The service could not be reached, or failed.
    Unavailable,
    /// The deadline passed.
    Timeout,
    /// The caller cancelled.
    Cancelled,
    /// The answer failed the checks.
    Unusable,
    /// Earlier failures have paused all requests.
    CoolingDown,
}
