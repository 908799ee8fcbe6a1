//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Events, PIECE, Part, Turn};

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

fn summary_text(text: &str) -> Value {
    json!({"type": "summary_text", "text": text})
}

/// An output item as it is announced, or when it is `done`.
fn item(turn: &Turn<'_>, index: usize, done: bool) -> Value {
    let id = |prefix: &str| format!("{prefix}_{}_{index}", turn.id);
    let status = if done { "completed" } else { "in_progress" };
    match &turn.parts[index] {
        Part::Text(text) => {
            let content = Vec::from_iter(done.then(|| output_text(text)));
            json!({"type": "message", "id": id("msg"), "role": "assistant", "status": status, "content": content})
        }
        Part::Thinking(text) => json!({
            "type": "reasoning",
            "id": id("rs"),
            "summary": Vec::from_iter(done.then(|| summary_text(text))),
            "encrypted_content": done.then(|| turn.signature(index)),
        }),
        Part::Call(call) => {
            let (kind, prefix, field) = match call.is_custom {
                true => ("custom_tool_call", "ctc", "input"),
                false => ("function_call", "fc", "arguments"),
            };
            let mut item = json!({
                "type": kind,
                "id": id(prefix),
                "call_id": turn.call_id(index),
                "name": call.name,
                "status": status,
                field: if done { &*call.arguments } else { "" },
            });
            if let Some(namespace) = &call.namespace {
                item["namespace"] = json!(namespace);
            }
            item
        }
    }
}

fn response(turn: &Turn<'_>, status: &str) -> Value {
    json!({
        "id": format!("resp_{}", turn.id),
        "object": "response",
        "created_at": 1_700_000_000,
        "model": turn.model,
        "status": status,
        "output": [],
    })
}

fn status(turn: &Turn<'_>) -> &'static str {
    turn.stop_word(["completed", "completed", "incomplete", "incomplete"])
}

pub(super) fn document(turn: &Turn<'_>) -> Value {
    let mut response = response(turn, status(turn));
    response["output"] = (0..turn.parts.len()).map(|index| item(turn, index, true)).collect();
    response["usage"] = json!({
        "input_tokens": turn.usage.total_input(),
        "input_tokens_details": {"cached_tokens": turn.usage.cache_read, "cache_write_tokens": turn.usage.cache_write},
        "output_tokens": turn.usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": turn.usage.total(),
    });
    if let reason @ ("max_output_tokens" | "content_filter") =
        turn.stop_word(["", "", "max_output_tokens", "content_filter"])
    {
        response["incomplete_details"] = json!({"reason": reason});
    }
    response
}

pub(super) fn stream(turn: &Turn<'_>, events: &mut Events) {
    events.send(json!({"type": "response.created", "response": response(turn, "in_progress")}));
    for (index, part) in turn.parts.iter().enumerate() {
        let announced = item(turn, index, false);
        let event = |kind: &str, mut fields: Value| {
            fields["type"] = json!(format!("response.{kind}"));
            fields["output_index"] = json!(index);
            fields["item_id"] = announced["id"].clone();
            fields
        };
        events.send(event("output_item.added", json!({"item": announced})));
        match part {
            Part::Text(text) => {
                events.send(event(
                    "content_part.added",
                    json!({"content_index": 0, "part": output_text("")}),
                ));
                events.deltas(
                    text,
                    event("output_text.delta", json!({"content_index": 0, "delta": PIECE})),
                );
                events.send(event("output_text.done", json!({"content_index": 0, "text": text})));
                events.send(event(
                    "content_part.done",
                    json!({"content_index": 0, "part": output_text(text)}),
                ));
            }
            Part::Thinking(text) => {
                let part = |text| json!({"summary_index": 0, "part": summary_text(text)});
                events.send(event("reasoning_summary_part.added", part("")));
                events.deltas(
                    text,
                    event(
                        "reasoning_summary_text.delta",
                        json!({"summary_index": 0, "delta": PIECE}),
                    ),
                );
                events.send(event("reasoning_summary_part.done", part(text)));
            }
            Part::Call(call) if call.is_custom => {
                events.deltas(
                    &call.arguments,
                    event("custom_tool_call_input.delta", json!({"delta": PIECE})),
                );
                events.send(event("custom_tool_call_input.done", json!({"input": call.arguments})));
            }
            Part::Call(call) => {
                events.deltas(
                    &call.arguments,
                    event("function_call_arguments.delta", json!({"delta": PIECE})),
                );
                events.send(event(
                    "function_call_arguments.done",
                    json!({"arguments": call.arguments}),
                ));
            }
        }
        events.send(event("output_item.done", json!({"item": item(turn, index, true)})));
    }
    events.end_of_content();
    events.send(json!({"type": format!("response.{}", status(turn)), "response": document(turn)}));
}
