//! The parser. Hunks are read by their counts, so no line of content is taken for a header.

use super::names::{self, NO_FILE};
use super::{Hunk, Line, PatchError, Section, Side, Status};

/// The sections and the commit messages.
pub(super) fn parse(text: &str) -> Result<(Vec<Section>, Vec<String>), PatchError> {
    let mut parser = Parser { lines: text.split_terminator('\n').collect(), at: 0 };
    let (mut sections, mut messages) = (Vec::new(), Vec::new());
    while let Some(line) = parser.peek(0) {
        if line.starts_with("diff --git ") || parser.at_markers() {
            sections.push(parser.section()?);
        } else if is_mail_start(line) {
            messages.push(parser.message()?);
        } else if let Some(section) = plain_binary(line) {
            sections.push(section);
            parser.at += 1;
        } else if let Some(form) = unsupported(line) {
            return Err(PatchError::Unsupported(form));
        } else if line.starts_with("@@ -") {
            return Err(parser.damaged("a hunk belongs to no file"));
        } else {
            parser.at += 1;
        }
    }
    if sections.is_empty() && !text.trim().is_empty() {
        return Err(PatchError::NotADiff);
    }
    Ok((sections, messages))
}

struct Parser<'a> {
    lines: Vec<&'a str>,
    at: usize,
}

impl<'a> Parser<'a> {
    /// A coming line, read as a header.
    fn peek(&self, ahead: usize) -> Option<&'a str> {
        self.lines.get(self.at + ahead).map(|line| line.trim_end_matches('\r'))
    }

    fn damaged(&self, cause: &'static str) -> PatchError {
        PatchError::Damaged { line: self.at + 1, cause }
    }

    fn markers(&self) -> Option<(&'a str, &'a str)> {
        Some((self.peek(0)?.strip_prefix("--- ")?, self.peek(1)?.strip_prefix("+++ ")?))
    }

    fn at_markers(&self) -> bool {
        self.markers().is_some()
    }

    /// A mail's headers and body. The body may quote a diff, so it runs to the `---` line.
    fn message(&mut self) -> Result<String, PatchError> {
        self.at += 1;
        let mut lines = Vec::new();
        while let Some(line) = self.peek(0) {
            if line == "---" || line.starts_with("diff --git ") || is_mail_start(line) {
                break;
            }
            if let Some(form) = encoded(line) {
                return Err(PatchError::Unsupported(form));
            }
            lines.push(line);
            self.at += 1;
        }
        Ok(lines.join("\n"))
    }

    fn section(&mut self) -> Result<Section, PatchError> {
        // A header ends in CR only when the whole patch was saved with CRLF. Otherwise a CR is content.
        let saved_with_crlf = self.lines[self.at].ends_with('\r');
        let mut section = blank_section();
        if let Some(names) = self.peek(0).and_then(|line| line.strip_prefix("diff --git ")) {
            section.path = names::in_git_header(names).unwrap_or_default();
            self.at += 1;
            while self.peek(0).is_some_and(|line| read_git_header(line, &mut section)) {
                self.at += 1;
            }
        }
        if let Some((old, new)) = self.markers().filter(|_| !section.binary) {
            let ((old, old_at_epoch), (new, new_at_epoch)) =
                (names::in_marker(old), names::in_marker(new));
            self.at += 2;
            section.hunks = self.hunks(saved_with_crlf)?;
            let lacks = |side| section.hunks.iter().all(|hunk| hunk.side(side).next().is_none());
            if old == NO_FILE || old_at_epoch && lacks(Side::Old) {
                section.status = Status::Added;
            } else if new == NO_FILE || new_at_epoch && lacks(Side::New) {
                section.status = Status::Deleted;
            }
            if section.path.is_empty() {
                section.path = names::from_markers(&old, &new);
            }
        }
        if section.path.is_empty() {
            return Err(self.damaged("a file has no name"));
        }
        let says_nothing = section.hunks.is_empty() && section.modes.is_empty() && !section.binary;
        if section.status == Status::Modified && says_nothing {
            return Err(self.damaged("a file's hunks are missing"));
        }
        Ok(section)
    }

    fn hunks(&mut self, saved_with_crlf: bool) -> Result<Vec<Hunk>, PatchError> {
        let mut hunks = Vec::new();
        while let Some(header) = self.peek(0).and_then(|line| line.strip_prefix("@@ -")) {
            hunks.push(self.hunk(header, saved_with_crlf)?);
            while self.peek(0).is_some_and(|line| line.is_empty() || line.starts_with('\\')) {
                self.at += 1;
            }
        }
        // A mail's signature begins with "-- ", and `git log -p` may put "---" before a commit.
        let stray = self.peek(0).is_some_and(|line| {
            line.starts_with(['+', '-']) && !matches!(line.trim_end(), "--" | "---")
        });
        if stray && !self.at_markers() {
            return Err(self.damaged("a hunk is longer than its header says"));
        }
        if hunks.is_empty() {
            return Err(self.damaged("a file's hunks are missing"));
        }
        Ok(hunks)
    }

    fn hunk(&mut self, header: &str, saved_with_crlf: bool) -> Result<Hunk, PatchError> {
        let (mut old, mut new, heading) =
            hunk_header(header).ok_or_else(|| self.damaged("a hunk's header is malformed"))?;
        self.at += 1;
        let mut lines = Vec::new();
        while !old.is_empty() || !new.is_empty() {
            let short = || self.damaged("a hunk is shorter than its header says");
            let mut line = *self.lines.get(self.at).ok_or_else(short)?;
            if saved_with_crlf {
                line = line.strip_suffix('\r').unwrap_or(line);
            }
            let only = match line.bytes().next() {
                Some(b'\\') => {
                    self.at += 1;
                    continue;
                }
                Some(b'+') if !new.is_empty() => Some(Side::New),
                Some(b'-') if !old.is_empty() => Some(Side::Old),
                // Editors and mailers strip the space from a blank line of context.
                None | Some(b' ' | b'\r') if !old.is_empty() && !new.is_empty() => None,
                _ => return Err(short()),
            };
            let text = line.get(1..).unwrap_or_default().to_owned();
            lines.push(Line { only, old: old.start, new: new.start, text });
            old.start += u32::from(only != Some(Side::New));
            new.start += u32::from(only != Some(Side::Old));
            self.at += 1;
        }
        Ok(Hunk { heading: heading.trim().to_owned(), lines })
    }
}

