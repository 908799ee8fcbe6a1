//! A task from its agent's start to its final report.

use std::pin::pin;
use std::time::{Duration, Instant};

use agentcore_agent::store::StoredSession;
use agentcore_agent::{Control, Request, Runner, Session, Summary};
use agentcore_types::{Check, Ending, Event, Report};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::task::blocking;
use crate::workplace::Workplace;
use crate::{Error, Script, repair};

const WAITING_EVENTS: usize = 64;
/// How often a check looks whether another process has asked the session to stop.
const STOP_INTERVAL: Duration = Duration::from_millis(200);

/// A task whose agent is at work.
///
/// Dropping it cancels the task. Its work is still recorded and kept, as long as the runtime lives.
#[derive(Debug)]
pub struct Running {
    summary: Summary,
    control: Control,
    /// Until the first session's events end, they are read straight from it.
    first: Option<(Session, Box<Closing>)>,
    rest: Option<(mpsc::Receiver<Event>, JoinHandle<Report>)>,
}

/// All that follows the first session: the check, the repair turn, and keeping the work.
#[derive(Debug)]
pub(crate) struct Closing {
    pub(crate) runner: Runner,
    pub(crate) place: Workplace,
    /// The check, with the request that the first session had.
    pub(crate) check: Option<(Script, Request)>,
    pub(crate) began: Instant,
}

impl Running {
    pub(crate) fn new(session: Session, closing: Closing) -> Self {
        let (summary, control) = (session.summary().clone(), session.control().clone());
        Self { summary, control, first: Some((session, Box::new(closing))), rest: None }
    }

    /// The first session's id. After a fallback or a repair turn, the report has the id of the last.
    pub fn id(&self) -> &str {
        &self.summary.id
    }

    /// What the session got.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Steers the first session. Cancelling stops the check and the repair turn too.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// The next event, or `None` once the task has ended. Cancelling the wait loses none.
    pub async fn next(&mut self) -> Option<Event> {
        if let Some((session, _)) = &mut self.first
            && let Some(event) = session.next().await
        {
            return Some(event);
        }
        self.close();
        self.rest.as_mut()?.0.recv().await
    }

    /// The next event, if one is already waiting.
    pub fn next_ready(&mut self) -> Option<Event> {
        match &mut self.first {
            Some((session, _)) => session.next_ready(),
            None => self.rest.as_mut()?.0.try_recv().ok(),
        }
    }

    /// Waits for the end, skipping the events not yet read.
    pub async fn finish(mut self) -> Report {
        self.close();
        let (events, closing) = self.rest.as_mut().expect("it has just been closed");
        while events.recv().await.is_some() {}
        closing.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    fn close(&mut self) {
        if let Some((session, closing)) = self.first.take() {
            let (sender, events) = mpsc::channel(WAITING_EVENTS);
            self.rest = Some((events, tokio::spawn(closing.run(session, sender))));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.control.cancel();
        if tokio::runtime::Handle::try_current().is_ok() {
            self.close();
        }
    }
}

impl Closing {
    async fn run(self: Box<Self>, session: Session, events: mpsc::Sender<Event>) -> Report {
        let control = session.control().clone();
        let mut report = session.finish().await;
        if let Some((script, request)) =
            self.check.as_ref().filter(|_| report.ending == Ending::Completed)
        {
            let checker = Checker { closing: &self, script, request, control, events };
            Box::pin(checker.check_and_repair(&mut report)).await;
        }
        let Self { runner, place, began, .. } = *self;
        blocking(move || {
            place.settle(&mut report);
            report.duration_ms = u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX);
            store(&runner, &mut report);
            report
        })
        .await
    }
}

struct Checker<'a> {
    closing: &'a Closing,
    script: &'a Script,
    request: &'a Request,
    control: Control,
    events: mpsc::Sender<Event>,
}

