//! File names in diff headers: quoting, timestamps and prefixes.

pub(super) const NO_FILE: &str = "/dev/null";

/// Undoes git's C-style quoting, if there is any.
pub(super) fn unquote(name: &str) -> String {
    let Some(inner) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else {
        return name.to_owned();
    };
    let mut plain = Vec::new();
    let mut bytes = inner.bytes();
    while let Some(byte) = bytes.next() {
        plain.push(if byte != b'\\' {
            byte
        } else {
            match bytes.next().unwrap_or(byte) {
                first @ b'0'..=b'3' => {
                    bytes.by_ref().take(2).fold(first & 7, |code, digit| code << 3 | digit & 7)
                }
                b'a' => 0x07,
                b'b' => 0x08,
                b't' => b'\t',
                b'n' => b'\n',
                b'v' => 0x0B,
                b'f' => 0x0C,
                b'r' => b'\r',
                other => other,
            }
        });
    }
    String::from_utf8_lossy(&plain).into_owned()
}

/// The name after `--- ` or `+++ `. `diff -N` marks a missing file by dating it to the epoch.
pub(super) fn in_marker(marker: &str) -> (String, bool) {
    // A name that really ends in a space is followed by a tab, or is in quotes.
    let (name, stamp) = marker.split_once('\t').unwrap_or((marker.trim_end(), ""));
    let at_epoch = stamp.starts_with("1970-01-01") || stamp.starts_with("1969-12-31");
    (unquote(name), at_epoch)
}

/// The path in `diff --git X Y` when both name one file. Nothing marks the space between them.
pub(super) fn in_git_header(names: &str) -> Option<String> {
    // Prefixes are short, so the space is near the middle; this keeps the search linear.
    let spaces = names.match_indices(' ').filter(|(at, _)| at.abs_diff(names.len() / 2) < 256);
    spaces
        .into_iter()
        .find_map(|(at, _)| shared(&unquote(&names[..at]), &unquote(&names[at + 1..])))
}

/// The path that a `---` and a `+++` name stand for.
pub(super) fn from_markers(old: &str, new: &str) -> String {
    let bare = |name: &str, prefix| name.strip_prefix(prefix).unwrap_or(name).to_owned();
    let path = match (old, new) {
        (_, NO_FILE) => bare(old, "a/"),
        _ => shared(old, new).unwrap_or_else(|| bare(new, "b/")),
    };
    bare(&path, "./")
}

/// What two names have in common, if they are equal or differ only in their first directory.
fn shared(old: &str, new: &str) -> Option<String> {
    if old == new {
        return Some(new.to_owned());
    }
    let (old, new) = (old.split_once('/')?.1, new.split_once('/')?.1);
    (old == new).then(|| new.to_owned())
}
