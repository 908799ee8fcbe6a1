//! The loop itself: turns, and the decision after each.
//!
//! A sink or a store that fails is noted in `Engine::fault` and cancels the run, so there is one
//! way out of the middle of a turn, and it closes everything that was opened.

mod batch;
mod execute;
mod reply;
mod request;
mod retry;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentcore_model::{Role, SharedMessage, StopReason, Usd};
use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use self::batch::{Batch, Settled};
pub(crate) use self::retry::Retries;
use crate::agent::{Parts, Setup};
use crate::context::View;
use crate::history::Repairer;
use crate::output::{Handover, Sink};
use crate::session::Lease;
use crate::{
    Agent, End, Event, EventKind, NextTurn, Phase, RunError, RunResult, Scope, Spend, State, Turn,
};

/// Everything that the caller decided about a run.
pub(crate) struct Plan<'a, C: Send + Sync> {
    pub(crate) agent: Agent<C>,
    pub(crate) context: C,
    pub(crate) prompts: Vec<SharedMessage>,
    pub(crate) verdicts: HashMap<String, Verdict>,
    pub(crate) cancel: CancellationToken,
    pub(crate) timeout: Option<Duration>,
    pub(crate) cost_cap: Option<Usd>,
    pub(crate) sinks: Vec<Sink<'a>>,
    pub(crate) handover: Option<Handover>,
}

/// The caller's answer to a request for approval.
pub(crate) enum Verdict {
    Approved,
    Denied(String),
}

struct Engine<'a, C: Send + Sync> {
    agent: Arc<Parts<C>>,
    setup: Setup<C>,
    scope: Scope<C>,
    state: State,
    added: Vec<SharedMessage>,
    spend: Spend,
    cost_cap: Option<Usd>,
    sinks: Vec<Sink<'a>>,
    handover: Option<Handover>,
    session: Option<Lease>,
    /// The first cause of cancellation that was not the caller.
    fault: Arc<OnceLock<RunError>>,
    /// This turn's latest reply, even a failed one.
    reply: Option<SharedMessage>,
    view: View,
    history_repairer: Repairer,
    request_repairer: Repairer,
}

pub(crate) async fn run<C: Send + Sync + 'static>(
    plan: Plan<'_, C>,
    state: State,
    session: Option<Lease>,
) -> RunResult {
    let Plan { agent: Agent(agent), cancel, prompts, verdicts, .. } = plan;
    let _cancel_on_drop = cancel.clone().drop_guard();
    let fault = Arc::new(OnceLock::new());
    let engine = Engine {
        setup: agent.setup.clone(),
        agent,
        scope: Scope { context: Arc::new(plan.context), turn: 0, cancel: cancel.clone() },
        state,
        added: Vec::new(),
        spend: Spend::default(),
        cost_cap: plan.cost_cap,
        sinks: plan.sinks,
        handover: plan.handover,
        session,
        fault: Arc::clone(&fault),
        reply: None,
        view: View::default(),
        history_repairer: Repairer::default(),
        request_repairer: Repairer::default(),
    };
    // A task of its own, so that the limit stops tools while a slow reader holds up the run.
    if let Some(timeout) = plan.timeout {
        tokio::spawn(async move {
            if tokio::time::timeout(timeout, cancel.cancelled()).await.is_err() {
                fault.get_or_init(|| RunError::Deadline);
                cancel.cancel();
            }
        });
    }
    engine.run(prompts, verdicts).await
}

