use agentcore_review::Reviewer;
use agentcore_review::eval::{Evaluation, Known, Score};
use serde_json::json;

use crate::support::{PATCH, Scripted, claim, report_of, write};

#[tokio::test]
async fn a_finding_and_an_issue_pair_once_in_whatever_order() {
    let findings = report_of(json!([
        claim(json!({})),
        claim(json!({"title": "Vague", "category": "naming"}))
    ]))
    .await
    .findings;
    let known = json!([{"file": "src/cart.rs"}, {"keywords": ["FIRST ITEM"]}, {"file": "src/cart.rs", "lines": [13, 13]}]);
    let known: Vec<Known> = serde_json::from_value(known).unwrap();
    assert_eq!(Score::of(&known[..2], &findings).matched, 2);
    assert_eq!(Score::of(&known, &findings), Score { matched: 2, reported: 2, known: 3 });
    assert_eq!(Score::of(&known, &[]).precision(), None);
}

#[tokio::test]
async fn a_folder_of_cases_is_scored() {
    let (cases, out) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    write(
        cases.path(),
        &[
            ("found/change.patch", PATCH),
            ("found/expected.json", r#"[{"file": "src/cart.rs", "lines": [11, 11]}]"#),
            ("missed/change.patch", PATCH),
            ("missed/expected.json", r#"[{"file": "src/cart.rs", "lines": [14, 20]}]"#),
            ("clean/change.patch", PATCH),
            ("clean/expected.json", "[]"),
        ],
    );
    let reviewer = Reviewer::new(Scripted::finding(json!([claim(json!({}))])));
    let evaluation = Evaluation::run(&reviewer, cases.path(), out.path()).await.unwrap();
    assert_eq!(evaluation.total(), Score { matched: 1, reported: 3, known: 2 });
    assert!(evaluation.to_string().ends_with("33%    50%\n"));
}
