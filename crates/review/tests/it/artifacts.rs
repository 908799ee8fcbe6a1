use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use agentcore_jev::testing::{Scripted as ScriptedJev, response};
use agentcore_jev::{Answer, Judge, Settings};
use agentcore_review::{Action, Error, Notes, Reply, Report, Reviewer, Triage, Verification};
use serde_json::{Value, json};

use crate::support::{NOTHING, PATCH, Scripted, change, claim, say, settings, write};

#[tokio::test]
async fn a_half_finished_review_resumes_with_only_what_is_missing() {
    let dir = tempfile::tempdir().unwrap();
    let dying = Scripted::angles(|turn| match turn.name.as_str() {
        "docs" => panic!("the process dies here"),
        _ => say(json!({"findings": [claim(json!({}))]})),
    });
    let path = dir.path().to_owned();
    let one_by_one = Reviewer::new(dying).settings(settings(json!({"parallel": 1})));
    tokio::spawn(async move { one_by_one.review(change(PATCH), &path).await }).await.unwrap_err();
    assert!(matches!(Report::load(dir.path()), Err(Error::Unfinished(_))));

    let agent = Scripted::angles(|_| say(NOTHING));
    let report = Reviewer::new(agent.clone()).resume(dir.path()).await.unwrap();
    assert_eq!((agent.turns("*").len(), agent.turns("docs").len()), (1, 1));
    assert_eq!((report.complete, report.findings.len()), (true, 1));
    assert_eq!(report.cost_usd, None, "what the lost turn cost is not known");
    assert_eq!(Report::load(dir.path()).unwrap(), report);
    assert_eq!(
        fs::metadata(dir.path().join("findings.json")).unwrap().permissions().mode() & 0o077,
        0
    );
}

#[tokio::test]
async fn a_failed_brief_is_an_error_that_a_second_run_mends() {
    let dir = tempfile::tempdir().unwrap();
    let down = Reviewer::new(Scripted::new(|_| Reply::failed("scripted", "no capacity")));
    assert!(
        matches!(down.review(change(PATCH), dir.path()).await, Err(Error::Brief(why)) if why == "no capacity")
    );
    let mended = down.agent_for("brief", Scripted::finding(json!([])));
    assert_eq!(
        mended.review(change(PATCH), dir.path()).await.unwrap().summary,
        "Changes the total."
    );
}

#[tokio::test]
async fn a_directory_belongs_to_one_change_and_one_user_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let (reviewer, ours) = (Reviewer::new(Scripted::finding(json!([]))), dir.path().join("review"));
    write(dir.path(), &[("checkout/precious", "")]);
    assert!(matches!(reviewer.review(change(PATCH), dir.path()).await, Err(Error::NotAReview(_))));
    assert!(dir.path().join("checkout/precious").exists());

    reviewer.review(change(PATCH), &ours).await.unwrap();
    let mut moved = change(PATCH);
    moved.revisions.head = Some("abc".into());
    assert!(matches!(reviewer.review(moved, &ours).await, Err(Error::OtherChange(_))));
    let triage = Triage::open(&ours).unwrap();
    assert!(matches!(reviewer.resume(&ours).await, Err(Error::Busy(_))));
    drop(triage);

    for content in ["{", r#"{"version": 2}"#] {
        write(&ours, &[("brief.json", content)]);
        assert!(
            matches!(reviewer.resume(&ours).await, Err(Error::Corrupt { path, .. }) if path.ends_with("brief.json"))
        );
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[tokio::test]
async fn the_stored_sample_opens_and_resumes() {
    let dir = tempfile::tempdir().unwrap();
    copy(&harness::fixture("review/v1"), dir.path());
    let stored = Report::load(dir.path()).unwrap();
    let agent = Scripted::finding(json!([claim(json!({}))]));
    let sure = response([("finding-0", Answer::Noul { noul: 0.9 })]);
    let jev = Judge::new(Settings::typesafe(), Arc::new(ScriptedJev::new([Ok(sure)])), |_| {
        Some("dummy".into())
    });
    let reviewer = Reviewer::new(agent.clone()).rank_with(Arc::new(jev));
    let again = reviewer.review(change(PATCH), dir.path()).await.unwrap();
    assert_eq!((&again.findings, agent.turns("brief").len()), (&stored.findings, 0));
    let [sample, written] = [&*harness::fixture("review/v1"), dir.path()].map(|dir| {
        let mut record: Value =
            serde_json::from_slice(&fs::read(dir.join("jev.json")).unwrap()).unwrap();
        record["duration_ms"].take();
        record
    });
    assert_eq!(sample, written);

    let triage = Triage::open(dir.path()).unwrap();
    assert!(matches!(triage.standing(&stored.findings[0].id), Some(Action::Select { .. })));
    let verification = fs::read(harness::fixture("review/verification.json")).unwrap();
    assert!(serde_json::from_slice::<Verification>(&verification).unwrap().complete);
    assert_eq!(Notes::open(&harness::fixture("review/notes.md")).unwrap().rules().count(), 1);
}
