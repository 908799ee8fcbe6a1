//! The course of a session as a state machine without I/O: prompts, settlements, permissions and the stop.

use std::collections::VecDeque;
use std::sync::Arc;

use agentcore_gateway::Snapshot;
use agentcore_types::{Ending, Event, Usage, Usd};

use super::answer::AnswerSchema;
use super::handle::Command;
use super::lines::{Cut, MAX_LINE_BYTES};
use super::tally::Tally;
use super::verdict::{self, Wire};
use crate::Lifetime;
use crate::backend::{
    Approvals, Decision, Descriptor, Driver, Instruction, Outbox, Permission, Settlement, Signal,
    Spent, ToolSet,
};

/// What stays fixed through a session.
#[derive(Debug)]
pub(crate) struct Rules {
    pub(crate) agent: Descriptor,
    pub(crate) lifetime: Lifetime,
    pub(crate) tools: ToolSet,
    pub(crate) approvals: Approvals,
    pub(crate) schema: Option<Arc<AnswerSchema>>,
    pub(crate) max_cost: Option<Usd>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// A prompt is unanswered.
    Working,
    /// A warm agent waits for its next prompt.
    Idle,
    /// The last prompt is answered, and the agent is asked to leave.
    Leaving,
    /// The session was stopped in mid-prompt.
    Stopped,
}

pub(crate) struct Course {
    rules: Rules,
    driver: Box<dyn Driver>,
    phase: Phase,
    prompts: VecDeque<String>,
    /// Whether no prompt will follow those in the queue.
    closed: bool,
    /// The checked answer to the last prompt.
    answer: Option<Settlement>,
    /// Permission requests that are with the caller.
    asked: Vec<Permission>,
    /// Those of them that the supervisor has yet to pass on.
    pub(super) to_ask: Vec<Permission>,
    pub(super) out: Outbox,
    pub(super) tally: Tally,
}

