//! `cargo xtask bench`.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use anyhow::{Result, bail};

use crate::process::{cargo, run};
use crate::workspace::Workspace;

/// Builds the `[[bench]]` targets of this name, or all, and runs them one after another.
pub(crate) fn run_all(
    workspace: &Workspace,
    name: Option<&str>,
    json: bool,
    scale: NonZeroUsize,
) -> Result<()> {
    let mut names = BTreeSet::new();
    let mut selection = BTreeSet::new();
    for package in &workspace.packages {
        for target in package.targets.iter().filter(|target| target.kind == ["bench"]) {
            names.insert(target.name.as_str());
            if name.is_none_or(|name| name == target.name) {
                selection.extend([
                    format!("--package={}", package.name),
                    format!("--bench={}", target.name),
                ]);
                let features = target.required_features.iter();
                selection.extend(
                    features.map(|feature| format!("--features={}/{feature}", package.name)),
                );
            }
        }
    }
    if selection.is_empty() {
        bail!("there is no such benchmark; the workspace has {names:?}");
    }
    run(cargo("bench")
        .args(selection)
        .args(["--no-fail-fast", "--", "--scale", &scale.to_string()])
        .args(json.then_some("--json")))
}
