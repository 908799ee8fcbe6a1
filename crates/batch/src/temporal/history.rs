//! What Temporal itself holds of a task, which outlives a worker that is lost and a workflow that is terminated.

use std::time::Duration;

use serde::de::DeserializeOwned;
use temporalio_client::{Client, WorkflowExecutionStatus, WorkflowHandle};
use temporalio_common::protos::temporal::api::common::v1::Payloads;
use temporalio_common::protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_sdk::activities::ActivityContext;

use super::root_cause;
use super::workflow::{AgentcoreTask, Attempted, Order};
use crate::Problem;
use crate::tally::Tally;

const POLL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(60);

/// The order of a closed workflow, with the last tally that reached Temporal.
pub(super) async fn last_order(
    workflow: &WorkflowHandle<Client, AgentcoreTask>,
) -> Result<Order, Problem> {
    let unreadable = |cause: String| {
        Problem::with(format!("the task's history cannot be had: {cause}"), "run the batch again")
    };
    let events = workflow.fetch_history(Default::default()).into_events().await;
    let events = events.map_err(|error| unreadable(root_cause(&error)))?;
    let described = workflow.describe(Default::default()).await;
    let described = described.map_err(|error| unreadable(root_cause(&error)))?;

    let (mut order, mut tally) = (None::<Order>, None::<Tally>);
    for attributes in events.into_iter().filter_map(|event| event.attributes) {
        let later = match attributes {
            Attributes::WorkflowExecutionStartedEventAttributes(started) => {
                order = decode(&started.input);
                None
            }
            Attributes::ActivityTaskCompletedEventAttributes(completed) => {
                decode(&completed.result).map(|attempted: Attempted| attempted.tally)
            }
            Attributes::ActivityTaskTimedOutEventAttributes(lost) => {
                match lost.failure.and_then(|failure| failure.failure_info) {
                    Some(FailureInfo::TimeoutFailureInfo(it)) => decode(&it.last_heartbeat_details),
                    _ => None,
                }
            }
            _ => None,
        };
        tally = later.or(tally);
    }
    // An attempt that a termination cut off stays pending.
    let cut_off = described.raw().pending_activities.first();
    let tally = cut_off.and_then(|attempt| decode(&attempt.heartbeat_details)).or(tally);
    let order = order.ok_or_else(|| unreadable("it has no task".into()))?;
    Ok(Order { tally: tally.unwrap_or(order.tally), ..order })
}

/// Waits until Temporal has a heartbeat of this very attempt that says it is delivering. Whoever takes the task over
/// will then know; and an attempt that has been taken over, or whose workflow has closed, gets an error.
pub(super) async fn delivery_is_recorded(ctx: &ActivityContext) -> Result<(), Problem> {
    let refused = |cause| Problem::new(format!("the --after command was not run: {cause}"), None);
    let workflow = ctx.workflow_handle::<AgentcoreTask>().ok_or_else(|| refused("no workflow"))?;
    let waiting = async {
        loop {
            if let Ok(described) = workflow.describe(Default::default()).await {
                let own = described.raw().pending_activities.iter().find(|pending| {
                    pending.activity_id == ctx.info().activity_id
                        && pending.attempt.unsigned_abs() == ctx.info().attempt
                });
                let own = own.filter(|_| described.status() == WorkflowExecutionStatus::Running);
                let own = own.ok_or_else(|| refused("this worker no longer has the task"))?;
                if decode(&own.heartbeat_details).is_some_and(|tally: Tally| tally.is_delivering) {
                    return Ok(());
                }
            }
            tokio::time::sleep(POLL).await;
        }
    };
    let waited = tokio::time::timeout(PATIENCE, waiting).await;
    waited.unwrap_or_else(|_| Err(refused("Temporal does not answer")))
}

fn decode<T: DeserializeOwned>(payloads: &Option<Payloads>) -> Option<T> {
    serde_json::from_slice(&payloads.as_ref()?.payloads.first()?.data).ok()
}
