use std::fs;

use agentcore_review::{Error, Notes, Reviewer, RuleAction, Severity, WordOverlap};
use serde_json::json;

use crate::support::{PATCH, Scripted, change, claim, run};

#[test]
fn alike_dismissals_become_rules_and_the_users_text_is_kept() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notes.md");
    let own = "# Mine\r\n\r\n- [shop] [docs] [style] long lines are fine\r\n- [Shop] [docs] [style] Long lines fine here\r\n\
               - [shop] [general] [style] long lines are fine\r\n";
    fs::write(&path, format!("{own}{}", "- [shop] [docs] [todo] we keep TODOs\r\n".repeat(3)))
        .unwrap();
    let mut notes = Notes::open(&path).unwrap();
    notes.consolidate(&WordOverlap).unwrap();
    let rules =
        |notes: &Notes| notes.rules().map(|rule| (rule.action, rule.count)).collect::<Vec<_>>();
    assert_eq!(rules(&notes), [(RuleAction::Downrank, 2), (RuleAction::Drop, 3)]);

    notes.dismiss(&notes.dismissals()[0].clone()).unwrap();
    notes.consolidate(&WordOverlap).unwrap();
    assert_eq!(rules(&notes), [(RuleAction::Downrank, 3), (RuleAction::Drop, 3)]);
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.starts_with(own) && text.matches('\n').count() == text.matches("\r\n").count());

    fs::write(&path, text.replace("drop:", "dorp:")).unwrap();
    assert!(
        matches!(Notes::open(&path), Err(Error::Corrupt { cause, .. }) if cause.contains("line 11"))
    );
}

#[tokio::test]
async fn drop_beats_downrank_and_only_matching_rules_are_shown() {
    let dir = tempfile::tempdir().unwrap();
    let rules = "\u{feff}<!-- rules -->\n- [*] [] [*] downrank\n- [SHOP] [quick_general] [naming] Drop: vague names\n\
                 - [elsewhere] [*] [*] drop: first item skipped\n<!-- end rules -->\n";
    fs::write(dir.path().join("notes.md"), rules).unwrap();
    let agent = Scripted::finding(json!([
        claim(json!({})),
        claim(json!({"category": "naming", "title": "Names are vague"}))
    ]));
    let mut change = change(PATCH);
    change.reference.scope = "shop".into();
    let report = run(
        Reviewer::new(agent.clone()).notes(&Notes::open(&dir.path().join("notes.md")).unwrap()),
        change,
    )
    .await;
    assert_eq!((report.findings.len(), report.findings[0].severity), (1, Severity::Medium));
    assert_eq!((report.downranked[0].finding.severity, report.left_out.len()), (Severity::High, 1));
    let shown =
        ["quick_general", "docs"].map(|angle| agent.turns(angle)[0].prompt.contains("vague names"));
    assert_eq!(shown, [true, false]);
}

#[test]
fn rules_are_found_however_their_markers_and_lines_were_typed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notes.md");
    let text = "\u{feff}<!--Rules-->\n\n* [*] [*] [Style] DROP\n<!-- END  RULES --> \n";
    for ending in ["\n", "\r\n", "\r"] {
        fs::write(&path, text.replace('\n', ending)).unwrap();
        let notes = Notes::open(&path).unwrap();
        assert_eq!(notes.rules().map(|rule| rule.action).collect::<Vec<_>>(), [RuleAction::Drop]);
    }
}

#[test]
fn rules_without_their_first_marker_are_not_taken_for_dismissals() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notes.md");
    fs::write(&path, "<!-- rule -->\n- [*] [*] [style] drop\n<!-- end rules -->\n").unwrap();
    assert!(Notes::open(&path).unwrap_err().to_string().contains("<!-- rules --> is missing"));
}