impl<C: Send + Sync + 'static> Engine<'_, C> {
    async fn run(
        mut self,
        prompts: Vec<SharedMessage>,
        verdicts: HashMap<String, Verdict>,
    ) -> RunResult {
        self.history_repairer.repair(&mut self.state.messages);
        let has_prompt = !prompts.is_empty();
        // What is queued behind a pause keeps its usual turn; anything else was left over.
        let mut incoming = match &self.session {
            Some(session) if has_prompt || self.state.paused.is_none() => session.leftovers(),
            _ => Vec::new(),
        };
        incoming.extend(prompts);
        if let Err(error) = self.admit(&incoming, &verdicts) {
            return RunResult::refused(self.state, error);
        }

        self.emit(EventKind::AgentStart).await;
        let mut outcome = self.turns(incoming, verdicts).await;
        if let (Some(fault), Ok(_) | Err(RunError::Cancelled)) = (self.fault.get(), &outcome) {
            outcome = Err(fault.clone());
        }
        if let Some(session) = &self.session {
            session.record(&self.state, &[], self.spend);
            outcome = session.conclude(outcome).await;
        }
        let end = outcome.as_ref().map_or_else(End::of, |end| *end);
        let error = outcome.as_ref().err().map(ToString::to_string);
        self.emit(EventKind::AgentEnd { end, added: self.added.clone(), error }).await;

        let late = self.fault.get().filter(|fault| matches!(fault, RunError::Sink(_)));
        let error = outcome.err().or_else(|| late.cloned());
        let end = error.as_ref().map_or(end, End::of);
        let ended_silent = self.reply.as_ref().is_some_and(|reply| reply.content().is_empty());
        let Self { state, added, spend, scope, .. } = self;
        RunResult { state, added, turns: scope.turn, end, spend, error, ended_silent }
    }

    /// Refuses a run that could do nothing, before anything is emitted or stored.
    fn admit(
        &self,
        incoming: &[SharedMessage],
        verdicts: &HashMap<String, Verdict>,
    ) -> Result<(), RunError> {
        let waits = |id: &&String| self.state.approvals().iter().any(|r| r.call_id == **id);
        if let Some(id) = verdicts.keys().find(|id| !waits(id)) {
            return Err(RunError::NoSuchApproval(id.clone()));
        }
        let answered = self.state.messages.last().is_none_or(|last| last.role() == Role::Assistant);
        if incoming.is_empty() && self.state.paused.is_none() && answered {
            return Err(RunError::NothingToContinue);
        }
        match self.check_cost() {
            Err(unknown @ RunError::UnknownCost(_)) => Err(unknown),
            _ => Ok(()),
        }
    }

    async fn turns(
        &mut self,
        mut incoming: Vec<SharedMessage>,
        mut verdicts: HashMap<String, Verdict>,
    ) -> Result<End, RunError> {
        loop {
            self.check_cancelled()?;
            if self.scope.turn >= self.agent.policies.max_turns {
                return Err(RunError::MaxTurns(self.scope.turn));
            }
            self.scope.turn += 1;
            self.emit(EventKind::TurnStart).await;
            let batch = match self.state.paused.take() {
                Some(paused) => {
                    let verdicts = std::mem::take(&mut verdicts);
                    Ok(Batch::resumed(paused, verdicts, !incoming.is_empty()))
                }
                None => self.ask_model(std::mem::take(&mut incoming)).await,
            };
            let settled = match batch {
                Ok(batch) => self.settle(batch).await,
                Err(error) => {
                    let reply = self.reply.take();
                    self.emit(EventKind::TurnEnd { reply, results: Vec::new() }).await;
                    return Err(error);
                }
            };
            let Settled { turn, terminate } = settled;
            let (reply, results) = (Some(turn.reply.clone()), turn.results.clone());
            self.emit(EventKind::TurnEnd { reply, results }).await;
            if self.state.paused.is_some() {
                return Ok(End::AwaitingApproval);
            }
            self.check_cancelled()?;
            self.prepare_next_turn(&turn).await?;
            if !incoming.is_empty() {
                // The prompt that came with a resumed batch is still to be answered.
                continue;
            }
            if self.should_stop(&turn).await? {
                return Ok(End::Stop);
            }
            incoming = self.session.as_ref().map(Lease::steering).unwrap_or_default();
            if !incoming.is_empty() {
                continue;
            }
            if terminate {
                return Ok(End::ToolTerminated);
            }
            if !turn.results.is_empty() {
                continue;
            }
            incoming = self.session.as_ref().map(Lease::follow_ups).unwrap_or_default();
            if incoming.is_empty() {
                let cut =
                    turn.reply.as_assistant().map(|r| r.stop_reason) == Some(StopReason::Length);
                return Ok(if cut { End::Length } else { End::Stop });
            }
        }
    }

