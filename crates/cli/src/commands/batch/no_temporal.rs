//! What a build without the feature `temporal` says to those who ask for it.

use std::convert::Infallible;
use std::time::Duration;

use agentcore::batch::{Batch, CancellationToken, Summary};

use super::{QueueArgs, Serve, Table};
use crate::failure::{Failure, Outcome};

pub(super) fn queue(_: String, _: QueueArgs, _: Option<Duration>) -> Result<Infallible, Failure> {
    Err(Failure::new(
        "this agentcore was built without Temporal",
        "build it with `--features temporal`",
    ))
}

pub(super) async fn submit(
    _: &Batch,
    queue: &Infallible,
    _: &CancellationToken,
    _: &Table,
) -> Result<Summary, Failure> {
    match *queue {}
}

pub(super) async fn serve(serve: Serve) -> Outcome {
    queue(serve.temporal, serve.queue, None).map(|queue| match queue {})
}
