//! Markdown, as a list of blocks, so that a length limit can fall between two of them.

use super::escape::{code, fenced, markdown, plain};
use super::{caveats, headline, verdict, verification_headline};
use crate::{Finding, Report, Verification};

/// Caveats come before findings, so that no cut can make a review look more complete than it is.
pub(super) fn report(report: &Report, findings: &[&Finding]) -> Vec<String> {
    let mut blocks = vec!["## Review".to_owned(), format!("**{}**", headline(report))];
    let caveats: Vec<_> =
        caveats(report).iter().map(|line| format!("- {}", markdown(line))).collect();
    blocks.extend([caveats.join("\n"), markdown(&report.summary)]);
    blocks.extend(findings.iter().map(|finding| in_document(finding)));
    blocks.retain(|block| !block.is_empty());
    blocks
}

pub(super) fn verification(verification: &Verification) -> Vec<String> {
    let mut blocks =
        vec!["## Verification".to_owned(), format!("**{}**", verification_headline(verification))];
    blocks.extend(verification.findings.iter().map(|checked| {
        let (finding, verdict) = (&checked.finding, verdict(checked.verdict));
        joined([
            format!("### {verdict}: {}", markdown(&finding.title)),
            place(finding),
            markdown(&checked.note),
        ])
    }));
    blocks
}

fn in_document(finding: &Finding) -> String {
    let block =
        |text: &str| if text.is_empty() { String::new() } else { fenced("text", &plain(text)) };
    joined([
        format!("### {}: {}", finding.severity, markdown(&finding.title)),
        place(finding),
        block(&finding.excerpt.join("\n")),
        paragraphs(&finding.body),
        finding
            .suggestion
            .as_deref()
            .map(|text| format!("Suggestion:\n\n{}", block(text)))
            .unwrap_or_default(),
    ])
}

fn place(finding: &Finding) -> String {
    let location = finding.location().map_or("The whole change".into(), |location| code(&location));
    format!("{location} · {} · {}", markdown(&finding.category), code(&finding.id))
}

pub(super) fn paragraphs(text: &str) -> String {
    joined(text.split("\n\n").map(markdown))
}

pub(super) fn joined(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
}
