//! A session's events as they happen: lines, and on a terminal a status line below them.

use std::io::IsTerminal;
use std::time::Duration;

use agentcore::types::{Denial, Ending, Event, Report, Usd, duration};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::style::{BAD, FAINT, GOOD, HINT, STRONG, WARN};
use super::text::{brief, count, inert};

const LINE_WIDTH: usize = 110;

pub(crate) struct Progress {
    status: Option<ProgressBar>,
    /// The last message, held back because it may be the answer, which goes to standard output.
    held: Option<String>,
    notices_shown: Vec<String>,
}

impl Progress {
    pub(crate) fn start() -> Self {
        let status = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}")
                .expect("the template is valid");
            let status = ProgressBar::new_spinner().with_style(style);
            status.enable_steady_tick(Duration::from_millis(120));
            status
        });
        Self { status, held: None, notices_shown: Vec::new() }
    }

    pub(crate) fn show(&mut self, event: Event) {
        if let (Event::Spend { usage, cost_usd }, Some(status)) = (&event, &self.status) {
            status.set_message(format!(
                "· {} · {}",
                count(usage.total(), "token"),
                cost(*cost_usd)
            ));
        }
        let Some(line) = line(&event) else { return };
        if let Some(held) = self.held.take() {
            self.print(&held);
        }
        match event {
            Event::Text { .. } => self.held = Some(line),
            Event::Notice { message } => {
                self.print(&line);
                self.notices_shown.push(message);
            }
            _ => self.print(&line),
        }
    }

    /// Shows the notices that only the report has.
    pub(crate) fn finish(self, report: &Report) {
        let is_new =
            |notice: &&String| !self.notices_shown.iter().any(|shown| shown.starts_with(*notice));
        let events = report
            .notices
            .iter()
            .filter(is_new)
            .map(|notice| Event::Notice { message: notice.clone() });
        events.filter_map(|event| line(&event)).for_each(|line| self.print(&line));
    }

    pub(crate) fn print(&self, line: &str) {
        let print = || super::tell(line);
        self.status.as_ref().map_or_else(print, |status| status.suspend(print));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.status.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// An event as styled text, if it is worth a line.
pub(crate) fn line(event: &Event) -> Option<String> {
    Some(match event {
        Event::Text { text } => inert(text.trim()).into_owned(),
        Event::ToolCall { name, input, .. } => {
            format!("{HINT}▸ {}{HINT:#} {}", brief(name, 60), brief(&gist(input), LINE_WIDTH))
        }
        Event::ToolResult { output, is_error: true, .. } => {
            format!("{FAINT}  failed: {}{FAINT:#}", brief(output, LINE_WIDTH))
        }
        Event::Retry { attempt, delay_ms, message } => {
            let delay = *delay_ms as f64 / 1000.0;
            format!(
                "{WARN}retry:{WARN:#} attempt {attempt} failed, next in {delay:.1}s: {}",
                brief(message, LINE_WIDTH)
            )
        }
        Event::Denied(denial) => denied(denial),
        Event::Notice { message } => format!("{WARN}notice:{WARN:#} {}", inert(message)),
        _ => return None,
    })
}

pub(crate) fn denied(denial: &Denial) -> String {
    let advice = match denial.allow_with.as_str() {
        "" => "the model is reached only through the gateway".to_owned(),
        flags => format!("allow it with {flags}"),
    };
    format!(
        "{WARN}denied:{WARN:#} {}",
        inert(&format!("{}:{}; {advice}", denial.host, denial.port))
    )
}

/// The argument that says most about a tool call.
fn gist(input: &Value) -> String {
    const TELLING: [&str; 9] = [
        "command",
        "cmd",
        "pattern",
        "file_path",
        "filePath",
        "path",
        "url",
        "query",
        "description",
    ];
    let changed = input["changes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|change| change["path"].as_str());
    let named: Vec<_> =
        TELLING.iter().find_map(|key| input[key].as_str()).into_iter().chain(changed).collect();
    if named.is_empty() && !input.is_null() { input.to_string() } else { named.join(", ") }
}

pub(crate) fn cost(cost: Option<Usd>) -> String {
    cost.map_or_else(|| "cost unknown".into(), |cost| cost.to_string())
}

/// The lines that close a session.
pub(crate) fn summary(report: &Report) -> String {
    let style = if report.ending == Ending::Completed { GOOD } else { BAD };
    let spent =
        format!("{}{}", if report.cost_estimated { "about " } else { "" }, cost(report.cost_usd));
    let took = duration::format(Duration::from_secs(report.duration_ms.div_ceil(1000)));
    let mut lines = vec![format!("{style}{}{style:#}", inert(&report.ending.to_string()))];
    if let Some(outcome) = &report.outcome {
        let note = outcome
            .note
            .as_ref()
            .map(|note| format!(": {}", brief(note, LINE_WIDTH)))
            .unwrap_or_default();
        lines.push(format!("outcome {STRONG}{}{STRONG:#}{note}", inert(&outcome.status)));
    }
    lines.extend(super::work::lines(report));
    let session =
        format!("session {}{}", report.id, if report.resumable { " (resumable)" } else { "" });
    lines.push(format!(
        "{FAINT}{} · {spent} · {took} · {session}{FAINT:#}",
        count(report.turns, "turn")
    ));
    lines.join("\n")
}
