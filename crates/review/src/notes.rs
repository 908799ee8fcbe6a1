//! What a user has dismissed before, and the rules drawn from it, in a Markdown file that they may edit.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentcore_types::text;
use regex::Regex;

use crate::answer::one_line;
use crate::store::write_atomically;
use crate::{Comparator, Error, Finding};

const BEGIN: &str = "<!-- rules -->";
const END: &str = "<!-- end rules -->";

static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[-*]\s+\[([^\]]*)\]\s*\[([^\]]*)\]\s*\[([^\]]*)\]\s*(.*)$").expect("it is valid")
});
static RULE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(drop|downrank)\s*(?::\s*(.*?))?\s*(?:\(([0-9]+) dismissals?\))?$")
        .expect("it is valid")
});

/// A notes file.
#[derive(Debug, Clone)]
pub struct Notes {
    path: PathBuf,
    /// Each with its line ending, so that what is not ours is written back as it was.
    lines: Vec<String>,
    dismissals: Vec<Dismissal>,
    /// With the index of their line.
    rules: Vec<(usize, Rule)>,
}

/// Why someone turned a finding down.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dismissal {
    /// The review's [`scope`](crate::Reference::scope).
    pub scope: String,
    /// The finding's angle.
    pub angle: String,
    /// The finding's category.
    pub category: String,
    /// In their words.
    pub reason: String,
}

/// Silences findings. Letter case is ignored, and `*` or nothing matches all.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// The review's [`scope`](crate::Reference::scope).
    pub scope: String,
    /// The finding's angle.
    pub angle: String,
    /// The finding's category.
    pub category: String,
    /// What happens on a match.
    pub action: RuleAction,
    /// What the finding's title must read like. Empty matches the whole category.
    pub text: String,
    /// How many dismissals stand behind it.
    pub count: usize,
}

/// What a [`Rule`] does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleAction {
    /// Leaves the finding out.
    Drop,
    /// Lowers its severity one step.
    Downrank,
}

impl Rule {
    pub(crate) fn covers_scope(&self, scope: &str) -> bool {
        covers(&self.scope, scope)
    }

    pub(crate) fn covers_angle(&self, angle: &str) -> bool {
        covers(&self.angle, angle)
    }

    pub(crate) fn matches(&self, finding: &Finding, comparator: &dyn Comparator) -> bool {
        self.covers_angle(&finding.angle)
            && covers(&self.category, &finding.category)
            && (self.text.is_empty() || alike(&self.text, &finding.title, comparator))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scope, angle, category, action, text, count } = self;
        let action = if *action == RuleAction::Drop { "drop" } else { "downrank" };
        write!(f, "[{scope}] [{angle}] [{category}] {action}: {text} ({count} dismissals)")
    }
}

impl Dismissal {
    fn key(&self) -> [String; 3] {
        [&self.scope, &self.angle, &self.category].map(|field| tag(field))
    }
}

