//! Why an agent could not be built, and why a run failed.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use agentcore_model::{ModelError, Usd};
use futures::FutureExt;

use crate::StoreError;

/// The error of your own tools, interceptors, sinks and loaders.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

type SharedError = Arc<dyn std::error::Error + Send + Sync>;

/// Why an agent or a tool set could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A tool's name is empty.
    #[error("a tool has no name")]
    UnnamedTool,
    /// Two tools have this name.
    #[error("two tools are named {0:?}")]
    DuplicateTool(String),
    /// A tool's parameters are not a valid JSON Schema.
    #[error("the schema of the tool {tool:?} does not compile: {cause}")]
    Schema {
        /// The tool's name.
        tool: String,
        /// What is wrong with the schema.
        cause: String,
    },
    /// A skill's name is empty.
    #[error("a skill has no name")]
    UnnamedSkill,
    /// Two skills have this name.
    #[error("two skills are named {0:?}")]
    DuplicateSkill(String),
    /// A skill could not be loaded.
    #[error("the skill {skill:?} did not load: {cause}")]
    Skill {
        /// The skill's name.
        skill: String,
        /// What its source reported.
        cause: BoxError,
    },
    /// The context policy reserves the whole window.
    #[error("reserving {reserve} of {max_tokens} tokens leaves none for the conversation")]
    NoRoom {
        /// The size of the window.
        max_tokens: u64,
        /// The tokens that are kept free.
        reserve: u64,
    },
}

impl BuildError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match self {
            Self::DuplicateTool(_) | Self::DuplicateSkill(_) => "rename or remove one of them",
            Self::Schema { .. } => "correct the schema; a `$ref` must point inside it",
            Self::NoRoom { .. } => "reserve fewer tokens than the limit",
            _ => return None,
        };
        Some(advice.to_owned())
    }
}

/// Why a run did not finish its work.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// A request to the model failed.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The model broke off its reply, with this message.
    #[error("the model ended its reply with an error: {0}")]
    Reply(String),
    /// The caller cancelled the run.
    #[error("the run was cancelled")]
    Cancelled,
    /// The time limit passed.
    #[error("the run passed its time limit")]
    Deadline,
    /// This many turns were allowed, and all are used.
    #[error("the run used all of its {0} turns")]
    MaxTurns(u32),
    /// The cost cap was reached.
    #[error("the run has spent {spent}, and its cap is {cap}")]
    CostCap {
        /// The cost so far.
        spent: Usd,
        /// The cap.
        cap: Usd,
    },
    /// There is a cap, and this model has no known cost.
    #[error("the cost cap cannot hold, since the cost of the model {0:?} is not known")]
    UnknownCost(String),
    /// An interceptor failed.
    #[error("the interceptor {name} failed {phase}: {cause}")]
    Interceptor {
        /// Its name.
        name: String,
        /// The method that failed.
        phase: Phase,
        /// Its error.
        cause: SharedError,
    },
    /// The event sink failed.
    #[error("the event sink failed: {0}")]
    Sink(SharedError),
    /// Older messages could not be summarised.
    #[error("compaction failed: {0}")]
    Compaction(SharedError),
    /// The request does not fit, even after compaction.
    #[error("the request takes about {tokens} tokens after compaction, and may take {target}")]
    ContextTooLarge {
        /// Its estimated size.
        tokens: u64,
        /// The most that it may have.
        target: u64,
    },
    /// The session could not be read or saved.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// There is nothing for the model to answer.
    #[error("there is no prompt, and the history has no message that awaits an answer")]
    NothingToContinue,
    /// No call with this id awaits approval.
    #[error("no call with the id {0:?} awaits approval")]
    NoSuchApproval(String),
    /// The session is already running.
    #[error("the session is already running")]
    Busy,
}

impl RunError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match self {
            Self::Model(error) => return error.remedy(),
            Self::Store(error) => return error.remedy(),
            Self::MaxTurns(_) | Self::CostCap { .. } | Self::Deadline => {
                "continue from the returned state, or raise the limit"
            }
            Self::UnknownCost(_) => "use a model that has a price and reports usage, or no cap",
            Self::ContextTooLarge { .. } => {
                "cap the size of tool results, or raise the token limit"
            }
            Self::NothingToContinue => "give the run a prompt",
            Self::Busy => "steer the run, queue a follow-up, or wait until the session is idle",
            _ => return None,
        };
        Some(advice.to_owned())
    }
}

/// The point at which an interceptor was called.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// [`Interceptor::transform_context`](crate::Interceptor::transform_context).
    TransformContext,
    /// [`Interceptor::before_model`](crate::Interceptor::before_model).
    BeforeModel,
    /// [`Interceptor::after_model`](crate::Interceptor::after_model).
    AfterModel,
    /// [`Interceptor::before_tool`](crate::Interceptor::before_tool).
    BeforeTool,
    /// [`Interceptor::after_tool`](crate::Interceptor::after_tool).
    AfterTool,
    /// [`Interceptor::next_turn`](crate::Interceptor::next_turn).
    NextTurn,
    /// [`Interceptor::should_stop`](crate::Interceptor::should_stop).
    ShouldStop,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TransformContext => "while transforming the context",
            Self::BeforeModel => "before the model",
            Self::AfterModel => "after the model",
            Self::BeforeTool => "before the tool",
            Self::AfterTool => "after the tool",
            Self::NextTurn => "while preparing the next turn",
            Self::ShouldStop => "while deciding whether to stop",
        })
    }
}

/// Awaits the caller's code, turning a panic into an error.
pub(crate) async fn contain<T>(
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|panic| Err(format!("panicked: {}", panic_text(&*panic)).into()))
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
