//! Moving a recorded reply to another working directory.
//!
//! Tool calls name files by absolute path, and a stream may split a path over any number of deltas.

use serde_json::Value;

/// Where each wire API puts the piece of text or of tool arguments that an event adds.
const DELTAS: [&str; 5] = [
    "/delta",
    "/delta/partial_json",
    "/delta/text",
    "/choices/0/delta/content",
    "/choices/0/delta/tool_calls/0/function/arguments",
];

/// `reply`, an event stream or one JSON document, with the directory `from` replaced by `to`.
pub(super) fn relocate(reply: &str, from: &str, to: &str) -> String {
    let (from, to) = (from.trim_end_matches('/'), to.trim_end_matches('/'));
    if from.is_empty() {
        return reply.to_owned();
    }
    if let Ok(mut document) = serde_json::from_str::<Value>(reply) {
        replace_within(&mut document, from, to);
        return document.to_string();
    }
    let lines: Vec<&str> = reply.split_inclusive('\n').collect();
    let parse = |line: &&str| serde_json::from_str(line.strip_prefix("data:")?).ok();
    let mut events: Vec<Option<Value>> = lines.iter().map(parse).collect();
    for pointer in DELTAS {
        let pieces =
            events.iter_mut().flatten().filter_map(|event| match event.pointer_mut(pointer) {
                Some(Value::String(piece)) => Some(piece),
                _ => None,
            });
        gather(pieces.collect(), from);
    }
    let write = |(line, event): (&str, Option<Value>)| match event {
        Some(mut event) => {
            replace_within(&mut event, from, to);
            format!("data: {event}\n")
        }
        None => line.to_owned(),
    };
    lines.into_iter().zip(events).map(write).collect()
}

/// Moves the borders between `pieces` so that none falls inside a `path`, or parts it from the
/// next character, which tells whether the name goes on.
fn gather(pieces: Vec<&mut String>, path: &str) {
    let whole: String = pieces.iter().map(|piece| piece.as_str()).collect();
    let mut paths = whole.match_indices(path).map(|(at, _)| at).peekable();
    let (mut start, mut border) = (0, 0);
    for piece in pieces {
        border += piece.len();
        let mut end = border.max(start);
        while let Some(at) = paths.next_if(|at| *at < end) {
            end = end.max(whole.ceil_char_boundary(at + path.len() + 1));
        }
        *piece = whole[start..end].to_owned();
        start = end;
    }
}

fn replace_within(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text.contains(from) => *text = replace(text, from, to),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_within(item, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|it| replace_within(it, from, to)),
        _ => {}
    }
}

/// Leaves `/work/app` alone inside `/work/apple`.
fn replace(text: &str, from: &str, to: &str) -> String {
    let mut parts = text.split(from);
    let mut out = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        let goes_on = rest.starts_with(|next: char| next.is_alphanumeric() || "-_".contains(next));
        out.extend([if goes_on { from } else { to }, rest]);
    }
    out
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_is_replaced_however_the_deltas_split_it() {
        let arguments: Vec<char> = "é /old/app/a /old/apple /old/app".chars().collect();
        for size in 1..arguments.len() {
            let event =
                |piece: &[char]| json!({"delta": {"partial_json": String::from_iter(piece)}});
            let events =
                arguments.chunks(size).map(|it| format!("event: e\ndata: {}\n\n", event(it)));
            let moved = relocate(&events.collect::<String>(), "/old/app", "/old/app/new");
            let data = moved.lines().filter_map(|line| line.strip_prefix("data: "));
            let data: Vec<Value> = data.map(|data| serde_json::from_str(data).unwrap()).collect();
            let text: String =
                data.iter().map(|it| it["delta"]["partial_json"].as_str().unwrap()).collect();
            assert_eq!(text, "é /old/app/new/a /old/apple /old/app/new", "in pieces of {size}");
        }
    }
}
