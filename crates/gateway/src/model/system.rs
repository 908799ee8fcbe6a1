//! Changing the system prompt of a request.

use serde_json::{Value, json};

use super::dialect::Dialect;
use super::json::{BadBody, Object, items, quote};
use crate::SystemText;

/// Adds the text to the request's system prompt, or puts it in that prompt's place.
pub(crate) fn apply(
    dialect: Dialect,
    body: &mut Object<'_>,
    change: &SystemText,
) -> Result<(), BadBody> {
    let text = &change.text;
    match dialect {
        Dialect::Messages => {
            in_parts(body, "system", change, json!({"type": "text", "text": text}))
        }
        Dialect::Converse => in_parts(body, "system", change, json!({"text": text})),
        Dialect::Gemini => body
            .within("systemInstruction", |it| in_parts(it, "parts", change, json!({"text": text}))),
        Dialect::Pi => body.within("context", |context| in_text(context, "systemPrompt", change)),
        Dialect::Chat => in_messages(body, "messages", change),
        Dialect::Responses => {
            if body.get("input")?.is_none_or(|input| !input.starts_with('[')) {
                return in_text(body, "instructions", change);
            }
            if change.replaces {
                body.remove("instructions");
            }
            in_messages(body, "input", change)
        }
    }
}

fn in_text(
    parent: &mut Object<'_>,
    name: &'static str,
    change: &SystemText,
) -> Result<(), BadBody> {
    let text = match parent.text(name)?.filter(|_| !change.replaces) {
        Some(own) => format!("{own}\n\n{}", change.text),
        None => change.text.clone(),
    };
    parent.set(name, quote(&text))
}

fn in_parts(
    parent: &mut Object<'_>,
    name: &'static str,
    change: &SystemText,
    part: Value,
) -> Result<(), BadBody> {
    if parent.text(name)?.is_some() {
        return in_text(parent, name, change);
    }
    let part = part.to_string();
    let mut parts = items(parent.get(name)?.filter(|_| !change.replaces).unwrap_or_default())?;
    parts.push(&part);
    let parts = format!("[{}]", parts.join(","));
    parent.set(name, parts)
}

/// The system prompt is the system and developer messages at the start. Many chat templates take only one of them,
/// so the text joins the last.
fn in_messages(
    body: &mut Object<'_>,
    name: &'static str,
    change: &SystemText,
) -> Result<(), BadBody> {
    let mut messages = items(body.get(name)?.unwrap_or_default())?;
    let mut leading = Vec::new();
    for message in &messages {
        let Some(message) = Object::parse(message)? else { break };
        if !matches!(message.text("role")?.as_deref(), Some("system" | "developer")) {
            break;
        }
        leading.push(message);
    }
    let end = leading.len();
    let start = if change.replaces { 0 } else { end.saturating_sub(1) };
    let mut last = leading.pop().unwrap_or_default();
    if end == 0 {
        last.set("role", quote("system"))?;
    }
    if change.replaces || end == 0 {
        in_text(&mut last, "content", change)?;
    } else {
        let kind = if name == "input" { "input_text" } else { "text" };
        in_parts(&mut last, "content", change, json!({"type": kind, "text": change.text}))?;
    }
    let changed = last.into_changed();
    let last = changed.as_deref().unwrap_or_else(|| messages[end - 1]);
    messages.splice(start..end, [last]);
    let messages = format!("[{}]", messages.join(","));
    body.set(name, messages)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(dialect: Dialect, body: &Value, replaces: bool) -> Value {
        let text = body.to_string();
        let mut body = Object::parse(&text).unwrap().unwrap();
        let change = SystemText { text: "B".into(), replaces, only_with_tools: false };
        apply(dialect, &mut body, &change).unwrap();
        serde_json::from_str(&body.into_changed().unwrap()).unwrap()
    }

    #[test]
    fn the_text_follows_or_replaces_the_prompt_in_every_shape_of_request() {
        let user = json!({"role": "user", "content": "hi"});
        let said = |role: &str, text: &str| json!([{"role": role, "content": text}, user]);
        let texts = |body: &dyn Fn(&str) -> Value| ["A", "A\n\nB", "B"].map(body);
        let parts = |body: &dyn Fn(Value) -> Value| {
            let (a, b) = (json!({"text": "A"}), json!({"text": "B"}));
            [json!([a]), json!([a, b]), json!([b])].map(body)
        };
        for (dialect, [own, appended, replaced]) in [
            (Dialect::Messages, texts(&|text| json!({"system": text}))),
            (Dialect::Chat, texts(&|text| json!({"messages": said("system", text)}))),
            (Dialect::Responses, texts(&|text| json!({"input": said("developer", text)}))),
            (Dialect::Responses, texts(&|text| json!({"instructions": text, "input": "hi"}))),
            (Dialect::Pi, texts(&|text| json!({"context": {"systemPrompt": text}}))),
            (Dialect::Converse, parts(&|parts| json!({"system": parts}))),
            (Dialect::Gemini, parts(&|parts| json!({"systemInstruction": {"parts": parts}}))),
        ] {
            assert_eq!(changed(dialect, &own, false), appended);
            assert_eq!(changed(dialect, &own, true), replaced);
        }
        assert_eq!(
            changed(Dialect::Chat, &json!({"messages": [user]}), false),
            json!({"messages": said("system", "B")})
        );
    }
}
