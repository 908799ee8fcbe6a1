//! The one error of every model and codec.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_MESSAGE_BYTES: usize = 4096;

/// What kind of failure it was, which decides what to do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorClass {
    /// The credential is missing, wrong or not allowed to do this.
    Auth,
    /// Too many requests for now.
    RateLimited,
    /// The account's quota, credit or plan allowance is used up.
    QuotaExhausted,
    /// The provider has no capacity for now.
    Overloaded,
    /// The provider failed.
    Server,
    /// The connection failed or timed out.
    Connection,
    /// The reply ended before its proper end.
    Truncated,
    /// The request does not fit the model's context window: compact it.
    ContextOverflow,
    /// The request was rejected, and would be again.
    InvalidRequest,
    /// The reply is not in the API's format.
    Protocol,
    /// The reply is over one of our size limits.
    TooLarge,
    /// Anything else, such as the failure of a model in this process.
    Other,
}

impl ErrorClass {
    /// Whether the same request may succeed a little later.
    pub const fn is_transient(self) -> bool {
        matches!(
            self,
            Self::RateLimited
                | Self::Overloaded
                | Self::Server
                | Self::Connection
                | Self::Truncated
        )
    }
}

/// A failed call to a model. It never holds a credential or a URL's query.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelError {
    /// The kind of failure.
    pub class: ErrorClass,
    /// The provider's message or our own, cut to 4 KiB.
    pub message: String,
    /// The HTTP status, when it was not a success.
    pub status: Option<u16>,
    /// The provider's own code or type for the error.
    pub code: Option<String>,
    /// Whether to try again: what the class implies, unless the server said otherwise.
    pub retryable: bool,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
    /// When the limit that was hit starts afresh.
    pub resets_at: Option<Timestamp>,
}

impl ModelError {
    /// An error that is retryable if its class is transient.
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self {
            class,
            message,
            status: None,
            code: None,
            retryable: class.is_transient(),
            retry_after: None,
            resets_at: None,
        }
    }

    /// The same error, asking for a wait of `delay`.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    /// Whether the provider cannot serve this account now, so that another provider might.
    pub fn is_capacity(&self) -> bool {
        use ErrorClass::{Overloaded, QuotaExhausted, RateLimited};
        matches!(self.class, RateLimited | QuotaExhausted | Overloaded)
    }

    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match (self.class, self.resets_at) {
            (ErrorClass::RateLimited | ErrorClass::QuotaExhausted, Some(time)) => {
                return Some(format!("try again after {time:.0}, or use another provider"));
            }
            (ErrorClass::Auth, _) => "check the provider's key, and that it may use this model",
            (ErrorClass::QuotaExhausted, _) => "add credit to the account, or use another provider",
            (ErrorClass::RateLimited | ErrorClass::Overloaded, _) => {
                "try again later, or use another provider"
            }
            (ErrorClass::Connection, _) => "check the base URL, the network and any proxy",
            (ErrorClass::ContextOverflow, _) => "shorten or compact the conversation",
            (ErrorClass::Protocol, _) => "check that the base URL serves the chosen wire API",
            (ErrorClass::TooLarge, _) => "raise the size limits if the reply is expected",
            _ => return None,
        };
        Some(advice.to_owned())
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status, &self.code) {
            (Some(status), Some(code)) => write!(f, "{} (HTTP {status}, {code})", self.message),
            (Some(status), None) => write!(f, "{} (HTTP {status})", self.message),
            (None, Some(code)) => write!(f, "{} ({code})", self.message),
            (None, None) => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for ModelError {}

/// An error and its causes on one line.
#[cfg(feature = "net")]
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
