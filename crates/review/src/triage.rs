//! A person's decisions about findings, as a log that survives a restart.

use std::path::Path;

use agentcore_types::Usd;
use serde::{Deserialize, Serialize};

use crate::judge::{assign_ids, is_duplicate};
use crate::prepare::Prepared;
use crate::reviewer::AngleRecord;
use crate::session::Runner;
use crate::{
    Dismissal, Error, Finding, LeftOut, Notes, Omission, Refusal, Report, Reviewer, answer, prompt,
    store,
};

/// A finished review, open for decisions. Each is saved before it takes effect.
#[derive(Debug)]
pub struct Triage {
    prepared: Prepared,
    /// With the findings that questions have added.
    report: Report,
    log: Log,
    notes: Option<Notes>,
}

/// What `triage.json` holds.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Log {
    decisions: Vec<Decision>,
}

/// One entry of the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The finding's id.
    pub finding: String,
    /// What was decided.
    #[serde(flatten)]
    pub action: Action,
}

/// What was done about a finding.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Publish it.
    Select {
        /// Text to publish in place of its title and body.
        comment: Option<String>,
    },
    /// It is wrong or unwanted.
    Dismiss {
        /// Why.
        reason: String,
    },
    /// Leave it out this time.
    Defer,
    /// Its agent was asked about it. This settles nothing.
    Ask {
        /// The question.
        question: String,
        /// A model's text.
        answer: String,
        /// New findings in the answer that passed the checks.
        added: Vec<Finding>,
        /// `None` is unknown.
        cost_usd: Option<Usd>,
    },
}

