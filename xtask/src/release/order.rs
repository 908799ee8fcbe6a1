//! The order in which crates are published.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::workspace::{Package, Workspace};

/// The published crates, each after all that the registry must have before it accepts that one.
pub(super) fn of(workspace: &Workspace) -> Result<Vec<&Package>> {
    let packages: BTreeMap<_, _> =
        workspace.published().map(|package| (package.name.as_str(), package)).collect();
    let graph = packages.iter().map(|(name, package)| (*name, needs(package))).collect();
    Ok(sort(graph)?.into_iter().map(|name| packages[name]).collect())
}

/// Cargo drops a dev-dependency from a package only if it has no version.
fn needs(package: &Package) -> Vec<&str> {
    let ours = package.dependencies.iter().filter(|edge| edge.path.is_some());
    let kept = ours.filter(|edge| edge.kind.as_deref() != Some("dev") || edge.req != "*");
    kept.map(|edge| edge.name.as_str()).collect()
}

fn sort<'a>(mut waiting: BTreeMap<&'a str, Vec<&str>>) -> Result<Vec<&'a str>> {
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |_: &&str, needs: &mut Vec<&str>| needs.iter().all(|it| order.contains(it));
        let ready: Vec<_> = waiting.extract_if(.., is_ready).map(|(name, _)| name).collect();
        ensure!(
            !ready.is_empty(),
            "these crates wait for each other, or for one that is not published: {:?}. \
             A dev-dependency with a path and no version breaks such a cycle",
            waiting.keys()
        );
        order.extend(ready);
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Dependency;

    #[test]
    fn a_crate_follows_what_it_needs() {
        let graph = [("a", vec!["c", "b"]), ("b", vec!["c"]), ("c", vec![]), ("d", vec![])];
        assert_eq!(sort(graph.into()).unwrap(), ["c", "d", "b", "a"]);
    }

    #[test]
    fn a_cycle_and_an_unpublished_dependency_are_named() {
        let graph = [("a", vec!["b"]), ("b", vec!["a"]), ("c", vec![]), ("d", vec!["harness"])];
        let refusal = sort(graph.into()).unwrap_err().to_string();
        assert!(refusal.contains(r#"["a", "b", "d"]"#), "{refusal}");
    }

    #[test]
    fn a_dev_dependency_counts_only_with_a_version() {
        let edge = |name: &str, kind: Option<&str>, req: &str| Dependency {
            name: name.into(),
            req: req.into(),
            kind: kind.map(Into::into),
            optional: false,
            path: (name != "theirs").then(|| name.into()),
        };
        let dependencies = vec![
            edge("normal", None, "^1"),
            edge("theirs", None, "^1"),
            edge("kept", Some("dev"), "^1"),
            edge("dropped", Some("dev"), "*"),
        ];
        assert_eq!(needs(&Package { dependencies, ..Package::default() }), ["normal", "kept"]);
    }
}
