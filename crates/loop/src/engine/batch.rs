//! The calls of one reply: preparing them, running them, and pairing each with a result.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agentcore_model::{
    AssistantMessage, Block, SharedMessage, StopReason, ToolCall, ToolResultMessage, new_id,
};
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::execute::{Job, after_tool};
use super::{Engine, Verdict};
use crate::{
    ApprovalRequest, Decision, EventKind, Execution, Paused, Phase, Tool, ToolOutput, ToolUse,
    Turn, shorten,
};

const TRUNCATED: &str = "The reply reached the output token limit, so none of its calls ran. \
                         Make them again, with less in each reply.";
const NOT_STARTED: &str = "The run was interrupted before this call started. It did not run.";
const INTERRUPTED: &str = "The run was interrupted during this call, and its outcome is unknown. \
                           Check what state it left before you repeat it.";
const SUPERSEDED: &str = "a new message came while it waited for approval";
const MAX_QUOTED_ARGUMENT_BYTES: usize = 1000;
const MAX_UNREAD_PROGRESS: usize = 16;

/// A reply, and how far each of its calls has got.
pub(super) struct Batch {
    reply: SharedMessage,
    slots: Vec<Slot>,
    /// Whether the reply is still to be put into history.
    resumed: bool,
    /// Whether a new prompt is waiting behind it, so that it cannot pause again.
    superseded: bool,
    /// Whether every result so far asks to end the run.
    terminate: bool,
}

struct Slot {
    call: ToolUse,
    /// What was known of the call before it was taken up.
    standing: Standing,
    result: Option<SharedMessage>,
    request: Option<ApprovalRequest>,
}

enum Standing {
    Fresh,
    /// It may run with exactly these arguments.
    Approved(Value),
    /// It was held for this reason, and nobody has answered.
    Undecided(String),
    Refused(ToolOutput),
}

enum Prepared<C> {
    Run(Arc<Tool<C>>),
    Answer(ToolOutput),
    Ask(String),
}

pub(super) struct Settled {
    pub(super) turn: Turn,
    pub(super) terminate: bool,
}

impl Batch {
    /// Makes each call of `reply` one that history can hold. Repair would otherwise erase a broken
    /// call together with the result that tells the model what was wrong with it.
    pub(super) fn new(mut reply: AssistantMessage) -> Self {
        let mut ids = HashSet::new();
        let mut slots = Vec::new();
        for block in &mut reply.content {
            let Block::ToolCall(call) = block else { continue };
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                (call.id, reply.replay) = (new_id("call"), None);
            }
            if call.name.is_empty() {
                (call.name, reply.replay) = ("unnamed".to_owned(), None);
            }
            let slot = Slot::new(call);
            if matches!(slot.standing, Standing::Refused(_)) {
                (call.arguments, reply.replay) = ("{}".to_owned(), None);
            }
            slots.push(slot);
        }
        Self { reply: reply.into(), slots, resumed: false, superseded: false, terminate: true }
    }

    /// Takes up a paused batch. If `superseded`, whatever has no verdict is denied.
    pub(super) fn resumed(
        paused: Paused,
        mut verdicts: HashMap<String, Verdict>,
        superseded: bool,
    ) -> Self {
        let denied = |reason: &str| Standing::Refused(denial(reason));
        let slot = |call: &ToolCall| {
            let mut slot = Slot::new(call);
            let answers =
                |m: &&SharedMessage| m.as_tool_result().is_some_and(|r| r.call_id == call.id);
            slot.result = paused.results.iter().find(answers).cloned();
            let request = paused.requests.iter().find(|request| request.call_id == call.id);
            slot.standing = match (request, verdicts.remove(&call.id)) {
                (_, Some(Verdict::Denied(reason))) => denied(&reason),
                (Some(request), Some(_)) => Standing::Approved(request.arguments.clone()),
                _ if superseded => denied(SUPERSEDED),
                (Some(request), None) => Standing::Undecided(request.reason.clone()),
                (None, _) => slot.standing,
            };
            slot
        };
        let slots = paused.reply.tool_calls().map(slot).collect();
        Self { reply: paused.reply, slots, resumed: true, superseded, terminate: paused.terminate }
    }

    pub(super) fn reply(&self) -> &SharedMessage {
        &self.reply
    }

    fn results(&self) -> Vec<SharedMessage> {
        self.slots.iter().filter_map(|slot| slot.result.clone()).collect()
    }
}

fn denial(reason: &str) -> ToolOutput {
    ToolOutput::error(format!("The call was denied: {reason}"))
}

