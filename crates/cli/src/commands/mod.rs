//! One module for each command.

mod acp;
mod archive;
mod batch;
mod cost;
mod demo;
mod doctor;
mod exec;
mod explain;
mod man;
mod mcp_filter;
mod review;
mod run;
mod sessions;
mod show;
mod undo;
mod worker;
mod workspace;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Subcommand};

use crate::args::Cli;
use crate::failure::Outcome;

// Deferred, so that only the chosen command's flags are built.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Show a whole session on a scratch repository, with a scripted model; no key is needed
    Demo,
    /// Run one session of a coding agent
    Run(Box<run::Run>),
    /// Run any command under the grants and defaults of a session
    Exec(Box<exec::Exec>),
    /// Show what a run would be granted and what would enforce it, and start no agent
    Explain(Box<explain::Explain>),
    /// Show the agents that are installed, and what this host enforces
    Doctor(doctor::Doctor),
    /// List past and running sessions
    Sessions(sessions::Sessions),
    /// Show a session's transcript, and follow it if it is running
    Show(show::Show),
    /// Stop a running session
    Kill(sessions::Kill),
    /// Sum what sessions have cost
    Cost(cost::Cost),
    /// Put back the files that a session changed in place
    Undo(undo::Undo),
    /// Make, commit and release checkouts; replay and sign commits
    Workspace(Box<workspace::Workspace>),
    /// Have agents review a change, and check what they say
    Review(Box<review::Review>),
    /// Serve an agent over the Agent Client Protocol, as an editor expects it
    Acp(Box<acp::Acp>),
    /// Serve an agent on a socket as an unprivileged user, and archive its work at shutdown
    Worker(worker::Worker),
    /// Verify, restore or salvage the archives of workers
    Archive(archive::Archive),
    /// Run many tasks from a file, each on a branch of its own, under one budget
    Batch(Box<batch::Batch>),
    /// Serve only some tools of a stdio MCP server
    McpFilter(mcp_filter::McpFilter),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, or write one for every command
    Man(man::Man),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Demo => on_one_thread(demo::run()),
            Self::Run(run) => on_one_thread(run.run()),
            Self::Exec(exec) => on_one_thread(exec.run()),
            Self::Explain(explain) => on_one_thread(explain.run()),
            Self::Doctor(doctor) => on_one_thread(doctor.run()),
            Self::Sessions(sessions) => sessions.run(),
            Self::Show(show) => show.run(),
            Self::Kill(kill) => on_one_thread(kill.run()),
            Self::Cost(cost) => cost.run(),
            Self::Undo(undo) => undo.run(),
            Self::Workspace(workspace) => workspace.run(),
            Self::Review(review) => on_one_thread(review.run()),
            Self::Acp(acp) => on_one_thread(acp.run()),
            Self::Worker(worker) => on_one_thread(worker.run()),
            Self::Archive(archive) => archive.run(),
            Self::Batch(batch) => batch.run(),
            Self::McpFilter(filter) => on_one_thread(filter.run()),
            Self::Man(man) => man.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "agentcore", &mut script);
                io::Write::write_all(&mut io::stdout(), &script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// One session needs no more, and starts sooner.
fn on_one_thread(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A read of standard input cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
