//! `agentcore batch`: one task for each line of a file.

mod table;
#[cfg_attr(not(feature = "temporal"), path = "no_temporal.rs")]
mod temporal;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use agentcore::batch::{self, CancellationToken, Name, Retries, Source, TaskFile, Workshop};
use agentcore::types::{Usd, duration};
use clap::{Args, Subcommand};

use self::table::Table;
use crate::args::SessionArgs;
use crate::failure::{Failure, Outcome, failures_from};
use crate::input;
use crate::signals::StopSignals;

failures_from!(batch::Error);

/// The flags, by clap's ids, that say how a machine works. On Temporal that is each worker's to say.
const WORKERS_OWN: [&str; 11] = [
    "AgentArgs",
    "GrantArgs",
    "PlaceArgs",
    "TurnArgs",
    "WorkArgs",
    "trust_project",
    "jobs",
    "retries",
    "retry_delay",
    "after",
    "bundles",
];

#[derive(Debug, Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Batch {
    #[command(subcommand)]
    command: Option<Command>,
    /// The tasks, as JSON Lines: id, prompt, and optionally repo, revision, profile, outcomes, setup, check, review
    /// and max_cost
    #[arg(required = true)]
    file: Option<PathBuf>,
    /// Stop when the whole run has spent this many dollars
    #[arg(long, value_name = "USD")]
    budget: Option<Usd>,
    /// The run to go on with, or a new one [default: one made from the file's path and the working directory]
    #[arg(long, value_name = "ID")]
    run_id: Option<Name>,
    /// Print each task's result as a line of JSON
    #[arg(long)]
    json: bool,
    /// Submit the tasks to Temporal, where `batch serve` runs them with its own flags
    #[arg(long, value_name = "ADDRESS", help_heading = "Temporal", conflicts_with_all = WORKERS_OWN)]
    temporal: Option<String>,
    /// Give a task to another worker when its own is silent for this long [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse, help_heading = "Temporal", requires = "temporal")]
    heartbeat_timeout: Option<Duration>,
    #[command(flatten)]
    queue: QueueArgs,
    #[command(flatten)]
    workshop: WorkshopArgs,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Take tasks from Temporal, and run them under this command's grants and keys
    Serve(Box<Serve>),
}

#[derive(Debug, Args)]
struct Serve {
    /// The Temporal service
    #[arg(
        long,
        value_name = "ADDRESS",
        default_value = "localhost:7233",
        help_heading = "Temporal"
    )]
    temporal: String,
    /// Let tasks name this repository, or any below this path or URL, besides the working directory (repeatable)
    #[arg(long, value_name = "PATH|URL")]
    offer_repo: Vec<Source>,
    /// Let tasks name this profile (repeatable)
    #[arg(long, value_name = "NAME")]
    offer_profile: Vec<String>,
    #[command(flatten)]
    queue: QueueArgs,
    #[command(flatten)]
    workshop: WorkshopArgs,
}

#[derive(Debug, Args)]
struct QueueArgs {
    /// The namespace [default: default]
    #[arg(long, value_name = "NAME", help_heading = "Temporal")]
    namespace: Option<String>,
    /// The task queue [default: agentcore]
    #[arg(long, value_name = "NAME", help_heading = "Temporal")]
    queue: Option<String>,
}

// These flags of `run` are refused with a reason, so the help does not offer them.
#[derive(Debug, Args)]
#[command(
    mut_arg("resume", |arg| arg.hide(true)),
    mut_arg("record", |arg| arg.hide(true)),
    mut_arg("replay", |arg| arg.hide(true))
)]
struct WorkshopArgs {
    /// How many tasks run at once
    #[arg(long, short, value_name = "N", default_value_t = batch::Batch::DEFAULT_JOBS)]
    jobs: NonZeroUsize,
    /// How often a task that crashed, timed out or failed is tried again [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// The wait before that, and the pause when a provider has no capacity and names no time [default: 10s and 1m]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    retry_delay: Option<Duration>,
    /// A shell command to run outside the sandbox for each completed task, such as 'git push origin "$AGENTCORE_BRANCH"'
    #[arg(long, value_name = "CMD")]
    after: Option<String>,
    /// Write each completed task's commits to DIR/RUN/TASK.bundle
    #[arg(long, value_name = "DIR")]
    bundles: Option<PathBuf>,
    #[command(flatten)]
    session: SessionArgs,
}

