//! A batch as it runs: a line for each result, and on a terminal a table of the running tasks below them.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use agentcore::batch::{CancellationToken, Name, Status, Summary, TaskResult, Update};
use agentcore::types::{Ending, Event, Usd, duration};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::render::progress::{self, cost};
use crate::render::style::{BAD, FAINT, GOOD, HINT, STRONG, WARN};
use crate::render::text::{brief, count, inert};

const MOST_ROWS: usize = 16;
const NAME_WIDTH: usize = 24;
const MESSAGE_WIDTH: usize = 300;

pub(super) struct Table {
    /// Only on a terminal: the rows, and the total below them.
    live: Option<(MultiProgress, ProgressBar)>,
    state: Mutex<State>,
    /// The heading, until there is something to show below it.
    heading: Mutex<Option<String>>,
    results: Results,
    began: Instant,
}

enum Results {
    /// A worker's results are the submitter's to print.
    Log,
    /// A reader that has gone away wants no more spent.
    Text(CancellationToken),
    Json(CancellationToken),
}

#[derive(Default)]
struct State {
    running: HashMap<Name, Row>,
    /// Of the attempts that have ended, for each task that waits or runs.
    open_costs: HashMap<Name, Usd>,
    closed_cost: Usd,
    rows_shown: usize,
    last_remedy: Option<String>,
}

#[derive(Default)]
struct Row {
    bar: Option<ProgressBar>,
    cost: Usd,
}

impl Table {
    pub(super) fn for_run(run: &Name, tasks: usize, json: bool, cancel: CancellationToken) -> Self {
        let live = io::stderr().is_terminal().then(|| {
            let rows = MultiProgress::new();
            let total = ProgressBar::new(tasks as u64)
                .with_style(style("{spinner} {elapsed} {bar:30} {pos}/{len} {msg}"));
            let total = rows.add(total);
            total.enable_steady_tick(Duration::from_millis(120));
            (rows, total)
        });
        let heading = format!("{STRONG}run {run}{STRONG:#} · {}", count(tasks as u64, "task"));
        let results = if json { Results::Json(cancel) } else { Results::Text(cancel) };
        Self {
            live,
            state: Mutex::default(),
            heading: Mutex::new(Some(heading)),
            results,
            began: Instant::now(),
        }
    }

    #[cfg_attr(not(feature = "temporal"), expect(dead_code, reason = "only Temporal has workers"))]
    pub(super) fn for_worker() -> Self {
        let (state, heading) = Default::default();
        Self { live: None, state, heading, results: Results::Log, began: Instant::now() }
    }

    pub(super) fn show(&self, update: Update<'_>) {
        match update {
            Update::Started(task) => self.started(task),
            Update::Event(task, event) => self.event(task, event),
            Update::Again(result) => {
                let mut state = self.state();
                self.remove_row(&mut state, &result.task);
                state
                    .open_costs
                    .insert(result.task.clone(), result.report.cost_usd.unwrap_or_default());
                drop(state);
                let why = match &result.report.ending {
                    Ending::CostCap => "used up its share of the budget".to_owned(),
                    ending => brief(&ending.to_string(), MESSAGE_WIDTH),
                };
                self.note(&format!(
                    "{WARN}{}{WARN:#} waits for another attempt: {why}",
                    result.task
                ));
            }
            Update::Paused(until) => {
                self.note(&format!("{WARN}no task starts until {until:.0}{WARN:#}"))
            }
            Update::Ended(result) => self.ended(result),
            _ => {}
        }
        if let Some((_, total)) = &self.live {
            let state = self.state();
            let open = state
                .running
                .values()
                .map(|row| row.cost)
                .chain(state.open_costs.values().copied());
            total.set_message(format!(
                "· {} running · {}",
                state.running.len(),
                state.closed_cost + open.sum()
            ));
        }
    }

    fn started(&self, task: &Name) {
        let mut state = self.state();
        let live = self.live.as_ref().filter(|_| state.rows_shown < MOST_ROWS);
        let bar = live.map(|(rows, total)| {
            let bar =
                ProgressBar::no_length().with_style(style("  {prefix} {elapsed:>4} {wide_msg}"));
            let bar = rows
                .insert_before(total, bar.with_prefix(format!("{task:NAME_WIDTH$.NAME_WIDTH$}")));
            bar.enable_steady_tick(Duration::from_secs(1));
            bar
        });
        state.rows_shown += usize::from(bar.is_some());
        state.running.insert(task.clone(), Row { bar, cost: Usd::ZERO });
        drop(state);
        self.note(&if self.live.is_some() {
            String::new()
        } else {
            format!("{FAINT}{task} started{FAINT:#}")
        });
    }

