//! Rules about source files that the compiler cannot hold by itself.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::workspace::{Package, Workspace};

const MAY_BE_UNSAFE: [&str; 2] = ["agentcore-sandbox", "agentcore-procs"];

/// In two halves, or this file would break the rule.
const UNSAFE_LINT: &str = concat!("unsafe", "_code");

pub(super) fn violations(workspace: &Workspace) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for package in &workspace.packages {
        if !inherits_lints(&fs::read_to_string(&package.manifest_path)?)? {
            found.push(format!(
                "{} must set `lints.workspace = true`, which denies unsafe code",
                package.name
            ));
        }
        for file in workspace.files(package.dir(), "rs") {
            if !MAY_BE_UNSAFE.contains(&package.name.as_str())
                && lifts_lint(&fs::read_to_string(file)?, UNSAFE_LINT)
            {
                found.push(format!(
                    "{}: unsafe code belongs only in {MAY_BE_UNSAFE:?}",
                    file.display()
                ));
            }
            if is_forgotten_test(package, file) {
                found.push(format!(
                    "{}: no `mod` line names it, so its tests never run",
                    file.display()
                ));
            }
        }
    }
    Ok(found)
}

fn inherits_lints(manifest: &str) -> Result<bool> {
    let manifest: toml::Table = manifest.parse()?;
    Ok(manifest.get("lints").and_then(|lints| lints.get("workspace")?.as_bool()) == Some(true))
}

pub(super) fn lifts_lint(source: &str, lint: &str) -> bool {
    let is_stricter = |before: &str| before.ends_with("forbid(") || before.ends_with("deny(");
    source.match_indices(lint).any(|(at, _)| !is_stricter(&source[..at]))
}

/// Whether `file` holds tests, and is neither the root of a target nor declared by its parent module.
fn is_forgotten_test(package: &Package, file: &Path) -> bool {
    let roots = || package.targets.iter().map(|target| target.src_path.clone());
    let is_test = file.starts_with(package.dir().join("tests/it")) || file.ends_with("tests.rs");
    if !is_test || roots().any(|root| root == file) {
        return false;
    }
    let module =
        if file.ends_with("mod.rs") { file.with_file_name("") } else { file.with_extension("") };
    let (Some(dir), Some(name)) = (module.parent(), module.file_name()) else { return false };
    let mut parents: Vec<PathBuf> = roots().filter(|root| root.parent() == Some(dir)).collect();
    parents.extend([dir.join("mod.rs"), dir.with_extension("rs")]);
    let mut sources = parents.iter().filter_map(|parent| fs::read_to_string(parent).ok());
    !sources.any(|source| declares_module(&source, &name.to_string_lossy()))
}

fn declares_module(source: &str, name: &str) -> bool {
    let declaration = format!("mod {name};");
    let mut code = source.lines().filter_map(|line| line.split("//").next());
    code.any(|line| line.replace("r#", "").contains(&declaration))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Target;

    #[test]
    fn only_lifting_the_lint_counts() {
        assert!(lifts_lint("#[expect(\n    unused,\n    reason = \"\"\n)]", "unused"));
        assert!(!lifts_lint("#![forbid(unused)]", "unused"));
        assert!(inherits_lints("[lints]\nworkspace = true").unwrap());
        assert!(!inherits_lints("[lints.rust]\nunused = 'allow'").unwrap());
    }

    #[test]
    fn a_test_file_needs_its_mod_line() {
        let dir = tempfile::tempdir().unwrap();
        let tests = dir.path().join("tests/it");
        fs::create_dir_all(tests.join("group")).unwrap();
        fs::write(tests.join("main.rs"), "mod group;\nmod r#loop;\n// mod parked;\n").unwrap();
        fs::write(tests.join("group/mod.rs"), "pub(crate) mod inner;\n").unwrap();
        let root = Target {
            name: "it".into(),
            kind: vec![],
            src_path: tests.join("main.rs"),
            required_features: vec![],
        };
        let manifest_path = dir.path().join("Cargo.toml");
        let package = Package { manifest_path, targets: vec![root], ..Package::default() };

        let files =
            ["main.rs", "loop.rs", "parked.rs", "group/mod.rs", "group/inner.rs", "group/loop.rs"];
        let forgotten =
            files.into_iter().filter(|file| is_forgotten_test(&package, &tests.join(file)));
        assert_eq!(forgotten.collect::<Vec<_>>(), ["parked.rs", "group/loop.rs"]);
    }
}
