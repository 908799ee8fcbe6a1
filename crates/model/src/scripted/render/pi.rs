//! Pi Messages.

use agentcore_types::Usage;
use serde_json::{Value, json};

use super::{Events, PIECE, Part, Turn};
use crate::wire::json::pi_usage;

pub(super) fn error(message: &str, usage: Usage) -> Value {
    json!({"type": "error", "reason": "error", "errorMessage": message, "usage": pi_usage(usage)})
}

/// The closing event. The API has no reply that is not streamed.
pub(super) fn document(turn: &Turn<'_>) -> Value {
    match turn.stop_word(["stop", "toolUse", "length", "content_filter"]) {
        refusal @ "content_filter" => error(refusal, turn.usage),
        reason => {
            json!({"type": "done", "reason": reason, "usage": pi_usage(turn.usage), "responseId": turn.id})
        }
    }
}

pub(super) fn stream(turn: &Turn<'_>, events: &mut Events) {
    events.send(json!({"type": "start"}));
    for (index, part) in turn.parts.iter().enumerate() {
        let (kind, text, mut start, mut end) = match part {
            Part::Text(text) => ("text", (**text).into(), json!({}), json!({"content": text})),
            Part::Thinking(text) => {
                let end = json!({"content": text, "contentSignature": turn.signature(index)});
                ("thinking", (**text).into(), json!({}), end)
            }
            Part::Call(call) => {
                let (id, name) = (turn.call_id(index), call.flat_name());
                let whole = json!({"type": "toolCall", "id": id, "name": name, "arguments": call.json_object()});
                (
                    "toolcall",
                    call.json_text(),
                    json!({"id": id, "toolName": name}),
                    json!({"toolCall": whole}),
                )
            }
        };
        let mut delta = json!({"delta": PIECE});
        for (event, stage) in [(&mut start, "start"), (&mut delta, "delta"), (&mut end, "end")] {
            event["type"] = format!("{kind}_{stage}").into();
            event["contentIndex"] = index.into();
        }
        events.send(start);
        events.deltas(&text, delta);
        events.send(end);
    }
    events.end_of_content();
    events.send(document(turn));
}
