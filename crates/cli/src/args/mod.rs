//! The flags that several commands share, as plain values, and the working objects made from them.

mod agent;
mod grants;
mod session;
mod work;

use clap::Parser;

pub(crate) use agent::AgentArgs;
pub(crate) use grants::{GrantArgs, PlaceArgs};
pub(crate) use session::SessionArgs;

use crate::commands::Command;

const FIRST_STEPS: &str = "\
First steps:
  agentcore demo                                     See a session; no key is needed
  agentcore doctor                                   See which agents and keys are found
  agentcore run --max-cost 2 \"fix the failing test\"  Run one in the current directory";

/// Runs any coding agent unattended, holds it to its grants with the kernel, and reports what it did and cost.
#[derive(Debug, Parser)]
#[command(name = "agentcore", version, max_term_width = 120, after_help = FIRST_STEPS)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definitions_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
