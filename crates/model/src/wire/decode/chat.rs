//! OpenAI Chat Completions, its imitators, and Mistral.

use std::collections::HashMap;

use agentcore_types::Usage;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Outcome, Progress, parse};
use crate::wire::classify;
use crate::wire::json::{Lenient, Text, or_empty};
use crate::wire::replay::Kind;
use crate::{ErrorClass, ModelError, StopReason, new_id};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Chunk<'a> {
    model: Option<Text<'a>>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    error: Option<Value>,
    object: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    delta: Option<Addition<'a>>,
    finish_reason: Option<Text<'a>>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Addition<'a> {
    /// A string, or Mistral's list of parts.
    content: Option<&'a RawValue>,
    refusal: Option<Text<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_text: Option<Text<'a>>,
    reasoning_opaque: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallAddition<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct CallAddition<'a> {
    index: Option<i64>,
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Option<Text<'a>>,
    /// JSON text in a string, or the object itself.
    arguments: Option<&'a RawValue>,
}

#[derive(Debug, Default)]
pub(in crate::wire) struct Reader {
    /// The identifier that each call arrived with. A call's key is its place here.
    ids: Vec<String>,
    by_id: HashMap<String, usize>,
    by_index: HashMap<i64, usize>,
}

impl Reader {
    pub(super) fn event(&mut self, data: &str, progress: &mut Progress) -> Outcome {
        let chunk: Chunk<'_> = parse(data)?;
        progress.model(or_empty(&chunk.model));
        chunk.usage.iter().for_each(|reported| usage(reported, progress));
        if chunk.error.is_some() || or_empty(&chunk.object) == "error" {
            return Err(classify::in_stream("", &parse(data)?));
        }
        for choice in chunk.choices.into_iter().flatten() {
            if let (None, Some(reported)) = (&chunk.usage, &choice.usage) {
                usage(reported, progress);
            }
            if let Some(addition) = choice.delta {
                self.add(addition, progress)?;
            }
            match or_empty(&choice.finish_reason) {
                "" => {}
                "stop" | "end" | "end_turn" => progress.stop(StopReason::Stop),
                "tool_calls" | "function_call" | "tool_use" => progress.stop(StopReason::ToolUse),
                "length" | "max_tokens" | "max_output_tokens" | "model_length" => {
                    progress.stop(StopReason::Length);
                }
                "cancelled" => progress.stop(StopReason::Aborted),
                reason @ ("error" | "network_error") => {
                    let message = format!("the provider broke off the reply: {reason}");
                    return Err(ModelError::new(ErrorClass::Server, message));
                }
                other => progress.refuse(other),
            }
        }
        Ok(())
    }

