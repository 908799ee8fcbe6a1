//! Why a session stopped.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The one reason that a session stopped. In JSON its name is the field `ending`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "ending", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The agent finished its work and said so.
    Completed,
    /// The agent or its provider reported a failure.
    Failed {
        /// What went wrong, in the provider's or the agent's words.
        message: String,
    },
    /// The agent's process ended without a result.
    Crashed {
        /// How it ended, with the last of its standard error.
        message: String,
    },
    /// Spend reached the cap.
    CostCap,
    /// The agent used up its turns.
    MaxTurns,
    /// The provider is overloaded, or the account is at a rate or usage limit.
    NoCapacity {
        /// The provider's words.
        message: String,
        /// When the provider expects to serve again, if it said.
        resets_at: Option<Timestamp>,
    },
    /// The session ran past its total time.
    Timeout,
    /// The session was silent for longer than its idle time.
    Stalled {
        /// The last thing that the agent did.
        last_event: String,
    },
    /// The caller stopped it.
    Cancelled,
}

impl Ending {
    /// The name of this ending in JSON.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed { .. } => "failed",
            Self::Crashed { .. } => "crashed",
            Self::CostCap => "cost_cap",
            Self::MaxTurns => "max_turns",
            Self::NoCapacity { .. } => "no_capacity",
            Self::Timeout => "timeout",
            Self::Stalled { .. } => "stalled",
            Self::Cancelled => "cancelled",
        }
    }

    /// The status that `agentcore run` exits with.
    pub const fn exit_code(&self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::Failed { .. } | Self::Crashed { .. } => 1,
            Self::CostCap | Self::MaxTurns => 3,
            Self::NoCapacity { .. } => 4,
            Self::Timeout | Self::Stalled { .. } => 124,
            Self::Cancelled => 130,
        }
    }

    /// The ending for a failure that is known only by its text.
    pub fn from_failure(message: impl Into<String>) -> Self {
        let message = message.into();
        if mentions_capacity(&message) {
            Self::NoCapacity { message, resets_at: None }
        } else {
            Self::Failed { message }
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Completed => f.write_str("completed"),
            Self::Failed { message } => write!(f, "failed: {message}"),
            Self::Crashed { message } => write!(f, "crashed: {message}"),
            Self::CostCap => f.write_str("stopped at the cost cap"),
            Self::MaxTurns => f.write_str("stopped at the turn limit"),
            Self::NoCapacity { message, resets_at: None } => write!(f, "no capacity: {message}"),
            Self::NoCapacity { message, resets_at: Some(time) } => {
                write!(f, "no capacity until {time:.0}: {message}")
            }
            Self::Timeout => f.write_str("timed out"),
            Self::Stalled { last_event } => write!(f, "stalled after {last_event}"),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

/// Whether the text of a failure blames a rate limit, a usage limit or overload.
///
/// Never apply it to the answer of a session that succeeded: that may simply be about rate limits.
pub fn mentions_capacity(failure: &str) -> bool {
    const PHRASES: [&str; 6] = [
        "rate limit",
        "abuse detection",
        "secondary rate",
        "overloaded",
        "usage limit",
        "session limit",
    ];
    let failure = failure.to_ascii_lowercase().replace(['_', '-'], " ");
    PHRASES.iter().any(|phrase| failure.contains(phrase))
}
