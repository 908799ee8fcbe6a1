//! The tables in docs/agents.md, generated from the descriptors and the conformance cases.

use std::fmt::Write;
use std::path::Path;

use agentcore_agent::backend::{Descriptor, Feature};
use agentcore_agent::backends;
use agentcore_testkit::conformance;
use agentcore_types::Tool;

const START: &str = "<!-- The tables are generated. -->\n";
const END: &str = "<!-- End of the generated tables. -->";
const REGENERATE: &str = "UPDATE_DOCS=1 cargo test -p agentcore-testkit matrix";

/// The cases that an agent passes by refusing, if it lacks the feature.
const OPTIONAL: [(&str, Feature); 4] = [
    ("gives_an_answer_that_fits_a_schema", Feature::Schema),
    ("can_be_steered", Feature::Steer),
    ("asks_the_caller_for_approval", Feature::Approvals),
    ("asks_before_edits_and_mcp_calls", Feature::Approvals),
];

fn code<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn tables(agents: &[Descriptor]) -> String {
    let row = |label: &str, cell: &dyn Fn(&Descriptor) -> String| {
        format!("| {label} | {} |\n", agents.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let head = |label: &str| {
        format!(
            "\n{}|---|{}\n",
            row(label, &|agent| code([agent.name])),
            "---|".repeat(agents.len())
        )
    };

    let mut text =
        String::from("\n| Agent | Install | Tested versions | Wire APIs |\n|---|---|---|---|\n");
    for Descriptor { name, install, tested_versions, wire_apis, .. } in agents {
        let apis = code(wire_apis.iter().map(|api| api.as_str()));
        writeln!(text, "| `{name}` | `{install}` | `{tested_versions}` | {apis} |").unwrap();
    }

    text += &head("Conformance case");
    for case in conformance::CASES {
        let feature = OPTIONAL.iter().find(|(name, _)| name == case).map(|(_, feature)| *feature);
        text += &row(&case.replace('_', " "), &|agent| {
            if feature.is_none_or(|feature| agent.has(feature)) { "yes" } else { "refused" }.into()
        });
    }

    text += &head("Tool");
    for tool in [Tool::Read, Tool::Search, Tool::Edit, Tool::Shell, Tool::Web] {
        text += &row(&code([tool.as_str()]), &|agent| match agent.tools.of(tool) {
            [] => "refused".into(),
            names => code(names.iter().copied()),
        });
    }
    text += &row("by its own name only", &|agent| code(agent.tools.other.iter().copied()));
    text += &row("always offered, inert", &|agent| code(agent.tools.inert.iter().copied()));

    text += "\n| Agent | Hidden unless the project is trusted |\n|---|---|\n";
    for agent in agents.iter().filter(|agent| !agent.project_code.is_empty()) {
        writeln!(text, "| `{}` | {} |", agent.name, code(agent.project_code.iter().copied()))
            .unwrap();
    }
    text + "\n"
}

#[test]
fn the_support_matrix_is_up_to_date() {
    assert!(OPTIONAL.iter().all(|(case, _)| conformance::CASES.contains(case)));
    let agents: Vec<_> = backends::all().iter().map(|backend| *backend.descriptor()).collect();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/agents.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(START).unwrap();
    let (_, after) = rest.split_once(END).unwrap();
    let fresh = format!("{before}{START}{}{END}{after}", tables(&agents));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, fresh).unwrap();
    }
    assert!(page == fresh, "docs/agents.md is stale; run `{REGENERATE}`");
}
