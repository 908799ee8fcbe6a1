//! The Gemini API and Vertex AI.

use serde_json::{Value, json};

use super::{Events, PIECE, Part, Turn};

fn chunk(turn: &Turn<'_>, parts: Vec<Value>) -> Value {
    json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}],
        "modelVersion": turn.model,
        "responseId": turn.id,
    })
}

fn last_chunk(turn: &Turn<'_>, parts: Vec<Value>) -> Value {
    let mut last = chunk(turn, parts);
    last["candidates"][0]["finishReason"] =
        turn.stop_word(["STOP", "STOP", "MAX_TOKENS", "SAFETY"]).into();
    last["usageMetadata"] = json!({
        "promptTokenCount": turn.usage.total_input(),
        "cachedContentTokenCount": turn.usage.cache_read,
        "candidatesTokenCount": turn.usage.output,
        "totalTokenCount": turn.usage.total(),
    });
    last
}

/// Gemini signs the first call of a reply, and not the thought that led to it.
fn whole_part(turn: &Turn<'_>, index: usize) -> Value {
    match &turn.parts[index] {
        Part::Text(text) => json!({"text": text}),
        Part::Thinking(text) => json!({"text": text, "thought": true}),
        Part::Call(call) => {
            let mut part = json!({"functionCall": {"id": turn.call_id(index), "name": call.flat_name(), "args": call.json_object()}});
            if !turn.parts[..index].iter().any(|earlier| matches!(earlier, Part::Call(_))) {
                part["thoughtSignature"] = turn.signature(index).into();
            }
            part
        }
    }
}

pub(super) fn document(turn: &Turn<'_>) -> Value {
    last_chunk(turn, (0..turn.parts.len()).map(|index| whole_part(turn, index)).collect())
}

pub(super) fn stream(turn: &Turn<'_>, events: &mut Events) {
    for (index, part) in turn.parts.iter().enumerate() {
        match part {
            Part::Text(text) => events.deltas(text, chunk(turn, vec![json!({"text": PIECE})])),
            Part::Thinking(text) => {
                events.deltas(text, chunk(turn, vec![json!({"text": PIECE, "thought": true})]))
            }
            Part::Call(_) => events.send(chunk(turn, vec![whole_part(turn, index)])),
        }
    }
    events.end_of_content();
    events.send(last_chunk(turn, vec![json!({"text": ""})]));
}
