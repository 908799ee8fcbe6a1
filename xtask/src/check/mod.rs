//! `cargo xtask check`.

mod layers;
mod packages;
mod sources;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use harness::tools;

use crate::process::{at_root, cargo, run};
use crate::workspace::Workspace;

/// The checks, quickest first.
#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Step {
    /// rustfmt
    Format,
    /// Which crate may depend on which
    Layers,
    /// Where unsafe code is allowed, and that no test file is forgotten
    Sources,
    /// The metadata, README and front page of each published crate
    Packages,
    /// actionlint, on the GitHub Actions workflows
    Workflows,
    /// The types and lints of the TypeScript in fixtures/peers
    Peers,
    /// The licences and sources of dependencies
    Deny,
    /// Clippy for macOS, on the crates that have code for it
    Macos,
    /// rustfmt and Clippy, on the Dagger pipeline
    Dagger,
    /// Clippy on every target and feature
    Clippy,
    /// Rustdoc
    Docs,
}

/// Runs the given steps, or all, and goes on after a failure so that one run shows everything.
pub(crate) fn run_all(workspace: &Workspace, steps: &[Step]) -> Result<()> {
    let mut failed = Vec::new();
    for step in if steps.is_empty() { Step::value_variants() } else { steps } {
        let name = format!("{step:?}").to_lowercase();
        eprintln!("checking {name}");
        if let Err(error) = step.run(workspace) {
            eprintln!("{error:#}");
            failed.push(name);
        }
    }
    ensure!(
        failed.is_empty(),
        "checks failed; repeat them with `cargo xtask check {}`",
        failed.join(" ")
    );
    Ok(())
}

impl Step {
    fn run(self, workspace: &Workspace) -> Result<()> {
        match self {
            Self::Format => {
                let packages =
                    workspace.packages.iter().map(|package| format!("--package={}", package.name));
                run(cargo("fmt").arg("--check").args(packages))
            }
            Self::Layers => none_of(&layers::violations(workspace)),
            Self::Sources => none_of(&sources::violations(workspace)?),
            Self::Packages => none_of(&packages::violations(workspace)?),
            Self::Workflows => run(at_root(tools::program("actionlint"))
                .arg("-shellcheck")
                .arg(tools::program("shellcheck"))),
            Self::Peers => check_peers(workspace),
            // Advisories are left out: they need a download, and change without any commit of ours.
            Self::Deny => run(at_root(tools::program("cargo-deny"))
                .args(workspace.everything())
                .args(["check", "bans", "licenses", "sources"])),
            Self::Macos => check_macos(),
            Self::Dagger => check_dagger(),
            Self::Clippy => run(workspace.cargo("clippy").args([
                "--all-targets",
                "--keep-going",
                "--",
                "-Dwarnings",
            ])),
            Self::Docs => run(workspace
                .cargo("doc")
                .args(["--lib", "--no-deps", "--keep-going"])
                .env("RUSTDOCFLAGS", "-Dwarnings")),
        }
    }
}

fn none_of(violations: &[String]) -> Result<()> {
    ensure!(violations.is_empty(), "{}", violations.join("\n"));
    Ok(())
}

/// The other crates have dependencies with C in them, which takes Apple's SDK.
fn check_macos() -> Result<()> {
    if cfg!(target_os = "macos") {
        return Ok(());
    }
    let bin = tools::dir("macos").join("bin");
    run(at_root(bin.join("cargo-clippy"))
        .args(["clippy", "--target=aarch64-apple-darwin"])
        .args(
            ["types", "grants", "procs", "sandbox"]
                .map(|name| format!("--package=agentcore-{name}")),
        )
        .args(["--", "-Dwarnings"])
        .env("RUSTC", bin.join("rustc"))
        .env("CARGO", bin.join("cargo"))
        .env_remove("LD_LIBRARY_PATH"))
}

/// It is a workspace of its own. In our target directory it reuses the dependencies that happen to be the same.
fn check_dagger() -> Result<()> {
    let manifest = "--manifest-path=dagger/Cargo.toml";
    let format = run(cargo("fmt").args([manifest, "--check"]));
    run(cargo("clippy").args([manifest, "--locked", "--target-dir=target", "--", "-Dwarnings"]))
        .and(format)
}

fn check_peers(workspace: &Workspace) -> Result<()> {
    let dir = harness::fixture("peers");
    let scripts = workspace.files(&dir, "ts");
    if scripts.is_empty() {
        return Ok(());
    }
    let tool = |name| {
        let mut command = at_root(tools::program(name));
        command.current_dir(&dir).env("PATH", tools::path());
        command
    };
    let types = run(&mut tool("tsc"));
    run(tool("oxlint").arg("--deny-warnings").args(scripts)).and(types)
}
