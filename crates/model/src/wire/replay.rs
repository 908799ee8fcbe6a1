//! The replay data that our codecs keep with a message.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AssistantMessage, Block, Replay, ToolCall};

const FORMAT: &str = "agentcore.wire.v1";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Kept {
    /// One for each block of the message.
    pub blocks: Vec<KeptBlock>,
    /// Chat's `reasoning_details`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Value>,
    /// Chat's `reasoning_opaque`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    #[default]
    Text,
    Thinking,
    Call,
    Media,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KeptBlock {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// Reasoning that the provider withheld, in its encrypted form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redacted: Option<String>,
    /// The field in which Chat's reasoning arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// Responses: a whole reasoning item, or the `id` and `phase` of another.
    /// Chat: a call's `extra_content`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub item: Value,
}

impl KeptBlock {
    pub(super) fn new(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }
}

impl Kept {
    /// The stored form, unless there is nothing to send back.
    pub(super) fn store(&self) -> Option<Replay> {
        let matters = |b: &KeptBlock| b.kind == Kind::Thinking || *b != KeptBlock::new(b.kind);
        let needed =
            self.blocks.iter().any(matters) || !self.details.is_empty() || self.opaque.is_some();
        let data = needed.then(|| serde_json::to_string(self).ok())??;
        Some(Replay { format: FORMAT.to_owned(), data })
    }

    /// What was kept with `message`, if it is ours and still describes the message.
    pub(super) fn load(message: &AssistantMessage) -> Option<Self> {
        let replay = message.replay.as_ref().filter(|replay| replay.format == FORMAT)?;
        let kept: Self = serde_json::from_str(&replay.data).ok()?;
        let kinds = message.content.iter().map(|block| match block {
            Block::Text(_) => Kind::Text,
            Block::Thinking(_) => Kind::Thinking,
            Block::ToolCall(_) => Kind::Call,
            Block::Media(_) => Kind::Media,
        });
        let intact = kinds.eq(kept.blocks.iter().map(|block| block.kind))
            && message.tool_calls().all(ToolCall::has_valid_arguments);
        intact.then_some(kept)
    }
}
