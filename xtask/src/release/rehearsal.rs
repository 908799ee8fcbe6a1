//! The dry run: the release is made in a copy, and its products are used as a stranger would use them.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use harness::Isolation;
use semver::Version;

use super::{CLI, commit_as_nobody, dist, features, order, write_version};
use crate::process::{cargo, run};
use crate::workspace::{Package, Workspace};

/// The one dependency of the new project, and its program.
const NEWCOMER: (&str, &str) = (
    "agentcore-grants",
    r#"fn main() { println!("{:?}", agentcore_grants::Grants::new().tool("read")); }"#,
);

struct Rehearsal<'a> {
    version: &'a Version,
    packages: Vec<&'a Package>,
    /// Outside the checkout, so that no file of it is found by accident.
    scratch: &'a Path,
    /// Kept from run to run, for the compiled dependencies.
    target: PathBuf,
}

/// Does all that a release does short of uploading, and in the checkout writes only `target/rehearsal`.
pub(crate) fn rehearse(workspace: &Workspace, version: &Version) -> Result<()> {
    let started = Instant::now();
    let scratch = tempfile::Builder::new().prefix("agentcore-release-").tempdir()?;
    let rehearsal = Rehearsal {
        version,
        packages: order::of(workspace)?,
        scratch: scratch.path(),
        target: harness::workspace_root().join("target/rehearsal"),
    };
    eprintln!("packaging {} crates at {version}", rehearsal.packages.len());
    rehearsal.copy(workspace)?;
    rehearsal.package()?;
    rehearsal.unpack()?;

    let mut failed = Vec::new();
    let mut step = |label: &str, work: &dyn Fn() -> Result<()>| {
        eprintln!("checking {label}");
        if let Err(error) = work() {
            eprintln!("{error:#}");
            failed.push(label.to_owned());
        }
    };
    step("a new project on one crate", &|| rehearsal.new_project());
    step("the command built from the packages", &|| rehearsal.install_from_packages());
    step("the command installed from git", &|| rehearsal.install_from_git());
    for case in features::cases(&rehearsal.packages) {
        step(&case.label, &|| {
            run(rehearsal.cargo("check", "packages").arg("--keep-going").args(&case.flags))
        });
    }
    ensure!(failed.is_empty(), "the dry run failed:\n  {}", failed.join("\n  "));

    let names: Vec<_> = rehearsal.packages.iter().map(|package| package.name.as_str()).collect();
    eprintln!(
        "the dry run passed in {} s; the order of publishing is {}",
        started.elapsed().as_secs(),
        names.join(", ")
    );
    Ok(())
}

impl Rehearsal<'_> {
    /// A cargo subcommand in a directory of the scratch.
    fn cargo(&self, subcommand: &str, dir: &str) -> Command {
        let mut command = cargo(subcommand);
        command.arg("--quiet").current_dir(self.scratch.join(dir));
        command.env("CARGO_TARGET_DIR", &self.target);
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        command
    }

    /// Makes `repository`: the files as they are now, committed with the new version.
    fn copy(&self, workspace: &Workspace) -> Result<()> {
        let repository = self.scratch.join("repository");
        for file in workspace.all_files() {
            let copy = repository.join(file.strip_prefix(harness::workspace_root())?);
            fs::create_dir_all(copy.parent().unwrap_or(&repository))?;
            match fs::read_link(file) {
                Ok(target) => symlink(target, copy)?,
                Err(_) => drop(fs::copy(file, copy)?),
            }
        }
        write_version(&repository, self.version)?;
        commit_as_nobody(&repository)
    }

    /// Cargo would verify each package with its default features only. The later steps cover those and the rest.
    fn package(&self) -> Result<()> {
        let names = self.packages.iter().map(|package| format!("--package={}", package.name));
        let mut command = self.cargo("package", "repository");
        // A directory of its own, or cargo would reuse what an earlier run packaged at this version.
        command.env("CARGO_TARGET_DIR", self.scratch);
        run(command.args(["--locked", "--no-verify"]).args(names))
    }

    /// Makes `packages`: a workspace of the unpacked crates, which stand in for crates.io.
    fn unpack(&self) -> Result<()> {
        let dir = self.scratch.join("packages");
        fs::create_dir_all(dir.join("crates"))?;
        let mut patches = "[patch.crates-io]\n".to_owned();
        for Package { name, .. } in &self.packages {
            let stem = format!("{name}-{}", self.version);
            let archive = self.scratch.join(format!("package/{stem}.crate"));
            // `-m` dates the files now. With a package's fixed dates, cargo would trust what an earlier run compiled.
            run(Command::new("tar").arg("-xmzf").arg(archive).current_dir(dir.join("crates")))?;
            let unpacked = dir.join("crates").join(&stem);
            for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
                ensure!(unpacked.join(file).is_file(), "the package {name} lacks {file}");
            }
            writeln!(patches, "{name}.path = {}", toml::Value::from(&*unpacked.to_string_lossy()))?;
        }
        fs::write(self.scratch.join("patches.toml"), &patches)?;
        let manifest =
            format!("[workspace]\nmembers = [\"crates/*\"]\nresolver = \"3\"\n{patches}");
        fs::write(dir.join("Cargo.toml"), manifest)?;
        fs::copy(self.scratch.join("repository/Cargo.lock"), dir.join("Cargo.lock"))?;
        run(self.cargo("update", "packages").arg("--workspace"))
    }

    /// It has no lock file, so it gets the newest dependencies.
    fn new_project(&self) -> Result<()> {
        let (dependency, program) = NEWCOMER;
        run(self.cargo("new", ".").args(["--vcs=none", "newcomer"]))?;
        let dir = self.scratch.join("newcomer");
        let mut manifest = fs::read_to_string(dir.join("Cargo.toml"))?;
        writeln!(manifest, "{dependency} = \"={}\"", self.version)?;
        fs::write(dir.join("Cargo.toml"), manifest)?;
        fs::write(dir.join("src/main.rs"), program)?;
        run(self.cargo("run", "newcomer").arg("--config=../patches.toml"))
    }

    fn install_from_packages(&self) -> Result<()> {
        let path = format!("--path=packages/crates/{CLI}-{}", self.version);
        let binary = self.install("from-packages", &[&path])?;
        dist::archive(&binary, self.version, &self.scratch.join("dist")).map(drop)
    }

    fn install_from_git(&self) -> Result<()> {
        let url = format!("--git=file://{}", self.scratch.join("repository").display());
        self.install("from-git", &[&url, CLI]).map(drop)
    }

    /// Installs the command under `root`, and runs its demo.
    fn install(&self, root: &str, source: &[&str]) -> Result<PathBuf> {
        run(self.cargo("install", ".").args(["--debug", "--locked", "--root", root]).args(source))?;
        let binary = self.scratch.join(root).join("bin/agentcore");
        let status = Isolation::new().run_command(&[binary.clone().into(), "demo".into()])?;
        ensure!(status.success(), "`agentcore demo` failed ({status})");
        Ok(binary)
    }
}
