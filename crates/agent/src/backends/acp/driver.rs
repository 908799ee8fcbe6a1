//! A [`ClientMachine`] as a [`Driver`].

use std::collections::HashSet;
use std::mem;

use agentcore_acp::{
    self as acp, ClientMachine, Content, Effect, Reply, Setup, Steering, ToolKind, Update,
};
use agentcore_types::{Ending, Event, Usage};

use super::{Adapter, Call, Chunk, UsageSpan};
use crate::backend::{
    Decision, Detail, Driver, Instruction, Outbox, Permission, Reading, Settlement, Spent, Turn,
};

const AFTER_REFUSAL: &str = "That call was refused. Go on without it.";

#[derive(Debug, Default)]
enum Phase {
    /// Nothing has been sent, which stays so while a transcript is read back.
    #[default]
    Unopened,
    Opening,
    Idle(String),
    Working(String),
}

/// Opens or loads one session, and carries its prompts, steering, cancellation and permission requests.
#[derive(Debug)]
pub struct AcpDriver<A> {
    adapter: A,
    turn: Turn,
    machine: ClientMachine,
    phase: Phase,
    /// Text that could not be delivered yet.
    waiting: Vec<String>,
    /// Steering that has no answer yet, by the number of its request.
    steering: Vec<(u64, String)>,
    /// The requests that the session cannot do without.
    vital: HashSet<u64>,
    /// The ending of a prompt, held back until it is known whether steering opens another.
    ending: Option<Ending>,
    /// A failure that the agent gave as text.
    failure: Option<String>,
    /// Whether the model has said nothing since a call was refused.
    was_refused: bool,
    is_interrupted: bool,
    /// The message that is being written, less the agent's own remarks.
    message: String,
    last_message: String,
    counted: Usage,
}

impl<A: Adapter> AcpDriver<A> {
    /// A driver for `turn`.
    pub fn new(turn: &Turn, adapter: A) -> Self {
        Self {
            adapter,
            turn: turn.clone(),
            machine: ClientMachine::default(),
            phase: Phase::default(),
            waiting: Vec::new(),
            steering: Vec::new(),
            vital: HashSet::new(),
            ending: None,
            failure: None,
            was_refused: false,
            is_interrupted: false,
            message: String::new(),
            last_message: String::new(),
            counted: Usage::default(),
        }
    }

    /// Calls the machine, and acts on all that follows.
    fn step<T>(
        &mut self,
        out: &mut Outbox,
        call: impl FnOnce(&mut ClientMachine, &mut Vec<Effect>) -> T,
    ) -> T {
        let mut effects = Vec::new();
        let result = call(&mut self.machine, &mut effects);
        for effect in effects {
            match effect {
                Effect::Send(line) => out.send_line(&line),
                Effect::Update(update) => self.on_update(update, out),
                Effect::Ask(id, request) => {
                    let acp::PermissionRequest { id: call, name, title, kind, input, .. } = request;
                    let call = Call { id: &call, name: &name, title: &title, kind, input: &input };
                    let tool = self.adapter.permission_name(&call, &self.turn);
                    out.ask(Permission { id, tool, input: self.adapter.input(&call) });
                }
                Effect::Withdrawn(_) => {}
                Effect::Reply(request, reply) => self.on_reply(request, reply, out),
            }
        }
        result
    }

    /// Makes a request whose failure ends the session.
    fn require(
        &mut self,
        out: &mut Outbox,
        request: impl FnOnce(&mut ClientMachine, &mut Vec<Effect>) -> Result<u64, acp::Error>,
    ) {
        match self.step(out, request) {
            Ok(request) => _ = self.vital.insert(request),
            Err(error) => out.abort(error.to_string()),
        }
    }

    fn open(&mut self, out: &mut Outbox) {
        let mut setup = Setup::new(&self.turn.workdir);
        setup.mcp_servers = self.adapter.servers(&self.turn);
        let resume = self.turn.resume.clone();
        self.require(out, |machine, effects| match resume {
            Some(session) => machine.load_session(&session, &setup, effects),
            None => machine.new_session(&setup, effects),
        });
    }

    /// Does whatever is due: the handshake, a prompt, steering, or the settlement.
    fn advance(&mut self, out: &mut Outbox) {
        match &self.phase {
            Phase::Unopened if !self.waiting.is_empty() => {
                self.phase = Phase::Opening;
                self.require(out, ClientMachine::initialize);
            }
            Phase::Unopened | Phase::Opening => {}
            Phase::Working(session) => {
                let session = session.clone();
                for text in mem::take(&mut self.waiting) {
                    let input = [Content::text(self.adapter.guard(text.clone()))];
                    match self
                        .step(out, |machine, effects| machine.steer(&session, &input, effects))
                    {
                        Ok(request) => self.steering.push((request, text)),
                        // It opens the next prompt instead.
                        Err(_) => self.waiting.push(text),
                    }
                }
            }
            Phase::Idle(_) if !self.steering.is_empty() || !self.vital.is_empty() => {}
            Phase::Idle(session) if !self.waiting.is_empty() => {
                let session = session.clone();
                let text = mem::take(&mut self.waiting).join("\n\n");
                let prompt = [Content::text(self.adapter.guard(text))];
                (self.phase, self.ending) = (Phase::Working(session.clone()), None);
                self.is_interrupted = false;
                self.last_message.clear();
                let sent =
                    self.step(out, |machine, effects| machine.prompt(&session, &prompt, effects));
                sent.err().into_iter().for_each(|error| out.abort(error.to_string()));
            }
            Phase::Idle(_) => {
                if let Some(ending) = self.ending.take() {
                    out.settle(Settlement::new(ending, mem::take(&mut self.last_message)));
                }
            }
        }
    }

