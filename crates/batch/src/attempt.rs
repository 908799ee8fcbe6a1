//! One try at one task: the agent's work, its review and its delivery. Every scheduler runs this.
//!
//! Each step finds what an earlier try left, so any try may be the last before a crash.

use std::path::Path;

use agentcore_agent::store::{Record, State, StoredSession};
use agentcore_ops::{FailureClass, select_fallback};
use agentcore_task::Task;
use agentcore_types::{Branch, Ending, Event, Profile, Report, Usd, WorkRef};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::source::Origin;
use crate::tally::{Next, Tally};
use crate::workshop::lower;
use crate::{Name, Problem, Spec, Status, TaskResult, Workshop, blocking};

/// The tags by which the ledger knows a batch's sessions.
pub(crate) const RUN_TAG: &str = "batch";
pub(crate) const TASK_TAG: &str = "task";
pub(crate) const REVIEW_TAG: &str = "review";

pub(crate) struct Attempt<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) run: &'a Name,
    /// For the run's reviews and logs.
    pub(crate) run_dir: &'a Path,
    pub(crate) spec: &'a Spec,
    pub(crate) origin: &'a Origin,
    /// Its share of a budget.
    pub(crate) share: Option<Usd>,
    pub(crate) cancel: &'a CancellationToken,
    pub(crate) watch: &'a (dyn Fn(Sign<'_>) + Sync),
    /// Asked before the `--after` command, by a scheduler that could otherwise repeat it unasked.
    pub(crate) clearance: Option<&'a Clearance<'a>>,
}

pub(crate) type Clearance<'a> = dyn Fn(Tally) -> BoxFuture<'a, Result<(), Problem>> + Sync + 'a;

