//! Amazon Bedrock Converse.

use serde_json::{Value, json};

use super::{Events, PIECE, Part, Turn};

const STOP_WORDS: [&str; 4] = ["end_turn", "tool_use", "max_tokens", "content_filtered"];

fn metadata(turn: &Turn<'_>) -> Value {
    json!({
        "usage": {
            "inputTokens": turn.usage.input,
            "outputTokens": turn.usage.output,
            "cacheReadInputTokens": turn.usage.cache_read,
            "cacheWriteInputTokens": turn.usage.cache_write,
            "totalTokens": turn.usage.total(),
        },
        "metrics": {"latencyMs": 1},
    })
}

pub(super) fn document(turn: &Turn<'_>) -> Value {
    let content = turn.parts.iter().enumerate().map(|(index, part)| match part {
        Part::Text(text) => json!({"text": text}),
        Part::Thinking(text) => {
            json!({"reasoningContent": {"reasoningText": {"text": text, "signature": turn.signature(index)}}})
        }
        Part::Call(call) => {
            json!({"toolUse": {"toolUseId": turn.call_id(index), "name": call.flat_name(), "input": call.json_object()}})
        }
    });
    let mut document = metadata(turn);
    document["output"] =
        json!({"message": {"role": "assistant", "content": content.collect::<Value>()}});
    document["stopReason"] = turn.stop_word(STOP_WORDS).into();
    document
}

pub(super) fn stream(turn: &Turn<'_>, events: &mut Events) {
    const DELTA: &str = "contentBlockDelta";
    events.send_named("messageStart", &json!({"role": "assistant"}));
    for (index, part) in turn.parts.iter().enumerate() {
        let delta = |delta: Value| json!({"contentBlockIndex": index, "delta": delta});
        match part {
            Part::Text(text) => events.deltas_named(DELTA, text, &delta(json!({"text": PIECE}))),
            Part::Thinking(text) => {
                events.deltas_named(
                    DELTA,
                    text,
                    &delta(json!({"reasoningContent": {"text": PIECE}})),
                );
                events.send_named(
                    DELTA,
                    &delta(json!({"reasoningContent": {"signature": turn.signature(index)}})),
                );
            }
            Part::Call(call) => {
                let start = json!({"toolUse": {"toolUseId": turn.call_id(index), "name": call.flat_name()}});
                events.send_named(
                    "contentBlockStart",
                    &json!({"contentBlockIndex": index, "start": start}),
                );
                events.deltas_named(
                    DELTA,
                    &call.json_text(),
                    &delta(json!({"toolUse": {"input": PIECE}})),
                );
            }
        }
        events.send_named("contentBlockStop", &json!({"contentBlockIndex": index}));
    }
    events.end_of_content();
    events.send_named("messageStop", &json!({"stopReason": turn.stop_word(STOP_WORDS)}));
    events.send_named("metadata", &metadata(turn));
}
