//! The pipeline: brief, angles, judge.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::answer::{self, Claims};
use crate::checks::Checker;
use crate::judge::{Judge, Judgement};
use crate::patch::{Part, Side, split};
use crate::prepare::{Prepared, sha256};
use crate::session::{Runner, Transcript};
use crate::{
    Agent, Angle, Brief, CancellationToken, Change, Comparator, Error, Failure, Files, Finding,
    Notes, Progress, Report, Rule, Settings, Size, SkipReason, WordOverlap, prompt, store,
};

/// Reviews changes. Its methods need a Tokio runtime.
pub struct Reviewer {
    agent: Arc<dyn Agent>,
    agents: HashMap<String, Arc<dyn Agent>>,
    pub(crate) settings: Settings,
    pub(crate) comparator: Box<dyn Comparator>,
    rules: Vec<Rule>,
    reported: Vec<Finding>,
    progress: Box<dyn Fn(Progress) + Send + Sync>,
    pub(crate) cancel: CancellationToken,
    #[cfg(feature = "jev")]
    pub(crate) ranker: Option<Arc<agentcore_jev::Judge>>,
}

/// What `brief.json` holds.
#[derive(Serialize, Deserialize)]
struct BriefRecord {
    brief: Option<Brief>,
    #[serde(flatten)]
    transcript: Transcript,
}

/// What a file in `angles/` holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct AngleRecord {
    /// Of the instructions and the part, so that an answer is reused only for the same question.
    question_sha256: String,
    #[serde(flatten)]
    pub(crate) transcript: Transcript,
}

/// What the angles of one review share.
struct Run<'a> {
    prepared: &'a Prepared,
    runner: &'a Runner<'a>,
    parts: &'a [Part],
    brief: &'a Brief,
    rules: &'a [Rule],
}

impl Reviewer {
    /// A reviewer with the default settings, which gives every turn to `agent`.
    pub fn new(agent: impl Agent + 'static) -> Self {
        Self {
            agent: Arc::new(agent),
            agents: HashMap::new(),
            settings: Settings::default(),
            comparator: Box::new(WordOverlap),
            rules: Vec::new(),
            reported: Vec::new(),
            progress: Box::new(drop),
            cancel: CancellationToken::new(),
            #[cfg(feature = "jev")]
            ranker: None,
        }
    }

    /// Replaces the settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Gives the turns of `brief`, `verify` or one angle to another agent.
    pub fn agent_for(mut self, name: &str, agent: impl Agent + 'static) -> Self {
        self.agents.insert(name.to_owned(), Arc::new(agent));
        self
    }

    /// Replaces the test of whether two findings say the same.
    pub fn comparator(self, comparator: impl Comparator + 'static) -> Self {
        Self { comparator: Box::new(comparator), ..self }
    }

    /// Applies the rules in `notes`.
    pub fn notes(self, notes: &Notes) -> Self {
        Self { rules: notes.rules().cloned().collect(), ..self }
    }

    /// Leaves out what `previous` reported, and what it left out for the same reason.
    pub fn previous(mut self, previous: &Report) -> Self {
        self.reported.extend(previous.standing().cloned());
        self
    }

    /// Calls `progress` at each step. It should return quickly.
    pub fn on_progress(self, progress: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Stops when `cancel` fires. Angles that were cut short make the report incomplete.
    pub fn cancel_on(self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self }
    }

    /// Reviews `change`, keeping every stage in `dir`.
    ///
    /// `dir` must be missing, empty, or hold a review of the same change, which is then resumed.
    pub async fn review(&self, change: Change, dir: &Path) -> Result<Report, Error> {
        self.validate()?;
        self.run(&Prepared::start(change, &self.settings, dir).await?).await
    }

    /// Finishes the review in `dir` from its own copy of the change. Only missing or failed turns run.
    pub async fn resume(&self, dir: &Path) -> Result<Report, Error> {
        self.validate()?;
        let prepared = Prepared::open(dir)?;
        prepared.require_checkout()?;
        self.run(&prepared).await
    }

    async fn run(&self, prepared: &Prepared) -> Result<Report, Error> {
        let Prepared { store, bundle, patch } = prepared;
        let parts = split(prepared.readable(), self.settings.part_bytes);
        (self.progress)(Progress::Prepared { files: patch.paths().len(), parts: parts.len() });
        let runner = Runner::new(store, &self.settings, &self.cancel)?;
        let mut report = Report {
            reference: bundle.reference.clone(),
            revisions: bundle.revisions.clone(),
            not_gathered: bundle.not_gathered.clone(),
            ..Report::default()
        };
        let brief = if parts.is_empty() {
            None
        } else {
            Some(self.brief(prepared, &runner, &parts).await?)
        };
        if let Some(brief) = &brief {
            let rules = self.rules_for(prepared);
            let run = Run { prepared, runner: &runner, parts: &parts, brief, rules: &rules };
            let claims = self.run_angles(&run, &mut report).await?;
            Judgement {
                findings: report.findings,
                left_out: report.left_out,
                downranked: report.downranked,
            } = self.judge(prepared, claims);
            report.summary = brief.summary.clone();
        }
        report.files = Files::account(prepared, &parts, report.angles.len(), &report.failures);
        report.complete =
            report.files.skipped.iter().all(|file| file.reason != SkipReason::Unreviewed);
        report.cost_usd = runner.spend().total();
        #[cfg(feature = "jev")]
        if let Some(brief) = &brief {
            self.rank(prepared, brief, &mut report).await?;
        }
        store.write(store::FINDINGS, &report)?;
        Ok(report)
    }

