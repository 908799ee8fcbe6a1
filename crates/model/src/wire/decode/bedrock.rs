//! Amazon Bedrock Converse.

use std::collections::BTreeMap;

use agentcore_types::Usage;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::{Outcome, Progress, anthropic, malformed, parse};
use crate::wire::json::{Lenient, Text, or_empty};
use crate::wire::replay::Kind;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
struct BlockDelta<'a> {
    #[serde(default)]
    content_block_index: u64,
    delta: Addition<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
struct Addition<'a> {
    text: Option<Text<'a>>,
    tool_use: Option<ToolUse<'a>>,
    reasoning_content: Option<Reasoning<'a>>,
}

#[derive(Deserialize)]
struct ToolUse<'a> {
    #[serde(borrow)]
    input: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
struct Reasoning<'a> {
    text: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    redacted_content: Option<Text<'a>>,
}

#[derive(Debug, Default)]
pub(in crate::wire) struct Reader {
    /// Redacted reasoning by block. Its pieces are base64 each, so they are joined as bytes.
    redacted: BTreeMap<u64, Vec<u8>>,
}

impl Reader {
    pub(super) fn event(&mut self, name: &str, data: &str, progress: &mut Progress) -> Outcome {
        match name {
            "contentBlockDelta" => self.add(parse(data)?, progress)?,
            "contentBlockStart" => {
                let event: Value = parse(data)?;
                if let Some(call) = event["start"].get("toolUse") {
                    let index = event["contentBlockIndex"].count();
                    progress.call(index, call["toolUseId"].text(), call["name"].text());
                }
            }
            "messageStop" => {
                for (index, bytes) in std::mem::take(&mut self.redacted) {
                    progress.keep(Kind::Thinking, index).redacted = Some(STANDARD.encode(bytes));
                }
                anthropic::stop(parse::<Value>(data)?["stopReason"].text(), progress);
            }
            "metadata" => {
                usage(&parse::<Value>(data)?["usage"], progress);
                if progress.stop_reason().is_some() {
                    progress.complete();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, event: BlockDelta<'_>, progress: &mut Progress) -> Outcome {
        let BlockDelta { content_block_index: index, delta } = event;
        progress.append(Kind::Text, index, or_empty(&delta.text));
        if let Some(call) = delta.tool_use {
            progress.append(Kind::Call, index, or_empty(&call.input));
        }
        if let Some(reasoning) = delta.reasoning_content {
            progress.append(Kind::Thinking, index, or_empty(&reasoning.text));
            progress.append_signature(Kind::Thinking, index, or_empty(&reasoning.signature));
            if let Some(piece) = reasoning.redacted_content {
                progress.keep(Kind::Thinking, index);
                STANDARD
                    .decode_vec(&*piece, self.redacted.entry(index).or_default())
                    .map_err(malformed)?;
            }
        }
        Ok(())
    }
}

pub(super) fn usage(reported: &Value, progress: &mut Progress) {
    if !reported.is_object() {
        return;
    }
    let long = reported["cacheDetails"].items().iter().find(|detail| detail["ttl"] == "1h");
    progress.seen.long_cache_writes = long.map_or(0, |detail| detail["inputTokens"].count());
    progress.usage(Usage {
        input: reported["inputTokens"].count(),
        output: reported["outputTokens"].count(),
        cache_read: reported["cacheReadInputTokens"].count(),
        cache_write: reported["cacheWriteInputTokens"].count(),
    });
}
