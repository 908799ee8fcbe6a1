use agentcore_review::{Format, Report, Reviewer};
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::support::{PATCH, Scripted, change, claim, report_of, run, say};

fn parsed(report: &Report, format: Format) -> Value {
    serde_json::from_str(&report.render(format)).unwrap()
}

async fn three_places() -> Report {
    report_of(json!([
        claim(json!({"lines": [11, 12], "suggestion": "    items.iter().sum()"})),
        claim(json!({"side": "old", "severity": "low", "title": "Removed"})),
        claim(json!({"lines": 400, "severity": "info", "title": "Far away"})),
    ]))
    .await
}

#[tokio::test]
async fn the_terminal_shows_the_real_code() {
    let text = report_of(json!([claim(json!({}))])).await.render(Format::Text);
    let expected = "\
high: The first item is skipped
  --> src/cart.rs:11  ID (logic; quick_general)
  |     10  fn total(items: &[u32]) -> u32 {
  | >   11 +    let sum = items[1..].iter().sum();
  |     12      sum
  |     13  }
  |
  | Slicing from 1 drops it, and panics on an empty cart.
  = evidence in src/cart.rs
  | items[1..].iter()

- Not gathered: style files, callers and marks of generated files: there is only the patch
1 finding; 1 of 1 file reviewed. Cost: $0.0300.
";
    // The first bytes of `printf 'src/cart.rs\0new\00011\0The first item is skipped' | sha256sum`.
    assert_eq!(anstream::adapter::strip_str(&text).to_string(), expected.replace("ID", "25efd794"));
}

#[tokio::test]
async fn github_gets_comments_only_on_lines_of_the_diff() {
    let mut report = three_places().await;
    report.revisions.head = Some("abc123".into());
    let mut request = parsed(&report, Format::Github);
    assert!(
        request["comments"][0]["body"]
            .as_str()
            .unwrap()
            .ends_with("```suggestion\n    items.iter().sum()\n```")
    );
    assert!(request["body"].as_str().unwrap().contains("Far away"));
    for place in ["/body", "/comments/0/body", "/comments/1/body"] {
        request.pointer_mut(place).unwrap().take();
    }
    assert_eq!(
        request,
        json!({"event": "COMMENT", "commit_id": "abc123", "body": null, "comments": [
            {"path": "src/cart.rs", "start_line": 11, "start_side": "RIGHT", "line": 12, "side": "RIGHT", "body": null},
            {"path": "src/cart.rs", "line": 11, "side": "LEFT", "body": null},
        ]})
    );

    report.findings[0].body = "x".repeat(70_000);
    let request = parsed(&report, Format::Github);
    let body = request["body"].as_str().unwrap();
    assert!(
        body.len() < 65_536
            && body.contains("1 item did not fit")
            && request["comments"][1].is_null()
    );
}

#[tokio::test]
async fn sarif_escapes_paths_and_messages() {
    let mut report = three_places().await;
    (report.findings[0].file, report.findings[0].title) =
        (Some("a b#.rs".into()), "[x](1) {0}".into());
    let results = parsed(&report, Format::Sarif)["runs"][0]["results"].take();
    assert_eq!(
        results[0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "a%20b%23.rs"}, "region": {"startLine": 11, "endLine": 12}})
    );
    assert!(results[0]["message"]["text"].as_str().unwrap().starts_with(r"\[x\](1) {{0}}"));
    assert_eq!(
        (&results[1]["level"], results[1].pointer("/locations/0/physicalLocation/region")),
        (&json!("note"), None)
    );
}

#[tokio::test]
async fn no_format_calls_an_unread_change_clean() {
    let report = run(Reviewer::new(Scripted::angles(|_| say("{}"))), change(PATCH)).await;
    for format in ["text", "Markdown", "sarif", "github"] {
        assert!(
            report
                .render(format.parse().unwrap())
                .contains("Incomplete review: 0 of 1 file reviewed")
        );
    }
    assert_eq!(
        parsed(&report, Format::Sarif)["runs"][0]["invocations"][0]["executionSuccessful"],
        false
    );
    let json = parsed(&report, Format::Json);
    assert_eq!(
        json!([json["version"], json["complete"], json["findings"], json["files"]["reviewed"]]),
        json!([1, false, [], []])
    );

    let agent = Scripted::finding(json!([]));
    let binary =
        run(Reviewer::new(agent.clone()), change("Binary files a/x.png and b/x.png differ\n"))
            .await;
    assert!(
        binary.render(Format::Text).contains("Nothing was reviewed") && agent.turns("*").is_empty()
    );
}

const HOSTILE: &str = "(`|``|```|\n|\n\n|\r| |    |\\\\|# |- |1\\. |> |\\||---|~~~|\\*|<img src=x>|<!--|!\\[a\\]\\(b\\)|\\[a\\]: b|&lt;|\
                       @team|https://x\\.test|www\\.x\\.test|\x1b\\]0;|\u{9b}|\u{202e}|::error::|word){1,8}";

#[test]
fn model_text_stays_text() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let base = runtime.block_on(three_places());
    proptest!(harness::proptest_config(), |(text in HOSTILE)| {
        let mut report = base.clone();
        report.summary = text.clone();
        report.not_gathered = vec![text.clone()];
        for finding in &mut report.findings {
            (finding.title, finding.body, finding.category) = (text.clone(), text.clone(), text.clone());
            (finding.file, finding.suggestion) = (Some(format!("x{text}")), Some(text.clone()));
            (finding.excerpt, finding.evidence[0].quote) = (vec![text.clone()], text.clone());
        }
        let terminal = report.render(Format::Text);
        let has_controls = terminal.contains("\x1b]") || terminal.contains(['\r', '\u{9b}', '\u{202e}']);
        prop_assert!(!has_controls);
        let stripped = anstream::adapter::strip_str(&terminal).to_string();
        prop_assert!(stripped.lines().all(|line| !line.trim_start().starts_with("::")));

        prop_assert_eq!(active_parts(&report.render(Format::Markdown)), (4, 1, 0));
        let comment = parsed(&report, Format::Github)["comments"][0]["body"].take();
        prop_assert_eq!(active_parts(comment.as_str().unwrap()), (0, 0, 0));
    });
}

/// Headings, list items, and anything that we never write, as a CommonMark parser sees them.
fn active_parts(markdown: &str) -> (usize, usize, usize) {
    let (mut counts, mut in_code) = ((0, 0, 0), false);
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_FOOTNOTES;
    for event in pulldown_cmark::TextMergeStream::new(Parser::new_ext(markdown, options)) {
        match event {
            Event::Start(Tag::Heading { .. }) => counts.0 += 1,
            Event::Start(Tag::Item) => counts.1 += 1,
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(_) => in_code = false,
            Event::Text(text) => {
                let autolinks = ["@team", "://", "www.x"].iter().any(|link| text.contains(link));
                counts.2 += usize::from(autolinks && !in_code);
            }
            Event::Start(Tag::Paragraph | Tag::Strong | Tag::List(None)) | Event::Code(_) => {}
            _ => counts.2 += 1,
        }
    }
    counts
}
