//! Which crate may depend on which. Crates go by the names of their directories.

use std::path::Path;

use crate::workspace::Workspace;

/// What the runner may use. It knows nothing of version control, judges or our own loop.
const UNDER_AGENT: &[&str] =
    &["types", "grants", "procs", "ops", "mcp", "acp", "model", "sandbox", "gateway"];
const UNDER_TASK: &[&str] = &["agent", "workspace"];

/// The crates that `name` may use outside its tests, or `None` for a crate that has no place yet.
fn allowed(name: &str) -> Option<Vec<&'static str>> {
    Some(match name {
        "types" | "procs" | "harness" => vec![],
        "grants" | "workspace" | "jev" | "ops" | "mcp" | "acp" | "model" => vec!["types"],
        "sandbox" => vec!["grants", "procs"],
        "gateway" => vec!["types", "grants", "model"],
        "loop" => vec!["types", "model"],
        "agent" => UNDER_AGENT.to_vec(),
        "native" => vec!["types", "model", "loop", "mcp", "acp", "procs"],
        "review" => vec!["types", "agent", "workspace", "jev"],
        "task" => [UNDER_AGENT, UNDER_TASK].concat(),
        "worker" => [UNDER_AGENT, UNDER_TASK, &["task"]].concat(),
        "batch" => [UNDER_AGENT, UNDER_TASK, &["task", "review", "jev"]].concat(),
        "agentcore" => [allowed("batch")?, vec!["loop", "native", "worker", "batch"]].concat(),
        "cli" => vec!["agentcore"],
        "testkit" => [allowed("agentcore")?, vec!["agentcore"]].concat(),
        "fuzz" | "soak" => [allowed("testkit")?, vec!["testkit", "harness"]].concat(),
        "xtask" => vec!["harness"],
        _ => return None,
    })
}

fn must_be_optional(name: &str, dependency: &str) -> bool {
    name == "review" && dependency != "types"
}

pub(super) fn violations(workspace: &Workspace) -> Vec<String> {
    let mut found = Vec::new();
    for package in &workspace.packages {
        let edges = package.dependencies.iter().filter(|edge| edge.kind.as_deref() != Some("dev"));
        let ours: Vec<_> =
            edges.filter_map(|edge| Some((dir_name(edge.path.as_ref()?), edge.optional))).collect();
        found.extend(judge(dir_name(package.dir()), &ours));
    }
    found
}

/// Judges a crate's dependencies, each given with whether it is optional.
fn judge(name: &str, dependencies: &[(&str, bool)]) -> Vec<String> {
    let Some(allowed) = allowed(name) else {
        return vec![format!("{name} has no layer: give it one in {}", file!())];
    };
    let judge_one = |&(dependency, optional): &(&str, bool)| {
        if !allowed.contains(&dependency) {
            Some(format!("{name} may not depend on {dependency}, only on {allowed:?}"))
        } else if must_be_optional(name, dependency) && !optional {
            Some(format!("{name} may depend on {dependency} only behind a feature"))
        } else {
            None
        }
    };
    dependencies.iter().filter_map(judge_one).collect()
}

fn dir_name(dir: &Path) -> &str {
    dir.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::judge;

    #[test]
    fn arrows_outside_the_table_are_named() {
        assert!(judge("task", &[("gateway", false), ("workspace", false)]).is_empty());
        assert_eq!(
            judge("ops", &[("agent", true)]),
            [r#"ops may not depend on agent, only on ["types"]"#]
        );
        assert_eq!(judge("agentcore", &[("testkit", true)]).len(), 1);
        assert_eq!(
            judge("review", &[("agent", true), ("jev", false)]),
            ["review may depend on jev only behind a feature"]
        );
        assert!(judge("newcomer", &[])[0].starts_with("newcomer has no layer"));
    }
}
