//! The pieces in which a reply arrives, and putting them together.

use std::collections::{HashMap, HashSet};

use agentcore_types::{Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::{
    AssistantMessage, Block, Media, ModelInfo, Pricing, Replay, StopReason, ToolCall, new_id,
};

/// One piece of a reply. It never holds a copy of what came before.
///
/// Deltas of one kind with the same `index` belong to one block, which takes its place in the
/// message when the first of them arrives. The wire codecs use that place as the index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delta {
    /// More visible text.
    Text {
        /// Names the block.
        index: usize,
        /// The addition.
        text: String,
    },
    /// More reasoning.
    Thinking {
        /// Names the block.
        index: usize,
        /// The addition.
        text: String,
    },
    /// A tool call begins. Sent again for the same index, it replaces whichever of `id` and `name`
    /// it has.
    ToolCall {
        /// Names the block.
        index: usize,
        /// The call's identifier, or empty.
        id: String,
        /// The tool's name, or empty.
        name: String,
    },
    /// More of a tool call's arguments.
    ToolArguments {
        /// Names the block.
        index: usize,
        /// A fragment of JSON text.
        json: String,
    },
    /// A whole media block.
    Media(Box<Media>),
    /// The reply's usage so far, replacing any earlier figure.
    Usage(Usage),
    /// The reply's cost so far, where it does not follow from usage and [`ModelInfo::pricing`].
    Cost(Usd),
    /// The reply's replay data, replacing any earlier.
    Replay(Replay),
    /// Why the model stopped.
    Stop {
        /// The reason.
        reason: StopReason,
        /// The provider's explanation, when `reason` is [`StopReason::Error`].
        error: Option<String>,
    },
}

impl Delta {
    /// Text for the first text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { index: 0, text: text.into() }
    }

    /// Reasoning for the first thinking block.
    pub fn thinking(text: impl Into<String>) -> Self {
        Self::Thinking { index: 0, text: text.into() }
    }

    /// A stop with no explanation.
    pub fn stop(reason: StopReason) -> Self {
        Self::Stop { reason, error: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Text(usize),
    Thinking(usize),
    Call(usize),
}

/// Builds a message from its deltas, in time linear in their size.
#[derive(Debug, Clone)]
pub struct Assembler {
    message: AssistantMessage,
    pricing: Option<Pricing>,
    reported_cost: Option<Usd>,
    stop: Option<StopReason>,
    positions: HashMap<Key, usize>,
    latest: Option<(Key, usize)>,
}

impl Assembler {
    /// Starts a reply from `model`.
    pub fn new(model: &ModelInfo) -> Self {
        let mut message = AssistantMessage::new(Vec::new());
        message.origin = Some(model.origin.clone());
        Self {
            message,
            pricing: model.pricing.clone(),
            reported_cost: None,
            stop: None,
            positions: HashMap::new(),
            latest: None,
        }
    }

    /// Adds one delta.
    pub fn push(&mut self, delta: &Delta) {
        match delta {
            Delta::Text { index, text } => self.append(Key::Text(*index), text),
            Delta::Thinking { index, text } => self.append(Key::Thinking(*index), text),
            Delta::ToolArguments { index, json } => self.append(Key::Call(*index), json),
            Delta::ToolCall { index, id, name } => {
                if let Block::ToolCall(call) = self.block(Key::Call(*index)) {
                    for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
                        if !value.is_empty() {
                            field.clone_from(value);
                        }
                    }
                }
            }
            Delta::Media(media) => self.message.content.push(Block::Media((**media).clone())),
            Delta::Usage(usage) => {
                self.message.usage = *usage;
                let priced = self.pricing.as_ref().map(|pricing| pricing.cost(usage));
                self.message.cost = self.reported_cost.or(priced);
            }
            Delta::Cost(cost) => {
                self.reported_cost = Some(*cost);
                self.message.cost = Some(*cost);
            }
            Delta::Replay(replay) => self.message.replay = Some(replay.clone()),
            Delta::Stop { reason, error } => {
                self.stop = Some(*reason);
                self.message.error.clone_from(error);
            }
        }
    }

    /// The message so far. Its tool calls hold unfinished argument text.
    pub fn partial(&self) -> &AssistantMessage {
        &self.message
    }

    /// The finished message.
    ///
    /// Empty arguments become `{}`. A call whose identifier is empty or repeated gets a new one,
    /// and the replay data is then dropped. A reply with calls that merely stopped is `ToolUse`.
    pub fn finish(self) -> AssistantMessage {
        let mut message = self.message;
        let mut seen = HashSet::new();
        for block in &mut message.content {
            let Block::ToolCall(call) = block else { continue };
            if call.arguments.trim().is_empty() {
                "{}".clone_into(&mut call.arguments);
            }
            if call.id.is_empty() || !seen.insert(call.id.clone()) {
                call.id = new_id("call");
                message.replay = None;
            }
        }
        message.stop_reason = match self.stop {
            None | Some(StopReason::Stop) => StopReason::implied_by(&message.content),
            Some(reason) => reason,
        };
        message
    }

    /// The message as far as it got, marked as failed. Its usage and cost cover only what was
    /// reported before the failure, which on most APIs is nothing.
    pub fn fail(self, reason: StopReason, error: impl Into<String>) -> AssistantMessage {
        let error = Some(error.into());
        let cost = self.message.cost.or(self.pricing.map(|_| Usd::ZERO));
        AssistantMessage { stop_reason: reason, error, cost, replay: None, ..self.message }
    }

    fn append(&mut self, key: Key, addition: &str) {
        match self.block(key) {
            Block::Text(text) | Block::Thinking(text) => text.push_str(addition),
            Block::ToolCall(call) => call.arguments.push_str(addition),
            Block::Media(_) => {}
        }
    }

    fn block(&mut self, key: Key) -> &mut Block {
        let content = &mut self.message.content;
        let position = match self.latest {
            Some((latest, position)) if latest == key => position,
            _ => *self.positions.entry(key).or_insert_with(|| {
                content.push(match key {
                    Key::Text(_) => Block::Text(String::new()),
                    Key::Thinking(_) => Block::Thinking(String::new()),
                    Key::Call(_) => Block::ToolCall(ToolCall::default()),
                });
                content.len() - 1
            }),
        };
        self.latest = Some((key, position));
        &mut content[position]
    }
}
