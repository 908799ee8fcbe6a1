//! The archive of a prebuilt command, with its completions, manual pages and licences.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use semver::Version;
use sha2::{Digest, Sha256};

use super::CLI;
use crate::process::{at_root, cargo, read, run};
use crate::workspace::{Package, Workspace, packages_in};

/// Each shell, with the name under which it looks for its script.
const COMPLETIONS: [(&str, &str); 5] = [
    ("bash", "agentcore.bash"),
    ("elvish", "agentcore.elv"),
    ("fish", "agentcore.fish"),
    ("powershell", "_agentcore.ps1"),
    ("zsh", "_agentcore"),
];

/// Builds the command for this host, optimised, and archives it under `target/dist`.
pub(crate) fn build(workspace: &Workspace) -> Result<()> {
    let cli = workspace.published().find(|package| package.name == CLI).context("no command")?;
    let target = harness::workspace_root().join("target");
    run(cargo("build").args(["--release", "--locked", "-p", CLI, "--target-dir"]).arg(&target))?;
    let binary = target.join("release/agentcore");
    eprintln!("wrote {}", archive(&binary, &cli.version.parse()?, &target.join("dist"))?.display());
    Ok(())
}

/// Writes `agentcore-vVERSION-HOST.tar.gz` in `out`, and its checksum beside it.
pub(super) fn archive(binary: &Path, version: &Version, out: &Path) -> Result<PathBuf> {
    let host = read(at_root("rustc").args(["--print", "host-tuple"]))?;
    let stem = format!("agentcore-v{version}-{}", host.trim());
    let staging = tempfile::tempdir()?;
    let dir = staging.path().join(&stem);

    fs::create_dir_all(dir.join("completions"))?;
    fs::copy(binary, dir.join("agentcore"))?;
    for (shell, file) in COMPLETIONS {
        let script = read(Command::new(binary).args(["completions", shell]))?;
        fs::write(dir.join("completions").join(file), script)?;
    }
    run(Command::new(binary).args(["man", "--out"]).arg(dir.join("man1")))?;
    for file in ["CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(harness::workspace_root().join(file), dir.join(file))?;
    }
    fs::write(dir.join("NOTICES"), notices(host.trim())?)?;

    let name = format!("{stem}.tar.gz");
    let archive = out.join(&name);
    fs::create_dir_all(out)?;
    run(Command::new("tar").arg("-czf").arg(&archive).arg(stem).current_dir(staging.path()))?;
    let sum = hex::encode(Sha256::digest(fs::read(&archive)?));
    fs::write(archive.with_added_extension("sha256"), format!("{sum}  {name}\n"))?;
    Ok(archive)
}

/// The licences and notices of every crate in the command: each text once, under the crates that have it.
fn notices(host: &str) -> Result<String> {
    let tree = ["--locked", "-p", CLI, "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = read(cargo("tree").args(tree))?;
    let linked: BTreeSet<_> =
        tree.lines().map(|line| line.split(" (").next().unwrap_or(line)).collect();

    let mut texts = BTreeMap::<String, Vec<String>>::new();
    for package in packages_in(cargo("metadata").args(["--locked", "--filter-platform", host]))? {
        let title = format!("{} v{}", package.name, package.version);
        if linked.contains(title.as_str()) {
            for text in licence_texts(&package)? {
                texts.entry(text).or_default().push(title.clone());
            }
        }
    }
    let section =
        |(text, crates): (String, Vec<_>)| format!("=== {}\n\n{text}\n", crates.join(", "));
    Ok(texts.into_iter().map(section).collect())
}

fn licence_texts(package: &Package) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(package.dir())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if ["COPYING", "LICEN", "NOTICE"].iter().any(|start| name.starts_with(start))
            && entry.path().is_file()
        {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).into_owned());
        }
    }
    if texts.is_empty() {
        let licence = package.license.as_deref().unwrap_or("no stated licence");
        texts.push(format!("Published under {licence}, with no licence file.\n"));
    }
    Ok(texts)
}
