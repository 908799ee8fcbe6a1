//! Starting a workflow for each task, and waiting for the results.

use std::time::Duration;

use agentcore_types::{Ending, Usd};
use temporalio_client::errors::{WorkflowGetResultError, WorkflowStartError};
use temporalio_client::{
    Client, WorkflowHandle, WorkflowIdConflictPolicy, WorkflowIdReusePolicy, WorkflowStartOptions,
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::activity::HEARTBEAT;
use super::workflow::{AgentcoreTask, Order, VERSION};
use super::{Queue, history, root_cause};
use crate::attempt::branch_name;
use crate::tally::Tally;
use crate::{Batch, Error, Problem, Source, Spec, Status, Summary, TaskResult, Update};

const TASK_BYTES: usize = 1024 * 1024;
const CALLS_AT_ONCE: usize = 32;
const WAITS_AT_ONCE: usize = 500;
/// A cancellation needs a worker to carry it out, and there may be none.
const CANCEL_GRACE: Duration = Duration::from_secs(20);

impl Batch {
    /// Starts a workflow for each task that has not finished, or joins the one that runs, and waits for them all.
    ///
    /// Each task gets an equal part of the budget, and the workers decide how many run at once. `cancel` cancels the
    /// workflows; if the future is dropped or the process dies, they go on.
    pub async fn submit(
        &self,
        queue: &Queue,
        cancel: &CancellationToken,
        observe: impl Fn(Update<'_>) + Sync,
    ) -> Result<Summary, Error> {
        let problems = self.tasks.0.iter().filter_map(|(line, spec)| Some((*line, unfit(spec)?)));
        Error::unless_none(problems.collect())?;
        if queue.heartbeat_timeout < 3 * HEARTBEAT {
            return Err(Problem::with(
                "a worker cannot keep so short a heartbeat timeout",
                "allow 3s or more",
            )
            .into());
        }
        let submitter = Submitter {
            client: queue.connect().await?,
            queue,
            cancel,
            calls: Semaphore::new(CALLS_AT_ONCE),
            waits: Semaphore::new(WAITS_AT_ONCE),
        };
        let share =
            self.budget.map(|total| Usd::from_nanos(total.nanos() / self.tasks.0.len() as u64));
        let results = self.tasks.specs().map(async |spec| {
            let order = Order {
                version: VERSION,
                run: self.run.clone(),
                spec: spec.clone(),
                share,
                tally: Tally::default(),
                heartbeat_timeout: queue.heartbeat_timeout,
            };
            let result = submitter.see_through(order).await.unwrap_or_else(|problem| {
                let mut result = TaskResult::unfinished(spec, Ending::Cancelled);
                result.blocked_by(&problem);
                result.report.cost_usd = None;
                result
            });
            observe(Update::Ended(&result));
            result
        });
        Ok(Summary { results: futures::future::join_all(results).await, notices: Vec::new() })
    }
}

/// Why a task may not enter a history.
fn unfit(spec: &Spec) -> Option<Problem> {
    if matches!(&spec.repo, Some(Source::Url(url)) if !url.username().is_empty() || url.password().is_some())
    {
        return Some(Problem::with(
            "the repository's URL has credentials, which Temporal would store",
            "take them out, and put them in the workers' --offer-repo",
        ));
    }
    let is_small = serde_json::to_vec(spec).is_ok_and(|bytes| bytes.len() <= TASK_BYTES);
    (!is_small).then(|| {
        Problem::with("the task is larger than 1 MiB", "put the long text in the repository")
    })
}

struct Submitter<'a> {
    client: Client,
    queue: &'a Queue,
    cancel: &'a CancellationToken,
    calls: Semaphore,
    waits: Semaphore,
}

impl Submitter<'_> {
    async fn see_through(&self, mut order: Order) -> Result<TaskResult, Problem> {
        if self.start(&order, WorkflowIdReusePolicy::RejectDuplicate).await? {
            return self.result(&order).await;
        }
        let earlier = self.result(&order).await?;
        if earlier.digest != order.spec.digest() {
            return Err(order.spec.changed());
        }
        if earlier.status != Status::Unfinished || self.cancel.is_cancelled() {
            return Ok(TaskResult { earlier: earlier.status != Status::Unfinished, ..earlier });
        }
        let turn = self.calls.acquire().await;
        let last = history::last_order(&self.workflow(&order)).await?;
        drop(turn);
        // A terminated workflow has no result of its own to say so.
        if last.spec.digest() != order.spec.digest() {
            return Err(order.spec.changed());
        }
        order.tally = last.tally.carried_over();
        self.start(&order, WorkflowIdReusePolicy::AllowDuplicate).await?;
        self.result(&order).await
    }

    fn workflow(&self, order: &Order) -> WorkflowHandle<Client, AgentcoreTask> {
        self.client.get_workflow_handle(workflow_id(order))
    }

    /// Says whether it started the workflow.
    async fn start(&self, order: &Order, reuse: WorkflowIdReusePolicy) -> Result<bool, Problem> {
        let _turn = self.calls.acquire().await;
        let options = WorkflowStartOptions::new(self.queue.name.clone(), workflow_id(order))
            .id_reuse_policy(reuse)
            .id_conflict_policy(WorkflowIdConflictPolicy::Fail)
            .build();
        match self.client.start_workflow(AgentcoreTask::run, order.clone(), options).await {
            Ok(_) => Ok(true),
            Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(false),
            Err(WorkflowStartError::Rpc(status)) => {
                Err(Problem::new(format!("Temporal refused the task: {}", status.message()), None))
            }
            Err(error) => Err(Problem::new(root_cause(&error), None)),
        }
    }

    /// The result of the task's latest workflow, once that has closed. An error means that it may still run.
    async fn result(&self, order: &Order) -> Result<TaskResult, Problem> {
        let workflow = self.workflow(order);
        let closed = async {
            let _turn = self.waits.acquire().await;
            workflow.get_result(Default::default()).await
        };
        let given_up = async {
            self.cancel.cancelled().await;
            let turn = self.calls.acquire().await;
            // It may have closed already.
            let _ = tokio::time::timeout(CANCEL_GRACE, workflow.cancel(Default::default())).await;
            drop(turn);
            tokio::time::sleep(CANCEL_GRACE).await;
        };
        let mut result = TaskResult::unfinished(&order.spec, Ending::Cancelled);
        // Only the workflow's own result says what was spent.
        result.report.cost_usd = None;
        let error = tokio::select! {
            closed = closed => match closed {
                Ok(result) => return Ok(result),
                Err(error) => error,
            },
            () = given_up => return Ok(result),
        };
        match error {
            WorkflowGetResultError::Cancelled { .. }
            | WorkflowGetResultError::Terminated { .. } => {}
            WorkflowGetResultError::Failed(_) | WorkflowGetResultError::TimedOut => {
                result.blocked_by(&Problem::new(error, None));
            }
            _ => {
                let cause = format!("the task's result cannot be had: {}", root_cause(&error));
                return Err(Problem::with(
                    cause,
                    "run the batch again, which joins the tasks that still run",
                ));
            }
        }
        Ok(result)
    }
}

fn workflow_id(order: &Order) -> String {
    branch_name(&order.run, &order.spec.id)
}