impl Course {
    pub(crate) fn new(
        rules: Rules,
        driver: Box<dyn Driver>,
        prompt: String,
        earlier: Spent,
    ) -> Self {
        let mut course = Self {
            closed: rules.lifetime == Lifetime::OnePrompt,
            rules,
            driver,
            phase: Phase::Idle,
            prompts: VecDeque::from([prompt]),
            answer: None,
            asked: Vec::new(),
            to_ask: Vec::new(),
            out: Outbox::default(),
            tally: Tally::resuming(earlier),
        };
        course.advance();
        course
    }

    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Leaving | Phase::Stopped)
    }

    pub(super) fn waits_for_caller(&self) -> bool {
        self.phase == Phase::Idle || !self.asked.is_empty()
    }

    pub(super) fn queued_prompts(&self) -> usize {
        self.prompts.len()
    }

    /// Reads a line. [`Self::digest`] must follow a run of these.
    pub(super) fn read(&mut self, cut: Cut<'_>) {
        match cut {
            Cut::Line(line) => self.driver.read(&line, &mut self.out),
            Cut::TooLong => {
                let limit = MAX_LINE_BYTES >> 20;
                self.out.notice(format!(
                    "a line of over {limit} MiB was skipped; the transcript has it"
                ));
            }
        }
    }

    /// Acts on what the driver has said since there were `seen` events.
    pub(super) fn digest(&mut self, seen: usize, traffic: impl Fn() -> Snapshot) {
        self.tally.observe(&self.out.events[seen..]);
        while !self.out.signals.is_empty() {
            for signal in std::mem::take(&mut self.out.signals) {
                match signal {
                    Signal::Ask(permission) => self.consider(permission),
                    Signal::Settle(settlement) => self.settle(settlement, &traffic()),
                    Signal::Abort(ending) => self.stop(ending),
                    Signal::Spend(reading) => self.tally.record(reading),
                    Signal::Version(version) => self.check_version(&version),
                }
            }
        }
    }

    pub(crate) fn notice(&mut self, message: String) {
        self.tally.notice(&message);
        self.out.notice(message);
    }

    fn check_version(&mut self, version: &str) {
        let Descriptor { title, tested_versions, .. } = self.rules.agent;
        if !self.rules.agent.is_tested(version) {
            self.notice(format!(
                "{title} {version} is outside the tested versions ({tested_versions})"
            ));
        }
    }

    pub(super) fn command(&mut self, command: Command) {
        match (command, self.phase) {
            (Command::Steer(text), Phase::Working) => self.instruct(Instruction::Steer(text)),
            (Command::Prompt(text) | Command::Steer(text), Phase::Working | Phase::Idle) => {
                self.prompts.push_back(text);
                self.advance();
            }
            (Command::Prompt(_) | Command::Steer(_), Phase::Leaving | Phase::Stopped) => {
                self.notice(
                    "text for the agent came after it had finished, and was not delivered".into(),
                );
            }
            (Command::Interrupt, Phase::Working) if self.rules.lifetime == Lifetime::Warm => {
                self.interrupt()
            }
            (Command::Interrupt, Phase::Working) => self.stop(Ending::Cancelled),
            (Command::Interrupt, _) => {}
        }
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        self.advance();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    /// Ends the session. An agent that has already answered its last prompt keeps that ending.
    pub(crate) fn stop(&mut self, ending: Ending) {
        self.prompts.clear();
        match self.phase {
            Phase::Working => {
                self.interrupt();
                self.phase = Phase::Stopped;
                self.conclude(Settlement::new(ending, self.tally.last_text.clone()));
            }
            Phase::Idle => self.phase = Phase::Leaving,
            Phase::Leaving | Phase::Stopped => {}
        }
    }

    /// The caller's answer to a permission request. One that comes after an interruption is dropped.
    pub(super) fn decide(&mut self, permission: Permission, decision: Decision) {
        if let Some(index) = self.asked.iter().position(|asked| asked.id == permission.id) {
            self.asked.swap_remove(index);
            self.instruct(Instruction::Answer(permission, decision));
        }
    }

    fn consider(&mut self, permission: Permission) {
        let granted = self.rules.tools.permits(&permission.tool);
        match (granted && self.phase != Phase::Stopped, self.rules.approvals) {
            (false, _) => self.instruct(Instruction::Answer(permission, Decision::Deny)),
            (true, Approvals::Grants) => {
                self.instruct(Instruction::Answer(permission, Decision::Allow))
            }
            (true, Approvals::Caller) => {
                self.asked.push(permission.clone());
                self.to_ask.push(permission);
            }
        }
    }

    fn interrupt(&mut self) {
        self.instruct(Instruction::Interrupt);
        self.to_ask.clear();
        for permission in std::mem::take(&mut self.asked) {
            self.instruct(Instruction::Answer(permission, Decision::Deny));
        }
    }

    fn instruct(&mut self, instruction: Instruction) {
        self.driver.instruct(instruction, &mut self.out);
    }

    fn settle(&mut self, mut settlement: Settlement, traffic: &Snapshot) {
        self.tally.turns += settlement.turns.unwrap_or(0);
        if self.phase == Phase::Stopped {
            return;
        }
        settlement.ending = verdict::of_settlement(settlement.ending, self.wire(traffic));
        if settlement.text.is_empty() {
            settlement.text.clone_from(&self.tally.last_text);
        }
        let claimed_output = settlement.output.take();
        if let (Ending::Completed, Some(schema)) = (&settlement.ending, &self.rules.schema) {
            match schema.check(claimed_output, &settlement.text) {
                Ok(output) => settlement.output = Some(output),
                Err(message) => settlement.ending = Ending::Failed { message },
            }
        }
        if settlement.ending == Ending::CostCap {
            self.prompts.clear();
            self.closed = true;
        }
        // An answer that comes unasked, after background work, replaces the last without being announced.
        if self.phase != Phase::Working {
            self.answer = Some(settlement);
            return;
        }
        self.asked.clear();
        self.conclude(settlement);
        self.phase = Phase::Idle;
        self.advance();
    }

    fn conclude(&mut self, answer: Settlement) {
        if self.rules.lifetime == Lifetime::Warm {
            self.out
                .emit(Event::Settled { ending: answer.ending.clone(), text: answer.text.clone() });
        }
        self.answer = Some(answer);
    }

    /// Gives an idle agent its next prompt, or asks it to leave.
    fn advance(&mut self) {
        if self.phase != Phase::Idle {
            return;
        }
        if let Some(prompt) = self.prompts.pop_front() {
            self.phase = Phase::Working;
            self.tally.last_text.clear();
            self.instruct(Instruction::Prompt(prompt));
        } else if self.closed {
            self.phase = Phase::Leaving;
        }
    }

    /// The gateway's figures, or the agent's own where no model request passed the gateway.
    pub(super) fn spent(&self, traffic: &Snapshot) -> Spent {
        match self.tally.total() {
            Some(_)
                if traffic.usage == Usage::default() && self.tally.spent() != Spent::default() =>
            {
                self.tally.spent()
            }
            _ => Spent { usage: traffic.usage, cost: traffic.cost },
        }
    }

    fn wire(&self, traffic: &Snapshot) -> Wire {
        Wire::new(traffic, self.spent(traffic).cost, self.rules.max_cost)
    }

    /// The session's last word, once the agent's process has ended.
    pub(super) fn last_word(
        &mut self,
        traffic: &Snapshot,
        exit: impl FnOnce(Wire) -> Ending,
    ) -> Settlement {
        if self.phase != Phase::Working
            && let Some(answer) = self.answer.take()
        {
            return answer;
        }
        let answer = Settlement::new(exit(self.wire(traffic)), self.tally.last_text.clone());
        self.conclude(answer.clone());
        answer
    }
}
