//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Events, PIECE, Part, Turn};

const STOP_WORDS: [&str; 4] = ["end_turn", "tool_use", "max_tokens", "refusal"];

fn message(turn: &Turn<'_>, content: Vec<Value>, stop_reason: Option<&str>, output: u64) -> Value {
    json!({
        "id": format!("msg_{}", turn.id),
        "type": "message",
        "role": "assistant",
        "model": turn.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": {
            "input_tokens": turn.usage.input,
            "output_tokens": output,
            "cache_read_input_tokens": turn.usage.cache_read,
            "cache_creation_input_tokens": turn.usage.cache_write,
        },
    })
}

pub(super) fn document(turn: &Turn<'_>) -> Value {
    let content = turn.parts.iter().enumerate().map(|(index, part)| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Thinking(text) => json!({"type": "thinking", "thinking": text, "signature": turn.signature(index)}),
        Part::Call(call) => {
            json!({"type": "tool_use", "id": turn.call_id(index), "name": call.flat_name(), "input": call.json_object()})
        }
    });
    message(turn, content.collect(), Some(turn.stop_word(STOP_WORDS)), turn.usage.output)
}

pub(super) fn stream(turn: &Turn<'_>, events: &mut Events) {
    events.send(json!({"type": "message_start", "message": message(turn, Vec::new(), None, turn.usage.output.min(1))}));
    for (index, part) in turn.parts.iter().enumerate() {
        let start = |block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta =
            |delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        match part {
            Part::Text(text) => {
                events.send(start(json!({"type": "text", "text": ""})));
                events.deltas(text, delta(json!({"type": "text_delta", "text": PIECE})));
            }
            Part::Thinking(text) => {
                events.send(start(json!({"type": "thinking", "thinking": "", "signature": ""})));
                events.deltas(text, delta(json!({"type": "thinking_delta", "thinking": PIECE})));
                events.send(delta(
                    json!({"type": "signature_delta", "signature": turn.signature(index)}),
                ));
            }
            Part::Call(call) => {
                let id = turn.call_id(index);
                events.send(start(
                    json!({"type": "tool_use", "id": id, "name": call.flat_name(), "input": {}}),
                ));
                events.deltas(
                    &call.json_text(),
                    delta(json!({"type": "input_json_delta", "partial_json": PIECE})),
                );
            }
        }
        events.send(json!({"type": "content_block_stop", "index": index}));
    }
    events.end_of_content();
    events.send(json!({
        "type": "message_delta",
        "delta": {"stop_reason": turn.stop_word(STOP_WORDS), "stop_sequence": null},
        "usage": {"output_tokens": turn.usage.output},
    }));
    events.send(json!({"type": "message_stop"}));
}
