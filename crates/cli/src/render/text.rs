//! Untrusted text, made safe and short enough to show.

use std::borrow::Cow;

/// Whether a terminal would act on `c`, or reorder text because of it, instead of showing it.
pub(crate) fn is_active(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` without its escape sequences and other control characters.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    anstream::adapter::strip_str(text)
        .flat_map(str::chars)
        .filter(|c| !is_active(*c))
        .collect::<String>()
        .into()
}

/// The start of `text` on one line of at most `width` characters.
pub(crate) fn brief(text: &str, width: usize) -> String {
    let start = inert(&text[..text.floor_char_boundary(width * 16)]);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(width.saturating_sub(1)).filter(|_| line.chars().count() > width)
    {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// `1 turn`, `2 turns`.
pub(crate) fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_obeys_is_left() {
        assert_eq!(inert("a\u{1b}[31mb\u{1b}]52;c;c2VjcmV0\u{7}c\rd\u{9b}\u{202e}e\n"), "abcde\n");
    }

    #[test]
    fn a_brief_is_one_line_within_its_width() {
        assert_eq!([brief("é\n你 🦀", 5), brief("é\n你 🦀!", 5)], ["é 你 🦀", "é 你 …"]);
    }
}
