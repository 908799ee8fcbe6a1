//! Unified diffs, read as people save them.

mod apply;
mod names;
mod parse;
mod parts;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub(crate) use apply::apply;
pub(crate) use parts::{Part, split};

/// A parsed patch.
#[derive(Debug, Clone)]
pub struct Patch {
    text: String,
    sections: Vec<Section>,
    messages: Vec<String>,
}

/// What one commit does to one file. A series of commits may have several sections for a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Section {
    /// The path afterwards, or the path that was deleted.
    pub path: String,
    /// The path before, if the file was renamed or copied.
    pub from: Option<String>,
    /// What happened to the file.
    pub status: Status,
    /// Whether the patch holds no text for it.
    pub binary: bool,
    /// Header lines that give its mode, such as `new mode 100755`.
    pub modes: Vec<String>,
    /// In order.
    pub hunks: Vec<Hunk>,
}

/// What happened to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It is new.
    Added,
    /// It is gone.
    Deleted,
    /// Its content or mode changed.
    Modified,
    /// It moved, perhaps with edits.
    Renamed,
    /// It began as a copy of another.
    Copied,
}

/// A run of changed lines with their context.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hunk {
    /// The text after the second `@@`, usually the enclosing function.
    pub heading: String,
    /// In order.
    pub lines: Vec<Line>,
}

/// One line of a hunk.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// The only side that has it, or `None` for context.
    pub only: Option<Side>,
    /// Its number in the old file; for an added line, that of the next old line.
    pub old: u32,
    /// Its number in the new file; for a removed line, that of the next new line.
    pub new: u32,
    /// Without the marker and the line feed.
    pub text: String,
}

/// A version of a changed file.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Before the change.
    Old,
    /// After it.
    #[default]
    New,
}

/// A patch that cannot be read in full. Reading only some of it would hide changes from review.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PatchError {
    /// There is text, but no file's diff in it.
    #[error("the patch holds no unified diff")]
    NotADiff,
    /// It is in a form that is not read.
    #[error("the patch is {0}")]
    Unsupported(&'static str),
    /// It is past [`Patch::MAX_BYTES`].
    #[error("the patch is larger than {} MiB", Patch::MAX_BYTES >> 20)]
    TooLarge,
    /// It was cut short or edited.
    #[error("the patch is damaged at line {line}: {cause}")]
    Damaged {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: &'static str,
    },
}

impl PatchError {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        Some(String::from(match self {
            Self::TooLarge => "review fewer commits or paths at a time",
            _ => "save it again with `git diff --no-color --output=FILE` or `diff -ruN`",
        }))
    }
}

impl Patch {
    /// The largest patch that is read.
    pub const MAX_BYTES: usize = 256 << 20;

    /// Reads the output of `git diff`, `git show`, `git format-patch`, `jj diff --git` or `diff -u`.
    pub fn parse(bytes: impl AsRef<[u8]>) -> Result<Self, PatchError> {
        let bytes = bytes.as_ref();
        if bytes.len() > Self::MAX_BYTES {
            return Err(PatchError::TooLarge);
        }
        if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] = bytes {
            return Err(PatchError::Unsupported("in UTF-16, not UTF-8"));
        }
        let text = String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned();
        let (sections, messages) = parse::parse(&text)?;
        Ok(Self { text, sections, messages })
    }

    /// The text that was parsed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// In the patch's order.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// The headers and message of each commit, if the patch is mail.
    pub fn messages(&self) -> &[String] {
        &self.messages
    }

    /// Each changed file once, in the patch's order.
    pub fn paths(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let paths = self.sections.iter().map(|section| section.path.as_str());
        paths.filter(|path| seen.insert(*path)).collect()
    }
}

impl Section {
    /// The path before the change.
    pub fn old_path(&self) -> &str {
        self.from.as_deref().unwrap_or(&self.path)
    }

    /// The lines that were added (`New`) or removed (`Old`).
    pub fn changed(&self, side: Side) -> impl Iterator<Item = &Line> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).filter(move |line| line.only == Some(side))
    }

    /// One line for a list of files.
    pub(crate) fn tally(&self) -> String {
        let [added, removed] = [Side::New, Side::Old].map(|side| self.changed(side).count());
        format!("{:?} +{added} -{removed}", self.path)
    }
}

impl Hunk {
    /// The lines that one version of the file has.
    pub fn side(&self, side: Side) -> impl DoubleEndedIterator<Item = &Line> {
        self.lines.iter().filter(move |line| line.only.is_none_or(|only| only == side))
    }
}

impl Line {
    /// Its number in one version of the file.
    pub fn number(&self, side: Side) -> u32 {
        match side {
            Side::Old => self.old,
            Side::New => self.new,
        }
    }

    /// The line as models and people are shown it: number, marker, text.
    pub(crate) fn numbered(&self) -> String {
        match self.only {
            Some(Side::Old) => format!("{:>5} -{}", self.old, self.text),
            Some(Side::New) => format!("{:>5} +{}", self.new, self.text),
            None => format!("{:>5}  {}", self.new, self.text),
        }
    }
}