impl Notes {
    /// Reads the file. One that does not exist is empty.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let read = || text::read_with_endings(File::open(path)?, text::MAX_BYTES);
        let text = if path.exists() { read().map_err(Error::at(path))? } else { String::new() };
        let lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
        let (mut dismissals, mut rules, mut in_rules) = (Vec::new(), Vec::new(), false);
        for (index, line) in lines.iter().map(|line| line.trim()).enumerate() {
            if is_marker(line, BEGIN) || is_marker(line, END) {
                if !in_rules && is_marker(line, END) {
                    return Err(Error::corrupt(path, format!("the line {BEGIN} is missing")));
                }
                in_rules = is_marker(line, BEGIN);
            } else if in_rules && line.starts_with(['-', '*']) {
                let expected = "[scope] [angle] [category] drop|downrank: text";
                let cause =
                    || Error::corrupt(path, format!("line {} is not {expected}", index + 1));
                rules.push((index, entry(line).and_then(rule).ok_or_else(cause)?));
            } else {
                dismissals.extend(entry(line).filter(|entry| !entry.reason.is_empty()));
            }
        }
        if in_rules {
            return Err(Error::corrupt(path, format!("the line {END} is missing")));
        }
        Ok(Self { path: path.to_owned(), lines, dismissals, rules })
    }

    /// The rules, in the file's order.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|(_, rule)| rule)
    }

    /// The dismissals, in the file's order.
    pub fn dismissals(&self) -> &[Dismissal] {
        &self.dismissals
    }

    /// Appends a dismissal to the file as it is now.
    pub fn dismiss(&mut self, dismissal: &Dismissal) -> Result<(), Error> {
        self.edit(|notes| {
            let [scope, angle, category] = dismissal.key();
            notes.append(&format!(
                "- [{scope}] [{angle}] [{category}] {}",
                one_line(&dismissal.reason)
            ));
        })
    }

    /// Makes rules from reasons that read alike: two give `downrank`, and three or more `drop`.
    ///
    /// A rule that exists has only its count refreshed, and nothing is deleted.
    pub fn consolidate(&mut self, comparator: &dyn Comparator) -> Result<(), Error> {
        self.edit(|notes| {
            let mut fresh = Vec::new();
            for (first, count) in groups(&notes.dismissals, comparator) {
                let (key, text) = (first.key(), first.reason);
                let existing = notes.rules.iter().find(|(_, rule)| {
                    [&rule.scope, &rule.angle, &rule.category].map(|field| tag(field)) == key
                        && alike(&rule.text, &text, comparator)
                });
                if let Some((index, rule)) = existing {
                    let refreshed = Rule { count, ..rule.clone() };
                    notes.lines[*index] = format!("- {refreshed}{}", notes.line_ending());
                } else if count >= 2 {
                    let action = if count == 2 { RuleAction::Downrank } else { RuleAction::Drop };
                    let [scope, angle, category] = key;
                    fresh.push(Rule { scope, angle, category, action, text, count });
                }
            }
            for rule in fresh {
                let end =
                    notes.lines.iter().position(|line| is_marker(line, END)).unwrap_or_else(|| {
                        notes.append(BEGIN);
                        notes.append(END);
                        notes.lines.len() - 1
                    });
                notes.lines.insert(end, format!("- {rule}{}", notes.line_ending()));
            }
        })
    }

    /// Reads again first, so that edits made since opening are kept.
    fn edit(&mut self, change: impl FnOnce(&mut Self)) -> Result<(), Error> {
        // A notes file may be a link into the user's dotfiles, which a rename would replace.
        let real = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let mut notes = Self::open(&real)?;
        change(&mut notes);
        write_atomically(&real, notes.lines.concat().as_bytes())?;
        *self = Self::open(&self.path)?;
        Ok(())
    }

    fn append(&mut self, line: &str) {
        let ending = self.line_ending();
        if let Some(last) = self.lines.last_mut().filter(|last| !last.ends_with('\n')) {
            last.push_str(ending);
        }
        self.lines.push(format!("{line}{ending}"));
    }

    fn line_ending(&self) -> &'static str {
        if self.lines.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" }
    }
}

/// The first dismissal of each group that reads alike, and the group's size.
fn groups(dismissals: &[Dismissal], comparator: &dyn Comparator) -> Vec<(Dismissal, usize)> {
    let mut groups: Vec<([String; 3], &Dismissal, usize)> = Vec::new();
    for dismissal in dismissals {
        let key = dismissal.key();
        match groups.iter_mut().find(|(group_key, first, _)| {
            *group_key == key && alike(&first.reason, &dismissal.reason, comparator)
        }) {
            Some((_, _, count)) => *count += 1,
            None => groups.push((key, dismissal, 1)),
        }
    }
    groups.into_iter().map(|(_, first, count)| (first.clone(), count)).collect()
}

/// Letter case and spacing are the writer's own.
fn is_marker(line: &str, marker: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    squeezed(line).eq_ignore_ascii_case(&squeezed(marker))
}

fn entry(line: &str) -> Option<Dismissal> {
    let (_, fields) = ENTRY.captures(line)?.extract();
    let [scope, angle, category, reason] = fields.map(|field| field.trim().to_owned());
    Some(Dismissal { scope, angle, category, reason })
}

fn rule(Dismissal { scope, angle, category, reason }: Dismissal) -> Option<Rule> {
    let parts = RULE.captures(&reason)?;
    let drops = parts[1].eq_ignore_ascii_case("drop");
    let action = if drops { RuleAction::Drop } else { RuleAction::Downrank };
    let text = parts.get(2).map_or("", |text| text.as_str()).to_owned();
    let count = parts.get(3).and_then(|count| count.as_str().parse().ok()).unwrap_or(0);
    Some(Rule { scope, angle, category, action, text, count })
}

/// A field as it can stand between brackets. A category is a model's text.
fn tag(field: &str) -> String {
    one_line(&field.to_lowercase().replace(['[', ']'], " "))
}

fn covers(pattern: &str, value: &str) -> bool {
    matches!(pattern, "" | "*") || tag(pattern) == tag(value)
}

fn alike(a: &str, b: &str, comparator: &dyn Comparator) -> bool {
    a == b || comparator.alike(a.into(), b.into())
}