    fn on_reply(&mut self, request: u64, reply: Result<Reply, acp::Error>, out: &mut Outbox) {
        let is_vital = self.vital.remove(&request);
        let steered = self.steering.extract_if(.., |(sent, _)| *sent == request).next();
        match reply {
            Ok(Reply::Initialized(agent)) if is_vital => {
                if !agent.version.is_empty() {
                    out.version(agent.version);
                }
                self.open(out);
            }
            Ok(Reply::Opened(session, _)) if is_vital => {
                for (option, value) in self.adapter.options(&self.turn) {
                    self.require(out, |machine, effects| {
                        machine.set_option(&session.id, option, value.into(), effects)
                    });
                }
                self.phase = Phase::Idle(session.id);
            }
            Ok(Reply::Answered(answer)) => {
                answer.usage.into_iter().for_each(|usage| self.count(usage, out));
            }
            Ok(Reply::Steered(Steering::Taken)) => {}
            Err(error) if is_vital => {
                self.waiting.clear();
                out.abort(error.to_string());
            }
            // Steering that was not taken opens the next prompt. A prompt's error comes again as its ending.
            _ => self.waiting.extend(steered.map(|(_, text)| text)),
        }
    }

    fn count(&mut self, reported: Usage, out: &mut Outbox) {
        let usage = match self.adapter.usage_span() {
            UsageSpan::Prompt => reported,
            UsageSpan::Process => reported.since(mem::replace(&mut self.counted, reported)),
            UsageSpan::Partial => return,
        };
        out.spend(Reading::Increment(Spent { usage, cost: None }));
    }

    fn on_update(&mut self, update: Update, out: &mut Outbox) {
        match update.event {
            Event::TextDelta { text } => self.on_chunk(text, out),
            Event::Text { .. } => self.end_message(out),
            Event::Started { conversation, .. } => {
                out.emit(Event::Started { conversation, model: self.turn.model.clone() });
            }
            Event::ToolCall { id, name, input } => {
                (self.failure, self.was_refused) = (None, false);
                let kind = update.tool_kind.unwrap_or(ToolKind::Other);
                let call = Call { id: &id, name: &name, title: &name, kind, input: &input };
                let (name, input) =
                    (self.adapter.tool_name(&call, &self.turn), self.adapter.input(&call));
                out.emit(Event::ToolCall { id, name, input });
            }
            Event::Settled { ending, .. } => self.on_settled(ending),
            // The gateway's figures are the ones that are announced.
            Event::Spend { .. } => {}
            event => out.emit(event),
        }
    }

    fn end_message(&mut self, out: &mut Outbox) {
        if !self.message.is_empty() {
            self.last_message = mem::take(&mut self.message);
            out.emit(Event::Text { text: self.last_message.clone() });
        }
    }

    fn on_chunk(&mut self, text: String, out: &mut Outbox) {
        self.failure = match self.adapter.classify(&text) {
            Chunk::Text => None,
            Chunk::FailureIfAlone(message) => self.message.is_empty().then_some(message),
            Chunk::Failure(message) => return self.failure = Some(message),
            Chunk::Notice(message) => return out.notice(message),
            Chunk::Restart => return self.end_message(out),
            Chunk::Chatter => return,
        };
        self.was_refused = false;
        self.message.push_str(&text);
        if self.turn.detail == Detail::Deltas {
            out.emit(Event::TextDelta { text });
        }
    }

    fn on_settled(&mut self, ending: Ending) {
        let Phase::Working(session) = &mut self.phase else { return };
        self.phase = Phase::Idle(mem::take(session));
        let ending = match (ending, self.failure.take()) {
            (Ending::Completed, Some(message)) => Ending::from_failure(message),
            // Some agents answer a cancellation as if they had finished.
            (_, _) if self.is_interrupted => Ending::Cancelled,
            (ending, _) => ending,
        };
        if mem::take(&mut self.was_refused) && self.adapter.stops_at_refusal() {
            self.waiting.push(AFTER_REFUSAL.into());
        }
        if ending != Ending::Completed {
            self.waiting.clear();
            self.steering.clear();
        }
        self.ending = Some(ending);
    }

    fn interrupt(&mut self, out: &mut Outbox) {
        self.is_interrupted = true;
        self.waiting.clear();
        self.steering.clear();
        match &self.phase {
            Phase::Working(session) => {
                let session = session.clone();
                self.step(out, |machine, effects| machine.cancel(&session, effects));
            }
            Phase::Idle(_) => self.ending = Some(Ending::Cancelled),
            Phase::Unopened | Phase::Opening => out.settle(Settlement::new(Ending::Cancelled, "")),
        }
    }
}

impl<A: Adapter> Driver for AcpDriver<A> {
    fn instruct(&mut self, instruction: Instruction, out: &mut Outbox) {
        match instruction {
            Instruction::Prompt(text) | Instruction::Steer(text) => self.waiting.push(text),
            Instruction::Interrupt => self.interrupt(out),
            Instruction::Answer(permission, decision) => {
                self.was_refused |= decision == Decision::Deny;
                let decision = match decision {
                    Decision::Allow => acp::Decision::Allow,
                    Decision::Deny => acp::Decision::Reject,
                };
                self.step(out, |machine, effects| {
                    machine.decide(&permission.id, decision, effects)
                });
            }
        }
        self.advance(out);
    }

    fn read(&mut self, line: &str, out: &mut Outbox) {
        self.step(out, |machine, effects| machine.read(line, effects));
        self.advance(out);
    }
}
