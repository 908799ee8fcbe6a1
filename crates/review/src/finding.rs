//! One thing that a review has to say.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::patch::Side;
use crate::{Error, Wording};

/// One thing that a review has to say. Its texts are a model's: escape them before showing them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Eight hex digits from its place and title, unique in its review.
    pub id: String,
    /// The angle that made it.
    pub angle: String,
    /// The part of the diff that the angle was reading, from 1.
    pub part: usize,
    /// Other angles that said the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_from: Vec<String>,
    /// A word or two, in lowercase.
    pub category: String,
    /// How much it matters.
    pub severity: Severity,
    /// A file that exists, or `None` for the whole change.
    pub file: Option<String>,
    /// Lines that exist in it.
    pub lines: Option<Lines>,
    /// The version of the file that `lines` counts in.
    pub side: Side,
    /// Where a comment can go.
    pub placement: Placement,
    /// One line.
    pub title: String,
    /// What goes wrong, and when.
    pub body: String,
    /// Text to replace `lines` with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    /// Quotes, each of which was found in its file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    /// Where the broken rule or promise is written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// The numbered code at `lines`, taken from the diff or the file and not from the model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excerpt: Vec<String>,
}

/// How much a finding matters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Worth knowing.
    #[serde(alias = "Info", alias = "INFO")]
    Info,
    /// Worth fixing.
    #[serde(alias = "Low", alias = "LOW")]
    Low,
    /// Should be fixed before merging.
    #[default]
    #[serde(alias = "Medium", alias = "MEDIUM")]
    Medium,
    /// Must be.
    #[serde(alias = "High", alias = "HIGH")]
    High,
}

/// Where a comment about a finding can go.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// Its lines are all in one hunk.
    Inline,
    /// It is about the whole change, a whole file, or lines outside the diff.
    #[default]
    Summary,
}

/// Lines counted from 1, both ends included. In JSON it is `[start, end]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "[u32; 2]", into = "[u32; 2]")]
pub struct Lines {
    /// The first.
    pub start: u32,
    /// The last.
    pub end: u32,
}

/// Text that a finding rests on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// Where it is; `None` is anywhere in the diff.
    pub file: Option<String>,
    /// The text.
    pub quote: String,
}

impl Finding {
    /// `file:12-14`, `file`, or `None` for the whole change.
    pub fn location(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(match (self.lines, self.side) {
            (None, _) => file.clone(),
            (Some(lines), Side::New) => format!("{file}:{lines}"),
            (Some(lines), Side::Old) => format!("{file}:{lines} (before the change)"),
        })
    }

    pub(crate) fn wording(&self) -> Wording<'_> {
        Wording { title: &self.title, body: &self.body }
    }
}

impl Severity {
    /// The word for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }

    pub(crate) fn lowered(self) -> Self {
        match self {
            Self::High => Self::Medium,
            Self::Medium => Self::Low,
            Self::Low | Self::Info => Self::Info,
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Severity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        crate::settings::keyword(text)
    }
}

impl Lines {
    /// The lines that both have.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start <= end).then_some(Self { start, end })
    }

    pub(crate) fn widened(self, by: u32) -> Self {
        Self { start: self.start.saturating_sub(by).max(1), end: self.end.saturating_add(by) }
    }

    pub(crate) fn contains(self, line: u32) -> bool {
        (self.start..=self.end).contains(&line)
    }
}

impl fmt::Display for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, end } = self;
        if start == end { write!(f, "{start}") } else { write!(f, "{start}-{end}") }
    }
}

impl From<[u32; 2]> for Lines {
    fn from([start, end]: [u32; 2]) -> Self {
        Self { start, end }
    }
}

impl From<Lines> for [u32; 2] {
    fn from(lines: Lines) -> Self {
        [lines.start, lines.end]
    }
}
