//! `agentcore undo`: puts back what a session changed in place.

use std::process::ExitCode;

use agentcore::agent::Runner;
use agentcore::task::{self, IfInterrupted};
use agentcore::workspace::Settings;
use clap::Args;

use crate::failure::Outcome;
use crate::render::{self, text, work};

#[derive(Debug, Args)]
pub(crate) struct Undo {
    /// The session; `last` is the newest
    id: String,
    /// If the session was interrupted, undo every change since its start, yours too
    #[arg(long)]
    force: bool,
    /// Print the restored paths as JSON
    #[arg(long)]
    json: bool,
}

impl Undo {
    pub(crate) fn run(self) -> Outcome {
        let interrupted = if self.force { IfInterrupted::UndoAll } else { IfInterrupted::Refuse };
        let restored =
            task::undo(Runner::from_env()?.store(), &self.id, interrupted, &Settings::from_env())?;
        if self.json {
            render::print_json(
                &restored.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
            )?;
        } else {
            restored.iter().try_for_each(|path| render::print(&work::path(path)))?;
            anstream::eprintln!("restored {}", text::count(restored.len() as u64, "file"));
        }
        Ok(ExitCode::SUCCESS)
    }
}
