//! What a conversation carries from one run to the next.

use std::ops::Add;

use agentcore_model::{AssistantMessage, Block, ModelInfo, Request, SharedMessage, Usage, Usd};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::{content_tokens, estimate_tokens};

/// A conversation. It survives a round trip through JSON, replay data included.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct State {
    /// The whole history. Compaction never removes anything from it.
    pub messages: Vec<SharedMessage>,
    /// What requests send in place of the oldest messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compaction: Option<Compaction>,
    /// A reply whose calls wait for approval. It joins `messages` when they are settled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<Paused>,
}

impl State {
    /// A conversation with this history.
    pub fn new(messages: impl IntoIterator<Item = impl Into<SharedMessage>>) -> Self {
        Self { messages: messages.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The calls that wait for approval.
    pub fn approvals(&self) -> &[ApprovalRequest] {
        self.paused.as_ref().map_or(&[], |paused| &paused.requests)
    }
}

/// A stored compaction, so that a summary is paid for once and the prompt's prefix stays the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compaction {
    /// How many of the oldest messages are replaced.
    pub replaced: usize,
    /// What takes their place.
    pub replacement: Vec<SharedMessage>,
    /// The length of the history when this was made.
    pub made_at: usize,
    /// The id of the last replaced message. If history is edited so that it moves, this is void.
    pub last_replaced_id: String,
}

impl Compaction {
    pub(crate) fn applies_to(&self, history: &[SharedMessage]) -> bool {
        let Some(last) = self.replaced.checked_sub(1) else { return true };
        history.get(last).is_some_and(|message| message.id() == self.last_replaced_id)
    }
}

/// A batch of calls that stopped to wait for approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Paused {
    /// The reply that made the calls.
    pub reply: SharedMessage,
    /// The results of the calls that did not have to wait.
    pub results: Vec<SharedMessage>,
    /// The calls that wait.
    pub requests: Vec<ApprovalRequest>,
    /// Whether each of `results` asked to end the run.
    pub terminate: bool,
}

/// A call that runs only once it is approved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// What to pass to [`Run::approve`](crate::Run::approve) or [`Run::deny`](crate::Run::deny).
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// The validated arguments that it would run with. An approval holds for these alone.
    pub arguments: Value,
    /// Why it was held.
    pub reason: String,
}

/// Tokens and money, summaries included. An attempt that broke off counts by an estimate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    /// Tokens.
    pub usage: Usage,
    /// Money, or `None` if any part of it is not known.
    pub cost: Option<Usd>,
}

impl Spend {
    pub(crate) fn of(reply: &AssistantMessage) -> Self {
        let cost = match (reply.usage.total(), reply.content.is_empty()) {
            (0, true) => Some(reply.cost.unwrap_or_default()),
            // A whole reply was paid for even if the provider did not say how much it took.
            (0, false) if !reply.is_failed() => reply.cost.filter(|cost| *cost > Usd::ZERO),
            _ => reply.cost,
        };
        Self { usage: reply.usage, cost }
    }

    /// What a reply that broke off has cost. Most APIs report usage only at the end, but charge for
    /// what they read and wrote all the same, so the part that is missing is estimated.
    pub(crate) fn of_unfinished(
        reply: &AssistantMessage,
        request: &Request,
        model: &ModelInfo,
    ) -> Self {
        let mut usage = reply.usage;
        if usage.total() == 0 && reply.content.is_empty() {
            return Self::default();
        }
        usage.output = usage.output.max(content_tokens(&reply.content));
        if usage.total_input() == 0 {
            let tools = serde_json::to_string(&*request.tools).unwrap_or_default();
            let fixed = content_tokens(&[Block::text(&*request.system), Block::Text(tools)]);
            usage.input = fixed + request.messages.iter().map(|m| estimate_tokens(m)).sum::<u64>();
        }
        let priced = model.pricing.as_ref().map(|pricing| pricing.cost(&usage));
        Self { usage, cost: priced.max(reply.cost) }
    }
}

impl Default for Spend {
    fn default() -> Self {
        Self { usage: Usage::default(), cost: Some(Usd::ZERO) }
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let cost = self.cost.zip(other.cost).map(|(a, b)| a + b);
        Self { usage: self.usage + other.usage, cost }
    }
}
