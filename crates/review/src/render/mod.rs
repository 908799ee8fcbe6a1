//! Reports for people and for programs.

pub(crate) mod escape;
mod github;
mod markdown;
mod sarif;
mod text;

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::store::versioned_json;
use crate::{Error, Finding, Omission, Report, Round, Verdict, Verification};

/// The longest list that a format for people spells out.
const MAX_LISTED: usize = 30;

/// A form of output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// For a terminal. It has ANSI styles: print it through a stream that strips them when they are not wanted.
    #[default]
    Text,
    /// Everything, as stored.
    Json,
    /// One document.
    Markdown,
    /// SARIF 2.1.0.
    Sarif,
    /// The body of GitHub's request to create a review of a pull request.
    Github,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        crate::settings::keyword(text)
    }
}

impl Report {
    /// The whole output, ending in a line feed.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => text::report(self),
            Format::Json => versioned_json(self),
            Format::Markdown => {
                markdown::report(self, &self.findings.iter().collect::<Vec<_>>()).join("\n\n")
                    + "\n"
            }
            Format::Sarif => sarif::report(self),
            Format::Github => github::report(self),
        }
    }
}

impl Verification {
    /// The whole output, ending in a line feed.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => text::verification(self),
            Format::Json => versioned_json(self),
            Format::Markdown => markdown::verification(self).join("\n\n") + "\n",
            Format::Sarif => sarif::verification(self),
            Format::Github => github::verification(self),
        }
    }
}

impl Round {
    /// That of the verification or of the report.
    pub fn render(&self, format: Format) -> String {
        match self {
            Self::Verified(verification) => verification.render(format),
            Self::Reviewed { report, .. } => report.render(format),
        }
    }
}

impl Finding {
    /// As [`Format::Text`] shows it, for going through findings one at a time.
    pub fn to_terminal(&self) -> String {
        text::finding(self)
    }
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The one sentence that every format leads or ends with. It holds no one else's text.
fn headline(report: &Report) -> String {
    let reviewed = report.files.reviewed.len();
    let files =
        format!("{reviewed} of {} reviewed", count(reviewed + report.files.skipped.len(), "file"));
    let has_repeats = report.standing().count() > report.findings.len();
    let findings =
        count(report.findings.len(), if has_repeats { "new finding" } else { "finding" });
    match (report.complete, reviewed) {
        (false, _) => format!("Incomplete review: {files}, {findings} so far."),
        (true, 0) => "Nothing was reviewed: every changed file is binary or generated.".into(),
        (true, _) => format!("{findings}; {files}."),
    }
}

fn verification_headline(verification: &Verification) -> String {
    let fixed =
        verification.findings.iter().filter(|checked| checked.verdict == Verdict::Fixed).count();
    let lead = if verification.complete { "" } else { "Incomplete check: " };
    let findings = count(verification.findings.len(), "earlier finding");
    format!("{lead}{fixed} of {findings} fixed. Other changes were not reviewed.")
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Fixed => "fixed",
        Verdict::Open => "open",
        Verdict::Unclear => "unclear",
        Verdict::Unchecked => "unchecked",
    }
}

/// What the review did not do or does not show, one unescaped line each.
fn caveats(report: &Report) -> Vec<String> {
    let failures = report.failures.iter().map(|failure| {
        let reason = &failure.reason[..failure.reason.floor_char_boundary(300)];
        format!("{} failed on part {}: {reason}", failure.angle, failure.part)
    });
    let skipped =
        report.files.skipped.iter().map(|file| format!("Skipped {}: {}", file.path, file.detail));
    let mut lines = [shortened(failures, "failure"), shortened(skipped, "skipped file")].concat();
    let mut left_out = BTreeMap::<_, usize>::new();
    for left in &report.left_out {
        let why = match left.why {
            Omission::InventedEvidence { .. } => "quoted code that does not exist",
            Omission::Generated => "in a generated file",
            Omission::PinnedOff => "category switched off",
            Omission::Rule { .. } => "dropped by a rule in the notes",
            Omission::AlreadyReported => "reported before",
            Omission::Improbable { .. } => "doubted by Jev",
            Omission::NotSelected => "not selected",
        };
        *left_out.entry(why).or_default() += 1;
    }
    left_out.extend((report.malformed > 0).then_some(("no title or body", report.malformed)));
    lines.extend(
        left_out
            .iter()
            .map(|(why, number)| format!("Left out {}: {why}", count(*number, "finding"))),
    );
    lines.extend(report.not_gathered.iter().map(|what| format!("Not gathered: {what}")));
    lines
}

fn shortened(lines: impl ExactSizeIterator<Item = String>, noun: &str) -> Vec<String> {
    let more = lines.len().saturating_sub(MAX_LISTED);
    let rest = (more > 0)
        .then(|| format!("And {} in the JSON output", count(more, &format!("more {noun}"))));
    lines.take(MAX_LISTED).chain(rest).collect()
}
