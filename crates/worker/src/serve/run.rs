//! A warm run, and the relay between it and the client during one prompt.

use std::time::Duration;

use agentcore_acp::{self as acp, Answer, PermissionRequest, RpcError, Turn};
use agentcore_agent::Control;
use agentcore_agent::backend::{Decision, Permission};
use agentcore_model::catalog;
use agentcore_task::Running;
use agentcore_types::{Ending, Event, Usage, Usd};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};

use super::Permissions;
use super::journal::{Entry, Journal};
use super::timer::{LONGEST, Timer};

/// How long an interrupted agent has to settle before its run is ended. The server's own grace is longer.
const INTERRUPT_GRACE: Duration = Duration::from_secs(5);
/// How long a question waits for the event of the call that it is about, which travels apart from it.
const CALL_PATIENCE: Duration = Duration::from_millis(100);

/// An agent's request to use a tool, and where the answer goes.
pub(super) type Question = (Permission, oneshot::Sender<Decision>);

/// The approval callback of a run, and the questions that it has for the client.
pub(super) fn approver(
    mode: watch::Receiver<Permissions>,
) -> (
    impl Fn(Permission) -> BoxFuture<'static, Decision> + Send + Sync + 'static,
    mpsc::Receiver<Question>,
) {
    let (ask, questions) = mpsc::channel(1);
    let decide = move |permission| {
        let (ask, mode) = (ask.clone(), *mode.borrow());
        async move {
            if mode == Permissions::Auto {
                return Decision::Allow;
            }
            let (answer, answered) = oneshot::channel();
            let _ = ask.send((permission, answer)).await;
            answered.await.unwrap_or(Decision::Deny)
        }
        .boxed()
    };
    (decide, questions)
}

pub(super) struct Run {
    running: Running,
    questions: mpsc::Receiver<Question>,
    time_limit: Duration,
    /// What the conversation had spent before this run.
    spent_before: Usd,
    usage: Usage,
    provider: &'static str,
    /// The size of the model's context, or zero.
    window: u64,
}

impl Run {
    pub(super) fn new(
        running: Running,
        questions: mpsc::Receiver<Question>,
        time_limit: Duration,
        spent_before: Usd,
        provider: &'static str,
    ) -> Self {
        let window = window_of(provider, running.summary().model.as_deref());
        Self {
            running,
            questions,
            time_limit,
            spent_before,
            usage: Usage::default(),
            provider,
            window,
        }
    }

    pub(super) fn id(&self) -> &str {
        self.running.id()
    }

    pub(super) fn control(&self) -> &Control {
        self.running.control()
    }

    /// Ends the run and records what it came to.
    pub(super) async fn finish(self, journal: &mut Journal) -> Ending {
        self.control().cancel();
        let first_id = self.id().to_owned();
        let report = self.running.finish().await;
        let became = (report.id != first_id).then_some(Entry::Became(report.id));
        for entry in report.cost_usd.map(Entry::Spent).into_iter().chain(became) {
            // The run's own report has both, and nobody is left to tell.
            let _ = journal.add(&entry);
        }
        report.ending
    }
}

fn window_of(provider: &str, model: Option<&str>) -> u64 {
    model
        .and_then(|model| catalog::lookup(provider, model))
        .and_then(|info| info.context_window)
        .map_or(0, Into::into)
}

/// One prompt that a run has been given.
pub(super) struct Prompt<'a> {
    run: &'a mut Run,
    journal: &'a mut Journal,
    turn: &'a Turn,
    usage_before: Usage,
    /// The pieces of a message whose whole has not come.
    unfinished: String,
    /// The id, tool and input of each call that has no result and was not asked about.
    calls: Vec<(String, String, Value)>,
    /// Why we stopped the agent, if we did.
    stopped: Option<Ending>,
    history_failed: bool,
}

impl<'a> Prompt<'a> {
    pub(super) fn new(run: &'a mut Run, journal: &'a mut Journal, turn: &'a Turn) -> Self {
        let usage_before = run.usage;
        Self {
            run,
            journal,
            turn,
            usage_before,
            unfinished: String::new(),
            calls: Vec::new(),
            stopped: None,
            history_failed: false,
        }
    }

