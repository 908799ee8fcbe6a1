//! `cargo xtask soak`.

use anyhow::Result;

use crate::process::{cargo, run};

/// Builds and runs the program in `xtask/soak`, which isolates itself.
pub(crate) fn run_with(flags: &[String]) -> Result<()> {
    run(cargo("run").args(["--package=soak", "--"]).args(flags))
}
