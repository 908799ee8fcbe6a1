//! Anthropic Messages.

use serde::Deserialize;
use serde_json::Value;

use super::{Outcome, Progress, parse, parse_frequent};
use crate::StopReason;
use crate::wire::classify;
use crate::wire::json::{Lenient, Text, or_empty};
use crate::wire::replay::Kind;

const BLOCK_DELTA: &str = "content_block_delta";

#[derive(Deserialize)]
struct BlockDelta<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    index: u64,
    #[serde(borrow)]
    delta: Addition<'a>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Addition<'a> {
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    partial_json: Option<Text<'a>>,
}

pub(super) fn event(data: &str, progress: &mut Progress) -> Outcome {
    if let Some(BlockDelta { kind, index, delta }) = parse_frequent(data, &[BLOCK_DELTA])?
        && &*kind == BLOCK_DELTA
    {
        progress.append(Kind::Text, index, or_empty(&delta.text));
        progress.append(Kind::Thinking, index, or_empty(&delta.thinking));
        progress.append_signature(Kind::Thinking, index, or_empty(&delta.signature));
        // A tool that runs on the server streams arguments too, but opens no call.
        if let Some(json) = delta.partial_json
            && progress.find(Kind::Call, index).is_some()
        {
            progress.append(Kind::Call, index, &json);
        }
        return Ok(());
    }
    let event: Value = parse(data)?;
    match event["type"].text() {
        "message_start" => {
            progress.model(event["message"]["model"].text());
            usage(&event["message"]["usage"], progress);
        }
        "content_block_start" => {
            start_block(event["index"].count(), &event["content_block"], progress)
        }
        "message_delta" => {
            usage(&event["usage"], progress);
            progress.seen.usage_is_final = event["usage"].is_object();
            if let Some(reason) = event["delta"]["stop_reason"].nonempty() {
                stop(reason, progress);
            }
        }
        "message_stop" => progress.complete(),
        "error" => return Err(classify::in_stream("", &event)),
        _ => {}
    }
    Ok(())
}

fn start_block(index: u64, block: &Value, progress: &mut Progress) {
    match block["type"].text() {
        "text" => progress.append(Kind::Text, index, block["text"].text()),
        "thinking" => {
            progress.append(Kind::Thinking, index, block["thinking"].text());
            progress.append_signature(Kind::Thinking, index, block["signature"].text());
        }
        "redacted_thinking" => {
            progress.keep(Kind::Thinking, index).redacted = Some(block["data"].text().to_owned());
        }
        "tool_use" => {
            progress.call(index, block["id"].text(), block["name"].text());
            if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                progress.append(Kind::Call, index, &block["input"].to_string());
            }
        }
        _ => {}
    }
}

/// Bedrock's reasons are the same.
pub(super) fn stop(reason: &str, progress: &mut Progress) {
    match reason {
        "end_turn" | "stop_sequence" | "pause_turn" => progress.stop(StopReason::Stop),
        "tool_use" => progress.stop(StopReason::ToolUse),
        "max_tokens" | "model_context_window_exceeded" => progress.stop(StopReason::Length),
        other => progress.refuse(other),
    }
}

/// Each count is a running total, and one that is left out stands.
pub(super) fn usage(reported: &Value, progress: &mut Progress) {
    if !reported.is_object() {
        return;
    }
    let mut usage = progress.seen.usage.unwrap_or_default();
    for (count, value) in [
        (&mut usage.input, &reported["input_tokens"]),
        (&mut usage.output, &reported["output_tokens"]),
        (&mut usage.cache_read, &reported["cache_read_input_tokens"]),
        (&mut usage.cache_write, &reported["cache_creation_input_tokens"]),
        (
            &mut progress.seen.long_cache_writes,
            &reported["cache_creation"]["ephemeral_1h_input_tokens"],
        ),
    ] {
        *count = value.as_u64().unwrap_or(*count);
    }
    progress.usage(usage);
}
