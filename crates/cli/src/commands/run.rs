//! `agentcore run`: one session.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use agentcore::task::Running;
use agentcore::types::{Ending, Report};
use clap::Args;

use crate::args::SessionArgs;
use crate::failure::{Failure, Outcome};
use crate::input;
use crate::render::progress::{self, Progress};
use crate::render::{self, plan, text};
use crate::signals::StopSignals;

#[derive(Debug, Args)]
pub(crate) struct Run {
    /// What to do. With `-` or nothing, it is read from standard input
    prompt: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
    /// Print one JSON event for each line, and the report last
    #[arg(long)]
    json: bool,
}

impl Run {
    pub(crate) async fn run(self) -> Outcome {
        let runner = self.session.place.runner()?;
        let task = self.session.task(prompt(self.prompt)?, &runner)?;
        let mut signals = StopSignals::catch()?;
        let running = tokio::select! {
            started = Box::pin(task.start(&runner)) => started?,
            _ = signals.next() => return Ok(ExitCode::from(Ending::Cancelled.exit_code())),
        };

        let control = running.control().clone();
        tokio::spawn(async move {
            signals.next().await;
            control.cancel();
        });
        // A reader that has stopped blocks the thread that writes. The session's clocks and signals are on this one.
        let (runtime, json) = (tokio::runtime::Handle::current(), self.json);
        let printing = tokio::task::spawn_blocking(move || {
            render::tell(&plan::opening(running.summary()));
            match json {
                true => runtime.block_on(print_events(running)),
                false => runtime.block_on(show_progress(running)),
            }
        });
        Ok(printing.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }
}

/// The ending's status, except that a script must not take a lost answer for success.
fn exit_code(report: &Report, printed: io::Result<()>) -> ExitCode {
    let status = report.ending.exit_code();
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Failure::new(
            format!("the result could not be written: {error}"),
            format!("`agentcore show {}` has it", report.id),
        )
        .with_status(status.max(1))
        .report(),
        _ => ExitCode::from(status),
    }
}

fn prompt(given: Option<String>) -> Result<String, Failure> {
    match given {
        Some(prompt) if prompt != "-" => Ok(prompt),
        None if io::stdin().is_terminal() => Err(Failure::new(
            "there is no prompt",
            "give one, as in: agentcore run \"fix the failing test\"",
        )),
        _ => input::stdin(),
    }
}

async fn print_events(mut running: Running) -> ExitCode {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout());
    while let Some(first) = running.next().await {
        let mut events = std::iter::once(first).chain(std::iter::from_fn(|| running.next_ready()));
        // A reader that has gone away wants no more spent.
        if events
            .try_for_each(|event| render::json_line(&mut out, &event))
            .and_then(|()| out.flush())
            .is_err()
        {
            running.control().cancel();
            break;
        }
    }
    let report = running.finish().await;
    exit_code(&report, render::json_line(&mut out, &report).and_then(|()| out.flush()))
}

pub(crate) async fn show_progress(mut running: Running) -> ExitCode {
    let mut progress = Progress::start();
    while let Some(event) = running.next().await {
        progress.show(event);
    }
    let report = running.finish().await;
    progress.finish(&report);
    let answer = match &report.output {
        Some(output) => render::print_json(output),
        None if report.text.is_empty() => Ok(()),
        None => writeln!(io::stdout(), "{}", text::inert(report.text.trim_end())),
    };
    render::tell(&progress::summary(&report));
    exit_code(&report, answer)
}
