//! What a review found, what it read, and what it did not.

use std::collections::HashMap;
use std::path::Path;

use agentcore_types::Usd;
use serde::{Deserialize, Serialize};

use crate::patch::Part;
use crate::prepare::Prepared;
use crate::{Error, Finding, Reference, Revisions, Severity, Size, store};

/// The result of a review, as stored in `findings.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether every angle read every file that is neither binary nor generated.
    pub complete: bool,
    /// As the caller gave it.
    pub reference: Reference,
    /// What was reviewed.
    pub revisions: Revisions,
    /// From the brief.
    pub summary: String,
    /// The size that chose the angles.
    pub size: Size,
    /// The angles that were chosen.
    pub angles: Vec<String>,
    /// The most severe first, or if Jev ranked them, the most probable.
    pub findings: Vec<Finding>,
    /// Every changed file.
    pub files: Files,
    /// Angles that gave no usable answer.
    pub failures: Vec<Failure>,
    /// Findings that were made and are not reported.
    pub left_out: Vec<LeftOut>,
    /// Findings that a rule made less severe, as they were before.
    pub downranked: Vec<LeftOut>,
    /// How many entries in the angles' lists had neither title nor body.
    pub malformed: usize,
    /// Context that the review had to do without.
    pub not_gathered: Vec<String>,
    /// Of all agent turns. `None` if that of any is unknown.
    pub cost_usd: Option<Usd>,
}

/// Every changed file is in exactly one of these lists.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Files {
    /// Every angle answered about every line of these.
    pub reviewed: Vec<String>,
    /// The rest.
    pub skipped: Vec<SkippedFile>,
}

/// A file that was not reviewed, or not in full.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkippedFile {
    /// The file.
    pub path: String,
    /// For code.
    pub reason: SkipReason,
    /// For people.
    pub detail: String,
}

/// Why a file was skipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipReason {
    /// It has no text to read.
    Binary,
    /// A tool wrote it.
    Generated,
    /// It should have been read and was not, so the review is incomplete.
    Unreviewed,
}

/// An angle that gave no usable answer about a part of the diff.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Its name.
    pub angle: String,
    /// From 1.
    pub part: usize,
    /// It may hold an agent's text.
    pub reason: String,
}

/// A finding, and what kept it out of the report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// What kept it out.
    #[serde(flatten)]
    pub why: Omission,
    /// The finding.
    pub finding: Finding,
}

/// What kept a finding out of the report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Omission {
    /// It quotes text that is not in the file.
    InventedEvidence {
        /// That text.
        quote: String,
    },
    /// It is about a generated file.
    Generated,
    /// Its category is pinned to `off`.
    PinnedOff,
    /// A rule in the notes matches it.
    Rule {
        /// As the notes have it.
        rule: String,
    },
    /// An earlier review reported it.
    AlreadyReported,
    /// Jev doubts it.
    Improbable {
        /// That it is worth showing.
        probability: f64,
    },
    /// It was not selected in triage.
    NotSelected,
}

impl Report {
    /// Reads the report of a finished review.
    pub fn load(dir: &Path) -> Result<Self, Error> {
        store::read_json(&dir.join(store::FINDINGS))?.ok_or_else(|| {
            let begun = dir.join(store::BUNDLE).exists();
            if begun {
                Error::Unfinished(dir.to_owned())
            } else {
                Error::NotAReview(dir.to_owned())
            }
        })
    }

    /// 5 if the review is incomplete, else 1 for a finding at or above `fail_on`, else 0.
    ///
    /// A finding that was left out only because an earlier review reported it still counts, so
    /// that pushing again cannot pass a gate.
    pub fn exit_code(&self, fail_on: Option<Severity>) -> u8 {
        exit_code(self.complete, self.standing(), fail_on)
    }

    /// The findings, and those left out only because they were reported before.
    pub(crate) fn standing(&self) -> impl Iterator<Item = &Finding> {
        let repeated = self.left_out.iter().filter(|left| left.why == Omission::AlreadyReported);
        self.findings.iter().chain(repeated.map(|left| &left.finding))
    }
}

pub(crate) fn exit_code<'a>(
    complete: bool,
    mut findings: impl Iterator<Item = &'a Finding>,
    fail_on: Option<Severity>,
) -> u8 {
    if !complete {
        return 5;
    }
    u8::from(fail_on.is_some_and(|floor| findings.any(|finding| finding.severity >= floor)))
}

impl Files {
    pub(crate) fn account(
        prepared: &Prepared,
        parts: &[Part],
        angles: usize,
        failures: &[Failure],
    ) -> Self {
        let mut missed: HashMap<&str, Vec<&str>> = HashMap::new();
        for failure in failures {
            for path in &parts[failure.part - 1].paths {
                let angles = missed.entry(path).or_default();
                if !angles.contains(&failure.angle.as_str()) {
                    angles.push(&failure.angle);
                }
            }
        }
        let binary = prepared.patch.sections().iter().filter(|section| section.binary);
        let binary: std::collections::HashSet<_> =
            binary.map(|section| section.path.as_str()).collect();
        let unread = &prepared.bundle.skipped;
        let mut files = Self { reviewed: Vec::new(), skipped: unread.clone() };
        for path in prepared.patch.paths() {
            if unread.iter().any(|file| file.path == path) {
                continue;
            }
            let (reason, detail) = if let Some(how) = prepared.bundle.generated.get(path) {
                (SkipReason::Generated, format!("generated: {how}"))
            } else if let Some(angles) = missed.get(path) {
                (SkipReason::Unreviewed, format!("not reviewed by {}", angles.join(", ")))
            } else if prepared.bundle.disguised.contains(path) {
                let detail =
                    "the diff calls it binary and has none of its text, but it may be code";
                (SkipReason::Unreviewed, detail.into())
            } else if binary.contains(path) {
                (SkipReason::Binary, "binary".into())
            } else if angles == 0 {
                (SkipReason::Unreviewed, "no angle is enabled for a change of this size".into())
            } else {
                files.reviewed.push(path.to_owned());
                continue;
            };
            files.skipped.push(SkippedFile { path: path.to_owned(), reason, detail });
        }
        files
    }
}
