//! A batch on this machine.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentcore_types::{Ending, Event, Usd};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::attempt::{Attempt, Sign};
use crate::budget::{Budget, Share};
use crate::journal::{Begun, Journal, Line};
use crate::prepare::{self, Accounts, Pending, Preparer};
use crate::result::RAISE_BUDGET;
use crate::schedule::{Schedule, Step};
use crate::tally::{Next, Tally};
use crate::{
    Error, Name, Spec, Status, Summary, TaskFile, TaskResult, Workshop, blocking, open_files,
};

/// The tasks of one run, and its limits.
#[derive(Debug, Clone)]
pub struct Batch {
    pub(crate) run: Name,
    pub(crate) tasks: TaskFile,
    jobs: NonZeroUsize,
    pub(crate) budget: Option<Usd>,
}

/// What a batch is doing.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Update<'a> {
    /// An attempt at this task has started.
    Started(&'a Name),
    /// Something happened in this task's session. A spend is that of the attempt.
    Event(&'a Name, &'a Event),
    /// An attempt did not complete, and the task waits for another.
    Again(&'a TaskResult),
    /// A provider has no capacity, so no task starts until then.
    Paused(Timestamp),
    /// This is the task's result. Each task has one.
    Ended(&'a TaskResult),
}

impl Batch {
    /// How many tasks run at once, unless [`jobs`](Self::jobs) says otherwise.
    pub const DEFAULT_JOBS: NonZeroUsize = NonZeroUsize::new(4).expect("it is not zero");

    /// A batch that goes on with the run of this name, or begins it.
    pub fn new(run: Name, tasks: TaskFile) -> Self {
        Self { run, tasks, jobs: Self::DEFAULT_JOBS, budget: None }
    }

    /// Sets how many tasks run at once on this machine.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs, ..self }
    }

    /// Caps the spend of the whole run, that of earlier commands included.
    pub fn budget(self, budget: Usd) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Runs every task that has not finished. `cancel` stops the sessions and keeps their work for the next call.
    ///
    /// It raises the process's limit on open files if the jobs need that. `observe` should return quickly.
    pub async fn run(
        &self,
        workshop: &Workshop,
        cancel: &CancellationToken,
        observe: impl Fn(Update<'_>) + Sync,
    ) -> Result<Summary, Error> {
        workshop.template(None)?;
        open_files::make_room(self.jobs.get().min(self.tasks.0.len()))?;
        let store = workshop.runner.store().clone();
        let run_dir = store.root().join("batches").join(self.run.as_str());
        let (dir, run) = (run_dir.clone(), self.run.clone());
        let (journal, mut past, accounts) = blocking(move || {
            let (journal, past) = Journal::open(&dir, &run)?;
            let accounts = match past.begun.is_empty() {
                true => Accounts::default(),
                false => Accounts::read(&store, &run, past.began_at)?,
            };
            Ok::<_, Error>((Arc::new(journal), past, accounts))
        })
        .await?;
        let checking = Preparer::new(workshop, self, &run_dir, &past).check();
        let pending = cancel.run_until_cancelled(checking).await.transpose()?.unwrap_or_default();
        prepare::tidy(workshop, pending.values().filter(|task| task.has_begun)).await?;

        let finished = self.tasks.specs().map(|spec| past.finished.remove(&spec.id));
        let results: Vec<_> =
            finished.map(|result| Some(TaskResult { earlier: true, ..result? })).collect();
        results.iter().flatten().for_each(|result| observe(Update::Ended(result)));
        let floor = Floor {
            batch: self,
            workshop,
            run_dir: &run_dir,
            journal,
            pending: &pending,
            cancel: cancel.child_token(),
            dearest_request: watch::Sender::new(accounts.dearest_request),
            observe: &observe,
        };
        let results = floor.work(results, accounts.tallies).await;
        let untidy = prepare::tidy(workshop, pending.values()).await.err();
        let notices =
            untidy.map(|problem| format!("workspaces are left: {problem}")).into_iter().collect();
        Ok(Summary { results: results?, notices })
    }
}

/// What the attempts of a running batch share.
struct Floor<'a> {
    batch: &'a Batch,
    workshop: &'a Workshop,
    run_dir: &'a Path,
    journal: Arc<Journal>,
    pending: &'a HashMap<usize, Pending>,
    cancel: CancellationToken,
    dearest_request: watch::Sender<Option<Usd>>,
    observe: &'a (dyn Fn(Update<'_>) + Sync),
}

/// An attempt that has ended.
struct Ended {
    index: usize,
    share: Option<Share>,
    /// Of this attempt alone.
    cost: Option<Usd>,
    tally: Tally,
    outcome: Result<(TaskResult, Option<Next>), Error>,
}

