//! OpenAI Chat Completions, and Mistral.

use serde_json::{Value, json};

use super::{Events, PIECE, Part, Turn};
use crate::WireApi;

const STOP_WORDS: [&str; 4] = ["stop", "tool_calls", "length", "content_filter"];

fn envelope(turn: &Turn<'_>, object: &str, choices: Value) -> Value {
    json!({"id": format!("chatcmpl-{}", turn.id), "object": object, "created": 1_700_000_000, "model": turn.model, "choices": choices})
}

fn usage(turn: &Turn<'_>) -> Value {
    json!({
        "prompt_tokens": turn.usage.total_input(),
        "prompt_tokens_details": {"cached_tokens": turn.usage.cache_read, "cache_write_tokens": turn.usage.cache_write},
        "completion_tokens": turn.usage.output,
        "total_tokens": turn.usage.total(),
    })
}

fn call(id: String, name: String, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

pub(super) fn document(turn: &Turn<'_>) -> Value {
    let (mut text, mut thinking, mut calls) = (String::new(), String::new(), Vec::new());
    for (index, part) in turn.parts.iter().enumerate() {
        match part {
            Part::Text(more) => text.push_str(more),
            Part::Thinking(more) => thinking.push_str(more),
            Part::Call(made) => {
                calls.push(call(turn.call_id(index), made.flat_name(), &made.json_text()))
            }
        }
    }
    let mut message = json!({"role": "assistant", "content": text});
    if !thinking.is_empty() {
        message["reasoning_content"] = thinking.into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let choice =
        json!({"index": 0, "message": message, "finish_reason": turn.stop_word(STOP_WORDS)});
    let mut completion = envelope(turn, "chat.completion", json!([choice]));
    completion["usage"] = usage(turn);
    completion
}

pub(super) fn stream(turn: &Turn<'_>, events: &mut Events) {
    let mistral = turn.request.api == WireApi::Mistral;
    let chunk_of = |choices: Value| envelope(turn, "chat.completion.chunk", choices);
    let chunk =
        |delta: Value| chunk_of(json!([{"index": 0, "delta": delta, "finish_reason": null}]));
    events.send(chunk(json!({"role": "assistant", "content": ""})));
    let mut calls = 0;
    for (index, part) in turn.parts.iter().enumerate() {
        match part {
            Part::Text(text) => events.deltas(text, chunk(json!({"content": PIECE}))),
            Part::Thinking(text) if mistral => {
                let thought =
                    json!({"type": "thinking", "thinking": [{"type": "text", "text": PIECE}]});
                events.deltas(text, chunk(json!({"content": [thought]})));
            }
            Part::Thinking(text) => events.deltas(text, chunk(json!({"reasoning_content": PIECE}))),
            Part::Call(made) => {
                let mut opening = call(turn.call_id(index), made.flat_name(), "");
                opening["index"] = calls.into();
                events.send(chunk(json!({"tool_calls": [opening]})));
                let fragment = json!({"index": calls, "function": {"arguments": PIECE}});
                events.deltas(&made.json_text(), chunk(json!({"tool_calls": [fragment]})));
                calls += 1;
            }
        }
    }
    events.end_of_content();
    let mut last =
        chunk_of(json!([{"index": 0, "delta": {}, "finish_reason": turn.stop_word(STOP_WORDS)}]));
    if turn.request.wants_usage {
        if !mistral {
            events.send(std::mem::replace(&mut last, chunk_of(json!([]))));
        }
        last["usage"] = usage(turn);
    }
    events.send(last);
    events.frame("", b"[DONE]");
}
