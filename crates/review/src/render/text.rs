//! For a terminal or a CI log. No line begins with someone else's text, which a CI runner could take for a command.

use agentcore_types::Usd;
use anstyle::{AnsiColor, Style};

use super::escape::{plain, plain_line};
use super::{caveats, headline, verdict, verification_headline};
use crate::{Finding, Report, Severity, Verification};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub(super) fn report(report: &Report) -> String {
    let mut out: String = report.findings.iter().map(|one| finding(one) + "\n").collect();
    out.extend(caveats(report).iter().map(|line| format!("- {}\n", plain_line(line))));
    out + &last_line(&headline(report), report.cost_usd)
}

pub(super) fn verification(verification: &Verification) -> String {
    let mut out = String::new();
    for checked in &verification.findings {
        out += &format!("{BOLD}{}{BOLD:#} {}", verdict(checked.verdict), heading(&checked.finding));
        out += &(quoted(&checked.note, Style::new()) + "\n");
    }
    out + &last_line(&verification_headline(verification), verification.cost_usd)
}

pub(super) fn finding(finding: &Finding) -> String {
    let mut out = heading(finding);
    for line in &finding.excerpt {
        let number = line.split_whitespace().next().and_then(|number| number.parse().ok());
        let is_meant =
            finding.lines.zip(number).is_some_and(|(lines, number)| lines.contains(number));
        let (style, pointer) = if is_meant { (BOLD, '>') } else { (DIM, ' ') };
        out += &quoted(&format!("{pointer}{line}"), style);
    }
    if !finding.excerpt.is_empty() {
        out += "  |\n";
    }
    out += &quoted(&finding.body, Style::new());
    if let Some(suggestion) = &finding.suggestion {
        out += &format!("  = suggestion\n{}", quoted(suggestion, AnsiColor::Green.on_default()));
    }
    for evidence in &finding.evidence {
        let file = plain_line(evidence.file.as_deref().unwrap_or("the diff"));
        out += &format!("  = evidence in {file}\n{}", quoted(&evidence.quote, DIM));
    }
    out
}

fn heading(finding: &Finding) -> String {
    let colour = match finding.severity {
        Severity::High => AnsiColor::Red,
        Severity::Medium => AnsiColor::Yellow,
        Severity::Low | Severity::Info => AnsiColor::Cyan,
    };
    let colour = colour.on_default().bold();
    let angles: Vec<_> =
        std::iter::once(&finding.angle).chain(&finding.also_from).cloned().collect();
    let details =
        plain_line(&format!("{} ({}; {})", finding.id, finding.category, angles.join(", ")));
    format!(
        "{colour}{}{colour:#}: {BOLD}{}{BOLD:#}\n  --> {}  {DIM}{details}{DIM:#}\n",
        finding.severity,
        plain_line(&finding.title),
        plain_line(&finding.location().unwrap_or("the whole change".into())),
    )
}

fn quoted(text: &str, style: Style) -> String {
    plain(text).lines().map(|line| format!("  | {style}{line}{style:#}\n")).collect()
}

fn last_line(headline: &str, cost: Option<Usd>) -> String {
    let cost = cost.map_or("unknown".into(), |cost| cost.to_string());
    format!("{BOLD}{headline}{BOLD:#} Cost: {cost}.\n")
}
