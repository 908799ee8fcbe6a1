//! The activity: one attempt at a task, with heartbeats that carry its spend to a worker that takes it over.
#![allow(
    unreachable_pub,
    missing_debug_implementations,
    reason = "the SDK's macros generate such items"
)]

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use agentcore_ops::{CapacityPause, PauseState};
use agentcore_types::{Ending, Event};
use futures::FutureExt;
use jiff::Timestamp;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::history;
use super::offer::Offer;
use super::workflow::{Attempted, Order, VERSION};
use crate::attempt::{Attempt, Sign, branch_name};
use crate::result::RAISE_BUDGET;
use crate::source::{Copies, Origin};
use crate::tally::{Next, Tally};
use crate::{Problem, Source, Status, TaskResult, Update, Workshop, blocking};

pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
/// Temporal refuses a payload of 2 MB, so a result's long parts are cut. The worker keeps the whole report.
const TEXT_BYTES: usize = 64 * 1024;
const LISTED_FILES: usize = 2000;
const RESULT_BYTES: usize = 1024 * 1024;

pub struct Activities {
    workshop: Workshop,
    offer: Offer,
    stop: CancellationToken,
    observe: Box<dyn Fn(Update<'_>) + Send + Sync>,
    pause: CapacityPause,
    copies: Copies,
    in_use: Mutex<HashMap<PathBuf, usize>>,
}

#[activities]
impl Activities {
    #[activity]
    pub async fn attempt(
        self: Arc<Self>,
        ctx: ActivityContext,
        order: Order,
    ) -> Result<Attempted, ActivityError> {
        let mut tally: Tally =
            ctx.heartbeat_details().deserialize()?.unwrap_or(order.tally.clone());
        let (progress, cancel) = (watch::Sender::new(tally.clone()), self.stop.child_token());
        let beating = async {
            loop {
                let so_far = progress.borrow().clone();
                // A tally always converts.
                let _ = ctx.record_heartbeat(so_far).await;
                tokio::select! {
                    () = tokio::time::sleep(HEARTBEAT) => {}
                    () = ctx.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
                }
            }
        };
        let outcome = tokio::select! {
            outcome = Box::pin(self.work(&ctx, &order, &mut tally, &progress, &cancel)) => outcome,
            never = beating => never,
        };
        let (mut result, next) = outcome.unwrap_or_else(|problem| {
            let mut result = TaskResult::unfinished(&order.spec, Ending::Cancelled);
            if !cancel.is_cancelled() {
                result.blocked_by(&problem);
            }
            (result, None)
        });
        tally.sum_into(&mut result.report);
        result.worker = Some(super::identity());
        if next == Some(Next::Refill) {
            result.remedy = Some(RAISE_BUDGET.into());
        }
        let again_in = self.delay(&result, next);
        (self.observe)(if again_in.is_some() {
            Update::Again(&result)
        } else {
            Update::Ended(&result)
        });
        Ok(Attempted { result: shortened(result), tally, again_in })
    }
}

impl Activities {
    pub(super) fn new(
        workshop: Workshop,
        offer: Offer,
        stop: CancellationToken,
        observe: Box<dyn Fn(Update<'_>) + Send + Sync>,
    ) -> Self {
        let (pause, copies, in_use) =
            (workshop.retries.pause(), Copies::default(), Mutex::default());
        Self { workshop, offer, stop, observe, pause, copies, in_use }
    }

    async fn work(
        &self,
        ctx: &ActivityContext,
        order: &Order,
        tally: &mut Tally,
        progress: &watch::Sender<Tally>,
        cancel: &CancellationToken,
    ) -> Result<(TaskResult, Option<Next>), Problem> {
        let Order { version, run, spec, share, .. } = order;
        if *version != VERSION {
            let cause =
                format!("the task is of version {version}, and this worker takes {VERSION}");
            return Err(Problem::with(cause, "use the same release to submit and to serve"));
        }
        if std::mem::take(&mut tally.is_delivering) {
            return Err(Problem::with(
                "the work is done, but its --after command was cut off, and may have taken effect",
                "look whether it did; running the batch again repeats it",
            ));
        }
        let run_dir = self.workshop.runner.store().root().join("served").join(run.as_str());
        let preparing = async {
            while let PauseState::Paused { until } = self.pause.check(Timestamp::now()) {
                tokio::time::sleep(time_until(until)).await;
            }
            self.origin(order, &run_dir).await
        };
        let origin = cancel.run_until_cancelled(preparing).await;
        let origin = origin.ok_or_else(|| Problem::new(Ending::Cancelled, None))??;

        let before = tally.clone();
        let watch = |sign: Sign<'_>| match sign {
            Sign::Session(id) => progress.send_modify(|tally| tally.session = Some(id.to_owned())),
            Sign::Event(event) => {
                if let Event::Spend { usage, cost_usd } = event {
                    progress.send_modify(|tally| {
                        let session = tally.session.take();
                        *tally = before.clone();
                        tally.add(*cost_usd, *usage, 0);
                        tally.session = session;
                    });
                }
                (self.observe)(Update::Event(&spec.id, event));
            }
            Sign::Request(_) => {}
        };
        let clearance = |mut tally: Tally| {
            tally.is_delivering = true;
            progress.send_replace(tally);
            history::delivery_is_recorded(ctx).boxed()
        };
        let (workshop, share) = (&self.workshop, tally.left_of(*share));
        let attempt = Attempt {
            workshop,
            run,
            run_dir: &run_dir,
            spec,
            origin: &origin,
            share,
            cancel,
            watch: &watch,
            clearance: Some(&clearance),
        };
        (self.observe)(Update::Started(&spec.id));
        self.count_users(&origin, 1);
        let (mut result, next) = attempt.run(tally).await;
        if self.count_users(&origin, -1) == 0 {
            let untidy = self.tidy(&origin).await.err();
            result
                .report
                .notices
                .extend(untidy.map(|problem| format!("workspaces are left: {problem}")));
        }
        Ok((result, next))
    }

