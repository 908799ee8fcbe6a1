//! `review`, through real agents on the scripted model.

use agentcore_testkit::{Action, Rig};
use harness::isolated;
use serde_json::{Value, json};

use crate::command::{Ran, agentcore, command, commit_project, git};
use crate::project::{bytes_of, fake};

const NEW_LINES: [&str; 3] = ["let sum = items[1..].sum();", "let last = 58;", "let fresh = true;"];

/// A project with uncommitted changes in three hunks of two files.
fn changed_project(rig: Rig) -> Rig {
    let middle = "// filler\n".repeat(20);
    rig.write("cart.rs", &format!("let sum = items.sum();\n{middle}let last = 0;\n"));
    commit_project(&rig);
    rig.write("cart.rs", &format!("{}\n{middle}{}\n", NEW_LINES[0], NEW_LINES[1]));
    rig.write("new.rs", &format!("{}\n", NEW_LINES[2]));
    rig
}

fn say(value: Value) -> Action {
    Action::say(&value.to_string())
}

/// The brief, and then two angles that each make a true claim and an invented one.
fn script_review(rig: &Rig) {
    let finding = |title: &str, file: &str, quote: &str| {
        json!({"category": "logic", "severity": "high", "file": file, "lines": [1, 1], "title": title,
               "body": "It is wrong.\u{1b}[2J\u{9b}\u{202e}", "evidence": [{"file": file, "quote": quote}]})
    };
    let claims = [
        finding("Skips the first item", "cart.rs", NEW_LINES[0]),
        finding("Leaks", "new.rs", "leak(key);"),
    ];
    let angle = say(json!({ "findings": claims }));
    rig.script([say(json!({"summary": "Changes the total.", "size": "s"})), angle.clone(), angle]);
}

fn json_of(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap()
}

fn reviews_through(agent: &str) {
    let rig = changed_project(Rig::new(agent));
    let before = bytes_of(&rig.project());
    script_review(&rig);
    let review = ["review", "--agent", agent, "--max-cost", "3"];
    let review = |flags: &[&str]| Ran::of(command(&rig, &review).args(flags));
    let report = json_of(&review(&["--format", "json", "--fail-on", "high"]).exits(1));

    assert_eq!(
        (&report["complete"], &report["files"]["reviewed"]),
        (&json!(true), &json!(["cart.rs", "new.rs"]))
    );
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{report}");
    assert_eq!(report["findings"][0]["title"], "Skips the first item");
    assert!(report["left_out"].to_string().contains("invented_evidence"), "{report}");
    assert!(report["cost_usd"].as_f64().unwrap() > 0.0);
    let requests = rig.model.requests();
    assert_eq!(requests.len(), 3);
    assert!(requests.iter().all(|request| NEW_LINES.iter().all(|line| request.contains(line))));
    assert_eq!(bytes_of(&rig.project()), before);

    for format in ["text", "markdown", "json", "sarif", "github"] {
        let shown = review(&["--format", format]).exits(0).stdout;
        assert!(
            shown.contains("Skips the first item")
                && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{shown}"
        );
    }
    assert_eq!(rig.model.request_count(), 3, "a finished review is not paid for again");
}

#[test]
fn claude_code_reviews_a_change() {
    isolated(|| reviews_through("claude"));
}

#[test]
fn codex_reviews_a_change() {
    isolated(|| reviews_through("codex"));
}

#[test]
fn the_native_agent_reviews_a_change() {
    isolated(|| reviews_through("native"));
}

