//! What the user sees. Results go to standard output and progress to standard error.

pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod style;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod work;

use std::io::{self, Write};

/// Writes `value` as one line of JSON. Control characters that JSON allows but a terminal obeys are escaped.
pub(crate) fn json_line(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    out.write_all(b"\n")
}

/// Prints a result that has our styles, and no untrusted text that was not made inert.
pub(crate) fn print(styled: &str) -> io::Result<()> {
    writeln!(anstream::stdout(), "{styled}")
}

/// Prints progress. A terminal that has gone, or a log that is full, must not end the work that it shows.
pub(crate) fn tell(styled: &str) {
    let _ = writeln!(anstream::stderr(), "{styled}");
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    json_line(&mut io::stdout().lock(), value)
}

struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        if fragment.is_ascii() {
            return writer.write_all(fragment.as_bytes());
        }
        for piece in fragment.split_inclusive(text::is_active) {
            match piece.char_indices().next_back().filter(|(_, last)| text::is_active(*last)) {
                Some((end, last)) => write!(writer, "{}\\u{:04x}", &piece[..end], u32::from(last))?,
                None => writer.write_all(piece.as_bytes())?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn json_keeps_its_value_and_loses_its_control_characters() {
        let (text, mut line) = ("é\u{1b}[2J\u{9b}2J\u{202e}x", Vec::new());
        super::json_line(&mut line, &text).unwrap();
        assert_eq!(String::from_utf8_lossy(&line), "\"é\\u001b[2J\\u009b2J\\u202ex\"\n");
        assert_eq!(serde_json::from_slice::<String>(&line).unwrap(), text);
    }
}