impl Checker<'_> {
    async fn check_and_repair(&self, report: &mut Report) {
        let Some(failed) = self.check(report).await else { return };
        let started = match repair::request(self.request, report, self.control.time_used(), &failed)
        {
            Ok(request) => {
                self.notify(format!("{}; the agent gets one turn to repair it", verdict(&failed)))
                    .await;
                self.closing.runner.start(request).await.map_err(|error| error.to_string())
            }
            Err(reason) => Err(reason.to_string()),
        };
        let mut repaired = match started {
            Ok(session) => self.follow(session, report).await,
            Err(reason) => {
                return report.notices.push(format!("there was no repair turn: {reason}"));
            }
        };
        repaired.add_earlier(report);
        repaired.notices.splice(..0, report.notices.drain(..));
        (repaired.checks, repaired.resumed_from) =
            (report.checks.clone(), report.resumed_from.take());
        *report = repaired;
        if report.ending == Ending::Completed {
            self.check(report).await;
        }
    }

    /// Runs the check and sets the ending by it. Gives it back if it ran and failed.
    async fn check(&self, report: &mut Report) -> Option<Check> {
        // Meanwhile others see a running session: they can stop it, and cannot prune or resume it.
        let directory = report.directory.clone();
        let holding = blocking(move || {
            StoredSession::open(directory).and_then(|session| Ok((session.hold()?, session)))
        });
        match holding.await {
            Ok((_held, session)) => {
                let failed = self.run_check(&session, report).await;
                self.store(report).await;
                failed
            }
            Err(error) => {
                report.ending = could_not_run(error.into());
                None
            }
        }
    }

    async fn run_check(&self, session: &StoredSession, report: &mut Report) -> Option<Check> {
        // If this process dies now, the stored report must not say that the work passed.
        report.ending = Ending::Failed { message: "the check did not finish".into() };
        self.store(report).await;
        let Closing { runner, place, .. } = self.closing;
        let log = place.directory().join(format!("check-{}.log", report.checks.len() + 1));
        let confined = self.script.confine(self.request, runner.host());
        let checking = confined.run(runner, session.home(), &log);
        let ran: Option<Result<_, Error>> = tokio::select! {
            biased;
            () = self.control.cancelled() => None,
            note = stop_note(session) => {
                report.notices.push(note);
                None
            }
            ran = checking => Some(ran),
        };
        let ran = match ran {
            Some(Ok(ran)) => ran,
            Some(Err(error)) => {
                report.ending = could_not_run(error);
                return None;
            }
            None => {
                report.ending = Ending::Cancelled;
                return None;
            }
        };
        for denial in &ran.denied {
            let _ = self.events.send(Event::Denied(denial.clone())).await;
        }
        report.add_denials(&ran.denied);
        report.checks.push(ran.check.clone());
        let failed = ran.check.failure.is_some().then_some(ran.check);
        report.ending = failed
            .as_ref()
            .map_or(Ending::Completed, |check| Ending::Failed { message: verdict(check) });
        failed
    }

    /// Passes on the repair turn's events, with the spend of the whole run in them.
    async fn follow(&self, mut session: Session, earlier: &Report) -> Report {
        let repair = session.control().clone();
        let mut following = pin!(async {
            while let Some(mut event) = session.next().await {
                if let Event::Spend { usage, cost_usd } = &mut event {
                    *usage += earlier.usage;
                    *cost_usd = cost_usd.zip(earlier.cost_usd).map(|(own, more)| own + more);
                }
                // Without a reader, the task has been cancelled.
                let _ = self.events.send(event).await;
            }
            session.finish().await
        });
        tokio::select! {
            report = &mut following => return report,
            () = self.control.cancelled() => repair.cancel(),
        }
        following.await
    }

    /// The ledger is synced to disk, which takes a thread that may block.
    async fn store(&self, report: &mut Report) {
        let (runner, mut copy) = (self.closing.runner.clone(), report.clone());
        *report = blocking(move || {
            store(&runner, &mut copy);
            copy
        })
        .await;
    }

    async fn notify(&self, message: String) {
        let _ = self.events.send(Event::Notice { message }).await;
    }
}

async fn stop_note(session: &StoredSession) -> String {
    loop {
        match session.stop_note() {
            Some(note) => return note,
            None => tokio::time::sleep(STOP_INTERVAL).await,
        }
    }
}

fn could_not_run(error: Error) -> Ending {
    Ending::Failed { message: format!("the check could not run: {error}") }
}

fn verdict(check: &Check) -> String {
    format!("the check {}", check.failure.as_deref().unwrap_or("passed"))
}

fn store(runner: &Runner, report: &mut Report) {
    if let Err(error) = runner.store().save_report(report) {
        report.notices.push(format!("this report could not be stored: {error}"));
    }
}