impl Slot {
    fn new(call: &ToolCall) -> Self {
        let (arguments, standing) = match serde_json::from_str::<Map<_, _>>(&call.arguments) {
            Ok(arguments) => (arguments, Standing::Fresh),
            Err(error) => {
                let text = shorten(&call.arguments, MAX_QUOTED_ARGUMENT_BYTES);
                let problem = format!("they are not a JSON object ({error}): {text}");
                (Map::new(), Standing::Refused(ToolOutput::invalid_arguments(problem)))
            }
        };
        let (id, name) = (call.id.clone(), call.name.clone());
        let call = ToolUse { id, name, arguments: Arc::new(arguments.into()), attempts: 0 };
        Self { call, standing, result: None, request: None }
    }
}

impl<C: Send + Sync + 'static> Engine<'_, C> {
    /// Gives every call a result, or leaves the batch in `state.paused`.
    pub(super) async fn settle(&mut self, mut batch: Batch) -> Settled {
        if batch.resumed {
            // Stored before anything runs, so that a crash cannot use an approval twice.
            self.state.messages.push(batch.reply.clone());
            self.state.messages.extend(batch.results());
            self.save(&[]).await;
        }
        let first_result = self.state.messages.len() - batch.results().len();
        self.work_through(&mut batch).await;

        let (reply, mut results) = (batch.reply.clone(), batch.results());
        let requests: Vec<_> = batch.slots.into_iter().filter_map(|slot| slot.request).collect();
        if !requests.is_empty() {
            self.state.messages.truncate(first_result - 1);
            let (reply, results) = (reply.clone(), std::mem::take(&mut results));
            let paused =
                Paused { reply, results, requests: requests.clone(), terminate: batch.terminate };
            self.state.paused = Some(paused);
            // Stored before anyone hears of it, so that a request is never ahead of its record.
            self.save(&[]).await;
            for request in requests {
                self.emit(EventKind::ApprovalRequested { request }).await;
            }
        } else if !reply.content().is_empty() {
            // Results were stored as they came; history has them in call order.
            self.state.messages.truncate(first_result);
            self.state.messages.extend_from_slice(&results);
            self.added.push(reply.clone());
            self.added.extend_from_slice(&results);
            self.announce(&results).await;
        }
        Settled { terminate: batch.terminate && !results.is_empty(), turn: Turn { reply, results } }
    }

    async fn work_through(&mut self, batch: &mut Batch) {
        let reply = batch.reply.clone();
        let truncated = reply.as_assistant().is_some_and(|r| r.stop_reason == StopReason::Length);
        let sequential = self.setup.execution == Execution::Sequential
            || reply.tool_calls().any(|call| self.setup.tools.is_sequential(&call.name));
        let mut ready = Vec::new();
        for (position, call) in reply.tool_calls().enumerate() {
            let slot = &mut batch.slots[position];
            if slot.result.is_some() {
                continue;
            }
            self.emit(EventKind::ToolExecutionStart { call: call.clone() }).await;
            let prepared = match truncated {
                true => Prepared::Answer(ToolOutput::error(TRUNCATED)),
                false => self.prepare(slot, batch.superseded).await,
            };
            match prepared {
                Prepared::Run(tool) => ready.push((position, tool)),
                Prepared::Answer(output) => self.finish_call(batch, position, output).await,
                Prepared::Ask(reason) => {
                    let ToolUse { id: call_id, name: tool, arguments, .. } = slot.call.clone();
                    let arguments = Arc::unwrap_or_clone(arguments);
                    slot.request = Some(ApprovalRequest { call_id, tool, arguments, reason });
                    if sequential {
                        return;
                    }
                }
            }
            if sequential {
                self.execute(batch, std::mem::take(&mut ready)).await;
            }
        }
        self.execute(batch, ready).await;
    }

    /// Decides what becomes of a call. A call that will not run has passed `after_tool`.
    async fn prepare(&mut self, slot: &mut Slot, superseded: bool) -> Prepared<C> {
        let mut prepared = match self.vet(slot).await {
            Ok(Prepared::Ask(reason)) if superseded => Prepared::Answer(denial(&reason)),
            vetted => vetted.unwrap_or_else(Prepared::Answer),
        };
        if let Prepared::Answer(output) = &mut prepared {
            after_tool(&self.agent, &self.scope, &slot.call, output).await;
        }
        if self.scope.cancel.is_cancelled() {
            return Prepared::Answer(ToolOutput::error(NOT_STARTED));
        }
        prepared
    }