impl Batch {
    /// Many sessions' gateways are work for every core.
    pub(crate) fn run(self) -> Outcome {
        tokio::runtime::Runtime::new()?.block_on(self.work())
    }

    async fn work(self) -> Outcome {
        let file = match (self.command, self.file) {
            (Some(Command::Serve(serve)), _) => return temporal::serve(*serve).await,
            (None, file) => file.unwrap_or_default(),
        };
        let text = input::file(&file)?;
        // A pipe has no real path.
        let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path));
        let file = real(&file)?;
        if !file.is_file() && self.run_id.is_none() {
            let cause = "tasks from a pipe have no file to name their run after";
            return Err(Failure::new(cause, "name the run (--run-id ID)"));
        }
        let tasks = TaskFile::parse(
            &text,
            file.parent().filter(|_| file.is_file()).unwrap_or(".".as_ref()),
        )?;
        let mut dir = real(&self.workshop.session.place.dir)?;
        // Another queue's workers may have another repository.
        dir.extend(&self.queue.queue);
        let run = self.run_id.unwrap_or_else(|| Name::for_run(&file, &dir));

        let cancel = cancel_on_signal()?;
        let table = Table::for_run(&run, tasks.specs().len(), self.json, cancel.clone());
        let batch = batch::Batch::new(run, tasks).jobs(self.workshop.jobs);
        let batch = self.budget.into_iter().fold(batch, batch::Batch::budget);
        let summary = match self.temporal {
            Some(address) => {
                let queue = temporal::queue(address, self.queue, self.heartbeat_timeout)?;
                temporal::submit(&batch, &queue, &cancel, &table).await?
            }
            None if self.queue.namespace.is_some() || self.queue.queue.is_some() => {
                return Err(Failure::new(
                    "--namespace and --queue are Temporal's",
                    "add --temporal ADDRESS",
                ));
            }
            None => {
                batch.run(&self.workshop.workshop()?, &cancel, |update| table.show(update)).await?
            }
        };
        table.finish(&summary);
        Ok(ExitCode::from(summary.exit_code()))
    }
}

impl WorkshopArgs {
    fn workshop(self) -> Result<Workshop, Failure> {
        let runner = self.session.place.runner()?;
        let mut retries = Retries::default();
        retries.failures.retries = self.retries.unwrap_or(retries.failures.retries);
        if let Some(delay) = self.retry_delay {
            (retries.failures.delay, retries.capacity_pause) = (delay, delay);
        }
        let workshop = Workshop::new(runner.clone(), move |profile| {
            let session = profile.into_iter().fold(self.session.clone(), SessionArgs::with_profile);
            session
                .task(String::new(), &runner)
                .map_err(|failure| batch::Problem::new(failure.cause, failure.remedy))
        });
        let workshop = self.after.into_iter().fold(workshop.retries(retries), Workshop::after);
        Ok(self.bundles.into_iter().fold(workshop, Workshop::bundles))
    }
}

/// The first signal stops the work and keeps it. The second does not wait: the next run recovers what is left.
fn cancel_on_signal() -> Result<CancellationToken, Failure> {
    let (mut signals, cancel) = (StopSignals::catch()?, CancellationToken::new());
    let fired = cancel.clone();
    tokio::spawn(async move {
        signals.next().await;
        fired.cancel();
        signals.next().await;
        std::process::exit(agentcore::Ending::Cancelled.exit_code().into());
    });
    Ok(cancel)
}
