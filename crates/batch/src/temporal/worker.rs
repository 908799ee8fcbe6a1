//! A machine that takes tasks from a queue.

use std::num::NonZeroUsize;
use std::pin::pin;

use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio_util::sync::CancellationToken;

use super::activity::{Activities, HEARTBEAT};
use super::offer::Offer;
use super::workflow::AgentcoreTask;
use super::{Queue, root_cause};
use crate::{Batch, Error, Problem, Source, Update, Workshop, blocking, open_files};

const WORKFLOW_TASKS: usize = 16;

/// Takes tasks from a [`Queue`], and runs them in its [`Workshop`].
#[derive(Debug, Clone)]
pub struct Worker {
    workshop: Workshop,
    jobs: NonZeroUsize,
    offer: Offer,
}

impl Worker {
    /// A worker whose tasks may use only the workshop's own repository and profile. Unless the workshop names a directory for
    /// bundles, they go to `bundles` in its store.
    pub fn new(mut workshop: Workshop) -> Self {
        workshop.serves_others = true;
        workshop.bundles.get_or_insert(workshop.runner.store().root().join("bundles"));
        Self { workshop, jobs: Batch::DEFAULT_JOBS, offer: Offer::default() }
    }

    /// Sets how many tasks it runs at once.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs, ..self }
    }

    /// Lets tasks name this repository, or any below this path or URL. A URL's credentials are used to fetch them.
    pub fn offer_repo(mut self, repos: Source) -> Self {
        self.offer.repos.push(repos);
        self
    }

    /// Lets tasks name this profile, and so have its grants.
    pub fn offer_profile(mut self, name: impl Into<String>) -> Self {
        self.offer.profiles.push(name.into());
        self
    }

    /// Works until `stop` fires, and then hands its running tasks back to the queue.
    ///
    /// The future is not `Send`: await it in `main` or `block_on`.
    pub async fn serve(
        mut self,
        queue: &Queue,
        stop: &CancellationToken,
        observe: impl Fn(Update<'_>) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        open_files::make_room(self.jobs.get())?;
        self.offer.repos.push(Source::Path(self.workshop.template(None)?.request.workdir));
        self.check().await?;
        let client = queue.connect().await?;
        let failed = |error: &(dyn std::error::Error + 'static)| {
            Problem::new(format!("the Temporal worker stopped: {}", root_cause(error)), None)
        };
        let slots = FixedSizeSlotSupplier::new;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots(self.jobs.get()))
            .workflow_task_slot_supplier(slots(WORKFLOW_TASKS))
            .local_activity_task_slot_supplier(slots(1))
            .nexus_task_slot_supplier(slots(1));
        let options = WorkerOptions::new(queue.name.clone())
            .register_workflow::<AgentcoreTask>()
            .map_err(|error| failed(&error))?
            .register_activities(Activities::new(
                self.workshop,
                self.offer,
                stop.clone(),
                Box::new(observe),
            ))
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(HEARTBEAT)
            // A history is a few events, and a cached workflow would wait for its worker after that has died.
            .max_cached_workflows(0)
            .build();
        let runtime =
            Runtime::from_current_tokio(Default::default()).map_err(|error| failed(&error))?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, client, options)
            .map_err(|error| failed(&error))?;
        let shut_down = worker.shutdown_handle();
        let mut working = pin!(worker.run());
        let outcome = match stop.run_until_cancelled(&mut working).await {
            Some(outcome) => outcome,
            None => {
                shut_down();
                working.await
            }
        };
        Ok(outcome.map_err(|error| failed(&error))?)
    }

    /// A worker that can run nothing would only take tasks from those that can.
    async fn check(&self) -> Result<(), Problem> {
        let (runner, mut task) = (&self.workshop.runner, self.workshop.template(None)?);
        let empty = tempfile::tempdir().map_err(Problem::at(&std::env::temp_dir()))?;
        task.place = agentcore_task::Place::InPlace;
        (task.request.workdir, task.request.prompt) = (empty.path().to_owned(), "Any task.".into());
        Box::pin(task.check(runner)).await?;
        let store = runner.store().clone();
        Ok(blocking(move || store.account_for_interrupted().map(drop)).await?)
    }
}
