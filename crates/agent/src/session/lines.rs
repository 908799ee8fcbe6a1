//! Cuts an agent's output into lines, with a bound on their length.

use std::borrow::Cow;

/// The longest line that is interpreted. A longer one is only kept in the transcript.
pub const MAX_LINE_BYTES: usize = 64 * 1024 * 1024;

/// How JSON's escape for either half of a surrogate pair begins.
const SURROGATE: &[u8] = br"\ud";

/// What came of a stretch of output.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Cut<'a> {
    Line(Cow<'a, str>),
    /// A line has passed the limit. It is said once for each such line.
    TooLong,
}

#[derive(Debug)]
pub(crate) struct LineCutter {
    limit: usize,
    /// The start of a line whose end has not come, or `None` while skipping one that is too long.
    partial: Option<Vec<u8>>,
}

impl LineCutter {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, partial: Some(Vec::new()) }
    }

    /// Whole lines inside `chunk` are lent without a copy.
    pub(crate) fn push(&mut self, chunk: &[u8], mut each: impl FnMut(Cut<'_>)) {
        let mut start = 0;
        // One search of the chunk spares nearly every line its own.
        let is_plain = memchr::memmem::find(chunk, SURROGATE).is_none();
        for end in memchr::memchr_iter(b'\n', chunk) {
            let tail = &chunk[start..end];
            start = end + 1;
            if is_plain
                && self.partial.as_ref().is_some_and(Vec::is_empty)
                && tail.len() <= self.limit
            {
                deliver(tail, &mut each);
            } else {
                self.keep(tail, &mut each);
                self.finish(&mut each);
            }
        }
        self.keep(&chunk[start..], &mut each);
    }

    /// Ends the line in progress.
    pub(crate) fn finish(&mut self, mut each: impl FnMut(Cut<'_>)) {
        if let Some(mut line) = self.partial.replace(Vec::new()) {
            replace_half_surrogates(&mut line);
            deliver(&line, &mut each);
        }
    }

    fn keep(&mut self, bytes: &[u8], each: &mut impl FnMut(Cut<'_>)) {
        match &mut self.partial {
            Some(partial) if partial.len() + bytes.len() <= self.limit => {
                partial.extend_from_slice(bytes)
            }
            Some(_) => {
                self.partial = None;
                each(Cut::TooLong);
            }
            None => {}
        }
    }
}

/// JavaScript leaves half a pair where it cuts a string, and that would make the whole line unreadable.
fn replace_half_surrogates(line: &mut [u8]) {
    let is_high = |rest: &[u8]| {
        rest.starts_with(SURROGATE) && matches!(rest[3..], [b'8' | b'9' | b'a' | b'b', _, _, ..])
    };
    let is_low =
        |rest: &[u8]| rest.starts_with(SURROGATE) && matches!(rest[3..], [b'c'..=b'f', _, _, ..]);
    let mut at = 0;
    while let Some(found) = line.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        let rest = &mut line[at..];
        if is_high(rest) && is_low(&rest[6..]) {
            at += 12;
            continue;
        }
        if is_high(rest) || is_low(rest) {
            rest[..6].copy_from_slice(br"\ufffd");
        }
        at += 2;
    }
}

fn deliver(line: &[u8], each: &mut impl FnMut(Cut<'_>)) {
    let line = line.trim_ascii_end();
    if !line.is_empty() {
        // The strict check is several times faster than the lossy one, and nearly always passes.
        each(Cut::Line(
            str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed),
        ));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cut<'a>(chunks: impl Iterator<Item = &'a [u8]>, limit: usize) -> Vec<Option<String>> {
        let (mut cutter, mut lines) = (LineCutter::new(limit), Vec::new());
        let mut keep = |cut: Cut<'_>| {
            lines.push(if let Cut::Line(line) = cut { Some(line.into_owned()) } else { None })
        };
        chunks.for_each(|chunk| cutter.push(chunk, &mut keep));
        cutter.finish(&mut keep);
        lines
    }

    #[test]
    fn a_long_line_is_announced_once_and_the_next_arrives() {
        let lines = cut(b"a\r\n\n0123456789abcdef\nlast".chunks(3), 5);
        assert_eq!(lines, [Some("a".into()), None, Some("last".into())]);
    }

    #[test]
    fn only_half_a_surrogate_pair_is_replaced() {
        let line = br"\ud83e \ud83e\udd80 \\ud83e \udd80\ud7ff \ud8";
        let mended = r"\ufffd \ud83e\udd80 \\ud83e \ufffd\ud7ff \ud8";
        for size in [1, 100] {
            assert_eq!(cut([line, &b"\n"[..]].concat().chunks(size), 100), [Some(mended.into())]);
        }
    }

    proptest! {
        #[test]
        fn any_chunking_gives_the_same_lines(text in "([aé你🦀 ]{0,9}\r?\n?){0,20}", size in 1..20_usize) {
            prop_assert_eq!(cut(text.as_bytes().chunks(size), 16), cut([text.as_bytes()].into_iter(), 16));
        }
    }
}
