//! Precision and recall, against a folder of changes whose issues are known.
//!
//! Each subfolder is a case, with `change.patch`, `expected.json` (a list of [`Known`]), and
//! optionally `description.md` and `tree/`, the project before or after the patch.

use std::path::Path;
use std::{fmt, fs};

use agentcore_types::Usd;
use serde::{Deserialize, Serialize};

use crate::patch::Side;
use crate::render::escape::plain_line;
use crate::{Change, Error, Finding, Lines, Patch, Reviewer, store};

/// How many lines a finding may be from a known issue.
const SLACK: u32 = 2;

/// An issue that a review should find.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    /// The file, or `None` for an issue that may be reported anywhere.
    pub file: Option<String>,
    /// The lines, or `None` for anywhere in the file.
    pub lines: Option<Lines>,
    /// The version of the file that `lines` counts in.
    #[serde(default)]
    pub side: Side,
    /// If there are any, the finding's title or body must have one, in any letter case.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// For people.
    #[serde(default)]
    pub description: String,
}

/// Counts of findings and known issues.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Score {
    /// Findings paired with a known issue, one to one.
    pub matched: usize,
    /// All findings.
    pub reported: usize,
    /// All known issues.
    pub known: usize,
}

/// How one case went.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Case {
    /// Its folder's name.
    pub name: String,
    /// The issues of a case that could not be reviewed count as missed.
    pub score: Score,
    /// Why the review failed or is incomplete.
    pub problem: Option<String>,
    /// `None` is unknown.
    pub cost_usd: Option<Usd>,
}

/// How all cases went. Its `Display` is a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// In order of name.
    pub cases: Vec<Case>,
}

impl Known {
    fn is_found_by(&self, finding: &Finding) -> bool {
        let near = |known: Lines| {
            finding.lines.and_then(|lines| lines.overlap(known.widened(SLACK))).is_some()
        };
        let words = format!("{} {}", finding.title, finding.body).to_lowercase();
        (self.file.is_none() || self.file == finding.file)
            && self.lines.is_none_or(|known| self.side == finding.side && near(known))
            && (self.keywords.is_empty()
                || self.keywords.iter().any(|word| words.contains(&word.to_lowercase())))
    }
}

impl Score {
    /// Pairs as many findings as possible with an issue of their own.
    pub fn of(known: &[Known], findings: &[Finding]) -> Self {
        let mut owners = vec![None; findings.len()];
        let pair = |issue: &usize| {
            augment(*issue, known, findings, &mut owners, &mut vec![false; findings.len()])
        };
        Self {
            matched: (0..known.len()).filter(pair).count(),
            reported: findings.len(),
            known: known.len(),
        }
    }

    /// The share of findings that are known issues; `None` if there are no findings.
    pub fn precision(self) -> Option<f64> {
        (self.reported > 0).then(|| self.matched as f64 / self.reported as f64)
    }

    /// The share of known issues that were found; `None` if none are known.
    pub fn recall(self) -> Option<f64> {
        (self.known > 0).then(|| self.matched as f64 / self.known as f64)
    }
}

/// Finds `issue` a finding, moving earlier issues to others if need be, so that order does not matter.
fn augment(
    issue: usize,
    known: &[Known],
    findings: &[Finding],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for (index, finding) in findings.iter().enumerate() {
        if known[issue].is_found_by(finding)
            && !std::mem::replace(&mut tried[index], true)
            && owners[index].is_none_or(|owner| augment(owner, known, findings, owners, tried))
        {
            owners[index] = Some(issue);
            return true;
        }
    }
    false
}

impl Evaluation {
    /// Reviews each case in `cases`, keeping its review in a folder of the same name in `out`.
    ///
    /// Every case is read before any is reviewed. A cost cap applies to each case by itself.
    pub async fn run(reviewer: &Reviewer, cases: &Path, out: &Path) -> Result<Self, Error> {
        let mut loaded = Vec::new();
        for entry in fs::read_dir(cases).map_err(Error::at(cases))? {
            let entry = entry.map_err(Error::at(cases))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.path().is_dir() && !name.starts_with('.') {
                loaded.push((name, load(&entry.path())?));
            }
        }
        if loaded.is_empty() {
            return Err(Error::corrupt(
                cases,
                "it has no folder with change.patch and expected.json",
            ));
        }
        loaded.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut cases = Vec::new();
        for (name, (change, known)) in loaded {
            let (findings, problem, cost_usd) =
                match reviewer.review(change, &out.join(&name)).await {
                    Ok(report) => (
                        report.findings,
                        (!report.complete).then(|| "incomplete".into()),
                        report.cost_usd,
                    ),
                    Err(error @ Error::Brief(_)) => (Vec::new(), Some(error.to_string()), None),
                    Err(error) => return Err(error),
                };
            cases.push(Case { name, score: Score::of(&known, &findings), problem, cost_usd });
        }
        Ok(Self { cases })
    }

    /// All cases together.
    pub fn total(&self) -> Score {
        self.cases.iter().fold(Score::default(), |sum, Case { score, .. }| Score {
            matched: sum.matched + score.matched,
            reported: sum.reported + score.reported,
            known: sum.known + score.known,
        })
    }
}

fn load(dir: &Path) -> Result<(Change, Vec<Known>), Error> {
    let [patch, expected, description, tree] =
        ["change.patch", "expected.json", "description.md", "tree"].map(|name| dir.join(name));
    let bytes = fs::read(&patch).map_err(Error::at(&patch))?;
    let mut change =
        Change::new(Patch::parse(bytes).map_err(|error| Error::corrupt(&patch, error))?);
    if description.exists() {
        change.add_context_file(&description)?;
    }
    if tree.exists() {
        change = change.in_directory(&tree)?;
        if change.sources.is_none() {
            return Err(Error::corrupt(&patch, "it does not fit the files in tree/"));
        }
    }
    let known: Vec<Known> = serde_json::from_str(&store::read_text(&expected)?)
        .map_err(|error| Error::corrupt(&expected, error))?;
    if known.iter().any(|issue| issue.file.is_none() && issue.keywords.is_empty()) {
        return Err(Error::corrupt(
            &expected,
            "an issue with no file and no keywords would match any finding",
        ));
    }
    Ok((change, known))
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<30} matched reported known precision recall", "case")?;
        let rows =
            self.cases.iter().map(|case| (case.name.as_str(), case.score, case.problem.as_deref()));
        for (name, score, problem) in rows.chain([("total", self.total(), None)]) {
            let [precision, recall] = [score.precision(), score.recall()]
                .map(|share| share.map_or("-".into(), |share| format!("{:.0}%", share * 100.0)));
            let (Score { matched, reported, known }, name) = (score, plain_line(name));
            let problem =
                problem.map(|problem| format!("  {}", plain_line(problem))).unwrap_or_default();
            writeln!(
                f,
                "{name:<30} {matched:>7} {reported:>8} {known:>5} {precision:>9} {recall:>6}{problem}"
            )?;
        }
        Ok(())
    }
}
