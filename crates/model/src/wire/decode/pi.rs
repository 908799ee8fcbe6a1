//! Pi Messages.

use agentcore_types::Usage;
use serde::Deserialize;
use serde_json::Value;

use super::{Outcome, Progress, malformed, parse, parse_frequent};
use crate::wire::classify;
use crate::wire::json::{Lenient, Text};
use crate::wire::replay::Kind;
use crate::{ModelError, StopReason};

const TEXT: &str = "text_delta";
const THINKING: &str = "thinking_delta";
const ARGUMENTS: &str = "toolcall_delta";

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
struct BlockDelta<'a> {
    #[serde(rename = "type")]
    kind: Text<'a>,
    content_index: u64,
    delta: Text<'a>,
}

pub(super) fn event(data: &str, progress: &mut Progress) -> Outcome {
    if let Some(BlockDelta { kind, content_index, delta }) =
        parse_frequent(data, &[TEXT, THINKING, ARGUMENTS])?
    {
        let kind = match &*kind {
            TEXT => Kind::Text,
            THINKING => Kind::Thinking,
            ARGUMENTS => Kind::Call,
            _ => return Ok(()),
        };
        progress.append(kind, started(kind, content_index, progress)?, &delta);
        return Ok(());
    }
    let event: Value = parse(data)?;
    let index = event["contentIndex"].count();
    match event["type"].text() {
        "text_start" => _ = progress.keep(Kind::Text, next(index, progress)?),
        "thinking_start" => _ = progress.keep(Kind::Thinking, next(index, progress)?),
        "toolcall_start" => {
            progress.call(next(index, progress)?, event["id"].text(), event["toolName"].text())
        }
        "text_end" => finish_text(Kind::Text, index, &event, progress)?,
        "thinking_end" => finish_text(Kind::Thinking, index, &event, progress)?,
        "toolcall_end" => {
            let call = &event["toolCall"];
            progress.call(
                started(Kind::Call, index, progress)?,
                call["id"].text(),
                call["name"].text(),
            );
            if progress.length(Kind::Call, index) == 0 && call["arguments"].is_object() {
                progress.append(Kind::Call, index, &call["arguments"].to_string());
            }
            progress.append_signature(Kind::Call, index, call["thoughtSignature"].text());
        }
        "done" => {
            usage(&event["usage"], progress);
            match event["reason"].text() {
                "stop" => progress.stop(StopReason::Stop),
                "toolUse" => progress.stop(StopReason::ToolUse),
                "length" => progress.stop(StopReason::Length),
                other => progress.refuse(other),
            }
            progress.complete();
        }
        "error" => {
            usage(&event["usage"], progress);
            return Err(classify::in_stream("", &event));
        }
        _ => {}
    }
    Ok(())
}

fn finish_text(kind: Kind, index: u64, event: &Value, progress: &mut Progress) -> Outcome {
    progress.append_rest(kind, started(kind, index, progress)?, event["content"].text());
    let signature = event["contentSignature"].nonempty().map(Into::into);
    let kept = progress.keep(kind, index);
    *if event["redacted"] == true { &mut kept.redacted } else { &mut kept.signature } = signature;
    Ok(())
}

fn started(kind: Kind, index: u64, progress: &Progress) -> Result<u64, ModelError> {
    progress
        .find(kind, index)
        .map(|_| index)
        .ok_or_else(|| malformed(format!("block {index} was never started")))
}

fn next(index: u64, progress: &Progress) -> Result<u64, ModelError> {
    let in_turn = index == progress.kept.blocks.len() as u64;
    in_turn.then_some(index).ok_or_else(|| malformed(format!("block {index} starts out of turn")))
}

pub(super) fn usage(reported: &Value, progress: &mut Progress) {
    if reported.is_object() {
        progress.usage(Usage {
            input: reported["input"].count(),
            output: reported["output"].count(),
            cache_read: reported["cacheRead"].count(),
            cache_write: reported["cacheWrite"].count(),
        });
    }
}
