use std::fs;

use agentcore_loop::{BuildError, Skill, SkillContent, SkillFile};

use crate::fake::*;
use crate::interceptors::Trace;

#[tokio::test]
async fn skills_load_once_and_follow_the_agents_own_parts() {
    let (log, model) = (Log::default(), Fake::new([say(""), say("")]));
    let loader_log = log.clone();
    let review = Skill::loaded_by("re\"view", async move {
        loader_log.push("load".to_owned());
        Ok(SkillContent::new("Cite evidence.")
            .tool(hanging("diff"))
            .interceptor(Trace("skill", loader_log, "")))
    });
    let builder = model.agent().system_prompt("Base.").skill(review.with_version("1"));
    let builder = builder.skill(Skill::new("silent", SkillContent::new(" "))).tool(hanging("own"));
    let agent = builder.interceptor(Trace("own", log.clone(), "")).build().await.unwrap();
    for _ in 0..2 {
        agent.prompt("hi").await.answer().unwrap();
    }
    let request = &model.requests()[1];
    assert_eq!(
        &*request.system,
        "Base.\n\n<skill name=\"re&quot;view\" version=\"1\">\nCite evidence.\n</skill>"
    );
    assert_eq!(request.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["own", "diff"]);
    assert_eq!(log.all()[..3], ["load", "own:transform", "skill:transform"]);
    assert_eq!(log.all().iter().filter(|entry| *entry == "load").count(), 1);
}

#[tokio::test]
async fn bad_skills_fail_the_build() {
    let skill = |name| Skill::new(name, SkillContent::new(""));
    let build = async |a, b| Fake::new([]).agent().skill(a).skill(b).build().await.unwrap_err();
    assert!(matches!(build(skill("a"), skill("")).await, BuildError::UnnamedSkill));
    assert!(matches!(build(skill("a"), skill("a")).await, BuildError::DuplicateSkill(_)));
    let error = build(skill("a"), Skill::loaded_by("b", async { Err("offline".into()) })).await;
    assert_eq!(error.to_string(), "the skill \"b\" did not load: offline");
}

#[test]
fn a_skill_file_reads_the_same_however_it_was_saved() {
    let forms = [
        ("SKILL.md", "---\nname: pdf\ndescription: Use when: filling forms\n---\nOne\nTwo\n"),
        (
            "skill.md",
            "\u{feff}\r\n---\r\nName: 'pdf'\r\nDescription: \"Use when: filling forms\"\r\n--- \r\n\r\nOne\r\nTwo",
        ),
        (
            "SKILL.md",
            "---\nmetadata:\n  name: other\ndescription: >-\n  Use when:\n  filling forms\nlicense: MIT\n---\nOne\nTwo",
        ),
    ];
    for (file, text) in forms {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("pdf");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join(file), text).unwrap();
        let skill = SkillFile::read(&folder).unwrap();
        assert_eq!(
            [skill.name, skill.description, skill.instructions],
            ["pdf", "Use when: filling forms", "One\nTwo"]
        );

        fs::write(folder.join(file), "---\nname: pdf\n").unwrap();
        assert!(SkillFile::read(&folder).unwrap_err().to_string().contains("no closing"));
        fs::write(folder.join(file), "x".repeat((1 << 20) + 1)).unwrap();
        assert!(SkillFile::read(&folder).unwrap_err().to_string().contains("larger than 1 MiB"));
    }
}

#[tokio::test]
async fn a_catalog_lists_skills_and_gives_their_instructions_on_request() {
    let root = tempfile::tempdir().unwrap();
    for name in ["b", "a"] {
        let folder = root.path().join("skills").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(
            folder.join("SKILL.md"),
            format!("---\ndescription: For {name}\n---\nBody {name}"),
        )
        .unwrap();
    }
    let files =
        SkillFile::folders(root.path()).unwrap().into_iter().map(|f| SkillFile::read(f).unwrap());
    let model = Fake::new([
        calls(&[("1", "skill", r#"{"name":"b"}"#), ("2", "skill", r#"{"name":"c"}"#)]),
        say(""),
    ]);
    let result =
        model.agent().skill(Skill::catalog(files)).build().await.unwrap().prompt("hi").await;
    let system = &model.requests()[0].system;
    assert!(system.contains("- a: For a\n- b: For b") && !system.contains("Body"));
    assert_results(&result.added, &[(false, "Body b"), (true, "no skill")]);
}
