//! OpenAI Responses, also on Azure and for Codex.

use agentcore_types::Usage;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Outcome, Progress, parse, parse_frequent};
use crate::StopReason;
use crate::wire::classify;
use crate::wire::json::{Lenient, Text};
use crate::wire::replay::Kind;

const TEXT: &str = "response.output_text.delta";
const REFUSAL: &str = "response.refusal.delta";
const SUMMARY: &str = "response.reasoning_summary_text.delta";
const REASONING: &str = "response.reasoning_text.delta";
const ARGUMENTS: &str = "response.function_call_arguments.delta";
const PARAGRAPH: &str = "\n\n";

#[derive(Deserialize)]
struct ItemDelta<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    #[serde(default)]
    output_index: u64,
    #[serde(borrow)]
    delta: Text<'a>,
}

pub(super) fn event(data: &str, progress: &mut Progress) -> Outcome {
    let frequent = [TEXT, REFUSAL, SUMMARY, REASONING, ARGUMENTS];
    if let Some(ItemDelta { kind, output_index, delta }) = parse_frequent(data, &frequent)? {
        match &*kind {
            TEXT | REFUSAL => progress.append(Kind::Text, output_index, &delta),
            SUMMARY | REASONING => progress.append(Kind::Thinking, output_index, &delta),
            ARGUMENTS => progress.append(Kind::Call, output_index, &delta),
            _ => progress.seen.output_bytes += delta.len() as u64,
        }
        return Ok(());
    }
    let mut event: Value = parse(data)?;
    let item = event.get_mut("item").map(Value::take).unwrap_or_default();
    let index = event["output_index"].count();
    match event["type"].text() {
        "response.created" => progress.model(event["response"]["model"].text()),
        "response.output_item.added" if item["type"] == "function_call" => {
            progress.call(index, item["call_id"].text(), item["name"].text());
        }
        "response.reasoning_summary_part.added" if progress.length(Kind::Thinking, index) > 0 => {
            progress.append(Kind::Thinking, index, PARAGRAPH);
        }
        "response.output_item.done" => finish_item(index, item, progress),
        "response.completed" | "response.done" | "response.incomplete" | "response.failed" => {
            return finish(event["type"].text(), &event["response"], progress);
        }
        "error" => return Err(classify::in_stream("", &event)),
        _ => {}
    }
    Ok(())
}

/// Some hosts send an item only in its finished form, so take from it whatever did not stream.
fn finish_item(index: u64, item: Value, progress: &mut Progress) {
    let joined = |parts: &Value, between: &str| {
        let texts =
            parts.items().iter().filter_map(|p| p["text"].as_str().or(p["refusal"].as_str()));
        texts.collect::<Vec<_>>().join(between)
    };
    match item["type"].text() {
        "message" => {
            progress.append_rest(Kind::Text, index, &joined(&item["content"], ""));
            if progress.find(Kind::Text, index).is_some() {
                progress.keep(Kind::Text, index).item =
                    json!({"id": item["id"], "phase": item["phase"]});
            }
        }
        "function_call" => {
            if progress.find(Kind::Call, index).is_none() {
                progress.call(index, item["call_id"].text(), item["name"].text());
            }
            progress.append_rest(Kind::Call, index, item["arguments"].text());
            progress.keep(Kind::Call, index).item = json!({"id": item["id"]});
        }
        "reasoning" => {
            if progress.length(Kind::Thinking, index) == 0 {
                let shown = if item["summary"].items().is_empty() { "content" } else { "summary" };
                progress.append(Kind::Thinking, index, &joined(&item[shown], PARAGRAPH));
            }
            progress.keep(Kind::Thinking, index).item = item;
        }
        _ => {}
    }
}

fn finish(kind: &str, response: &Value, progress: &mut Progress) -> Outcome {
    progress.model(response["model"].text());
    usage(&response["usage"], progress);
    progress.seen.usage_is_final = progress.seen.usage.is_some();
    // Azure gives the encrypted reasoning only here.
    for item in
        response["output"].items().iter().filter(|item| item["encrypted_content"].is_string())
    {
        let same = |kept: &Value| kept["type"] == "reasoning" && kept["id"] == item["id"];
        if let Some(kept) = progress.kept.blocks.iter_mut().find(|kept| same(&kept.item))
            && kept.item["encrypted_content"].nonempty().is_none()
        {
            kept.item["encrypted_content"] = item["encrypted_content"].clone();
        }
    }
    let status = response["status"].nonempty().unwrap_or(kind.trim_start_matches("response."));
    match (status, response["incomplete_details"]["reason"].nonempty()) {
        ("failed", _) => return Err(classify::in_stream("", response)),
        ("incomplete", Some("max_output_tokens")) => progress.stop(StopReason::Length),
        ("incomplete" | "cancelled", reason) => progress.refuse(reason.unwrap_or(status)),
        _ => progress.stop(StopReason::Stop),
    }
    progress.complete();
    Ok(())
}

pub(super) fn usage(reported: &Value, progress: &mut Progress) {
    if reported.is_object() {
        progress.gross_usage(Usage {
            input: reported["input_tokens"].count(),
            output: reported["output_tokens"].count(),
            cache_read: reported["input_tokens_details"]["cached_tokens"].count(),
            cache_write: reported["input_tokens_details"]["cache_write_tokens"].count(),
        });
    }
}
