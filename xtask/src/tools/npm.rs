//! Tools from npm, each with a lock file that fixes its indirect dependencies too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Pins;
use crate::process::run;

pub(super) fn lock_path(name: &str) -> PathBuf {
    harness::workspace_root().join(format!("xtask/tools/locks/{name}.json"))
}

/// Writes the tool's lock file anew, unless it already holds exactly these pins.
pub(super) fn update_lock(name: &str, pins: &Pins) -> Result<()> {
    let path = lock_path(name);
    if path.exists() && read_json(&path)?["packages"][""]["dependencies"] == json!(pins) {
        return Ok(());
    }
    ensure!(
        !harness::in_ci(),
        "{} is out of date: run `cargo xtask tools` and commit it",
        path.display()
    );

    let dir = tempfile::tempdir()?;
    run(npm(name, pins, dir.path())?.args(["install", "--package-lock-only"]))?;
    let mut lock = read_json(&dir.path().join("package-lock.json"))?;
    // Without addresses the lock works with any mirror; the integrity hashes stay.
    let packages =
        lock["packages"].as_object_mut().context("npm wrote a lock file without packages")?;
    for package in packages.values_mut().filter_map(Value::as_object_mut) {
        package.retain(|field, _| field != "resolved");
    }
    Ok(fs::write(path, format!("{lock:#}\n"))?)
}

pub(super) fn install(name: &str, pins: &Pins, dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)?;
    fs::copy(lock_path(name), dir.join("package-lock.json"))?;
    run(npm(name, pins, dir)?.arg("ci"))
}

/// Makes `dir` a package that depends on `pins`, and returns the pinned npm, to be run there.
fn npm(name: &str, pins: &Pins, dir: &Path) -> Result<Command> {
    fs::write(
        dir.join("package.json"),
        json!({ "name": name, "private": true, "dependencies": pins }).to_string(),
    )?;
    let mut command = Command::new(harness::tools::program("npm"));
    command.args(["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]);
    command.current_dir(dir).env("PATH", harness::tools::path()).stdout(io::stderr());
    Ok(command)
}

fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_slice(&fs::read(path)?).with_context(|| path.display().to_string())
}