impl Triage {
    /// Opens the review in `dir`, with the decisions made so far.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let prepared = Prepared::open(dir)?;
        let mut report = Report::load(dir)?;
        let log: Log = prepared.store.read(store::TRIAGE)?.unwrap_or_default();
        log.decisions.iter().for_each(|decision| add_findings(&mut report, decision));
        Ok(Self { prepared, report, log, notes: None })
    }

    /// Appends the reason for each dismissal to `notes`.
    pub fn with_notes(self, notes: Notes) -> Self {
        Self { notes: Some(notes), ..self }
    }

    /// The report, with the findings that questions have added.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The whole log, oldest first.
    pub fn decisions(&self) -> &[Decision] {
        &self.log.decisions
    }

    /// The latest select, dismiss or defer of a finding.
    pub fn standing(&self, id: &str) -> Option<&Action> {
        let about_it = self.log.decisions.iter().filter(|decision| decision.finding == id);
        about_it
            .map(|decision| &decision.action)
            .rfind(|action| !matches!(action, Action::Ask { .. }))
    }

    /// The findings that nothing has settled yet.
    pub fn undecided(&self) -> impl Iterator<Item = &Finding> {
        self.report.findings.iter().filter(|finding| self.standing(&finding.id).is_none())
    }

    /// The report to publish: the selected findings, in their edited words.
    pub fn selected(&self) -> Report {
        let mut report = self.report.clone();
        for mut finding in std::mem::take(&mut report.findings) {
            let Some(Action::Select { comment }) = self.standing(&finding.id) else {
                report.left_out.push(LeftOut { why: Omission::NotSelected, finding });
                continue;
            };
            if let Some(comment) = comment {
                let (title, body) = comment.split_once('\n').unwrap_or((comment, ""));
                (finding.title, finding.body) = (title.trim().to_owned(), body.trim().to_owned());
            }
            report.findings.push(finding);
        }
        report
    }

    /// Marks a finding for publishing. The first line of a `comment` replaces its title, and the rest its body.
    pub fn select(&mut self, id: &str, comment: Option<&str>) -> Result<(), Error> {
        let finding = self.finding(id)?;
        let unedited = format!("{}\n\n{}", finding.title, finding.body);
        let comment = comment.map(|comment| filled(comment, "comment")).transpose()?;
        self.record(
            id,
            Action::Select { comment: comment.filter(|comment| comment != unedited.trim()) },
        )
    }

    /// Turns a finding down, and adds the reason to the notes.
    pub fn dismiss(&mut self, id: &str, reason: &str) -> Result<(), Error> {
        let Finding { angle, category, .. } = self.finding(id)?.clone();
        let reason = filled(reason, "reason")?;
        // Dismissing one finding twice must not count as two dismissals.
        let is_repeat = matches!(self.standing(id), Some(Action::Dismiss { .. }));
        if let Some(notes) = self.notes.as_mut().filter(|_| !is_repeat) {
            let scope = self.report.reference.scope.clone();
            notes.dismiss(&Dismissal { scope, angle, category, reason: reason.clone() })?;
        }
        self.record(id, Action::Dismiss { reason })
    }

    /// Leaves a finding out without teaching the notes anything.
    pub fn defer(&mut self, id: &str) -> Result<(), Error> {
        self.finding(id)?;
        self.record(id, Action::Defer)
    }

    /// Puts a question to the session that made a finding, within the review's cost cap.
    ///
    /// Returns the answer as it may be shown on a terminal.
    pub async fn ask(
        &mut self,
        reviewer: &Reviewer,
        id: &str,
        question: &str,
    ) -> Result<String, Error> {
        let finding = self.finding(id)?;
        let question = filled(question, "question")?;
        let (store, agent) = (&self.prepared.store, reviewer.agent(&finding.angle));
        let file = store::angle_file(&finding.angle, finding.part);
        let record = store.read::<AngleRecord>(&file)?;
        let mut record = record
            .filter(|record| record.transcript.session.id.is_some())
            .ok_or(Refusal::NoSession)?;
        let session = record.transcript.session.clone();
        if !agent.can_resume(&session) {
            return Err(Refusal::OtherAgent(session.agent).into());
        }
        self.prepared.require_checkout()?;

        let runner = Runner::new(store, &reviewer.settings, &reviewer.cancel)?;
        let reply = runner
            .turn(agent, &finding.angle, prompt::ask(finding, &question), Some(session))
            .await?;
        let answer = reply.text.map_err(Error::Unanswered)?;
        if reply.session.id.is_some() {
            record.transcript.session = reply.session;
            store.write(&file, &record)?;
        }
        let added = self.new_findings(reviewer, finding, &answer);
        let shown = crate::render::escape::plain(&answer);
        self.record(id, Action::Ask { question, answer, added, cost_usd: reply.cost })?;
        Ok(shown)
    }

    pub(crate) fn prepared(&self) -> &Prepared {
        &self.prepared
    }

    fn new_findings(&self, reviewer: &Reviewer, about: &Finding, answer: &str) -> Vec<Finding> {
        let claims = answer::claims(answer).unwrap_or_default().findings.into_iter();
        let claims =
            claims.map(|claim| Finding { angle: about.angle.clone(), part: about.part, ..claim });
        let mut added = reviewer.judge(&self.prepared, claims.collect()).findings;
        added.retain(|new| {
            !self.report.standing().any(|old| is_duplicate(old, new, &*reviewer.comparator))
        });
        assign_ids(&mut added, self.report.standing().map(|old| old.id.clone()).collect());
        added
    }

    fn finding(&self, id: &str) -> Result<&Finding, Refusal> {
        let found = self.report.findings.iter().find(|finding| finding.id == id);
        found.ok_or_else(|| Refusal::UnknownFinding(id.to_owned()))
    }

    fn record(&mut self, id: &str, action: Action) -> Result<(), Error> {
        let decision = Decision { finding: id.to_owned(), action };
        let log = Log { decisions: [self.decisions(), std::slice::from_ref(&decision)].concat() };
        self.prepared.store.write(store::TRIAGE, &log)?;
        self.log = log;
        add_findings(&mut self.report, &decision);
        Ok(())
    }
}

fn add_findings(report: &mut Report, decision: &Decision) {
    let Action::Ask { added, .. } = &decision.action else { return };
    for finding in added {
        // A resumed review may since have found the same.
        if report.findings.iter().all(|known| known.id != finding.id) {
            report.findings.push(finding.clone());
        }
    }
}

fn filled(text: &str, what: &'static str) -> Result<String, Refusal> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::to_owned).ok_or(Refusal::Blank(what))
}