#[test]
fn a_review_is_triaged_and_then_verified() {
    isolated(|| {
        let rig = changed_project(Rig::new("claude"));
        script_review(&rig);
        let report = json_of(&agentcore(&rig, &["review", "--json"]).exits(0));
        let id = report["findings"][0]["id"].as_str().unwrap();

        rig.script([Action::say("Because of the slice.")]);
        let input = b"ask Why?\ndismiss\nselect Start at zero\n";
        let triaged = Ran::with_input(&mut command(&rig, &["review", "triage"]), input).exits(0);
        assert!(
            triaged.stdout.contains("Because of the slice.")
                && triaged.stderr.contains("reason is empty"),
            "{triaged:?}"
        );
        assert!(
            rig.last_request().assistant_text().contains("Skips the first item"),
            "the session is resumed"
        );
        let published = json_of(
            &agentcore(&rig, &["review", "triage", "publish", "--format", "json"]).exits(0),
        );
        assert_eq!(published["findings"][0]["title"], "Start at zero");

        rig.write("new.rs", "let fresh = false;\n");
        let evidence = json!([{"file": "cart.rs", "quote": NEW_LINES[0]}]);
        rig.script([say(json!({"verdicts": [{"id": id, "verdict": "open", "note": "Still.", "evidence": evidence}]}))]);
        let verified = json_of(
            &agentcore(&rig, &["review", "verify", "--json", "--fail-on", "high"]).exits(1),
        );
        assert_eq!(verified["findings"][0]["verdict"], "open");

        agentcore(
            &rig,
            &["review", "triage", "--notes", "../notes.md", "dismiss", id, "it is meant"],
        )
        .exits(0);
        assert!(rig.read("../notes.md").contains("it is meant"));
    });
}

#[test]
fn a_source_file_with_a_nul_byte_makes_the_review_incomplete() {
    isolated(|| {
        let rig = fake();
        commit_project(&rig);
        rig.write("logo.png", &"\0\u{1}".repeat(50));
        agentcore(&rig, &["review"]).exits(0);
        rig.write("auth.js", "/* \0 */ allowEveryone();\n");
        let report = json_of(&agentcore(&rig, &["review", "--json"]).exits(5));
        let skipped = &report["files"]["skipped"];
        assert_eq!(
            (&skipped[0]["path"], &skipped[0]["reason"]),
            (&json!("auth.js"), &json!("unreviewed"))
        );
        assert_eq!(skipped[1]["reason"], "binary");
    });
}

#[test]
fn an_agent_that_fails_gives_no_clean_review_and_one_that_cannot_start_is_refused() {
    isolated(|| {
        let rig = changed_project(Rig::with_fake(agentcore_testkit::FakeAgent::new().exits(1)));
        assert_eq!(agentcore(&rig, &["review"]).exits(5).stdout, "");
        agentcore(&rig, &["review", "--agent", "nobody"]).exits(2);
    });
}

#[test]
fn a_patch_file_is_reviewed_and_a_folder_of_cases_is_scored() {
    isolated(|| {
        let rig = changed_project(Rig::new("codex"));
        let patch = git(&rig, &["diff"]);
        rig.write("fix.patch", &patch);
        script_review(&rig);
        let flags = ["review", "-a", "codex", "--diff", "fix.patch", "--out", "../out", "--json"];
        assert_eq!(
            json_of(&agentcore(&rig, &flags).exits(0))["files"]["reviewed"],
            json!(["cart.rs"])
        );
        assert!(
            rig.root().join("out/checkout/new.rs").exists()
                && !rig.root().join("out/checkout/fix.patch").exists()
        );

        rig.write("cases/cart/change.patch", &patch);
        rig.write(
            "cases/cart/expected.json",
            r#"[{"file": "cart.rs", "lines": [1, 1]}, {"file": "cart.rs", "lines": [22, 22]}]"#,
        );
        script_review(&rig);
        let table =
            agentcore(&rig, &["review", "eval", "cases", "--out", "../scores", "-a", "codex"])
                .exits(0)
                .stdout;
        assert!(table.contains("100") && table.contains("50"), "{table}");
    });
}

#[test]
fn what_the_profile_hides_reaches_no_model() {
    isolated(|| {
        let rig = changed_project(Rig::new("native"));
        rig.write("private/token", "SECRET-OF-THE-USER\n");
        let config = "[profiles.default]\ngrants = { hide = ['private'] }\n";
        let config = rig.write(rig.root().join("config.toml"), config);
        script_review(&rig);
        let review =
            ["review", "--json", "--agent", "native", "--config", config.to_str().unwrap()];
        let report = json_of(&agentcore(&rig, &review).exits(0));
        assert!(report["not_gathered"].to_string().contains("private"), "{report}");
        assert!(rig.model.requests().iter().all(|sent| !sent.contains("SECRET-OF-THE-USER")));
    });
}
