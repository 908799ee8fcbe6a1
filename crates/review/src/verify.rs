//! After the author has responded: are the earlier findings fixed?

use std::collections::HashSet;
use std::path::Path;

use agentcore_types::Usd;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::answer::{self, Unusable};
use crate::checks::Checker;
use crate::patch::split;
use crate::prepare::Prepared;
use crate::session::Runner;
use crate::{
    Action, Change, Error, Finding, Report, Reviewer, Revisions, Severity, Triage, prompt, store,
};

/// What [`Reviewer::verify`] did.
#[derive(Debug, Clone, PartialEq)]
pub enum Round {
    /// It checked the earlier findings.
    Verified(Verification),
    /// The earlier review was of no use, so it made a new one.
    Reviewed {
        /// What was wrong with the earlier one.
        because: String,
        /// The new one.
        report: Box<Report>,
    },
}

/// The fate of an earlier review's findings. It says nothing of any other code.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether every finding got a verdict that passed the checks.
    pub complete: bool,
    /// What the earlier review read.
    pub reviewed: Revisions,
    /// What was checked now.
    pub revisions: Revisions,
    /// Each finding that was neither dismissed nor deferred.
    pub findings: Vec<Checked>,
    /// `None` is unknown.
    pub cost_usd: Option<Usd>,
}

/// An earlier finding with its verdict.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checked {
    /// Whether it still holds.
    pub verdict: Verdict,
    /// Why. It may be a model's text.
    pub note: String,
    /// With its lines as they were.
    pub finding: Finding,
}

/// Whether a finding still holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The problem is gone.
    Fixed,
    /// It is still there.
    Open,
    /// Reading cannot tell.
    Unclear,
    /// There was no verdict, or it quoted code that does not exist.
    Unchecked,
}

impl Verification {
    /// As [`Report::exit_code`], counting each finding that is not fixed.
    pub fn exit_code(&self, fail_on: Option<Severity>) -> u8 {
        let unfixed = self.findings.iter().filter(|checked| checked.verdict != Verdict::Fixed);
        crate::report::exit_code(self.complete, unfixed.map(|checked| &checked.finding), fail_on)
    }
}

impl Round {
    /// That of the verification or of the report.
    pub fn exit_code(&self, fail_on: Option<Severity>) -> u8 {
        match self {
            Self::Verified(verification) => verification.exit_code(fail_on),
            Self::Reviewed { report, .. } => report.exit_code(fail_on),
        }
    }
}

/// What a verification needs of the earlier review.
struct Earlier {
    revisions: Revisions,
    /// Whether the change is still the one that it read.
    is_unchanged: bool,
    findings: Vec<Finding>,
}

impl Reviewer {
    /// Checks the findings of the review in `earlier` against the revised `change`, in one session.
    ///
    /// If that review is missing, unreadable, incomplete or of another change, this is a full review. So it is if that
    /// left no finding to check and the change has been revised.
    pub async fn verify(&self, earlier: &Path, change: Change, dir: &Path) -> Result<Round, Error> {
        self.validate()?;
        let earlier = match Triage::open(earlier) {
            Err(busy @ Error::Busy(_)) => return Err(busy),
            opened => opened
                .map_err(|error| error.to_string())
                .and_then(|triage| Earlier::of(&triage, &change)),
        };
        let earlier = match earlier {
            Ok(earlier) => earlier,
            Err(because) => {
                return Ok(Round::Reviewed {
                    because,
                    report: Box::new(self.review(change, dir).await?),
                });
            }
        };
        let prepared = Prepared::start(change, &self.settings, dir).await?;
        let runner = Runner::new(&prepared.store, &self.settings, &self.cancel)?;
        let findings = if earlier.is_unchanged {
            all(earlier.findings, Verdict::Open, "the change is the same as before")
        } else {
            self.check(&prepared, &runner, earlier.revisions.head.as_deref(), earlier.findings)
                .await?
        };
        let verification = Verification {
            complete: findings.iter().all(|checked| checked.verdict != Verdict::Unchecked),
            reviewed: earlier.revisions,
            revisions: prepared.bundle.revisions.clone(),
            findings,
            cost_usd: runner.spend().total(),
        };
        prepared.store.write(store::VERIFICATION, &verification)?;
        Ok(Round::Verified(verification))
    }

    async fn check(
        &self,
        prepared: &Prepared,
        runner: &Runner<'_>,
        reviewed: Option<&str>,
        findings: Vec<Finding>,
    ) -> Result<Vec<Checked>, Error> {
        let parts = split(prepared.readable(), self.settings.part_bytes);
        let prompt = prompt::verify(&prepared.bundle, reviewed, &findings, &parts);
        let verdicts =
            match runner.converse(self.agent("verify"), "verify", prompt, read_verdicts).await?.0 {
                Ok(verdicts) => verdicts,
                Err(why) => return Ok(all(findings, Verdict::Unchecked, &why)),
            };
        let checkout = prepared.store.checkout();
        let mut checker = Checker::new(&prepared.patch, &checkout);
        let check = |finding: Finding| {
            let entry =
                verdicts.iter().find(|entry| entry["id"] == finding.id).unwrap_or(&Value::Null);
            let verdict =
                entry["verdict"].as_str().and_then(|word| crate::settings::keyword(word).ok());
            let evidence = answer::evidence(&entry["evidence"], finding.file.as_deref());
            let (verdict, note) = match verdict {
                None => (Verdict::Unchecked, "the model gave no verdict".into()),
                Some(_) if checker.invented(&evidence).is_some() => {
                    (Verdict::Unchecked, "the verdict quoted code that does not exist".into())
                }
                Some(verdict) => (verdict, answer::text(&entry["note"]).unwrap_or_default()),
            };
            Checked { verdict, note, finding }
        };
        Ok(findings.into_iter().map(check).collect())
    }
}

impl Earlier {
    fn of(triage: &Triage, change: &Change) -> Result<Self, String> {
        let (report, prepared) = (triage.report(), triage.prepared());
        let paths: HashSet<_> = prepared.patch.paths().into_iter().collect();
        let shares_a_file =
            change.patch.sections().iter().any(|section| {
                paths.contains(section.old_path()) || paths.contains(&*section.path)
            });
        if report.reference.work.key != change.reference.work.key || !shares_a_file {
            return Err("the earlier review is of another change".into());
        }
        if !report.complete {
            return Err("the earlier review is incomplete".into());
        }
        let wanted = |finding: &&Finding| {
            !matches!(triage.standing(&finding.id), Some(Action::Dismiss { .. } | Action::Defer))
        };
        let findings: Vec<_> = report.standing().filter(wanted).cloned().collect();
        let is_unchanged = prepared.patch.text() == change.patch.text()
            && report.revisions.base == change.revisions.base;
        // Passing it would speak for new code that nobody has read.
        if findings.is_empty() && !is_unchanged {
            return Err(
                "the earlier review left nothing to check, and the change has moved on".into()
            );
        }
        Ok(Self { revisions: report.revisions.clone(), is_unchanged, findings })
    }
}

fn all(findings: Vec<Finding>, verdict: Verdict, note: &str) -> Vec<Checked> {
    findings
        .into_iter()
        .map(|finding| Checked { verdict, note: note.to_owned(), finding })
        .collect()
}

fn read_verdicts(answer: &str) -> Result<Vec<Value>, Unusable> {
    match answer::object_with("verdicts", answer)?["verdicts"].take() {
        Value::Array(verdicts) if !verdicts.is_empty() => Ok(verdicts),
        _ => {
            Err(Unusable::Form("\"verdicts\" is not a list with an entry for each finding".into()))
        }
    }
}