    fn event(&self, task: &Name, event: &Event) {
        if let Event::Denied(denial) = event {
            self.note(&format!("{task}: {}", progress::denied(denial)));
        }
        let mut state = self.state();
        match (state.running.get_mut(task), event) {
            (Some(row), Event::Spend { cost_usd, .. }) => row.cost = cost_usd.unwrap_or_default(),
            (Some(Row { bar: Some(bar), cost }), Event::ToolCall { .. } | Event::Text { .. }) => {
                let doing = brief(&progress::line(event).unwrap_or_default(), MESSAGE_WIDTH);
                bar.set_message(format!("{cost:>8}  {doing}"));
            }
            _ => {}
        }
    }

    fn ended(&self, result: &TaskResult) {
        let mut state = self.state();
        self.remove_row(&mut state, &result.task);
        state.open_costs.remove(&result.task);
        state.closed_cost += result.report.cost_usd.unwrap_or_default();
        let remedy =
            result.remedy.as_ref().filter(|remedy| state.last_remedy.as_ref() != Some(remedy));
        state.last_remedy.clone_from(&result.remedy);
        drop(state);
        self.note("");
        let (printed, cancel) = match &self.results {
            Results::Log => {
                self.note(&line(result));
                (Ok(()), None)
            }
            Results::Text(cancel) => {
                (self.above(|| crate::render::print(&line(result))), Some(cancel))
            }
            Results::Json(cancel) => {
                let print =
                    || crate::render::print_json(result).and_then(|()| io::stdout().flush());
                (self.above(print), Some(cancel))
            }
        };
        if let (Err(_), Some(cancel)) = (printed, cancel) {
            cancel.cancel();
        }
        if let Some(remedy) = remedy {
            self.note(&format!("{HINT}remedy:{HINT:#} {}", inert(remedy)));
        }
        if let Some((_, total)) = &self.live {
            total.inc(1);
        }
    }

    fn remove_row(&self, state: &mut State, task: &Name) {
        if let (Some(Row { bar: Some(bar), .. }), Some((rows, _))) =
            (state.running.remove(task), &self.live)
        {
            bar.finish_and_clear();
            rows.remove(&bar);
            state.rows_shown -= 1;
        }
    }

    /// Prints the heading if it is still due, and then `line` unless it is empty.
    pub(super) fn note(&self, line: &str) {
        let heading = self.heading.lock().unwrap_or_else(PoisonError::into_inner).take();
        for line in heading.as_deref().into_iter().chain([line]).filter(|line| !line.is_empty()) {
            // Progress that nobody reads is no reason to stop.
            let _ = self.above(|| writeln!(anstream::stderr(), "{line}"));
        }
    }

    pub(super) fn finish(&self, summary: &Summary) {
        summary
            .notices
            .iter()
            .for_each(|notice| self.note(&format!("{WARN}{}{WARN:#}", inert(notice))));
        let [completed, failed, unfinished] =
            [Status::Completed, Status::Failed, Status::Unfinished]
                .map(|status| summary.count(status));
        let earlier = summary.results.iter().filter(|result| result.earlier).count();
        let earlier =
            if earlier > 0 { format!(" ({earlier} finished earlier)") } else { String::new() };
        let took = duration::format(Duration::from_secs(self.began.elapsed().as_secs().max(1)));
        self.note(&format!(
            "{STRONG}{completed} completed, {failed} failed, {unfinished} unfinished{STRONG:#}{earlier} · {} · {took}",
            cost(summary.cost_usd())
        ));
        if unfinished > 0 {
            self.note(&format!("{HINT}the same command goes on with the unfinished tasks{HINT:#}"));
        }
    }

    fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.live {
            Some((rows, _)) => rows.suspend(print),
            None => print(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Some((_, total)) = &self.live {
            total.finish_and_clear();
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

fn line(result: &TaskResult) -> String {
    let report = &result.report;
    let (colour, status) = match result.status {
        Status::Completed => (GOOD, "completed"),
        Status::Failed => (BAD, "failed"),
        Status::Unfinished => (WARN, "unfinished"),
    };
    let files = report.changed_files.as_ref().map(|files| count(files.len() as u64, "file"));
    let ending = report.ending.to_string();
    let details = [
        report
            .branch
            .as_ref()
            .zip(files)
            .map(|(branch, files)| format!("{} ({files})", branch.name)),
        report.outcome.as_ref().map(|outcome| outcome.status.clone()),
        result.review.as_ref().map(|review| count(review.findings as u64, "finding")),
        result.bundle.as_ref().map(|bundle| bundle.display().to_string()),
        (result.status != Status::Completed)
            .then(|| ending.trim_start_matches("failed: ").to_owned()),
    ];
    let details = details.into_iter().flatten().chain(report.notices.iter().cloned());
    let details: Vec<_> = details.map(|detail| brief(&detail, MESSAGE_WIDTH)).collect();
    format!(
        "{colour}{status:10}{colour:#} {:NAME_WIDTH$} {:>8}  {}",
        result.task,
        cost(report.cost_usd),
        details.join(" · ")
    )
}
