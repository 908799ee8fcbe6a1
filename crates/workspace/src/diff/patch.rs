//! One file's part of a patch, in git's format.

use std::ops::Range;

use gix::bstr::{ByteSlice, ByteVec};
use gix::diff::blob::{Algorithm, Hunk, InternedInput, Token, diff_with_slider_heuristics};
use gix::objs::tree::EntryKind;

use super::{Pair, Side};
use crate::error::Result;
use crate::git::Git;

/// Unchanged lines on each side of a change.
const CONTEXT: u32 = 3;
/// Like git, call a file binary if there is a NUL this near its start.
const BINARY_PROBE: usize = 8000;
/// The longest heading of a hunk.
const HEADING: usize = 80;

pub(super) fn write(git: &Git, pair: Pair, out: &mut Vec<u8>) -> Result<()> {
    let class = |side: &Side| {
        if side.kind == EntryKind::BlobExecutable { EntryKind::Blob } else { side.kind }
    };
    // A file that became a link, or the like, is written as one deleted and one added.
    if pair.old.as_ref().zip(pair.new.as_ref()).is_some_and(|(old, new)| class(old) != class(new)) {
        write(git, Pair { old: pair.old, new: None, similarity: 0 }, out)?;
        return write(git, Pair { old: None, new: pair.new, similarity: 0 }, out);
    }
    let (old, new) = (pair.old.as_ref(), pair.new.as_ref());
    let (a, b) = (quote("a/", pair.old_path()), quote("b/", pair.new_path()));
    out.push_str(format!("diff --git {a} {b}\n"));
    let mode = |side: &Side| side.kind.as_octal_str();
    let mut same_mode = String::new();
    match (old.map(mode), new.map(mode)) {
        (None, Some(mode)) => out.push_str(format!("new file mode {mode}\n")),
        (Some(mode), None) => out.push_str(format!("deleted file mode {mode}\n")),
        (Some(old), Some(new)) if old != new => {
            out.push_str(format!("old mode {old}\nnew mode {new}\n"))
        }
        (mode, _) => same_mode = format!(" {}", mode.unwrap_or_default()),
    }
    if pair.old_path() != pair.new_path() {
        let (from, to) = (quote("", pair.old_path()), quote("", pair.new_path()));
        out.push_str(format!(
            "similarity index {}%\nrename from {from}\nrename to {to}\n",
            pair.similarity
        ));
    }
    let id = |side: Option<&Side>| side.map_or(git.object_hash().null(), |side| side.id);
    if id(old) == id(new) {
        return Ok(());
    }
    out.push_str(format!("index {}..{}{same_mode}\n", id(old), id(new)));
    let (a, b) = (old.map_or("/dev/null", |_| &a), new.map_or("/dev/null", |_| &b));
    let (before, after) = (content(git, old)?, content(git, new)?);
    if is_binary(&before) || is_binary(&after) {
        out.push_str(format!("Binary files {a} and {b} differ\n"));
    } else if before != after {
        let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
        out.push_str(format!("--- {a}{}\n+++ {b}{}\n", end(a), end(b)));
        write_hunks(&before, &after, out);
    }
    Ok(())
}

pub(crate) fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(BINARY_PROBE)].contains(&0)
}

fn content(git: &Git, side: Option<&Side>) -> Result<Vec<u8>> {
    Ok(match side {
        None => Vec::new(),
        Some(side) if side.kind == EntryKind::Commit => {
            format!("Subproject commit {}\n", side.id).into_bytes()
        }
        Some(side) => git.read(&side.id, &mut Vec::new())?.data.to_vec(),
    })
}

fn write_hunks(before: &[u8], after: &[u8], out: &mut Vec<u8>) {
    let input = InternedInput::new(before, after);
    let hunks: Vec<Hunk> = diff_with_slider_heuristics(Algorithm::Myers, &input).hunks().collect();
    let lines = |out: &mut Vec<u8>, sign: u8, tokens: &[Token], range: Range<u32>| {
        for line in tokens[range.start as usize..range.end as usize]
            .iter()
            .map(|token| input.interner[*token])
        {
            out.push(sign);
            out.push_str(line);
            if !line.ends_with(b"\n") {
                out.push_str("\n\\ No newline at end of file\n");
            }
        }
    };
    let (mut heading, mut searched): (&[u8], usize) = (b"", 0);
    for group in hunks.chunk_by(|one, next| next.before.start - one.before.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) = (
            first.before.start.min(CONTEXT),
            (input.before.len() as u32 - last.before.end).min(CONTEXT),
        );
        let old = first.before.start - lead..last.before.end + trail;
        let new = first.after.start - lead..last.after.end + trail;
        let mut above = input.before[searched..old.start as usize]
            .iter()
            .rev()
            .map(|token| input.interner[*token]);
        heading = above
            .find(|line| line[0].is_ascii_alphabetic() || b"_$".contains(&line[0]))
            .unwrap_or(heading);
        searched = old.start as usize;
        out.push_str(format!("@@ -{} +{} @@", span(&old), span(&new)));
        if let Some(text) = heading[..heading.len().min(HEADING)].utf8_chunks().next() {
            out.push_str(format!(" {}", text.valid().trim_end()));
        }
        out.push(b'\n');
        let mut position = old.start;
        for hunk in group {
            lines(out, b' ', &input.before, position..hunk.before.start);
            lines(out, b'-', &input.before, hunk.before.clone());
            lines(out, b'+', &input.after, hunk.after.clone());
            position = hunk.before.end;
        }
        lines(out, b' ', &input.before, position..old.end);
    }
}

fn span(lines: &Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        count => format!("{},{count}", lines.start + 1),
    }
}

/// A path as git prints it: in C's quotes if it has anything but printable ASCII.
fn quote(prefix: &str, path: &[u8]) -> String {
    let mut text = prefix.to_owned();
    for byte in path.bytes() {
        match byte {
            b'"' | b'\\' | b'\t' | b'\n' | b'\r' => {
                text.extend(byte.escape_ascii().map(char::from))
            }
            b' '..=b'~' => text.push(char::from(byte)),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    if text.len() == prefix.len() + path.len() { text } else { format!("\"{text}\"") }
}
