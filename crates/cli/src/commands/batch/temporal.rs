//! `batch --temporal` and `batch serve`.

use std::process::ExitCode;
use std::time::Duration;

use agentcore::batch::temporal::{Queue, Worker};
use agentcore::batch::{Batch, CancellationToken, Summary};

use super::{QueueArgs, Serve, Table, cancel_on_signal};
use crate::failure::{Failure, Outcome};

pub(super) fn queue(
    address: String,
    args: QueueArgs,
    heartbeat_timeout: Option<Duration>,
) -> Result<Queue, Failure> {
    let mut queue = Queue::new(address);
    queue.namespace = args.namespace.unwrap_or(queue.namespace);
    queue.name = args.queue.unwrap_or(queue.name);
    queue.heartbeat_timeout = heartbeat_timeout.unwrap_or(queue.heartbeat_timeout);
    queue.api_key = match std::env::var("TEMPORAL_API_KEY") {
        Err(std::env::VarError::NotUnicode(_)) => {
            return Err(Failure::new("TEMPORAL_API_KEY is not text", "set it again"));
        }
        key => key.ok().filter(|key| !key.is_empty()),
    };
    Ok(queue)
}

pub(super) async fn submit(
    batch: &Batch,
    queue: &Queue,
    cancel: &CancellationToken,
    table: &Table,
) -> Result<Summary, Failure> {
    table.note(&format!(
        "waiting for `agentcore batch serve` on the queue {} at {}",
        queue.name, queue.address
    ));
    Ok(batch.submit(queue, cancel, |update| table.show(update)).await?)
}

pub(super) async fn serve(
    Serve { temporal, offer_repo, offer_profile, queue: args, workshop }: Serve,
) -> Outcome {
    let (queue, jobs, stop) = (queue(temporal, args, None)?, workshop.jobs, cancel_on_signal()?);
    let worker = offer_repo
        .into_iter()
        .fold(Worker::new(workshop.workshop()?).jobs(jobs), Worker::offer_repo);
    let worker = offer_profile.into_iter().fold(worker, Worker::offer_profile);
    let table = Table::for_worker();
    table.note(&format!(
        "taking tasks from the queue {} at {}, {jobs} at a time",
        queue.name, queue.address
    ));
    worker.serve(&queue, &stop, move |update| table.show(update)).await?;
    Ok(ExitCode::SUCCESS)
}
