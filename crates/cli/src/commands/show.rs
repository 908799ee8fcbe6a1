//! `agentcore show`: a session's transcript, readable, and followed while it grows.

use std::process::ExitCode;
use std::time::Duration;

use agentcore::agent::Runner;
use agentcore::agent::store::State;
use agentcore::types::Event;
use clap::Args;

use crate::failure::Outcome;
use crate::render::style::{FAINT, STRONG, WARN};
use crate::render::text::inert;
use crate::render::{self, progress};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
const RESULT_LINES_SHOWN: usize = 6;

#[derive(Debug, Args)]
pub(crate) struct Show {
    /// The session: its id, enough of the start or the end to tell it, or `last`
    #[arg(default_value = "last")]
    id: String,
    /// Show all of each tool's result, and the model's reasoning
    #[arg(long)]
    full: bool,
    /// Stop at the present end of a running session
    #[arg(long)]
    no_follow: bool,
    /// Print one JSON event for each line, and the session's state last
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(crate) fn run(self) -> Outcome {
        let runner = Runner::from_env()?;
        let session = runner.store().open(&self.id)?;
        let mut transcript = runner.transcript(&session)?;
        if !self.json {
            let record = session.record();
            let place = inert(&record.workdir.to_string_lossy()).into_owned();
            let prompt = inert(session.prompt()?.trim()).replace('\n', "\n> ");
            render::print(&format!(
                "{STRONG}{}{STRONG:#} {FAINT}in {place}{FAINT:#}\n> {prompt}",
                inert(&record.agent)
            ))?;
        }
        let state = loop {
            // The state is taken first, so that nothing written before the end is missed.
            let state = session.state()?;
            while let Some(events) = transcript.read()? {
                events.iter().try_for_each(|event| self.print(event))?;
            }
            if self.no_follow || !matches!(state, State::Running(_)) {
                break state;
            }
            std::thread::sleep(FOLLOW_INTERVAL);
        };
        match &state {
            _ if self.json => render::print_json(&super::sessions::to_json(&session, &state)),
            State::Finished(report) => {
                let denials = report.denied.iter().map(|denial| progress::denied(denial) + "\n");
                render::print(&format!(
                    "{}{}",
                    denials.collect::<String>(),
                    progress::summary(report)
                ))
            }
            unfinished => render::print(&format!(
                "{WARN}{}{WARN:#} · {} so far",
                unfinished.name(),
                progress::cost(state.spend().cost_usd)
            )),
        }?;
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, event: &Event) -> std::io::Result<()> {
        match event {
            _ if self.json => render::print_json(event),
            Event::ToolResult { output, .. } if output.trim().is_empty() => Ok(()),
            Event::ToolResult { output, .. } => render::print(&self.indented(output)),
            Event::Thinking { text } if self.full => render::print(&self.indented(text)),
            _ => progress::line(event).map_or(Ok(()), |line| render::print(&line)),
        }
    }

    fn indented(&self, text: &str) -> String {
        let text = inert(text.trim_end());
        let shown = if self.full { usize::MAX } else { RESULT_LINES_SHOWN };
        let mut lines: Vec<_> = text.lines().take(shown).map(|line| format!("  {line}")).collect();
        lines.extend(
            Some(text.lines().count() - lines.len())
                .filter(|more| *more > 0)
                .map(|more| format!("  … {more} more")),
        );
        format!("{FAINT}{}{FAINT:#}", lines.join("\n"))
    }
}
