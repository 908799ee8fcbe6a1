//! A whole review of 5,000 files and 200,000 changed lines by an agent that answers at once.
//!
//! That leaves our own work: parsing, splitting, prompts, checks, the judge, the artifacts and all output.
//! The peer is the same amount of diff in ten small reviews, so the target fails if time grows faster than size.

use std::fmt::Write;
use std::time::Duration;

use agentcore_review::{Agent, Change, Format, Patch, Reply, Reviewer, Turn, async_trait};
use harness::bench::{Bench, Target, time};
use serde_json::json;

/// Claims one finding in every file that it is shown, so every angle's claims must be merged.
struct Prolific;

#[async_trait]
impl Agent for Prolific {
    async fn run(&self, turn: Turn) -> Reply {
        if turn.name == "brief" {
            return Reply::answered("bench", r#"{"summary": "Large.", "size": "xl"}"#);
        }
        let files =
            turn.prompt.lines().filter_map(|line| line.strip_prefix("=== \"")?.split('"').next());
        let finding =
            |file| json!({"file": file, "lines": 7, "title": "Wrong", "evidence": "new_value(6)"});
        Reply::answered(
            "bench",
            json!({"findings": files.map(finding).collect::<Vec<_>>()}).to_string(),
        )
    }
}

fn patch(files: usize) -> String {
    let mut text = String::new();
    for file in 0..files {
        let path = format!("src/module{}/file{file}.rs", file % 97);
        let _ = writeln!(
            text,
            "diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1,20 +1,20 @@"
        );
        for (marker, word) in [('-', "old"), ('+', "new")] {
            for line in 0..20 {
                let _ = writeln!(text, "{marker}    let item_{file} = {word}_value({line});");
            }
        }
    }
    text
}

fn review(files: usize) -> Duration {
    let runtime = tokio::runtime::Builder::new_current_thread().build().expect("a runtime");
    let (text, dir) = (patch(files), tempfile::tempdir().expect("a temporary directory"));
    time(|| {
        let change = Change::new(Patch::parse(&text).expect("a valid patch"));
        let report = runtime.block_on(Reviewer::new(Prolific).review(change, dir.path()));
        let report = report.expect("a review");
        assert_eq!((report.files.reviewed.len(), report.findings.len()), (files, files));
        [Format::Text, Format::Json, Format::Markdown, Format::Sarif, Format::Github]
            .map(|format| report.render(format))
    })
}

fn main() {
    let bench = Bench::from_args("review");
    let files = bench.scaled(5_000);
    bench
        .compare(&format!("{files} files, {} lines", files * 40), || review(files))
        .peer("ten reviews of a tenth", Target::Ratio(0.7), || {
            (0..10).map(|_| review(files / 10)).sum()
        })
        .run(5);
}
