//! One use of an agent: how it is set up, and how it ends.

use std::collections::HashMap;
use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;
use std::time::Duration;

use agentcore_model::{SharedMessage, Usd};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::engine::{self, Plan, Verdict};
use crate::output::{Handover, Sink};
use crate::session::Shared;
use crate::{Agent, BoxError, Event, RunError, RunStream, Spend, State, repair_history};

/// A run that has not started. Await it for the result, or turn it into a [`RunStream`].
///
/// Dropping the future or the stream cancels the request and the tools that are under way.
#[must_use = "a run does nothing until it is awaited or streamed"]
pub struct Run<'a, C: Send + Sync = ()> {
    plan: Plan<'a, C>,
    session: Option<Arc<Shared>>,
    state: Option<State>,
}

impl<'a, C: Send + Sync + 'static> Run<'a, C> {
    pub(crate) fn new(agent: Agent<C>, session: Option<Arc<Shared>>, context: C) -> Self {
        let plan = Plan {
            cost_cap: agent.0.policies.cost_cap,
            agent,
            context,
            prompts: Vec::new(),
            verdicts: HashMap::new(),
            cancel: CancellationToken::new(),
            timeout: None,
            sinks: Vec::new(),
            handover: None,
        };
        Self { plan, session, state: None }
    }

    /// Adds a message to start with. Without one, the run answers the history's last message.
    ///
    /// If calls wait for approval, those that this run does not approve are denied.
    pub fn prompt(mut self, prompt: impl Into<SharedMessage>) -> Self {
        self.plan.prompts.push(prompt.into());
        self
    }

    /// Continues from `state`. In a session, it takes the place of the session's own.
    pub fn state(self, state: State) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Lets a call that waits for approval run.
    pub fn approve(mut self, call_id: impl Into<String>) -> Self {
        self.plan.verdicts.insert(call_id.into(), Verdict::Approved);
        self
    }

    /// Answers a call that waits for approval with an error that gives `reason`.
    pub fn deny(mut self, call_id: impl Into<String>, reason: impl Into<String>) -> Self {
        self.plan.verdicts.insert(call_id.into(), Verdict::Denied(reason.into()));
        self
    }

    /// Aborts the run when `token` fires. Unlike dropping it, this still gives a result.
    pub fn cancel_on(mut self, token: &CancellationToken) -> Self {
        self.plan.cancel = token.child_token();
        self
    }

    /// Aborts the run once it has taken this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.plan.timeout = Some(timeout);
        self
    }

    /// Sets this run's cost cap, in place of the agent's.
    pub fn cost_cap(mut self, cap: Usd) -> Self {
        self.plan.cost_cap = Some(cap);
        self
    }

    /// Shows each event to `observer`.
    pub fn on_event(mut self, observer: impl FnMut(&Event) + Send + 'a) -> Self {
        self.plan.sinks.push(Sink::Observer(Box::new(observer)));
        self
    }

    /// Gives each event to `sink` and waits for it. An error fails the run, and silences its sinks.
    pub fn sink<F>(mut self, mut sink: impl FnMut(Event) -> F + Send + 'a) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'a,
    {
        self.plan.sinks.push(Sink::Awaited(Box::new(move |event| sink(event).boxed())));
        self
    }

    /// Starts the run as a stream. A session counts as running from this call on.
    pub fn stream(mut self) -> RunStream<'a> {
        let handover = Handover::default();
        self.plan.handover = Some(handover.clone());
        RunStream::new(self.into_future(), handover)
    }
}

impl<'a, C: Send + Sync + 'static> IntoFuture for Run<'a, C> {
    type Output = RunResult;
    type IntoFuture = BoxFuture<'a, RunResult>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { plan, session, state } = self;
        let Some(session) = session else {
            return engine::run(plan, state.unwrap_or_default(), None).boxed();
        };
        match session.begin(plan.cancel.clone()) {
            (Some(lease), own) => engine::run(plan, state.unwrap_or(own), Some(lease)).boxed(),
            (None, own) => std::future::ready(RunResult::refused(own, RunError::Busy)).boxed(),
        }
    }
}

impl<C: Send + Sync> fmt::Debug for Run<'_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("agent", &self.plan.agent).finish_non_exhaustive()
    }
}

/// How a run went. Whatever went wrong, `state` can be continued from.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use = "a run reports failure in `error`"]
pub struct RunResult {
    /// The whole conversation.
    pub state: State,
    /// The messages that this run added to it.
    pub added: Vec<SharedMessage>,
    /// How many turns were begun.
    pub turns: u32,
    /// Why it ended.
    pub end: End,
    /// What this run used.
    pub spend: Spend,
    /// What went wrong. It is set exactly when `end` is a limit, `Aborted` or `Error`.
    pub error: Option<RunError>,
    /// Whether the last reply had no content, and so is not in `added`.
    pub(crate) ended_silent: bool,
}

impl RunResult {
    pub(crate) fn refused(mut state: State, error: RunError) -> Self {
        state.messages = repair_history(&state.messages).messages;
        let (end, error) = (End::of(&error), Some(error));
        Self {
            state,
            added: Vec::new(),
            turns: 0,
            end,
            spend: Spend::default(),
            error,
            ended_silent: false,
        }
    }

    /// The text of this run's last reply, or its error.
    ///
    /// See `end` to tell a whole answer from one that was cut short or waits for approval.
    pub fn answer(&self) -> Result<String, RunError> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let last = self.added.iter().rev().find_map(|message| message.as_assistant());
        Ok(last.filter(|_| !self.ended_silent).map(|reply| reply.text()).unwrap_or_default())
    }
}

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// The model had finished, or an interceptor said to stop.
    Stop,
    /// The last reply reached the output limit.
    Length,
    /// Every result of the last batch asked to end the run.
    ToolTerminated,
    /// Calls wait for approval: see [`State::approvals`].
    AwaitingApproval,
    /// The turns ran out.
    MaxTurns,
    /// Spend reached the cap.
    CostCap,
    /// It was cancelled, or passed its time limit.
    Aborted,
    /// It failed.
    Error,
}

impl End {
    pub(crate) fn of(error: &RunError) -> Self {
        match error {
            RunError::MaxTurns(_) => Self::MaxTurns,
            RunError::CostCap { .. } => Self::CostCap,
            RunError::Cancelled | RunError::Deadline => Self::Aborted,
            _ => Self::Error,
        }
    }
}