    async fn brief(
        &self,
        prepared: &Prepared,
        runner: &Runner<'_>,
        parts: &[Part],
    ) -> Result<Brief, Error> {
        if let Some(BriefRecord { brief: Some(brief), .. }) = prepared.store.read(store::BRIEF)? {
            return Ok(brief);
        }
        let prompt = prompt::brief(prepared, parts);
        let (brief, transcript) =
            runner.converse(self.agent("brief"), "brief", prompt, Brief::read).await?;
        prepared
            .store
            .write(store::BRIEF, &BriefRecord { brief: brief.clone().ok(), transcript })?;
        brief.map_err(
            |why| if self.cancel.is_cancelled() { Error::Cancelled } else { Error::Brief(why) },
        )
    }

    /// Records the plan and the failures in `report`, and returns what the angles claim.
    async fn run_angles(&self, run: &Run<'_>, report: &mut Report) -> Result<Vec<Finding>, Error> {
        let changed =
            run.prepared.readable().flat_map(|s| s.changed(Side::Old).chain(s.changed(Side::New)));
        report.size =
            run.brief.size.max(self.settings.min_size).max(Size::floor_for(changed.count()));
        let angles = self.settings.angles_for(report.size);
        report.angles = angles.iter().map(|angle| angle.name.clone()).collect();
        (self.progress)(Progress::Planned { size: report.size, angles: report.angles.clone() });

        // Part by part, so that a cap or a cancel leaves as many files as possible fully reviewed.
        let (mut outcomes, mut pending) = (Vec::new(), Vec::new());
        for part in 1..=run.parts.len() {
            for angle in &angles {
                match saved_claims(run, angle, part)? {
                    Some(claims) => outcomes.push(Ok(self.announce(angle, part, Ok(claims)))),
                    None => pending.push(self.run_angle(run, angle, part)),
                }
            }
        }
        run.runner.expect(pending.len());
        // A disk error waits for the turns in flight, whose cost would otherwise be lost.
        outcomes.extend(
            stream::iter(pending)
                .buffer_unordered(self.settings.parallel)
                .collect::<Vec<_>>()
                .await,
        );

        let mut findings = Vec::new();
        for outcome in outcomes {
            match outcome? {
                Ok(claims) => {
                    report.malformed += claims.malformed;
                    findings.extend(claims.findings);
                }
                Err(failure) => report.failures.push(failure),
            }
        }
        findings.sort_by(|a, b| (a.part, &a.angle).cmp(&(b.part, &b.angle)));
        report.failures.sort_by(|a, b| (a.part, &a.angle).cmp(&(b.part, &b.angle)));
        Ok(findings)
    }

    async fn run_angle(
        &self,
        run: &Run<'_>,
        angle: &Angle,
        part: usize,
    ) -> Result<Result<Claims, Failure>, Error> {
        (self.progress)(Progress::Started { angle: angle.name.clone(), part });
        let prompt =
            prompt::angle(angle, &run.prepared.bundle, run.brief, run.rules, run.parts, part);
        let agent = self.agent(&angle.name);
        let (claims, transcript) =
            run.runner.converse(agent, &angle.name, prompt, answer::claims).await?;
        let record = AngleRecord { question_sha256: question_sha256(run, angle, part), transcript };
        run.prepared.store.write(&store::angle_file(&angle.name, part), &record)?;
        Ok(self.announce(angle, part, claims))
    }

    /// Reports an angle's outcome, and marks it with where it came from.
    fn announce(
        &self,
        angle: &Angle,
        part: usize,
        claims: Result<Claims, String>,
    ) -> Result<Claims, Failure> {
        let angle = angle.name.clone();
        match claims {
            Ok(mut claims) => {
                for finding in &mut claims.findings {
                    (finding.angle, finding.part) = (angle.clone(), part);
                }
                (self.progress)(Progress::Finished {
                    angle,
                    part,
                    findings: claims.findings.len(),
                });
                Ok(claims)
            }
            Err(reason) => {
                (self.progress)(Progress::Failed {
                    angle: angle.clone(),
                    part,
                    reason: reason.clone(),
                });
                Err(Failure { angle, part, reason })
            }
        }
    }

    pub(crate) fn judge(&self, prepared: &Prepared, claims: Vec<Finding>) -> Judgement {
        let judge = Judge {
            settings: &self.settings,
            comparator: &*self.comparator,
            generated: prepared.bundle.generated.keys().map(String::as_str).collect(),
            rules: &self.rules_for(prepared),
            reported: &self.reported,
        };
        judge.judge(claims, &mut Checker::new(&prepared.patch, &prepared.store.checkout()))
    }

    pub(crate) fn agent(&self, name: &str) -> &dyn Agent {
        &**self.agents.get(name).unwrap_or(&self.agent)
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.settings.validate()?;
        let mut angles =
            self.agents.keys().filter(|name| !matches!(name.as_str(), "brief" | "verify"));
        angles.try_for_each(|name| self.settings.require_angle(name))
    }

    pub(crate) fn rules_for(&self, prepared: &Prepared) -> Vec<Rule> {
        let scope = &prepared.bundle.reference.scope;
        self.rules.iter().filter(|rule| rule.covers_scope(scope)).cloned().collect()
    }
}

impl fmt::Debug for Reviewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reviewer").field("settings", &self.settings).finish_non_exhaustive()
    }
}

fn saved_claims(run: &Run<'_>, angle: &Angle, part: usize) -> Result<Option<Claims>, Error> {
    let record = run.prepared.store.read::<AngleRecord>(&store::angle_file(&angle.name, part))?;
    let record =
        record.filter(|record| record.question_sha256 == question_sha256(run, angle, part));
    Ok(record.and_then(|record| answer::claims(record.transcript.answers.last()?).ok()))
}

fn question_sha256(run: &Run<'_>, angle: &Angle, part: usize) -> String {
    sha256(&[&angle.instructions, &run.parts[part - 1].text])
}