type Span = std::ops::Range<u32>;

fn hunk_header(header: &str) -> Option<(Span, Span, &str)> {
    let span = |text: &str| -> Option<Span> {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        let (start, count): (u32, u32) = (start.parse().ok()?, count.parse().ok()?);
        // An empty range is written as the line before it.
        let start = start.checked_add(u32::from(count == 0))?.max(1);
        Some(start..start.checked_add(count)?)
    };
    let (ranges, heading) = header.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    Some((span(old)?, span(new)?, heading))
}

/// Whether `line` is one of git's extended headers.
fn read_git_header(line: &str, section: &mut Section) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| line.starts_with(prefix));
    let after = |prefix| line.strip_prefix(prefix).map(names::unquote);
    if let Some(from) = after("rename from ") {
        (section.status, section.from) = (Status::Renamed, Some(from));
    } else if let Some(from) = after("copy from ") {
        (section.status, section.from) = (Status::Copied, Some(from));
    } else if let Some(path) = after("rename to ").or_else(|| after("copy to ")) {
        section.path = path;
    } else if starts(&["new file mode ", "old mode ", "new mode "]) {
        section.modes.push(line.to_owned());
        if line.starts_with("new file") {
            section.status = Status::Added;
        }
    } else if line.starts_with("deleted file mode ") {
        section.status = Status::Deleted;
    } else if !section.binary && starts(&["Binary files ", "GIT binary patch"]) {
        section.binary = true;
    } else {
        return starts(&["index ", "similarity index ", "dissimilarity index "]);
    }
    true
}

fn plain_binary(line: &str) -> Option<Section> {
    let names = line.strip_prefix("Binary files ")?.strip_suffix(" differ")?;
    let (old, new) = names.split_once(" and ")?;
    let path = names::from_markers(&names::unquote(old), &names::unquote(new));
    Some(Section { path, binary: true, ..blank_section() })
}

fn blank_section() -> Section {
    Section {
        path: String::new(),
        from: None,
        status: Status::Modified,
        binary: false,
        modes: Vec::new(),
        hunks: Vec::new(),
    }
}

fn is_mail_start(line: &str) -> bool {
    line.starts_with("From ") && line.ends_with(" Mon Sep 17 00:00:00 2001")
}

fn encoded(line: &str) -> Option<&'static str> {
    let encoding = line.strip_prefix("Content-Transfer-Encoding: ")?.to_ascii_lowercase();
    matches!(encoding.trim(), "base64" | "quoted-printable")
        .then_some("mail in base64 or quoted-printable")
}

fn unsupported(line: &str) -> Option<&'static str> {
    if line.starts_with("diff --cc ") || line.starts_with("diff --combined ") {
        Some("a merge's combined diff")
    } else if line.starts_with("Only in ") && line.contains(": ") {
        Some("without the content of added and deleted files")
    } else if line.starts_with("Submodule ") && line.contains("..") {
        Some("without its submodule changes, which only --submodule=short gives")
    } else if line.starts_with("\x1b[") {
        Some("coloured with terminal escapes")
    } else {
        encoded(line)
    }
}