    /// Relays until the agent has settled. `None` means that the run ended without taking the prompt.
    pub(super) async fn settle(mut self) -> Option<Result<Answer, RpcError>> {
        let turn = self.turn;
        let mut asking = FuturesUnordered::new();
        let mut timer = Timer::start(self.run.time_limit, Instant::now());
        let ending = loop {
            let waits_for_client = !asking.is_empty() && self.stopped.is_none();
            timer = if waits_for_client {
                timer.paused(Instant::now())
            } else {
                timer.resumed(Instant::now())
            };
            tokio::select! {
                biased;
                () = turn.cancellation().cancelled(), if self.stopped.is_none() => {
                    timer = self.stop(Ending::Cancelled).await;
                }
                () = timer.ends() => timer = self.stop(Ending::Timeout).await,
                Some(()) = asking.next() => {}
                event = self.run.running.next() => {
                    if let Some(ending) = self.relay(event?).await {
                        break ending;
                    }
                }
                Some((permission, answer)) = self.run.questions.recv() => {
                    let request = match self.request_for(permission).await {
                        Ok(request) => request,
                        Err(ending) => break ending?,
                    };
                    // A question from before this prompt, or from before a cancel, has been settled already.
                    if !answer.is_closed() && self.stopped.is_none() {
                        asking.push(async move {
                            let is_allowed = turn.ask(&request).await == acp::Decision::Allow;
                            let _ = answer.send(if is_allowed { Decision::Allow } else { Decision::Deny });
                        });
                    }
                }
            }
        };
        let ending = self.stopped.filter(|_| ending != Ending::Completed).unwrap_or(ending);
        Some(
            Answer::from_ending(ending)
                .map(|answer| answer.with_usage(self.run.usage.since(self.usage_before))),
        )
    }

    /// Interrupts the agent, or ends its run if that was done before. Gives the time until the next step.
    async fn stop(&mut self, why: Ending) -> Timer {
        if self.stopped.is_some() {
            self.run.control().cancel();
            return Timer::start(LONGEST, Instant::now());
        }
        self.stopped = Some(why);
        // A run that has ended says so in its events.
        let _ = self.run.control().interrupt().await;
        Timer::start(INTERRUPT_GRACE, Instant::now())
    }

    /// The question in ACP's terms. The error is the prompt's end, if that came first.
    async fn request_for(
        &mut self,
        permission: Permission,
    ) -> Result<PermissionRequest, Option<Ending>> {
        let Permission { tool, input, .. } = permission;
        let id = loop {
            let of_tool =
                || self.calls.iter().enumerate().filter(|(_, (_, name, _))| *name == tool);
            if let Some((index, _)) =
                of_tool().find(|(_, (.., given))| *given == input).or_else(|| of_tool().next())
            {
                break self.calls.remove(index).0;
            }
            let Ok(event) = timeout(CALL_PATIENCE, self.run.running.next()).await else {
                break format!("permission-{:016x}", fastrand::u64(..));
            };
            if let Some(ending) = self.relay(event.ok_or(None)?).await {
                return Err(Some(ending));
            }
        };
        Ok(PermissionRequest::new(id, tool, input))
    }

    /// Passes an event to the client and the journal. Gives the prompt's ending, if that is what it is.
    async fn relay(&mut self, mut event: Event) -> Option<Ending> {
        let mut entry = None;
        match &mut event {
            Event::Started { model: Some(model), .. } => {
                self.run.window = window_of(self.run.provider, Some(model))
            }
            Event::TextDelta { text } => self.unfinished.push_str(text),
            Event::Text { .. } | Event::Retry { .. } => self.unfinished.clear(),
            Event::ToolCall { id, name, input } => {
                self.calls.push((id.clone(), name.clone(), input.clone()))
            }
            Event::ToolResult { id, .. } => self.calls.retain(|(call, ..)| call != id),
            Event::Spend { usage, cost_usd } => {
                // One request's tokens are what the context held.
                self.turn.set_context(usage.since(self.run.usage).total(), self.run.window);
                self.run.usage = *usage;
                entry = cost_usd.map(Entry::Spent);
                *cost_usd = cost_usd.map(|cost| cost + self.run.spent_before);
            }
            Event::Settled { .. } if !self.unfinished.is_empty() => {
                entry =
                    Some(Entry::Agent(Event::Text { text: std::mem::take(&mut self.unfinished) }));
            }
            _ => {}
        }
        if matches!(
            event,
            Event::Text { .. }
                | Event::Thinking { .. }
                | Event::ToolCall { .. }
                | Event::ToolResult { .. }
        ) {
            entry = Some(Entry::Agent(event.clone()));
        }
        if let Some(Err(error)) = entry.map(|entry| self.journal.add(&entry))
            && !std::mem::replace(&mut self.history_failed, true)
        {
            self.turn
                .send(&Event::Notice {
                    message: format!("the session's history is not being saved: {error}"),
                })
                .await;
        }
        self.turn.send(&event).await;
        if let Event::Settled { ending, .. } = event { Some(ending) } else { None }
    }
}
