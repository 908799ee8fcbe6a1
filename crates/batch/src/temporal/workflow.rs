//! The workflow of one task: an activity for each attempt, which Temporal gives to another worker if one is lost.
//!
//! Workers replay this code against stored histories, so the commands that it gives must stay as they are.
#![allow(
    unreachable_pub,
    missing_debug_implementations,
    reason = "the SDK's macros generate such items"
)]

use std::time::Duration;

use agentcore_types::{Ending, Usd};
use serde::{Deserialize, Serialize};
use temporalio_client::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, TimerResult,
    WorkflowContext, WorkflowResult,
};

use super::activity::Activities;
use super::root_cause;
use crate::tally::Tally;
use crate::{Name, Problem, Spec, TaskResult};

pub(super) const VERSION: u32 = 1;
/// Workers end a task by their own limits, and heartbeats find a lost one. Temporal wants a limit all the same.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// This stops a task that kills each worker that takes it.
const MOST_TAKEOVERS: u32 = 10;

/// A workflow's input. Anyone who can reach the queue can write one, so a worker trusts none of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub(super) version: u32,
    pub(super) run: Name,
    pub(super) spec: Spec,
    /// The task's part of the budget, for all its attempts.
    pub(super) share: Option<Usd>,
    /// Of the attempts so far, those of an earlier workflow included.
    pub(super) tally: Tally,
    pub(super) heartbeat_timeout: Duration,
}

/// The activity's output.
#[derive(Debug, Serialize, Deserialize)]
pub struct Attempted {
    pub(super) result: TaskResult,
    pub(super) tally: Tally,
    /// How long to wait before another attempt, if there is to be one.
    pub(super) again_in: Option<Duration>,
}

#[workflow]
#[derive(Default)]
pub struct AgentcoreTask;

#[workflow_methods]
impl AgentcoreTask {
    /// It completes with a result even when cancelled, so that what was spent is kept.
    #[run]
    pub async fn run(ctx: &mut WorkflowContext<Self>, order: Order) -> WorkflowResult<TaskResult> {
        let mut order = order;
        let mut result = TaskResult::unfinished(&order.spec, Ending::Cancelled);
        order.tally.sum_into(&mut result.report);
        loop {
            let takeovers = RetryPolicy::builder().maximum_attempts(MOST_TAKEOVERS);
            let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ATTEMPT)
                .heartbeat_timeout(order.heartbeat_timeout)
                .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
                .retry_policy(takeovers.build())
                .do_not_eagerly_execute(true)
                .build();
            let attempted =
                match ctx.execute_activity(Activities::attempt, order.clone(), options).await {
                    Ok(attempted) => attempted,
                    Err(ActivityExecutionError::Cancelled(_)) => break,
                    Err(error) => {
                        result.blocked_by(&Problem::new(root_cause(&error), None));
                        result.report.cost_usd = None;
                        return Ok(result);
                    }
                };
            (result, order.tally) = (attempted.result, attempted.tally);
            let Some(delay) = attempted.again_in else { return Ok(result) };
            if ctx.cancellation_token().is_cancelled()
                || matches!(ctx.timer(delay).await, TimerResult::Cancelled)
            {
                break;
            }
        }
        result.report.ending = Ending::Cancelled;
        Ok(result)
    }
}