    fn add(&mut self, addition: Addition<'_>, progress: &mut Progress) -> Outcome {
        let reasoning = [
            ("reasoning_content", or_empty(&addition.reasoning_content)),
            ("reasoning", or_empty(&addition.reasoning)),
            ("reasoning_text", or_empty(&addition.reasoning_text)),
        ];
        // Some hosts send the same text in two of these.
        if let Some((field, text)) = reasoning.into_iter().find(|(_, text)| !text.is_empty()) {
            progress.append(Kind::Thinking, 0, text);
            progress.keep(Kind::Thinking, 0).field.get_or_insert_with(|| field.to_owned());
        }
        if let Some(opaque) = addition.reasoning_opaque.filter(|opaque| !opaque.is_empty()) {
            progress.kept.opaque = Some(opaque);
        }
        for detail in addition.reasoning_details.into_iter().flatten() {
            merge_detail(&mut progress.kept.details, detail);
        }
        match addition.content.map(RawValue::get) {
            Some(parts) if parts.starts_with('[') => add_parts(&parse(parts)?, progress),
            Some(text) => progress.append(Kind::Text, 0, &parse::<Text<'_>>(text)?),
            None => {}
        }
        progress.append(Kind::Text, 0, or_empty(&addition.refusal));
        addition.tool_calls.into_iter().flatten().try_for_each(|call| self.add_call(call, progress))
    }

    fn add_call(&mut self, call: CallAddition<'_>, progress: &mut Progress) -> Outcome {
        let function = call.function.unwrap_or_default();
        let name = or_empty(&function.name);
        let id = call.id.as_deref().filter(|id| *id != "null").unwrap_or_default();
        let key = match self.continued(call.index, id, name) {
            Some(key) => {
                if !name.is_empty() {
                    progress.call(key as u64, id, name);
                }
                key
            }
            None => {
                let key = self.ids.len();
                self.ids.push(id.to_owned());
                self.by_index.extend(call.index.map(|index| (index, key)));
                let usable = self.by_id.insert(id.to_owned(), key).is_none() && !id.is_empty();
                progress.call(
                    key as u64,
                    &if usable { id.to_owned() } else { new_id("call") },
                    name,
                );
                key
            }
        } as u64;
        match function.arguments.map(RawValue::get) {
            Some(text) if text.starts_with('"') => {
                progress.append(Kind::Call, key, &parse::<Text<'_>>(text)?)
            }
            Some(object) => progress.append(Kind::Call, key, object),
            None => {}
        }
        if let Some(extra) = call.extra_content {
            progress.keep(Kind::Call, key).item = extra;
        }
        Ok(())
    }

    /// The call that a delta continues. Hosts leave out the index, give every call the same one,
    /// or give every fragment a new identifier, so only a name with a new identifier opens a call.
    fn continued(&self, index: Option<i64>, id: &str, name: &str) -> Option<usize> {
        let last = self.ids.len().checked_sub(1);
        match index {
            Some(index) => self.by_index.get(&index).copied().filter(|key| {
                let known = &self.ids[*key];
                name.is_empty() || id.is_empty() || known.is_empty() || known == id
            }),
            None if id.is_empty() => last.filter(|_| name.is_empty()),
            None => self.by_id.get(id).copied().or(last.filter(|_| name.is_empty())),
        }
    }
}

fn add_parts(parts: &Value, progress: &mut Progress) {
    for part in parts.items() {
        for thought in part["thinking"].items() {
            progress.append(Kind::Thinking, 0, thought["text"].text());
        }
        progress.append(Kind::Text, 0, part["text"].text());
    }
}

/// Readable details stream in fragments, and must go back whole.
fn merge_detail(details: &mut Vec<Value>, detail: Value) {
    let growing = match detail["type"].text() {
        "reasoning.text" => "text",
        "reasoning.summary" => "summary",
        _ => return details.push(detail),
    };
    let continues =
        |last: &&mut Value| last["type"] == detail["type"] && last["index"] == detail["index"];
    match (details.last_mut().filter(continues), detail) {
        (Some(last), Value::Object(fields)) => {
            for (key, value) in fields {
                match &mut last[&key] {
                    Value::String(text) if key == growing => text.push_str(value.text()),
                    old if old.is_null() || *old == "" => *old = value,
                    _ => {}
                }
            }
        }
        (_, detail) => details.push(detail),
    }
}

pub(super) fn usage(reported: &Value, progress: &mut Progress) {
    if !reported.is_object() {
        return;
    }
    let details = &reported["prompt_tokens_details"];
    let cached = [
        &details["cached_tokens"],
        &reported["prompt_cache_hit_tokens"],
        &reported["cached_tokens"],
        &reported["num_cached_tokens"],
    ];
    let input = reported["prompt_tokens"].count();
    // Some hosts count reasoning in the total alone.
    let beyond_input = reported["total_tokens"].count().saturating_sub(input);
    progress.gross_usage(Usage {
        input,
        output: reported["completion_tokens"].count().max(beyond_input),
        cache_read: cached.into_iter().find_map(Value::as_u64).unwrap_or_default(),
        cache_write: details["cache_write_tokens"].count(),
    });
}
