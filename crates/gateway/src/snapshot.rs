//! What a gateway knows about its session.

use std::fmt;

use agentcore_model::ModelError;
use agentcore_types::{Denial, Ending, Usage, Usd};

/// The session's traffic so far. Requests still in flight are not in it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Tokens, over all models.
    pub usage: Usage,
    /// Money, or `None` once a model with no price has been used.
    pub cost: Option<Usd>,
    /// Whether some of the usage is the gateway's estimate, because a reply did not report its own.
    pub estimated: bool,
    /// The models that answered, in the order first seen.
    pub models: Vec<ModelSpend>,
    /// Whole replies from the model.
    pub replies: u32,
    /// Those of the replies whose requests offered tools: what [`Limits::max_turns`](crate::Limits::max_turns) counts.
    pub turns: u32,
    /// Refused connections, each once; the first 256.
    pub denials: Vec<Denial>,
    /// The last model request that failed, if none has succeeded since.
    pub last_failure: Option<ModelError>,
    /// Why the gateway gave up, unless a request has succeeded since. A reached limit stays.
    pub stop: Option<Stop>,
    /// What went wrong without stopping the session, each once; the first 32.
    pub notices: Vec<String>,
}

impl Snapshot {
    /// The model that took the most tokens: the session's own, as against one for side requests.
    pub fn main_model(&self) -> Option<&str> {
        self.models.iter().max_by_key(|spend| spend.usage.total()).map(|spend| spend.model.as_str())
    }
}

/// One model's share of the spend.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelSpend {
    /// Its id on the wire.
    pub model: String,
    /// Its tokens.
    pub usage: Usage,
    /// Its cost, if it has a price.
    pub cost: Option<Usd>,
}

/// How a session ends that `failure` stops.
pub fn ending_of(failure: &ModelError) -> Ending {
    let message = failure.to_string();
    if failure.is_capacity() {
        Ending::NoCapacity { message, resets_at: failure.resets_at }
    } else {
        Ending::Failed { message }
    }
}

/// Why the gateway gave up on a request. The session should end.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// A request came after the cost cap was reached.
    CostCap,
    /// A request came after the last turn.
    MaxTurns,
    /// Under a cost cap, a request named a model with no price before any reply had come.
    ///
    /// Later such requests are refused too, but only noted: they are not the session's own model.
    Unpriced {
        /// That model.
        model: String,
    },
    /// A replayed session asked for more than was recorded.
    ReplayEnded,
    /// The upstream failed, and trying again will not help soon.
    Upstream(ModelError),
}

impl Stop {
    /// How the session ends.
    pub fn ending(&self) -> Ending {
        match self {
            Self::CostCap => Ending::CostCap,
            Self::MaxTurns => Ending::MaxTurns,
            Self::Upstream(failure) => ending_of(failure),
            Self::Unpriced { .. } | Self::ReplayEnded => {
                Ending::Failed { message: self.to_string() }
            }
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CostCap => f.write_str("the session has reached its cost cap"),
            Self::MaxTurns => f.write_str("the session has used all its turns"),
            Self::Unpriced { model } => write!(
                f,
                "the model {model:?} has no known price, so the cost cap cannot hold; give one with --price"
            ),
            Self::ReplayEnded => f.write_str("the recording has no reply left for this request"),
            Self::Upstream(failure) => failure.fmt(f),
        }
    }
}
