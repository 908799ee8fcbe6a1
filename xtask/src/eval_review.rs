//! `cargo xtask eval-review`.

use std::path::{self, Path};

use anyhow::Result;

use crate::process::{cargo, run};

/// Scores this checkout's `agentcore review` on `cases`, with the caller's own agent and key.
pub(crate) fn score(cases: &Path, flags: &[String]) -> Result<()> {
    // A new directory each time, or the answers to earlier prompts would be reused.
    let seconds = std::time::UNIX_EPOCH.elapsed()?.as_secs();
    let out = harness::workspace_root().join(format!("target/eval-review/{seconds}"));
    eprintln!("the reviews go in {}", out.display());
    let mut command = cargo("run");
    command
        .current_dir(".")
        .arg("--manifest-path")
        .arg(harness::workspace_root().join("Cargo.toml"));
    command.args(["--quiet", "--package=agentcore-cli", "--bin=agentcore", "--", "review", "eval"]);
    run(command.arg(path::absolute(cases)?).arg("--out").arg(out).args(flags))
}
