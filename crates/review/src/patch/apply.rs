//! Turning one version of a file into the other.

use super::{Section, Side};

/// The other side of `section`, if `content` is exactly its side `from`.
///
/// Hunks must match at their own line numbers, since findings are anchored to those.
pub(crate) fn apply(section: &Section, content: &str, from: Side) -> Option<String> {
    let to = if from == Side::Old { Side::New } else { Side::Old };
    let lines: Vec<&str> = content.lines().collect();
    let mut result: Vec<&str> = Vec::new();
    let mut next = 0;
    for hunk in &section.hunks {
        let Some(first) = hunk.lines.first() else { continue };
        let start = first.number(from) as usize - 1;
        result.extend(lines.get(next..start)?);
        next = start;
        for expected in hunk.side(from) {
            if lines.get(next)?.trim_end() != expected.text.trim_end() {
                return None;
            }
            next += 1;
        }
        // Context before and none after means the end of the file.
        let ends_file = first.only.is_none() && hunk.lines.last()?.only.is_some();
        if ends_file && next != lines.len() {
            return None;
        }
        result.extend(hunk.side(to).map(|line| line.text.as_str()));
    }
    result.extend(&lines[next..]);
    Some(result.into_iter().flat_map(|line| [line, "\n"]).collect())
}
