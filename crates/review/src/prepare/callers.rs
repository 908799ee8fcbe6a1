//! Lines that seem to call a changed function, found by name in one pass over the checkout.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::patch::{Section, Status};
use crate::sources::regular_files;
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
    let mut callers: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for path in regular_files(checkout, Path::new("")).flatten() {
        let (full, path) = (checkout.join(&path), path.to_string_lossy());
        if generated.contains_key(&*path)
            || !full.metadata().is_ok_and(|m| m.len() <= MAX_FILE_BYTES)
        {
            continue;
        }
        let Some(text) = fs::read_to_string(full).ok().filter(|text| call.is_match(text)) else {
            continue;
        };
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| line.len() <= MAX_LINE_BYTES)
        {
            let Some(name) = call.captures(line).map(|call| call[1].to_owned()) else { continue };
            if defined_in(line) != Some(&name) {
                let lines = callers.entry(name).or_default();
                if lines.len() < MAX_LINES {
                    lines.push(format!("{path}:{number}: {}\n", line.trim()));
                }
            }
        }
    }
    let item = |(name, lines): (String, Vec<String>)| {
        let more = if lines.len() == MAX_LINES { "(there may be more)\n" } else { "" };
        ContextItem { kind: ContextKind::Callers, name, content: lines.concat() + more }
    };
    callers.into_iter().map(item).collect()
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
