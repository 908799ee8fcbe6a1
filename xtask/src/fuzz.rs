//! `cargo xtask fuzz`: libFuzzer on stable Rust.

use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{at_root, read};
use crate::workspace::Workspace;

/// Tells xtask that cargo has started it in the place of rustc.
const WRAPPING: &str = "XTASK_WRAPS_RUSTC";

/// The crates whose branches guide the fuzzer.
const INSTRUMENTED: [&str; 10] =
    ["acp", "agent", "gateway", "grants", "loop", "mcp", "model", "review", "types", "worker"];

const COVERAGE: [&str; 5] = [
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
];

/// Fuzzes each target whose name begins with `prefix`, and goes on after a find.
pub(crate) fn run_all(workspace: &Workspace, prefix: &str, seconds: NonZeroUsize) -> Result<()> {
    let mut targets = Vec::new();
    for dir in fs::read_dir(harness::fixture("fuzz"))? {
        targets.push(dir?.file_name().to_string_lossy().into_owned());
    }
    targets.sort();
    let chosen: Vec<_> = targets.iter().filter(|name| name.starts_with(prefix)).collect();
    ensure!(!chosen.is_empty(), "there is no such target; there are {}", targets.join(", "));

    let program = build(workspace)?;
    let mut finds = 0;
    for target in chosen {
        finds += usize::from(!fuzz(&program, target, seconds)?);
    }
    ensure!(finds == 0, "{finds} targets failed: mend each, and copy its input to fixtures/fuzz");
    Ok(())
}

/// Builds the program as the tests are built, so that it shares their dependencies. Cargo keeps apart what a
/// wrapper makes of our own crates.
fn build(workspace: &Workspace) -> Result<PathBuf> {
    let messages = read(
        workspace
            .cargo("test")
            .args(["--bin=fuzz", "--no-run", "--message-format=json-render-diagnostics"])
            .env("RUSTC_WORKSPACE_WRAPPER", env::current_exe()?)
            .env(WRAPPING, "1"),
    )?;
    let executable =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().rev().find_map(executable).context("cargo named no program")
}

/// Becomes rustc, if cargo has started us as its wrapper.
pub(crate) fn wrap_rustc_if_asked() -> Result<()> {
    let mut arguments = env::args_os().skip(1);
    let Some(rustc) = env::var_os(WRAPPING).and_then(|_| arguments.next()) else { return Ok(()) };
    let name = env::var("CARGO_CRATE_NAME").unwrap_or_default();
    let is_instrumented =
        name.strip_prefix("agentcore_").is_some_and(|name| INSTRUMENTED.contains(&name));
    let flags = if is_instrumented { &COVERAGE[..] } else { &[] };
    Err(Command::new(rustc).args(arguments).args(flags).arg("--cfg=fuzzing").exec().into())
}

/// Whether the target held.
fn fuzz(program: &Path, target: &str, seconds: NonZeroUsize) -> Result<bool> {
    let dir = harness::workspace_root().join("target/fuzz").join(target);
    fs::create_dir_all(dir.join("corpus"))?;
    // A parser that is led astray must find nothing to write to, and nobody to talk to.
    let output = at_root(harness::tools::program("bwrap"))
        .args(["--unshare-all", "--die-with-parent", "--ro-bind", "/", "/"])
        .args(["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/dev/shm", "--bind"])
        .args([&dir, &dir, program, &dir.join("corpus"), &harness::fixture("fuzz").join(target)])
        .args([
            format!("-max_total_time={seconds}"),
            format!("-artifact_prefix={}/", dir.display()),
        ])
        .args(["-max_len=16384", "-timeout=20", "-print_final_stats=1"])
        .env_clear()
        .envs([("FUZZ_TARGET", target), ("TMPDIR", "/dev/shm"), ("RUST_BACKTRACE", "1")])
        .output()
        .context("cannot start bwrap")?;

    let log = String::from_utf8_lossy(&output.stderr);
    let last_after = |label| log.rsplit_once(label)?.1.split_whitespace().next();
    let [runs, edges] =
        ["number_of_executed_units:", " cov:"].map(|label| last_after(label).unwrap_or("?"));
    eprintln!("{target:<18}{runs:>9} runs{edges:>7} edges");
    if !output.status.success() {
        fs::write(dir.join("log"), &*log)?;
        let cause =
            log.lines().skip_while(|line| !line.contains("panicked") && !line.contains("ERROR"));
        cause.take(2).for_each(|line| eprintln!("  {line:.300}"));
        eprintln!("  its input and its log are in {}", dir.display());
    }
    Ok(output.status.success())
}
