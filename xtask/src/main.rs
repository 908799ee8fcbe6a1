//! Repository chores, run as `cargo xtask`. See `docs/development.md`.

#![expect(clippy::print_stderr, reason = "this is a command")]

mod process;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use harness::Isolation;

/// Repository chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the pinned agents and tools under target/tools
    Tools,
    /// Run a command with only loopback, a throwaway home and dummy keys
    Isolated {
        /// When run as root, use a uid that has no account
        #[arg(long)]
        ordinary_user: bool,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    run(Task::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(task: Task) -> Result<ExitCode> {
    tools::install_all()?;
    match task {
        Task::Tools => {}
        Task::Isolated { ordinary_user, command } => {
            let isolation =
                if ordinary_user { Isolation::new().ordinary_user() } else { Isolation::new() };
            let code =
                isolation.run_command(&command)?.code().and_then(|code| u8::try_from(code).ok());
            return Ok(code.map_or(ExitCode::FAILURE, ExitCode::from));
        }
    }
    Ok(ExitCode::SUCCESS)
}
