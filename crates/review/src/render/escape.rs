//! Keeping other people's text as text.

use crate::answer::one_line;

/// Between two characters, it stops GitHub from making a link or a mention, and shows as nothing.
const WORD_JOINER: char = '\u{2060}';

/// Replaces all that could move a cursor or reorder what is shown. Line feeds and tabs stay.
pub(crate) fn plain(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}")
}

pub(crate) fn plain_line(text: &str) -> String {
    plain(&one_line(text))
}

/// A block whose fence is longer than any run of backticks in it.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(longest_backticks(text).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// A Markdown code span.
pub(crate) fn code(text: &str) -> String {
    let text = plain_line(text);
    let ticks = "`".repeat(longest_backticks(&text) + 1);
    let pad = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// One line of Markdown that shows `text` and does nothing else: no link, image, HTML or mention.
/// Simple code spans are kept, since models write them and nothing is active inside one.
pub(crate) fn markdown(text: &str) -> String {
    let text = plain_line(text);
    let pieces: Vec<&str> = text.split('`').collect();
    let inner = pieces.get(1..pieces.len() - 1).unwrap_or_default();
    let has_simple_spans = pieces.len() % 2 == 1 && inner.iter().all(|piece| !piece.is_empty());
    if !has_simple_spans {
        return inert(&text);
    }
    let piece = |(index, piece): (usize, &&str)| {
        if index % 2 == 0 { inert(piece) } else { format!("`{piece}`") }
    };
    pieces.iter().enumerate().map(piece).collect()
}

fn inert(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let starts_block = matches!(c, '-' | '+' | '=' | '.' | ')')
            && at <= 9
            && before.bytes().all(|b| b.is_ascii_digit());
        if starts_block || "\\`*_[]<>#|~&$!".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
        let follows = |word: &str| {
            before.as_bytes()[at.saturating_sub(word.len())..].eq_ignore_ascii_case(word.as_bytes())
        };
        let makes_link = match c {
            '@' | '#' => true,
            ':' => after.starts_with("//"),
            '.' => follows("www"),
            '-' => follows("gh"),
            _ => false,
        };
        if makes_link {
            escaped.push(WORD_JOINER);
        }
    }
    escaped
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
