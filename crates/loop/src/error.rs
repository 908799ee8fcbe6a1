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
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum BuildError {
    #[error("a tool has no name")]
    UnnamedTool,
    #[error("two tools are named {0:?}")]
    DuplicateTool(String),
    #[error("the schema of the tool {tool:?} does not compile: {cause}")]
    Schema { tool: String, cause: String },
    #[error("a skill has no name")]
    UnnamedSkill,
    #[error("two skills are named {0:?}")]
    DuplicateSkill(String),
    #[error("the skill {skill:?} did not load: {cause}")]
    Skill { skill: String, cause: BoxError },
    #[error("reserving {reserve} of {max_tokens} tokens leaves none for the conversation")]
    NoRoom { max_tokens: u64, reserve: u64 },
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
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum RunError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the model ended its reply with an error: {0}")]
    Reply(String),
    #[error("the run was cancelled")]
    Cancelled,
    #[error("the run passed its time limit")]
    Deadline,
    #[error("the run used all of its {0} turns")]
    MaxTurns(u32),
    #[error("the run has spent {spent}, and its cap is {cap}")]
    CostCap { spent: Usd, cap: Usd },
    #[error("the cost cap cannot hold, since the cost of the model {0:?} is not known")]
    UnknownCost(String),
    #[error("the interceptor {name} failed {phase}: {cause}")]
    Interceptor { name: String, phase: Phase, cause: SharedError },
    #[error("the event sink failed: {0}")]
    Sink(SharedError),
    #[error("compaction failed: {0}")]
    Compaction(SharedError),
    #[error("the request takes about {tokens} tokens after compaction, and may take {target}")]
    ContextTooLarge { tokens: u64, target: u64 },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("there is no prompt, and the history has no message that awaits an answer")]
    NothingToContinue,
    #[error("no call with the id {0:?} awaits approval")]
    NoSuchApproval(String),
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
#[allow(missing_docs, reason = "each is named after its method of `Interceptor`")]
pub enum Phase {
    TransformContext,
    BeforeModel,
    AfterModel,
    BeforeTool,
    AfterTool,
    NextTurn,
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
