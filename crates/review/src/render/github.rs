//! The body of `POST /repos/{owner}/{repo}/pulls/{number}/reviews`.
//!
//! GitHub refuses the whole review for one comment that is outside the diff or too long.

use serde_json::{Value, json};

use super::escape::{fenced, markdown as escaped, plain};
use super::{count, markdown};
use crate::patch::Side;
use crate::{Finding, Placement, Report, Revisions, Verification};

/// Under GitHub's 65,536 characters, with room for a closing note.
const MAX_BODY_BYTES: usize = 65_000;

pub(super) fn report(report: &Report) -> String {
    let (mut comments, mut in_summary) = (Vec::new(), Vec::new());
    for finding in &report.findings {
        match comment(finding) {
            Some(comment) => comments.push(comment),
            None => in_summary.push(finding),
        }
    }
    request(&report.revisions, markdown::report(report, &in_summary), &comments)
}

pub(super) fn verification(verification: &Verification) -> String {
    request(&verification.revisions, markdown::verification(verification), &[])
}

fn request(revisions: &Revisions, blocks: Vec<String>, comments: &[Value]) -> String {
    let (mut body, mut omitted) = (String::new(), 0);
    for block in blocks {
        if body.len() + block.len() <= MAX_BODY_BYTES {
            body += &(block + "\n\n");
        } else {
            omitted += 1;
        }
    }
    if omitted > 0 {
        body += &format!(
            "{} did not fit here. The JSON output has everything.",
            count(omitted, "item")
        );
    }
    let mut request = json!({"event": "COMMENT", "body": body.trim_end(), "comments": comments});
    if let Some(head) = &revisions.head {
        request["commit_id"] = json!(head);
    }
    format!("{request:#}\n")
}

fn comment(finding: &Finding) -> Option<Value> {
    let lines = finding.lines.filter(|_| finding.placement == Placement::Inline)?;
    let (side, language) = match finding.side {
        Side::New => ("RIGHT", "suggestion"),
        Side::Old => ("LEFT", "text"),
    };
    let body = markdown::joined([
        format!("**{}** · {}", finding.severity, escaped(&finding.title)),
        markdown::paragraphs(&finding.body),
        finding
            .suggestion
            .as_deref()
            .map(|text| fenced(language, &plain(text)))
            .unwrap_or_default(),
    ]);
    let mut comment = json!({"path": finding.file, "line": lines.end, "side": side, "body": body});
    if lines.start < lines.end {
        comment["start_line"] = lines.start.into();
        comment["start_side"] = side.into();
    }
    (body.len() <= MAX_BODY_BYTES).then_some(comment)
}
