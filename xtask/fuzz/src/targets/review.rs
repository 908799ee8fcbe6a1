//! Diffs, models' answers and notes, through the review.

use std::fmt::Write;

use agentcore_review::patch::{Section, Side};
use agentcore_review::{
    Agent, Change, Dismissal, Format, Notes, Patch, Reply, Report, Reviewer, Settings, Turn,
    WordOverlap, async_trait,
};

use crate::support::{block_on, from_windows, json};

const PATCH: &[u8] = include_bytes!("../../../../fixtures/review/v1/diff.patch");

/// A diff reads the same as Windows saves it, and its hunks are the same when they are written out and read again.
pub(super) fn diff(input: &[u8]) {
    let Ok(patch) = Patch::parse(input) else { return };
    if let Some(saved) = from_windows(patch.text()) {
        assert_eq!(Patch::parse(saved).expect("it is still a diff").sections(), patch.sections());
    }
    for section in patch.sections() {
        assert!(!section.path.is_empty(), "a file has no name");
        if !section.hunks.is_empty() {
            let again = Patch::parse(written(section)).expect("it is still a diff");
            let lines = |section: &Section| {
                section.hunks.iter().map(|it| it.lines.clone()).collect::<Vec<_>>()
            };
            assert_eq!(lines(&again.sections()[0]), lines(section));
        }
    }
}

fn written(section: &Section) -> String {
    let mut text = "--- a/file\n+++ b/file\n".to_owned();
    for hunk in &section.hunks {
        let [old, new] = [Side::Old, Side::New].map(|side| {
            let (start, count) =
                (hunk.lines.first().map_or(1, |line| line.number(side)), hunk.side(side).count());
            format!("{},{count}", start - u32::from(count == 0))
        });
        let _ = writeln!(text, "@@ -{old} +{new} @@");
        for line in &hunk.lines {
            let marker = line.only.map_or(' ', |side| if side == Side::Old { '-' } else { '+' });
            let _ = writeln!(text, "{marker}{}", line.text);
        }
    }
    text
}

/// A diff, cut into small parts and reviewed: each of its files is listed as reviewed or as skipped.
pub(super) fn parts(input: &[u8]) {
    let Ok(patch) = Patch::parse(input) else { return };
    let paths: Vec<_> = patch.paths().into_iter().map(str::to_owned).collect();
    let answer = r#"{"summary": "s", "size": "xs", "findings": []}"#;
    let Some(report) = review(patch, answer) else { return };
    for path in paths {
        let is_skipped = report.files.skipped.iter().any(|file| file.path == path);
        assert!(is_skipped || report.files.reviewed.contains(&path), "{path:?} was passed over");
    }
}

/// The model gives this answer to every question. Without a list of findings the review is not complete, and no
/// finding has lines that a file cannot have.
pub(super) fn answer(input: &[u8]) {
    let answer = String::from_utf8_lossy(input);
    let Some(report) = review(Patch::parse(PATCH).expect("it is a diff"), &answer) else { return };
    assert!(!report.complete || answer.contains("\"findings\"") || answer.contains("\\u"));
    for lines in report.findings.iter().filter_map(|finding| finding.lines) {
        assert!(1 <= lines.start && lines.start <= lines.end);
    }
}

struct Always(String);

#[async_trait]
impl Agent for Always {
    async fn run(&self, _: Turn) -> Reply {
        Reply::answered("always", &self.0)
    }
}

/// Every form of the report is well formed, and has no control character of the input's.
fn review(patch: Patch, answer: &str) -> Option<Report> {
    let dir = tempfile::tempdir().expect("a temporary directory can be made");
    let mut settings = Settings::default();
    settings.part_bytes = 1024;
    settings.validate().expect("they are valid");
    let reviewer = Reviewer::new(Always(answer.into())).settings(settings);
    let report = block_on(reviewer.review(Change::new(patch), dir.path())).ok()?;
    for format in [Format::Json, Format::Sarif, Format::Github] {
        json(report.render(format).as_bytes());
    }
    for text in [Format::Text, Format::Markdown].map(|format| report.render(format)) {
        let is_style = |rest: &str| {
            rest.trim_start_matches(|c: char| c.is_ascii_digit() || "[;".contains(c))
                .starts_with('m')
        };
        assert!(
            !text.contains(['\0', '\r', '\x07']) && text.split('\x1b').skip(1).all(is_style),
            "{text:?}"
        );
    }
    Some(report)
}

/// Notes read the same as Windows saves them, and what we add to them loses nothing and can be read again.
pub(super) fn notes(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    let open = |bytes: &[u8]| {
        std::fs::write(file.path(), bytes).expect("it can be written");
        Notes::open(file.path())
    };
    let Ok(clean) = open(input) else { return };
    let saved = from_windows(&String::from_utf8_lossy(input)).map(|saved| open(saved.as_bytes()));
    let mut notes = saved.unwrap_or_else(|| Ok(clean.clone())).expect("they are still notes");
    assert!(notes.rules().eq(clean.rules()) && notes.dismissals() == clean.dismissals());

    let [scope, angle, category, reason] = ["shop", "docs", "a ] b", "one\ntwo"].map(String::from);
    notes.dismiss(&Dismissal { scope, angle, category, reason }).expect("they can be added to");
    notes.consolidate(&WordOverlap).expect("they can be added to");
    assert_eq!(notes.dismissals().len(), clean.dismissals().len() + 1);
    assert!(notes.rules().count() >= clean.rules().count());
}
