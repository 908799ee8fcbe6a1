//! Reading one attempt from a model, and deciding whether to make another.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use agentcore_model::{Backoff, Delta, DeltaStream, ErrorClass, Model, ModelError, Request};
use futures::{FutureExt, StreamExt};

use crate::error::panic_text;

type Worth = dyn Fn(&ModelError) -> bool + Send + Sync;

pub(crate) struct Retries {
    pub(crate) backoff: Backoff,
    pub(crate) worth: Option<Box<Worth>>,
    pub(crate) silence: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self { backoff: Backoff::default(), worth: None, silence: Duration::from_secs(600) }
    }
}

impl Retries {
    /// The wait after `attempt` failed with `error`, or `None` to give up.
    pub(crate) fn delay(&self, attempt: u32, error: &ModelError) -> Option<Duration> {
        let mut judged = error.clone();
        judged.retryable = self.worth.as_ref().map_or(error.retryable, |worth| worth(error));
        self.backoff.next_delay(attempt, &judged)
    }

    /// Starts one attempt.
    pub(crate) fn open(&self, model: &dyn Model, request: Request) -> Attempt {
        let stream = std::panic::catch_unwind(AssertUnwindSafe(|| model.stream(request)))
            .unwrap_or_else(|panic| futures::stream::iter([Err(panicked(&*panic))]).boxed());
        Attempt { stream, silence: self.silence }
    }
}

/// A model's stream, in which silence and panics are errors.
pub(crate) struct Attempt {
    stream: DeltaStream,
    silence: Duration,
}

impl Attempt {
    /// The next item if it has already arrived. This touches no clock and no lock.
    pub(crate) fn ready(&mut self) -> Option<Option<Result<Delta, ModelError>>> {
        self.contained().now_or_never()
    }

    pub(crate) async fn next(&mut self) -> Option<Result<Delta, ModelError>> {
        let silence = self.silence;
        tokio::time::timeout(silence, self.contained()).await.unwrap_or_else(|_| {
            let message = format!("the model sent nothing for {silence:?}");
            Some(Err(ModelError::new(ErrorClass::Connection, message)))
        })
    }

    fn contained(&mut self) -> impl Future<Output = Option<Result<Delta, ModelError>>> {
        let caught = AssertUnwindSafe(self.stream.next()).catch_unwind();
        caught.map(|caught| caught.unwrap_or_else(|panic| Some(Err(panicked(&*panic)))))
    }
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> ModelError {
    let message = format!("the model panicked: {}", panic_text(panic));
    let mut error = ModelError::new(ErrorClass::Other, message);
    error.retryable = true;
    error
}
