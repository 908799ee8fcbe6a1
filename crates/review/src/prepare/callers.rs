//! Lines that seem to call a changed function, found by name in one pass over the checkout.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use regex::Regex;

use crate::patch::{Section, Status};
use crate::sources::visit_in_parallel;
use crate::{ContextItem, ContextKind};

const MAX_FUNCTIONS: usize = 20;
const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 300;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Searching for these would find unrelated code.
const COMMON_NAMES: [&str; 8] =
    ["main", "new", "init", "__init__", "default", "from", "fmt", "get"];

/// A definition that starts with a keyword, or one in the manner of C, Java and C#.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    let name = "([A-Za-z_][A-Za-z0-9_]{2,80})";
    let keyword =
        format!(r"(?:^|[ \t])(?:fn|def|func|function|fun) +(?:\([^)]*\) *)?{name} *[(<\[]");
    let typed = format!(
        r"^(?:[ \t]+(?:public|private|protected|internal|static) |[A-Za-z_])[A-Za-z0-9_<>\[\],:*& ]*[ *&:]{name}\([^;]*$"
    );
    Regex::new(&format!("{keyword}|{typed}")).expect("the pattern is valid")
});

/// By path and number, so that the same ones are kept in whatever order the files are read.
type Lines = BTreeMap<(PathBuf, usize), String>;

pub(super) fn find(
    sections: &[&Section],
    checkout: &Path,
    generated: &BTreeMap<String, String>,
) -> Vec<ContextItem> {
    let names = changed_functions(sections);
    if names.is_empty() {
        return Vec::new();
    }
    let call = Regex::new(&format!(r"(?-u:\b)({}) ?\(", names.join("|"))).expect("names are words");
    let callers = Mutex::new(BTreeMap::<String, Lines>::new());
    // What cannot be read has no callers to show.
    let _ = visit_in_parallel(checkout, |entry| {
        let path = entry.path().strip_prefix(checkout).unwrap_or(entry.path());
        let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
        if !is_file || generated.contains_key(&*path.to_string_lossy()) {
            return Ok(());
        }
        let file = File::open(entry.path())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Ok(());
        }
        for (name, number, line) in calls_in(&io::read_to_string(file)?, &call) {
            let mut callers = callers.lock().unwrap_or_else(PoisonError::into_inner);
            let lines = callers.entry(name.to_owned()).or_default();
            lines.insert((path.to_owned(), number), line.trim().to_owned());
            if lines.len() > MAX_LINES {
                lines.pop_last();
            }
        }
        Ok(())
    });
    let item = |(name, lines): (String, Lines)| {
        let more = if lines.len() == MAX_LINES { "(there may be more)\n" } else { "" };
        let shown =
            lines.iter().map(|((path, at), line)| format!("{}:{at}: {line}\n", path.display()));
        ContextItem { kind: ContextKind::Callers, name, content: shown.collect::<String>() + more }
    };
    callers.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().map(item).collect()
}

/// The name that a line calls, the line's number, and the line.
fn calls_in<'a>(text: &'a str, call: &Regex) -> Vec<(&'a str, usize, &'a str)> {
    if !call.is_match(text) {
        return Vec::new();
    }
    let lines = text.lines().zip(1..).filter(|(line, _)| line.len() <= MAX_LINE_BYTES);
    let calls =
        lines.filter_map(|(line, at)| Some((call.captures(line)?.get(1)?.as_str(), at, line)));
    calls.filter(|(name, _, line)| defined_in(line) != Some(name)).collect()
}

/// For each changed line, the last definition at or above it.
fn changed_functions<'a>(sections: &[&'a Section]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for hunk in sections.iter().filter(|s| s.status != Status::Added).flat_map(|s| &s.hunks) {
        let mut enclosing = defined_in(&hunk.heading);
        for line in &hunk.lines {
            enclosing = defined_in(&line.text).or(enclosing);
            let changed =
                enclosing.filter(|name| line.only.is_some() && !COMMON_NAMES.contains(name));
            names.extend(changed.filter(|name| !names.contains(name)));
            if names.len() == MAX_FUNCTIONS {
                return names;
            }
        }
    }
    names
}

fn defined_in(line: &str) -> Option<&str> {
    let found = DEFINITION.captures(line)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_callers_by_path_are_kept() {
        let checkout = tempfile::tempdir().unwrap();
        for number in 10..70 {
            let dir = checkout.path().join(number.to_string());
            std::fs::create_dir(&dir).unwrap();
            std::fs::write(dir.join("a.py"), "def total(items):\n  x = total(items)\n").unwrap();
        }
        let diff = "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n def total(items):\n-  x\n+  y\n";
        let patch = crate::Patch::parse(diff).unwrap();
        let found = super::find(&[&patch.sections()[0]], checkout.path(), &Default::default());
        let lines: String = (10..50).map(|at| format!("{at}/a.py:2: x = total(items)\n")).collect();
        assert_eq!((found.len(), &found[0].content), (1, &(lines + "(there may be more)\n")));
    }

    #[test]
    fn definitions_are_told_from_calls() {
        for line in [
            "    pub async fn total<T>(items: T) {",
            "def total(items):",
            "func (c *Cart) total() int {",
            "export function total(items) {",
            "static int total(struct cart *c)",
            "    public List<Item> total(int n) {",
        ] {
            assert_eq!(super::defined_in(line), Some("total"), "{line}");
        }
        for line in ["    return total(items)", "x = total(items)", "total(items);"] {
            assert_eq!(super::defined_in(line), None, "{line}");
        }
    }
}