    /// A worker never writes to a task's source: workers may share it, and each must be able to take over a task.
    async fn origin(
        &self,
        Order { run, spec, .. }: &Order,
        run_dir: &Path,
    ) -> Result<Origin, Problem> {
        self.offer.check_profiles(spec)?;
        let template = self.workshop.template(spec.profile.as_deref())?;
        let source = match &spec.repo {
            Some(wanted) => self.offer.repo(wanted)?,
            None => {
                let own = &template.request.workdir;
                Source::Path(own.canonicalize().map_err(Problem::at(own))?)
            }
        };
        let origin =
            self.copies.get(run_dir, &source, spec.revision.as_deref(), &template.git).await?;
        let (repo, branch) = (origin.repo.clone(), branch_name(run, &spec.id));
        if blocking(move || repo.branch(&branch)).await?.is_some() {
            self.tidy(&origin).await?;
        }
        Ok(origin)
    }

    async fn tidy(&self, origin: &Origin) -> Result<(), Problem> {
        let (store, git) =
            (self.workshop.runner.store().clone(), self.workshop.template(None)?.git);
        let origin = origin.clone();
        blocking(move || origin.tidy(&store, &git)).await
    }

    fn count_users(&self, origin: &Origin, change: isize) -> usize {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        let users = in_use.remove(origin.repo.root()).unwrap_or(0).saturating_add_signed(change);
        in_use.extend((users > 0).then(|| (origin.repo.root().to_owned(), users)));
        users
    }

    /// How long Temporal should wait before another attempt, if there is to be one.
    fn delay(&self, result: &TaskResult, next: Option<Next>) -> Option<Duration> {
        match next {
            Some(Next::Retry(delay)) => Some(delay),
            Some(Next::Wait(resets_at)) => {
                let pause = self.pause.extend(Timestamp::now(), resets_at);
                if pause.new_episode {
                    (self.observe)(Update::Paused(pause.until));
                }
                Some(time_until(pause.until).max(HEARTBEAT))
            }
            // This worker is going, and the task is not.
            _ => (self.stop.is_cancelled() && result.status == Status::Unfinished)
                .then_some(HEARTBEAT),
        }
    }
}

fn time_until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

fn shortened(mut result: TaskResult) -> TaskResult {
    let cut = |text: &mut String| text.truncate(text.floor_char_boundary(TEXT_BYTES));
    if serde_json::to_vec(&result).is_ok_and(|bytes| bytes.len() <= RESULT_BYTES) {
        return result;
    }
    let report = &mut result.report;
    cut(&mut report.text);
    if let Ending::Failed { message } | Ending::Crashed { message } = &mut report.ending {
        cut(message);
    }
    report.changed_files.take_if(|files| files.len() > LISTED_FILES);
    report.denied.truncate(LISTED_FILES);
    report.output = None;
    report
        .notices
        .push("this result was too large to send whole; its directory has the rest".into());
    result
}
