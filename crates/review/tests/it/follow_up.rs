use std::path::Path;

use agentcore_review::{
    Error, Notes, Omission, Refusal, Report, Reviewer, Round, Severity, Triage, Verdict,
};
use serde_json::{Value, json};

use crate::support::{NOTHING, PATCH, Scripted, change, claim, report_of, run, say};

async fn reviewed(dir: &Path) -> Vec<String> {
    let claims =
        ["alpha", "beta", "gamma"].map(|word| claim(json!({"title": word, "category": word})));
    let report =
        Reviewer::new(Scripted::finding(json!(claims))).review(change(PATCH), dir).await.unwrap();
    report.findings.into_iter().map(|finding| finding.id).collect()
}

#[tokio::test]
async fn the_latest_decision_stands_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let (review, notes) = (dir.path().join("review"), dir.path().join("notes.md"));
    let ids = reviewed(&review).await;
    let mut triage = Triage::open(&review).unwrap().with_notes(Notes::open(&notes).unwrap());
    triage.defer(&ids[0]).unwrap();
    triage.select(&ids[0], Some("My title\n\nMy body")).unwrap();
    triage.select(&ids[1], None).unwrap();
    triage.dismiss(&ids[1], "on\npurpose").unwrap();
    triage.dismiss(&ids[1], "on purpose").unwrap();
    assert!(matches!(triage.dismiss(&ids[2], " "), Err(Error::Refused(Refusal::Blank(_)))));
    assert!(matches!(triage.defer("nope"), Err(Error::Refused(Refusal::UnknownFinding(_)))));
    drop(triage);

    let triage = Triage::open(&review).unwrap();
    assert_eq!(triage.decisions().len(), 5);
    assert!(triage.undecided().map(|finding| &finding.id).eq([&ids[2]]));
    let selected = triage.selected().findings;
    assert_eq!(
        (selected.len(), selected[0].title.as_str(), selected[0].body.as_str()),
        (1, "My title", "My body")
    );
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "- [] [quick_general] [beta] on purpose\n");
}

#[tokio::test]
async fn asking_resumes_the_session_and_checks_what_it_adds() {
    let dir = tempfile::tempdir().unwrap();
    let ids = reviewed(dir.path()).await;
    let agent = Scripted::new(|_| {
        let claims = [
            json!({"title": "alpha"}),
            json!({"title": "delta", "category": "panic"}),
            json!({"title": "fake", "evidence": "nope()"}),
        ];
        let mut reply = say(format!("Yes.\x1b[2J {}", json!({"findings": claims.map(claim)})));
        reply.session.id = Some("session-2".into());
        reply
    });
    let reviewer = Reviewer::new(agent.clone());
    for _ in 0..2 {
        let answer =
            Triage::open(dir.path()).unwrap().ask(&reviewer, &ids[0], "Sure?").await.unwrap();
        assert!(answer.starts_with("Yes.") && !answer.contains('\x1b'));
    }
    let resumed: Vec<_> =
        agent.turns("*").into_iter().map(|turn| turn.resume.unwrap().id.unwrap()).collect();
    assert_eq!(resumed, ["session-1", "session-2"]);
    let mut triage = Triage::open(dir.path()).unwrap();
    assert!(
        triage.undecided().map(|finding| &finding.title).eq(["alpha", "beta", "gamma", "delta"])
    );

    let record = dir.path().join("angles/quick_general.1.json");
    std::fs::write(&record, std::fs::read_to_string(&record).unwrap().replace("scripted", "codex"))
        .unwrap();
    assert!(matches!(
        triage.ask(&reviewer, &ids[0], "Sure?").await,
        Err(Error::Refused(Refusal::OtherAgent(_)))
    ));
}

