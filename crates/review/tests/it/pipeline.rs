use std::sync::{Arc, Mutex};

use agentcore_jev::testing::{Scripted as ScriptedJev, response};
use agentcore_review::{
    CancellationToken, Error, Omission, Placement, Progress, Reply, Reviewer, Severity, SkipReason,
};
use agentcore_types::Usd;
use serde_json::json;

use crate::support::{NOTHING, PATCH, Scripted, change, claim, report_of, run, say, settings};

fn large_patch() -> String {
    let file = |name: &str, count: usize| {
        let lines: String =
            (0..count).map(|line| format!("+content of {name} {line};\n")).collect();
        format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{count} @@\n{lines}")
    };
    file("big", 100) + &file("small", 30)
}

#[tokio::test]
async fn two_angles_that_agree_give_one_finding() {
    let agent = Scripted::angles(|turn| match turn.name.as_str() {
        "docs" => say(
            json!({"findings": [claim(json!({"severity": "nit", "title": "Other words", "suggestion": "  x"}))]}),
        ),
        _ => say(json!({"findings": [claim(json!({}))]})),
    });
    // Spawning shows that a review can move between threads.
    let report = tokio::spawn(run(Reviewer::new(agent), change(PATCH))).await.unwrap();
    let [finding] = &report.findings[..] else { panic!("{report:?}") };
    assert_eq!((finding.severity, finding.placement), (Severity::High, Placement::Inline));
    assert_eq!(
        (finding.also_from.join(""), finding.suggestion.as_deref()),
        ("docs".into(), Some("  x"))
    );
    assert_eq!((report.complete, report.cost_usd), (true, Some(Usd::from_cents(3))));
    assert_eq!(report.files.reviewed, ["src/cart.rs"]);
    assert_eq!([None, Some(Severity::High)].map(|fail_on| report.exit_code(fail_on)), [0, 1]);
}

#[tokio::test]
async fn invented_evidence_is_caught_and_costs_no_other_finding() {
    for quote in ["items[2..].iter()", "...", "let sum = items[1..].iter().sum();\n...\nunwrap()"] {
        let report = report_of(json!([
            claim(json!({"evidence": quote, "title": "Invented"})),
            5,
            claim(json!({}))
        ]))
        .await;
        assert_eq!(report.left_out[0].why, Omission::InventedEvidence { quote: quote.into() });
        assert_eq!((report.findings.len(), report.malformed, report.complete), (1, 1, true));
    }
    let elsewhere = claim(json!({"evidence": {"file": "nowhere.rs", "quote": "sum"}}));
    assert_eq!(report_of(json!([elsewhere])).await.findings, []);
}

#[tokio::test]
async fn true_quotes_pass_however_they_were_copied() {
    for quote in [
        "let sum = items[1..].iter().sum();\nsum",
        "let sum = items.iter().sum();",
        "   11 -    let sum = items.iter().sum();\n   11 +    let sum = items[1..].iter().sum();\n   12      sum",
        "```rust\nfn total(items: &[u32]) -> u32 {\n...\n}\n```",
        "`items[1..]`",
    ] {
        assert_eq!(
            report_of(json!([claim(json!({"evidence": quote}))])).await.findings.len(),
            1,
            "{quote}"
        );
    }
}

#[tokio::test]
async fn anchors_are_held_to_the_diff() {
    for (fields, location, placement) in [
        (
            json!({"file": "b/src/cart.rs", "lines": [12, 40]}),
            Some("src/cart.rs:12-13"),
            Placement::Inline,
        ),
        (json!({"lines": [90, 91]}), Some("src/cart.rs"), Placement::Summary),
        (json!({"file": "src/invented.rs"}), None, Placement::Summary),
    ] {
        let mut claim = claim(fields);
        claim["suggestion"] = "for other lines".into();
        let finding = report_of(json!([claim])).await.findings.remove(0);
        assert_eq!((finding.location().as_deref(), finding.placement), (location, placement));
        assert_eq!(finding.suggestion, None);
    }
}

