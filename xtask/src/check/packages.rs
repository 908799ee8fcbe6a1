//! What a published crate needs for its pages on crates.io and docs.rs.

use std::fs;

use anyhow::Result;

use super::sources::lifts_lint;
use crate::workspace::{Package, Workspace};

/// The most keywords, and the most categories, that crates.io accepts.
const MOST_LABELS: usize = 5;

pub(super) fn violations(workspace: &Workspace) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for package in workspace.published() {
        let readme = fs::read_to_string(package.dir().join("README.md")).unwrap_or_default();
        let mut lacks = lacks_in_metadata(package, &readme);
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            if !package.dir().join(licence).is_file() {
                lacks.push(format!("a link to ../../{licence}"));
            }
        }
        for library in package.targets.iter().filter(|target| target.kind == ["lib"]) {
            if !has_running_example(&fs::read_to_string(&library.src_path)?) {
                lacks.push("an example on its front page that runs as a test".to_owned());
            }
        }
        found.extend(lacks.iter().map(|lack| format!("{} needs {lack}", package.name)));

        for file in workspace.files(&package.dir().join("src"), "rs") {
            let fault = fault_in_source(&fs::read_to_string(file)?);
            found.extend(fault.map(|fault| format!("{}: {fault}", file.display())));
        }
    }
    Ok(found)
}

fn lacks_in_metadata(package: &Package, readme: &str) -> Vec<String> {
    let counted = |labels: &[String]| (1..=MOST_LABELS).contains(&labels.len());
    let rules = [
        (package.description.is_some(), "a description"),
        (counted(&package.keywords), "one to five keywords"),
        (counted(&package.categories), "one to five categories"),
        (
            package.metadata["docs"]["rs"]["all-features"] == true,
            "`all-features = true` under [package.metadata.docs.rs]",
        ),
        (!readme.is_empty(), "a README.md"),
    ];
    let unmet = rules.into_iter().filter(|(met, _)| !met).map(|(_, lack)| lack.to_owned());
    let features = package.features.keys().filter(|feature| *feature != "default");
    let unnamed = features.filter(|feature| !readme.contains(&format!("`{feature}`")));
    unmet
        .chain(unnamed.map(|feature| format!("the feature `{feature}` in its README.md")))
        .collect()
}

/// Whether the crate's own documentation has a block that rustdoc runs.
fn has_running_example(source: &str) -> bool {
    let fences = source.lines().filter_map(|line| line.strip_prefix("//! ```"));
    fences.step_by(2).any(|attributes| matches!(attributes.trim(), "" | "rust"))
}

fn fault_in_source(source: &str) -> Option<&'static str> {
    if lifts_lint(source, "missing_docs") {
        return Some("every public item is documented, so `missing_docs` stays on");
    }
    source.contains("harness::").then_some(
        "this file is packaged and the harness is not. Plain `proptest!` is seeded too, \
         and `include_str!` reads a fixture through a link",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_gap_in_the_metadata_is_named() {
        assert_eq!(lacks_in_metadata(&Package::default(), "").len(), 5);
        let package = Package {
            description: Some("Does it".into()),
            keywords: vec!["word".into(); 6],
            categories: vec!["config".into()],
            metadata: json!({"docs": {"rs": {"all-features": true}}}),
            features: ["default", "jj", "net"].map(|name| (name.into(), vec![])).into(),
            ..Package::default()
        };
        assert_eq!(
            lacks_in_metadata(&package, "`jj` needs no network"),
            ["one to five keywords", "the feature `net` in its README.md"]
        );
    }

    #[test]
    fn an_example_must_run() {
        let block = |attributes| format!("//! ```{attributes}\n//! go();\n//! ```\n");
        assert!(!has_running_example(&(block("no_run") + &block("text"))));
        assert!(has_running_example(&(block("no_run") + &block(""))));
        assert!(!has_running_example("/// ```\n/// go();\n/// ```"));
    }

    #[test]
    fn packaged_sources_keep_the_lint_and_avoid_the_harness() {
        assert!(fault_in_source("#[expect(missing_docs)]").is_some());
        assert!(fault_in_source("harness::fixture(\"a\")").is_some());
        assert!(fault_in_source("#![deny(missing_docs)]").is_none());
    }
}
