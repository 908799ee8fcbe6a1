//! SARIF 2.1.0, with one rule for each angle.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::escape::plain;
use super::{caveats, headline, verification_headline};
use crate::patch::Side;
use crate::{Finding, Report, Severity, Verdict, Verification};

const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Findings that were reported before are included: a consumer takes a missing result for a fixed one.
pub(super) fn report(report: &Report) -> String {
    let mut paths =
        report.files.reviewed.iter().chain(report.files.skipped.iter().map(|file| &file.path));
    let first_file = paths.next().map(String::as_str);
    let results = report.standing().map(|finding| result(finding, first_file)).collect();
    log(results, report.complete, [vec![headline(report)], caveats(report)].concat())
}

pub(super) fn verification(verification: &Verification) -> String {
    let first_file =
        verification.findings.iter().find_map(|checked| checked.finding.file.as_deref());
    let unfixed = verification.findings.iter().filter(|checked| checked.verdict != Verdict::Fixed);
    // The lines are those of the earlier revision.
    let results = unfixed
        .map(|checked| result(&Finding { lines: None, ..checked.finding.clone() }, first_file));
    log(results.collect(), verification.complete, vec![verification_headline(verification)])
}

fn log(results: Vec<Value>, complete: bool, notes: Vec<String>) -> String {
    let angles: BTreeSet<_> =
        results.iter().filter_map(|result| result["ruleId"].as_str()).collect();
    let rules: Vec<_> = angles.iter().map(|angle| json!({"id": angle})).collect();
    let level = if complete { "note" } else { "error" };
    let notes: Vec<_> =
        notes.iter().map(|note| json!({"level": level, "message": message(note)})).collect();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "agentcore", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": complete, "toolExecutionNotifications": notes}],
            "results": results,
        }],
    });
    format!("{log:#}\n")
}

/// Code scanning wants a location for every result, so one about the whole change gets `first_file`.
fn result(finding: &Finding, first_file: Option<&str>) -> Value {
    let level = match finding.severity {
        Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low | Severity::Info => "note",
    };
    let mut result = json!({
        "ruleId": finding.angle,
        "level": level,
        "message": message(format!("{}\n\n{}", finding.title, finding.body).trim_end()),
        "properties": {"id": finding.id, "category": finding.category, "severity": finding.severity},
    });
    if let Some(file) = finding.file.as_deref().or(first_file) {
        let mut location = json!({"artifactLocation": {"uri": utf8_percent_encode(file, NOT_IN_PATHS).to_string()}});
        if let Some(lines) = finding.lines.filter(|_| finding.side == Side::New) {
            location["region"] = json!({"startLine": lines.start, "endLine": lines.end});
        }
        result["locations"] = json!([{"physicalLocation": location}]);
    }
    result
}

/// In a SARIF message, brackets make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let text = plain(text).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}