#[tokio::test]
async fn angles_that_say_nothing_usable_make_the_review_incomplete() {
    for (answer, turns) in [("Looks good!", 2), ("{}", 2), (r#"{"unreadable": true}"#, 1)] {
        let agent = Scripted::angles(move |_| say(answer));
        let report = run(Reviewer::new(agent.clone()), change(PATCH)).await;
        assert_eq!((report.complete, report.exit_code(None), report.failures.len()), (false, 5, 2));
        assert_eq!(report.files.skipped[0].reason, SkipReason::Unreviewed);
        assert_eq!(agent.turns("docs").len(), turns);
    }
    let none = settings(json!({"by_size": {"s": []}}));
    assert!(
        !run(Reviewer::new(Scripted::finding(json!([]))).settings(none), change(PATCH))
            .await
            .complete
    );
}

#[tokio::test]
async fn a_repair_resumes_the_session_or_else_repeats_the_prompt() {
    let agent = Scripted::angles(|turn| match turn.name.as_str() {
        _ if turn.prompt.contains("could not use it") => say(NOTHING),
        "docs" => Reply::answered("sessionless", "All fine."),
        _ => say("All fine."),
    });
    let report = run(Reviewer::new(agent.clone()), change(PATCH)).await;
    assert_eq!((report.complete, report.cost_usd), (true, None));
    let [resumed, repeated] = ["quick_general", "docs"].map(|name| agent.turns(name).remove(1));
    assert!(resumed.resume.is_some() && !resumed.prompt.contains("items[1..]"));
    assert!(
        repeated.resume.is_none()
            && repeated.prompt.contains("items[1..]")
            && repeated.prompt.contains("All fine.")
    );
}

#[tokio::test]
async fn a_large_diff_is_split_and_a_failed_part_costs_only_its_files() {
    let agent = Scripted::angles(|turn| {
        let fails = turn.name == "docs" && turn.prompt.contains("content of small");
        if fails { Reply::failed("scripted", "overloaded") } else { say(NOTHING) }
    });
    let reviewer = Reviewer::new(agent.clone()).settings(settings(json!({"part_bytes": 1024})));
    let report = run(reviewer, change(&large_patch())).await;
    for angle in ["quick_general", "docs"] {
        let prompts: String = agent.turns(angle).into_iter().map(|turn| turn.prompt).collect();
        for line in large_patch().lines().filter(|line| line.starts_with("+content")) {
            assert_eq!(prompts.matches(line).count(), 1);
        }
    }
    assert_eq!(report.files.reviewed, ["big"]);
    assert_eq!(
        (report.files.skipped[0].detail.as_str(), report.complete),
        ("not reviewed by docs", false)
    );
}

#[tokio::test]
async fn angles_run_together_up_to_the_limit() {
    let events = Arc::new(Mutex::new(Vec::new()));
    let seen = events.clone();
    let reviewer = Reviewer::new(Scripted::finding(json!([])))
        .settings(settings(json!({"min_size": "xl", "parallel": 3, "disabled": ["docs"],
                                  "angles": [{"name": "security", "instructions": "Find injections."}]})))
        .on_progress(move |event| seen.lock().unwrap().push(event));
    let report = run(reviewer, change(PATCH)).await;
    assert_eq!(
        report.angles,
        ["general", "test_coverage", "acceptance_criteria", "side_effects", "security"]
    );
    let (mut running, mut peak) = (0, 0);
    for event in events.lock().unwrap().iter() {
        running += i32::from(matches!(event, Progress::Started { .. }))
            - i32::from(matches!(event, Progress::Finished { .. }));
        peak = peak.max(running);
    }
    assert_eq!((running, peak), (0, 3));
}

#[tokio::test]
async fn a_model_cannot_call_a_large_change_small() {
    let patch = format!("--- /dev/null\n+++ b/f\n@@ -0,0 +1,200 @@\n{}", "+x\n".repeat(200));
    assert!(
        run(Reviewer::new(Scripted::finding(json!([]))), change(&patch))
            .await
            .angles
            .contains(&"general".into())
    );
}

#[tokio::test]
async fn one_cap_holds_over_all_turns_and_over_a_resume() {
    let greedy = Scripted::angles(|turn| {
        let mut reply = say(NOTHING);
        reply.cost = turn.max_cost;
        reply
    });
    let dir = tempfile::tempdir().unwrap();
    let capped = |cap: f64| {
        Reviewer::new(greedy.clone())
            .settings(settings(json!({"max_cost": cap, "min_size": "xl", "parallel": 2})))
    };
    for _ in 0..2 {
        let report = capped(1.0).review(change(PATCH), dir.path()).await.unwrap();
        assert_eq!((report.cost_usd, report.failures.len()), (Some(Usd::from_cents(100)), 3));
        assert_eq!(report.failures[0].reason, "the cost cap of $1.00 was reached");
    }
    assert_eq!(capped(2.0).resume(dir.path()).await.unwrap().failures.len(), 1);
}

#[tokio::test]
async fn cancelling_keeps_what_was_spent_and_starts_no_more() {
    let cancel = CancellationToken::new();
    let trigger = cancel.clone();
    let agent = Scripted::angles(move |_| {
        trigger.cancel();
        say(NOTHING)
    });
    let reviewer =
        Reviewer::new(agent).settings(settings(json!({"parallel": 1}))).cancel_on(cancel);
    let report = run(reviewer, change(PATCH)).await;
    assert_eq!((report.complete, report.cost_usd), (false, Some(Usd::from_cents(2))));
}

#[tokio::test]
async fn pins_set_or_drop_a_category() {
    let agent = Scripted::finding(json!([
        claim(json!({})),
        claim(json!({"category": "Naming", "title": "Vague"}))
    ]));
    let pins = settings(json!({"pins": {"LOGIC": "low", "naming": "off"}}));
    let report = run(Reviewer::new(agent).settings(pins), change(PATCH)).await;
    assert_eq!(
        (report.findings[0].severity, &report.left_out[0].why),
        (Severity::Low, &Omission::PinnedOff)
    );
}

#[tokio::test]
async fn bad_settings_are_refused_before_anything_is_spent() {
    for bad in [
        json!({"disabled": ["doc"]}),
        json!({"parallel": 0}),
        json!({"generated": ["["]}),
        json!({"angles": [{"name": "../x", "instructions": "y"}]}),
    ] {
        let (agent, dir) = (Scripted::finding(json!([])), tempfile::tempdir().unwrap());
        let result = Reviewer::new(agent.clone())
            .settings(settings(bad))
            .review(change(PATCH), dir.path())
            .await;
        assert!(matches!(result, Err(Error::Settings(_))) && agent.turns("*").is_empty());
    }
}

#[tokio::test]
async fn jev_orders_and_eliminates_and_its_failure_changes_nothing() {
    let claims = json!(
        ["A", "B", "C"].map(|name| claim(json!({"title": format!("x{name}"), "category": name})))
    );
    let answers = [0.4, 0.1, 0.9].into_iter().enumerate();
    let answers =
        response(answers.map(|(index, noul)| {
            (format!("finding-{index}"), agentcore_jev::Answer::Noul { noul })
        }));
    for (result, titles) in
        [(Ok(answers), "xCxA"), (Err(agentcore_jev::Error::Rejected("no".into())), "xAxBxC")]
    {
        let jev = Arc::new(ScriptedJev::new([result]));
        let judge =
            agentcore_jev::Judge::new(agentcore_jev::Settings::typesafe(), jev.clone(), |_| {
                Some("dummy".into())
            });
        let report = run(
            Reviewer::new(Scripted::finding(claims.clone())).rank_with(Arc::new(judge)),
            change(PATCH),
        )
        .await;
        assert_eq!(
            report.findings.iter().map(|finding| finding.title.as_str()).collect::<String>(),
            titles
        );
        assert!(!jev.requests()[0].state.to_string().contains("fn total"), "only quotes leave");
    }
}
