use agentcore_acp::Setup;
use agentcore_model::scripted::Reply;
use agentcore_types::Event;
use serde_json::json;

use crate::stage::*;

#[tokio::test]
async fn project_instructions_are_read_from_the_root_down_unless_turned_off() {
    let stage = Stage::new([Reply::text("ok").forever()]);
    stage.write("../AGENTS.md", "above the repository");
    stage.write(".git/HEAD", "");
    stage.write("AGENTS.md", "\u{feff}root\r\nrules");
    stage.write("CLAUDE.md", "shadowed");
    stage.write("sub/claude.md", "sub rules");
    stage.write(".agents/skills/tidy/SKILL.md", "---\ndescription: Tidying up\n---\nbody");
    for enabled in [true, false] {
        let settings =
            json!({ "project_instructions": enabled, "append_system_prompt": "appended" });
        let mut chat = stage.connect(settings).await;
        chat.id = chat.client.new_session(&Setup::new(stage.path("sub"))).await.unwrap().id;
        chat.ask("go").await;
        let request = stage.model.requests().pop().unwrap();
        let system = request.system_text();
        let places =
            ["\n\nroot\nrules", "sub rules", "- tidy: Tidying up"].map(|text| system.find(text));
        assert!(
            places.is_sorted() && places.iter().all(|place| place.is_some() == enabled),
            "{system}"
        );
        assert!(system.contains("You run unattended") && system.contains("appended"));
        assert!(!system.contains("above the repository") && !system.contains("shadowed"));
        assert_eq!(request.offers("skill"), enabled);
    }
}

#[tokio::test]
async fn what_a_project_links_from_outside_or_gets_wrong_is_a_notice() {
    let stage = Stage::new([Reply::text("ok")]);
    stage.write("../private", "private words");
    stage.write(".claude/skills/broken/SKILL.md", "---\nname: broken");
    stage.write(".claude/skills/linked/other", "");
    for link in ["AGENTS.md", ".claude/skills/linked/SKILL.md"] {
        std::os::unix::fs::symlink(stage.path("../private"), stage.path(link)).unwrap();
    }
    let outcome = stage.open(json!({})).await.ask("go").await;
    let request = stage.model.requests().pop().unwrap();
    assert!(!request.contains("private words") && !request.offers("skill"));
    assert_eq!(
        outcome.events.iter().filter(|event| matches!(event, Event::Notice { .. })).count(),
        3
    );
}

#[tokio::test]
async fn given_skills_are_fetched_on_demand_or_inlined_when_there_are_no_tools() {
    let stage = Stage::new(calling([("skill", json!({ "name": "release" }))]));
    stage.write(
        "../skills/release/SKILL.md",
        "---\ndescription: Cutting a release\n---\nTag it first.",
    );
    let dirs = json!([stage.path("../skills")]);
    assert_results(
        &stage.results(json!({ "skill_dirs": dirs })).await,
        &[(false, "Tag it first.")],
    );
    assert!(!stage.model.requests()[0].contains("Tag it first."));

    stage.model.push([Reply::text("ok")]);
    stage.results(json!({ "skill_dirs": dirs, "tools": [] })).await;
    let request = stage.model.requests().pop().unwrap();
    assert!(request.system_text().contains("Tag it first.") && request.tool_names().is_empty());
}
