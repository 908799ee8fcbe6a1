//! What a run reports as it goes.

use std::sync::Arc;

use agentcore_model::{Delta, ModelError, SharedMessage, ToolCall};
use serde::Serialize;
use serde_json::Value;

use crate::{ApprovalRequest, End, ToolOutput};

/// One step of a run. In JSON its kind is the field `type`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The turn, from 1. It is 0 before the first.
    pub turn: u32,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

impl Event {
    /// The visible text that this event adds to the reply.
    pub fn text_delta(&self) -> Option<&str> {
        match &self.kind {
            EventKind::MessageUpdate { delta: Delta::Text { text, .. } } => Some(text),
            _ => None,
        }
    }
}

/// The kinds of event. Every start has its end, unless the sink fails or the run is dropped.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The run begins.
    AgentStart,
    /// A turn begins: one reply, and the tools that it calls.
    TurnStart,
    /// A message begins.
    MessageStart {
        /// The whole message, or for a reply an empty one with its id.
        message: SharedMessage,
    },
    /// The reply grew.
    MessageUpdate {
        /// The addition alone.
        delta: Delta,
    },
    /// A message is complete. A reply that failed is flagged, and does not enter history.
    MessageEnd {
        /// The message.
        message: SharedMessage,
    },
    /// A call is taken up.
    ToolExecutionStart {
        /// The call as the model wrote it.
        call: ToolCall,
    },
    /// A tool reported progress.
    ToolExecutionUpdate {
        /// The call's id.
        call_id: String,
        /// What it reported.
        progress: ToolOutput,
    },
    /// A call has its result, whether or not the tool ran.
    ToolExecutionEnd {
        /// The call's id.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// The arguments after any rewriting.
        arguments: Arc<Value>,
        /// The result.
        output: ToolOutput,
    },
    /// A call waits for approval. This takes the place of its end; it starts again on resuming.
    ApprovalRequested {
        /// What to approve.
        request: ApprovalRequest,
    },
    /// A turn is over.
    TurnEnd {
        /// The last reply, failed or not. There is none if the turn ended before a request.
        reply: Option<SharedMessage>,
        /// The results, in call order.
        results: Vec<SharedMessage>,
    },
    /// A request failed, and a wait for the next attempt begins.
    AutoRetryStart {
        /// The number of the coming attempt.
        attempt: u32,
        /// How many attempts there may be.
        max_attempts: u32,
        /// The wait.
        delay_ms: u64,
        /// Why the last attempt failed.
        error: Box<ModelError>,
    },
    /// The retries are over.
    AutoRetryEnd {
        /// Whether the last attempt gave a reply.
        success: bool,
    },
    /// The request is being made smaller.
    ContextCompactionStart {
        /// Its estimated size.
        tokens: u64,
    },
    /// Compaction is over.
    ContextCompactionEnd {
        /// The estimated size before.
        tokens_before: u64,
        /// The estimated size after.
        tokens_after: u64,
        /// Whether the request now fits.
        success: bool,
    },
    /// The run is over, and saved if it belongs to a stored session.
    AgentEnd {
        /// Why.
        end: End,
        /// The messages that it added to history.
        added: Vec<SharedMessage>,
        /// The error, if any.
        error: Option<String>,
    },
}

impl EventKind {
    /// The value of `type` in JSON.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::AgentStart => "agent_start",
            Self::TurnStart => "turn_start",
            Self::MessageStart { .. } => "message_start",
            Self::MessageUpdate { .. } => "message_update",
            Self::MessageEnd { .. } => "message_end",
            Self::ToolExecutionStart { .. } => "tool_execution_start",
            Self::ToolExecutionUpdate { .. } => "tool_execution_update",
            Self::ToolExecutionEnd { .. } => "tool_execution_end",
            Self::ApprovalRequested { .. } => "approval_requested",
            Self::TurnEnd { .. } => "turn_end",
            Self::AutoRetryStart { .. } => "auto_retry_start",
            Self::AutoRetryEnd { .. } => "auto_retry_end",
            Self::ContextCompactionStart { .. } => "context_compaction_start",
            Self::ContextCompactionEnd { .. } => "context_compaction_end",
            Self::AgentEnd { .. } => "agent_end",
        }
    }
}