impl Floor<'_> {
    /// Fills in the missing `results`.
    async fn work(
        &self,
        mut results: Vec<Option<TaskResult>>,
        mut tallies: HashMap<String, Tally>,
    ) -> Result<Vec<TaskResult>, Error> {
        let mut schedule = self.schedule(&tallies);
        let mut dearest_request = self.dearest_request.subscribe();
        let (mut running, mut waiting, mut failure) =
            (FuturesUnordered::new(), HashMap::new(), None);
        loop {
            if let (Some(budget), Some(cost)) =
                (&mut schedule.budget, *dearest_request.borrow_and_update())
            {
                budget.saw_request(cost);
            }
            let (now, is_cancelled) = (Timestamp::now(), self.cancel.is_cancelled());
            let until = match if is_cancelled { Step::End } else { schedule.next(now) } {
                Step::Start(index, share) => {
                    let tally = tallies.remove(self.spec(index).id.as_str()).unwrap_or_default();
                    let is_first =
                        waiting.remove(&index).is_none() && !self.pending[&index].has_begun;
                    running.push(self.attempt(index, is_first, share, tally));
                    continue;
                }
                Step::End if running.is_empty() => break,
                Step::End => None,
                Step::Wait(until) => until,
            };
            let delay =
                until.map_or(Duration::MAX, |until| until.duration_since(now).unsigned_abs());
            let Ended { index, share, cost, tally, outcome } = tokio::select! {
                Some(ended) = running.next() => ended,
                () = tokio::time::sleep(delay) => continue,
                _ = dearest_request.changed() => continue,
                () = self.cancel.cancelled(), if !is_cancelled => continue,
            };
            schedule.ended(share, cost);
            match outcome {
                Ok((result, None)) => (self.observe)(Update::Ended(results[index].insert(result))),
                Ok((result, Some(next))) => {
                    (self.observe)(Update::Again(&result));
                    self.requeue(&mut schedule, index, &tally, next);
                    waiting.insert(index, result);
                }
                // Without the journal, no more may be spent.
                Err(error) => {
                    failure.get_or_insert(error);
                    self.cancel.cancel();
                }
            }
            tallies.insert(self.spec(index).id.to_string(), tally);
        }
        failure.map_or(Ok(()), Err)?;
        let leave = |(index, result): (usize, Option<TaskResult>)| {
            result.unwrap_or_else(|| self.leave(index, waiting.remove(&index), &tallies))
        };
        Ok(results.into_iter().enumerate().map(leave).collect())
    }

    fn schedule(&self, tallies: &HashMap<String, Tally>) -> Schedule {
        let spent = tallies.values().map(|tally| tally.known_cost).sum();
        let budget = self.batch.budget.map(|total| Budget::new(total, spent));
        let mut schedule =
            Schedule::new(self.batch.jobs.get(), budget, self.workshop.retries.pause());
        for (index, task) in self.pending {
            let tally = tallies.get(self.spec(*index).id.as_str());
            schedule.add(
                *index,
                tally.map_or(task.own_cap, |tally| tally.left_of(task.own_cap)),
                Timestamp::MIN,
            );
        }
        schedule
    }

    fn requeue(&self, schedule: &mut Schedule, index: usize, tally: &Tally, next: Next) {
        let now = Timestamp::now();
        if let Next::Wait(resets_at) = next {
            let pause = schedule.pause.extend(now, resets_at);
            if pause.new_episode {
                (self.observe)(Update::Paused(pause.until));
            }
        }
        let delay = if let Next::Retry(delay) = next { delay } else { Duration::ZERO };
        let due = now.checked_add(delay).unwrap_or(Timestamp::MAX);
        schedule.add(index, tally.left_of(self.pending[&index].own_cap), due);
    }

    /// The result of a task that was still waiting at the end.
    fn leave(
        &self,
        index: usize,
        last: Option<TaskResult>,
        tallies: &HashMap<String, Tally>,
    ) -> TaskResult {
        let spec = self.spec(index);
        let mut result = last.unwrap_or_else(|| TaskResult::unfinished(spec, Ending::Cancelled));
        (result.report.ending, result.remedy) = match self.cancel.is_cancelled() {
            true => (Ending::Cancelled, None),
            false => (Ending::CostCap, Some(RAISE_BUDGET.into())),
        };
        if let Some(tally) = tallies.get(spec.id.as_str()) {
            tally.sum_into(&mut result.report);
        }
        (self.observe)(Update::Ended(&result));
        result
    }

    async fn attempt(
        &self,
        index: usize,
        is_first: bool,
        share: Option<Share>,
        mut tally: Tally,
    ) -> Ended {
        let (spec, origin) = (self.spec(index), &self.pending[&index].origin);
        let before = tally.clone();
        let watch = |sign: Sign<'_>| match sign {
            Sign::Event(event) => (self.observe)(Update::Event(&spec.id, event)),
            Sign::Request(cost) => {
                let raise = |dearest: &mut Option<Usd>| {
                    *dearest < Some(cost) && dearest.replace(cost) != Some(cost)
                };
                self.dearest_request.send_if_modified(raise);
            }
            Sign::Session(_) => {}
        };
        let attempt = Attempt {
            workshop: self.workshop,
            run: &self.batch.run,
            run_dir: self.run_dir,
            spec,
            origin,
            share: share.map(|share| share.cap),
            cancel: &self.cancel,
            watch: &watch,
            clearance: None,
        };
        let outcome = async {
            if is_first {
                let begun = Begun {
                    task: spec.id.clone(),
                    digest: spec.digest(),
                    base: origin.base.to_string(),
                };
                self.record(Line::Begun(begun)).await?;
            }
            (self.observe)(Update::Started(&spec.id));
            let (result, next) = attempt.run(&mut tally).await;
            if result.status != Status::Unfinished {
                self.record(Line::Finished(Box::new(result.clone()))).await?;
            }
            Ok((result, next))
        };
        let outcome = outcome.await;
        Ended { index, share, cost: tally.cost_since(&before), tally, outcome }
    }

    async fn record(&self, line: Line) -> Result<(), Error> {
        let journal = Arc::clone(&self.journal);
        blocking(move || journal.append(&line)).await
    }

    fn spec(&self, index: usize) -> &Spec {
        &self.batch.tasks.0[index].1
    }
}
