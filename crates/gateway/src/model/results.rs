//! Cutting long tool results down to a number of bytes.

use super::dialect::Dialect;
use super::json::{self, BadBody, Item, Object, quote};

const NOTICE: &str = "\n[… cut: the tool's output is too long …]\n";
/// Stands for the notice where that does not fit.
const MARK: &str = "~";

/// Caps the text of each tool result in `body` at `limit` bytes. Images, ids and flags stay as they are.
pub(crate) fn cap(dialect: Dialect, body: &mut Object<'_>, limit: usize) -> Result<(), BadBody> {
    let is = |object: &Object<'_>, field, values: &[&str]| -> Result<bool, BadBody> {
        Ok(object.text(field)?.is_some_and(|value| values.contains(&&*value)))
    };
    let cap_message = |message: &mut Object<'_>| {
        match dialect {
            Dialect::Chat | Dialect::Pi => {
                if is(message, "role", &["tool", "toolResult"])? {
                    cap_field(message, "content", limit)?;
                }
            }
            Dialect::Responses => {
                if is(message, "type", &["function_call_output", "custom_tool_call_output"])? {
                    cap_field(message, "output", limit)?;
                }
            }
            Dialect::Messages => each(message, "content", |block| {
                if is(block, "type", &["tool_result"])? {
                    cap_field(block, "content", limit)?;
                }
                Ok(())
            })?,
            Dialect::Converse => each(message, "content", |block| {
                block.within("toolResult", |result| cap_field(result, "content", limit))
            })?,
            Dialect::Gemini => each(message, "parts", |part| {
                part.within("functionResponse", |result| cap_gemini(result, limit))
            })?,
        }
        Ok(())
    };
    match dialect {
        Dialect::Pi => body.within("context", |context| each(context, "messages", cap_message)),
        _ => each(body, dialect.history(), cap_message),
    }
}

fn each(
    parent: &mut Object<'_>,
    name: &'static str,
    edit: impl Fn(&mut Object<'_>) -> Result<(), BadBody>,
) -> Result<(), BadBody> {
    parent.each(name, |item| edit(item).map(|()| Item::Keep)).map(drop)
}

/// Gemini's result is any object. By convention its text is `output` or `error`; any other is cut as JSON text.
fn cap_gemini(result: &mut Object<'_>, limit: usize) -> Result<(), BadBody> {
    let Some(json) = result.get("response")?.filter(|json| json.len() > limit) else {
        return Ok(());
    };
    let response = Object::parse(json)?.unwrap_or_default();
    let (mut field, mut text) = ("output", json.into());
    for name in ["output", "error"] {
        if let (1, Some(only)) = (response.names().count(), response.text(name)?) {
            (field, text) = (name, only);
        }
    }
    match Cut::new(text.len(), limit).map(|mut cut| cut.apply(&text)) {
        Some(kept) => result.set("response", format!("{{\"{field}\":{}}}", quote(&kept))),
        None => Ok(()),
    }
}

/// Caps a field that is a string, or a list of parts of which some have `text`.
fn cap_field(result: &mut Object<'_>, name: &'static str, limit: usize) -> Result<(), BadBody> {
    // No text is longer than its JSON.
    let Some(json) = result.get(name)?.filter(|json| json.len() > limit) else { return Ok(()) };
    if let Some(text) = json::text(json) {
        return match Cut::new(text.len(), limit).map(|mut cut| cut.apply(&text)) {
            Some(kept) => result.set(name, quote(&kept)),
            None => Ok(()),
        };
    }
    let mut total = 0;
    result.each(name, |part| {
        total += part.text("text")?.map_or(0, |text| text.len());
        Ok(Item::Keep)
    })?;
    let Some(mut cut) = Cut::new(total, limit) else { return Ok(()) };
    let parts = result.each(name, |part| match part.text("text")?.map(|text| cut.apply(&text)) {
        None => Ok(Item::Keep),
        Some(kept) if kept.is_empty() => Ok(Item::Drop),
        Some(kept) => part.set("text", quote(&kept)).map(|()| Item::Keep),
    });
    parts.map(drop)
}

/// Takes the middle out of a text that comes in parts: a command's errors are at its end as often as its start.
#[derive(Debug)]
struct Cut {
    head_end: usize,
    tail_start: usize,
    notice: Option<&'static str>,
    seen: usize,
}

impl Cut {
    /// `None` if `total` bytes fit.
    fn new(total: usize, limit: usize) -> Option<Self> {
        let notice = if limit >= NOTICE.len() { NOTICE } else { MARK };
        let room = limit.saturating_sub(notice.len());
        (total > limit).then(|| Self {
            head_end: room.div_ceil(2),
            tail_start: total - room / 2,
            notice: Some(notice),
            seen: 0,
        })
    }

    /// What is kept of the next part.
    fn apply(&mut self, part: &str) -> String {
        let head = part.floor_char_boundary(self.head_end.saturating_sub(self.seen));
        let tail = part.ceil_char_boundary(self.tail_start.saturating_sub(self.seen));
        self.seen += part.len();
        let notice = self.notice.take_if(|_| head < part.len()).unwrap_or_default();
        [&part[..head], notice, &part[tail..]].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_cut_text_fits_and_says_that_it_was_cut(
            parts in prop::collection::vec("[aé你🦀]{0,40}", 1..5),
            limit in 1..200usize,
        ) {
            let whole = parts.concat();
            let Some(mut cut) = Cut::new(whole.len(), limit) else {
                prop_assert!(whole.len() <= limit);
                return Ok(());
            };
            let kept: String = parts.iter().map(|part| cut.apply(part)).collect();
            prop_assert!(kept.len() <= limit && kept.len() + 6 >= limit);
            let (head, tail) = kept.split_once(NOTICE).or(kept.split_once(MARK)).unwrap();
            prop_assert!(whole.starts_with(head) && whole.ends_with(tail));
        }
    }
}
