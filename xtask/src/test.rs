//! `cargo xtask test`.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};

use crate::process::{cargo, run};
use crate::workspace::Workspace;

pub(crate) fn run_all(workspace: &Workspace, arguments: &[String]) -> Result<()> {
    let mut command = cargo("test");
    // `--workspace` would override the caller's choice of package.
    if arguments
        .iter()
        .any(|argument| argument.starts_with("-p") || argument.starts_with("--package"))
    {
        command.arg("--all-features");
    } else {
        command.args(workspace.everything());
    }
    let log = tempfile::NamedTempFile::new()?;
    let tests = run(command
        .arg("--no-fail-fast")
        .args(arguments)
        .env(harness::SKIP_LOG_VARIABLE, log.path()));

    let log = fs::read_to_string(log.path())?;
    let skipped: BTreeSet<_> = log.lines().filter_map(|line| line.split_once('\t')).collect();
    if !skipped.is_empty() {
        eprintln!("\nThis host cannot run these tests, although they are counted as passed above:");
        skipped.iter().for_each(|(test, reason)| eprintln!("  {test}: {reason}"));
    }
    ensure!(skipped.is_empty() || !harness::in_ci(), "CI must run every test");
    tests
}
