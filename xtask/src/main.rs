//! Repository chores, run as `cargo xtask`. See `docs/development.md`.

#![expect(clippy::print_stderr, reason = "this is a command")]

mod bench;
mod check;
mod eval_review;
mod fuzz;
mod prices;
mod process;
mod release;
mod soak;
mod test;
mod tools;
mod workspace;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use harness::Isolation;

use crate::workspace::Workspace;

/// Repository chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the pinned agents and tools under target/tools
    Tools,
    /// Run every test, and list those that this host cannot run
    Test {
        /// Passed to `cargo test`, such as a name to filter by or `-p PACKAGE`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Run the formatter, the linters and the repository's own rules
    Check {
        /// Run only these
        steps: Vec<check::Step>,
    },
    /// Measure our code beside its peers
    Bench {
        /// Run only this benchmark
        name: Option<String>,
        /// Print one JSON object for each comparison
        #[arg(long)]
        json: bool,
        /// Multiply each workload's size
        #[arg(long, value_name = "N", default_value = "1")]
        scale: NonZeroUsize,
    },
    /// Run thousands of sessions under cancels, kills, cut streams and a full disk
    Soak {
        /// `--sessions N` (5000), `--at-once N` (100), `--seed N` (1)
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        flags: Vec<String>,
    },
    /// Fuzz our parsers
    Fuzz {
        /// Only the targets whose names begin so
        target: Option<String>,
        /// How long to fuzz each
        #[arg(long, value_name = "N", default_value = "30")]
        seconds: NonZeroUsize,
    },
    /// Score the review's precision and recall on a folder of changes, with your own agent and a live model
    EvalReview {
        /// Has a folder for each change, as docs/review.md describes
        dir: std::path::PathBuf,
        /// Passed to `agentcore review eval`, such as `--agent codex --max-cost 1`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        flags: Vec<String>,
    },
    /// Rewrite the snapshot of model prices from the pinned pi-ai package
    Prices,
    /// Set the version, date the changelog, commit, tag, and publish every crate
    Release {
        /// The new version of all crates
        version: semver::Version,
        /// Only package, build and try everything, in a copy
        #[arg(long)]
        dry_run: bool,
    },
    /// Build the command for this host, and archive it under target/dist with its completions and manual
    Dist,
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
    fuzz::wrap_rustc_if_asked().and_then(|()| run(Task::parse())).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(task: Task) -> Result<ExitCode> {
    if !matches!(task, Task::Dist) {
        tools::install_all()?;
    }
    match task {
        Task::Tools => {}
        Task::Test { arguments } => test::run_all(&Workspace::load()?, &arguments)?,
        Task::Check { steps } => check::run_all(&Workspace::load()?, &steps)?,
        Task::Bench { name, json, scale } => {
            bench::run_all(&Workspace::load()?, name.as_deref(), json, scale)?
        }
        Task::Soak { flags } => soak::run_with(&flags)?,
        Task::Fuzz { target, seconds } => {
            fuzz::run_all(&Workspace::load()?, &target.unwrap_or_default(), seconds)?
        }
        Task::EvalReview { dir, flags } => eval_review::score(&dir, &flags)?,
        Task::Prices => prices::refresh()?,
        Task::Release { version, dry_run: true } => {
            release::rehearse(&Workspace::load()?, &version)?
        }
        Task::Release { version, dry_run: false } => {
            release::release(&Workspace::load()?, &version)?
        }
        Task::Dist => release::dist::build(&Workspace::load()?)?,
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
