//! The `agentcore` command: arguments, configuration files and rendering. The work is the library's.

mod args;
mod commands;
mod config;
mod failure;
mod input;
mod render;
mod signals;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    agentcore::helper::run_if_asked();
    args::Cli::parse().command.run().unwrap_or_else(failure::Failure::report)
}