async fn verify(earlier: &Path, patch: &str, verdicts: Value) -> Round {
    let agent = Scripted::angles(move |turn| {
        if turn.name == "verify" { say(json!({"verdicts": verdicts})) } else { say(NOTHING) }
    });
    Reviewer::new(agent)
        .verify(earlier, change(patch), tempfile::tempdir().unwrap().path())
        .await
        .unwrap()
}

#[tokio::test]
async fn a_verdict_counts_only_if_it_is_given_and_its_quotes_exist() {
    let dir = tempfile::tempdir().unwrap();
    let ids = reviewed(dir.path()).await;
    let verdicts = json!([
        {"id": ids[0], "verdict": "Fixed", "evidence": "items[0..]"},
        {"id": ids[1], "verdict": "fixed", "evidence": "checked_sum()"},
    ]);
    let revised = PATCH.replace("[1..]", "[0..]");
    let seen = |round: &Round| match round {
        Round::Verified(verification) => {
            verification.findings.iter().map(|checked| checked.verdict).collect::<Vec<_>>()
        }
        Round::Reviewed { because, .. } => panic!("{because}"),
    };
    let round = verify(dir.path(), &revised, verdicts.clone()).await;
    assert_eq!(
        (seen(&round), round.exit_code(None)),
        (vec![Verdict::Fixed, Verdict::Unchecked, Verdict::Unchecked], 5)
    );

    Triage::open(dir.path()).unwrap().dismiss(&ids[2], "no").unwrap();
    let same = verify(dir.path(), PATCH, verdicts).await;
    assert_eq!((seen(&same), same.exit_code(Some(Severity::High))), (vec![Verdict::Open; 2], 1));
}

#[tokio::test]
async fn without_a_usable_earlier_review_there_is_a_full_one() {
    let dir = tempfile::tempdir().unwrap();
    assert!(matches!(verify(dir.path(), PATCH, json!([])).await, Round::Reviewed { .. }));
    reviewed(dir.path()).await;
    assert!(matches!(
        verify(dir.path(), &PATCH.replace("cart", "other"), json!([])).await,
        Round::Reviewed { .. }
    ));
    let incomplete = dir.path().join("incomplete");
    Reviewer::new(Scripted::angles(|_| say("{}")))
        .review(change(PATCH), &incomplete)
        .await
        .unwrap();
    assert!(matches!(verify(&incomplete, PATCH, json!([])).await, Round::Reviewed { .. }));
}

#[tokio::test]
async fn a_clean_review_speaks_only_for_the_change_that_it_read() {
    let dir = tempfile::tempdir().unwrap();
    let clean = Reviewer::new(Scripted::angles(|_| say(NOTHING)));
    clean.review(change(PATCH), dir.path()).await.unwrap();
    let same = verify(dir.path(), PATCH, json!([])).await;
    assert!(matches!(same, Round::Verified(_)) && same.exit_code(Some(Severity::Info)) == 0);
    let revised = verify(dir.path(), &PATCH.replace("[1..]", "[2..]"), json!([])).await;
    assert!(matches!(revised, Round::Reviewed { .. }), "{revised:?}");
}

#[tokio::test]
async fn what_was_reported_stays_out_push_after_push_though_lines_move() {
    let mut previous: Report = report_of(json!([claim(json!({}))])).await;
    for start in [50, 90] {
        let patch = PATCH.replace("-10,4 +10,4", &format!("-{start},4 +{start},4"));
        let repeat = claim(json!({"lines": start + 1, "title": "Off by one"}));
        let other_code = claim(json!({"lines": start, "evidence": "fn total"}));
        let claims = if start == 50 { json!([repeat]) } else { json!([repeat, other_code]) };
        previous =
            run(Reviewer::new(Scripted::finding(claims)).previous(&previous), change(&patch)).await;
        assert_eq!(previous.left_out[0].why, Omission::AlreadyReported);
        assert_eq!(
            (previous.findings.len(), previous.exit_code(Some(Severity::High))),
            (usize::from(start == 90), 1)
        );
    }
}