    /// Adds `incoming` to history, and gets the model's answer to it.
    async fn ask_model(&mut self, incoming: Vec<SharedMessage>) -> Result<Batch, RunError> {
        self.reply = None;
        if !incoming.is_empty() {
            self.state.messages.extend_from_slice(&incoming);
            self.added.extend_from_slice(&incoming);
            self.history_repairer.repair(&mut self.state.messages);
            self.save(&incoming).await;
            self.announce(&incoming).await;
        }
        self.reply_with_retries().await
    }

    async fn prepare_next_turn(&mut self, turn: &Turn) -> Result<(), RunError> {
        if self.agent.interceptors.is_empty() {
            return Ok(());
        }
        // They work on a copy, so one that fails halfway through an edit loses nothing.
        let (state, setup) = (self.state.clone(), self.setup.clone());
        let mut next = NextTurn { last: turn.clone(), state, setup };
        for interceptor in self.agent.interceptors.iter().rev() {
            let method = interceptor.next_turn(&self.scope, &mut next);
            self.scope.intercept(interceptor.name(), Phase::NextTurn, method).await?;
        }
        (self.state, self.setup) = (next.state, next.setup);
        self.history_repairer.repair(&mut self.state.messages);
        Ok(())
    }

    async fn should_stop(&mut self, turn: &Turn) -> Result<bool, RunError> {
        for interceptor in self.agent.interceptors.iter().rev() {
            let method = interceptor.should_stop(&self.scope, turn).map(Ok);
            if self.scope.intercept(interceptor.name(), Phase::ShouldStop, method).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn check_cancelled(&self) -> Result<(), RunError> {
        if self.scope.cancel.is_cancelled() { Err(RunError::Cancelled) } else { Ok(()) }
    }

    /// Whether the cap allows another request.
    fn check_cost(&self) -> Result<(), RunError> {
        let Some(cap) = self.cost_cap else { return Ok(()) };
        let model = self.setup.model.info();
        match self.spend.cost.filter(|_| model.pricing.is_some()) {
            None => Err(RunError::UnknownCost(model.origin.model.clone())),
            Some(spent) if spent >= cap => Err(RunError::CostCap { spent, cap }),
            Some(_) => Ok(()),
        }
    }

    fn fail(&mut self, error: RunError) {
        self.fault.get_or_init(|| error);
        self.scope.cancel.cancel();
    }

    /// Stores the state. `delivered` leave the session's queues in the same step.
    async fn save(&mut self, delivered: &[SharedMessage]) {
        let Some(session) = &self.session else { return };
        session.record(&self.state, delivered, self.spend);
        if let Err(error) = session.save().await {
            self.fail(error.into());
        }
    }

    /// Emits the start and end of messages that are already whole.
    async fn announce(&mut self, messages: &[SharedMessage]) {
        for message in messages {
            self.emit(EventKind::MessageStart { message: message.clone() }).await;
            self.emit(EventKind::MessageEnd { message: message.clone() }).await;
        }
    }

    async fn emit(&mut self, kind: EventKind) {
        let event = Event { turn: self.scope.turn, kind };
        if let Some(session) = &self.session {
            session.track(&event);
        }
        let mut delivered = Ok(());
        for sink in &mut self.sinks {
            match sink {
                Sink::Observer(observer) => observer(&event),
                Sink::Awaited(sink) => delivered = sink(event.clone()).await,
            }
            if delivered.is_err() {
                break;
            }
        }
        if let Err(error) = delivered {
            self.sinks.clear();
            self.fail(RunError::Sink(error.into()));
        }
        if let Some(session) = &self.session {
            session.publish(&event);
        }
        if let Some(handover) = &self.handover {
            handover.push(event).await;
        }
    }
}