/// What an attempt is doing.
pub(crate) enum Sign<'a> {
    /// A session has started.
    #[cfg_attr(not(feature = "temporal"), expect(dead_code, reason = "only heartbeats carry it"))]
    Session(&'a str),
    /// The spend in it is that of this attempt.
    Event(&'a Event),
    /// A model request has cost this much.
    Request(Usd),
}

pub(crate) fn branch_name(run: &Name, task: &Name) -> String {
    format!("agentcore/{run}/{task}")
}

impl Attempt<'_> {
    /// Gives the task's result so far, and what follows if it is to be tried again in this run.
    pub(crate) async fn run(&self, tally: &mut Tally) -> (TaskResult, Option<Next>) {
        let mut result = TaskResult::unfinished(self.spec, Ending::Cancelled);
        result.repository = Some(self.origin.repo.root().to_string_lossy().into_owned());
        result.base = Some(self.origin.base.to_string());
        let next = Box::pin(self.steps(&mut result, tally)).await.unwrap_or_else(|problem| {
            result.blocked_by(&problem);
            Some(Next::Leave)
        });
        if next == Some(Next::Fail) {
            result.status = Status::Failed;
        }
        tally.sum_into(&mut result.report);
        (result, next.filter(|next| !matches!(next, Next::Leave | Next::Fail)))
    }

    async fn steps(
        &self,
        result: &mut TaskResult,
        tally: &mut Tally,
    ) -> Result<Option<Next>, Problem> {
        let task = self.workshop.task(self.spec)?;
        let (own_cap, retries) = (task.request.max_cost, &self.workshop.retries);
        // The most that the task may have spent when this attempt ends.
        let ceiling = lower(own_cap, self.share.map(|share| tally.known_cost + share));
        result.report = self.work(task, ceiling, tally).await?;
        self.describe_branch(&mut result.report).await?;
        if result.report.ending != Ending::Completed {
            return Ok(Some(tally.next(&result.report, own_cap, retries)));
        }
        if let Some(failure) = self.review(result, ceiling, tally).await? {
            let is_capped = |cap| tally.left_of(cap) == Some(Usd::ZERO);
            let is_complete = result.review.as_ref().is_some_and(|review| review.complete);
            let (ending, next) = if is_complete {
                (failure, Next::Fail)
            } else if self.cancel.is_cancelled() {
                (Ending::Cancelled, Next::Leave)
            } else if is_capped(ceiling) {
                (Ending::CostCap, if is_capped(own_cap) { Next::Fail } else { Next::Refill })
            } else {
                (failure, tally.retry(FailureClass::Infrastructure, retries).unwrap_or(Next::Leave))
            };
            result.report.ending = ending;
            return Ok(Some(next));
        }
        result.status = Status::Completed;
        tally.sum_into(&mut result.report);
        if self.cancel.run_until_cancelled(self.deliver(result, tally)).await.transpose()?.is_none()
        {
            (result.status, result.report.ending) = (Status::Unfinished, Ending::Cancelled);
        }
        Ok(None)
    }

    /// Runs the agent on the task's branch, unless an earlier attempt has completed there.
    async fn work(
        &self,
        mut task: Task,
        ceiling: Option<Usd>,
        tally: &mut Tally,
    ) -> Result<Report, Problem> {
        let (origin, branch) = (self.origin.clone(), self.branch());
        let (store, last) = (self.workshop.runner.store().clone(), tally.session.clone());
        let (has_commits, earlier) = blocking(move || {
            let tip = origin.repo.branch(&branch)?;
            if tip.is_none() {
                origin.repo.swap_branch(&branch, None, Some(origin.base))?;
            }
            // The session may have been pruned, or be on another machine. Without its branch it is of no use.
            let session = tip.and(last).and_then(|id| store.open(&id).ok());
            Ok::<_, Problem>((
                tip.is_some_and(|tip| tip != origin.base),
                session.and_then(Earlier::of),
            ))
        })
        .await?;

        let request = &mut task.request;
        let chosen = select_fallback(&request.profile, &request.fallbacks, tally.fallback_steps);
        request.profile = chosen.profile.clone();
        request.fallbacks.drain(..tally.fallback_steps.min(request.fallbacks.len()));
        match earlier {
            Some(Earlier::Completed(report))
                if task.check.is_none() || !report.checks.is_empty() =>
            {
                return Ok(*report);
            }
            Some(Earlier::CutShort(record)) if is_same(&request.profile, &record) => {
                request.resume = Some(record.id);
            }
            _ => {}
        }
        if has_commits || request.resume.is_some() {
            request.prompt += "\n\nWork on this task was interrupted. The files have what was done until then: \
                               go on from there.";
        }
        request.max_cost = tally.left_of(ceiling);
        if request.max_cost == Some(Usd::ZERO) {
            return Ok(TaskResult::unfinished(self.spec, Ending::CostCap).report);
        }
        request.workdir = self.origin.dir();
        request.name = Some(self.spec.id.to_string());
        request.work = self.work_ref(&request.work);
        task.branch = Some(self.branch());

        let Some(report) = self.follow(task).await? else {
            return Ok(TaskResult::unfinished(self.spec, Ending::Cancelled).report);
        };
        tally.add(report.cost_usd, report.usage, report.turns);
        tally.session = Some(report.id.clone());
        Ok(report)
    }

    /// Gives `None` if it was cancelled before its session.
    async fn follow(&self, task: Task) -> Result<Option<Report>, Problem> {
        let starting = Box::pin(task.start(&self.workshop.runner));
        let Some(mut running) = self.cancel.run_until_cancelled(starting).await.transpose()? else {
            return Ok(None);
        };
        (self.watch)(Sign::Session(running.id()));
        let (control, mut spent) = (running.control().clone(), Usd::ZERO);
        loop {
            let event = tokio::select! {
                event = running.next() => event,
                () = self.cancel.cancelled(), if !control.is_cancelled() => {
                    control.cancel();
                    continue;
                }
            };
            let Some(event) = event else { return Ok(Some(running.finish().await)) };
            if let Event::Spend { cost_usd: Some(total), .. } = event
                && total > spent
            {
                (self.watch)(Sign::Request(
                    total.saturating_sub(std::mem::replace(&mut spent, total)),
                ));
            }
            (self.watch)(Sign::Event(&event));
        }
    }

    /// Makes `report` tell of the whole branch, and not of one session's part.
    async fn describe_branch(&self, report: &mut Report) -> Result<(), Problem> {
        let (Origin { repo, base, .. }, name) = (self.origin.clone(), self.branch());
        let (branch, changes) = blocking(move || {
            let deleted = || Problem::new(format!("the branch {name} has been deleted"), None);
            let tip = repo.branch(&name)?.ok_or_else(deleted)?;
            let changes = repo.history()?.changes(base, tip)?;
            Ok::<_, Problem>((Branch { name, commit: tip.to_string() }, changes))
        })
        .await?;
        (report.branch, report.changed_files) = (Some(branch), Some(changes));
        Ok(())
    }

    pub(crate) fn branch(&self) -> String {
        branch_name(self.run, &self.spec.id)
    }

    /// The user's own key for the work stays, if there is one.
    pub(crate) fn work_ref(&self, own: &WorkRef) -> WorkRef {
        let mut work =
            own.clone().tag(RUN_TAG, self.run.as_str()).tag(TASK_TAG, self.spec.id.as_str());
        if work.key.is_empty() {
            work.key = format!("{}/{}", self.run, self.spec.id);
        }
        work
    }
}

/// Whether `profile` can be the one that ran the session of `record`. What it leaves open is chosen to match.
fn is_same(profile: &Profile, record: &Record) -> bool {
    let fits = |wanted: &str, had: &str| wanted.is_empty() || wanted.eq_ignore_ascii_case(had);
    fits(&profile.agent, &record.agent) && fits(&profile.name, &record.role)
}

/// A session that a further attempt can build on.
enum Earlier {
    /// Its work is on the branch.
    Completed(Box<Report>),
    /// It was stopped from outside, and its conversation can go on. One that went wrong by itself is better left.
    CutShort(Box<Record>),
}

impl Earlier {
    fn of(session: StoredSession) -> Option<Self> {
        let turns = match session.state().ok()? {
            State::Finished(report) => match report.ending {
                Ending::Completed if report.branch.is_some() => {
                    return Some(Self::Completed(report));
                }
                Ending::Cancelled | Ending::CostCap | Ending::NoCapacity { .. } => report.turns,
                _ => return None,
            },
            State::Interrupted { spend, .. } => spend.turns,
            State::Running(_) => return None,
        };
        let record = session.record();
        let has_history = turns > 0 || record.resumed_from.is_some();
        session
            .conversation()
            .ok()?
            .filter(|_| has_history)
            .map(|_| Self::CutShort(Box::new(record.clone())))
    }
}