    async fn vet(&mut self, slot: &mut Slot) -> Result<Prepared<C>, ToolOutput> {
        let (mut reason, approved) = match std::mem::replace(&mut slot.standing, Standing::Fresh) {
            Standing::Refused(output) => return Err(output),
            Standing::Undecided(reason) => (Some(reason), None),
            Standing::Approved(arguments) => (None, Some(arguments)),
            Standing::Fresh => (None, None),
        };
        for interceptor in &self.agent.interceptors {
            let method = interceptor.before_tool(&self.scope, &slot.call);
            match self.scope.intercept(interceptor.name(), Phase::BeforeTool, method).await {
                Ok(Decision::Allow) => {}
                Ok(Decision::Rewrite(arguments)) => slot.call.arguments = Arc::new(arguments),
                Ok(Decision::Ask(why)) => reason = reason.or(Some(why)),
                Ok(Decision::Block(why)) => {
                    return Err(ToolOutput::error(format!("The call was blocked: {why}")));
                }
                Err(error) => {
                    return Err(ToolOutput::error(format!("The call did not run: {error}")));
                }
            }
        }
        let tool = self.setup.tools.admit(&slot.call.name, &slot.call.arguments)?;
        let reason = match approved {
            Some(approved) if approved == *slot.call.arguments => None,
            Some(_) => Some("the arguments changed after they were approved".to_owned()),
            None => {
                reason.or_else(|| tool.needs_approval.then(|| "the tool needs approval".into()))
            }
        };
        Ok(reason.map_or(Prepared::Run(tool), Prepared::Ask))
    }

    /// Runs prepared calls, each in a task, until all have ended.
    async fn execute(&mut self, batch: &mut Batch, ready: Vec<(usize, Arc<Tool<C>>)>) {
        let limit = match self.setup.execution {
            Execution::AtMost(limit) => limit.get(),
            Execution::Parallel | Execution::Sequential => usize::MAX,
        };
        let (progress, mut reports) = mpsc::channel(MAX_UNREAD_PROGRESS);
        let mut waiting = ready.into_iter();
        let mut running = JoinSet::new();
        loop {
            while running.len() < limit
                && let Some((position, tool)) = waiting.next()
            {
                if self.scope.cancel.is_cancelled() {
                    self.finish_call(batch, position, ToolOutput::error(NOT_STARTED)).await;
                    continue;
                }
                let job = Job {
                    agent: Arc::clone(&self.agent),
                    scope: self.scope.clone(),
                    tool,
                    call: batch.slots[position].call.clone(),
                    position,
                    progress: progress.clone(),
                };
                running.spawn(async move { (position, job.run().await) });
            }
            let ended = tokio::select! {
                biased;
                ended = running.join_next() => ended,
                Some(report) = reports.recv() => {
                    self.report_progress(batch, report).await;
                    continue;
                }
            };
            let (position, output) = match ended {
                None => return,
                Some(Ok(ended)) => ended,
                Some(Err(error)) => match error.try_into_panic() {
                    Ok(panic) => std::panic::resume_unwind(panic),
                    // The runtime is shutting down, and will drop this future too.
                    Err(_) => std::future::pending().await,
                },
            };
            for _ in 0..reports.len() {
                let Ok(report) = reports.try_recv() else { break };
                self.report_progress(batch, report).await;
            }
            let output = output.unwrap_or_else(|| ToolOutput::error(INTERRUPTED));
            self.finish_call(batch, position, output).await;
        }
    }

    async fn report_progress(&mut self, batch: &Batch, (position, progress): (usize, ToolOutput)) {
        let slot = &batch.slots[position];
        if slot.result.is_none() {
            let call_id = slot.call.id.clone();
            self.emit(EventKind::ToolExecutionUpdate { call_id, progress }).await;
        }
    }

    async fn finish_call(&mut self, batch: &mut Batch, position: usize, mut output: ToolOutput) {
        if output.content.is_empty() {
            output.content.push(Block::text(""));
        }
        batch.terminate &= output.terminate;
        let slot = &mut batch.slots[position];
        let ToolUse { id: call_id, name: tool, arguments, .. } = slot.call.clone();
        let result = SharedMessage::from(ToolResultMessage {
            id: new_id("msg"),
            call_id: call_id.clone(),
            tool_name: tool.clone(),
            content: output.content.clone(),
            is_error: output.is_error,
        });
        slot.result = Some(result.clone());
        self.state.messages.push(result);
        self.save(&[]).await;
        self.emit(EventKind::ToolExecutionEnd { call_id, tool, arguments, output }).await;
    }
}
