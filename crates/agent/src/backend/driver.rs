//! The conversation with a running agent, as a state machine without I/O.

use agentcore_types::{Ending, Event, Usage, Usd};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Speaks one agent's protocol: lines and instructions go in, and everything else comes out through the [`Outbox`].
///
/// A driver must emit the events of a line whatever its own state, because stored transcripts are read
/// back through a fresh one.
pub trait Driver: Send {
    /// Acts on an instruction. The first is always a prompt, given before any line is read.
    fn instruct(&mut self, instruction: Instruction, out: &mut Outbox);

    /// Reads one line of the agent's standard output, without its line ending.
    fn read(&mut self, line: &str, out: &mut Outbox);
}

/// What the runner wants of the agent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Instruction {
    /// Start work on this text. It is given only while the agent is idle, and must reach the model as text,
    /// even when it looks like a command.
    Prompt(String),
    /// Add this text to the work in progress.
    Steer(String),
    /// Stop the work in progress, and settle.
    Interrupt,
    /// The answer to a [`Permission`] that the driver asked for.
    Answer(Permission, Decision),
}

/// Agents run a message that starts with `/` as a command, some even with commands switched off. This puts a line
/// of its own before such a one.
pub fn as_plain_text(prompt: String) -> String {
    if prompt.trim_start().starts_with('/') { format!("Message:\n{prompt}") } else { prompt }
}

/// An agent's request to use a tool.
#[derive(Debug, Clone, PartialEq)]
pub struct Permission {
    /// Whatever the driver needs to address its answer.
    pub id: Value,
    /// The agent's own name for the tool, or `mcp__server__tool`.
    pub tool: String,
    /// The arguments.
    pub input: Value,
}

/// The answer to a [`Permission`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// Let the call run.
    Allow,
    /// Refuse this call. The agent may go on.
    Deny,
}

/// How the agent says that a prompt ended. The runner checks it against what the gateway saw.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Settlement {
    /// The agent's view of the ending.
    pub ending: Ending,
    /// Its last message.
    pub text: String,
    /// Its answer as data, if it gives that apart from the text.
    pub output: Option<Value>,
    /// How many replies of the model the prompt took, if it counts them.
    pub turns: Option<u32>,
}

impl Settlement {
    /// A prompt that ended with this last message.
    pub fn new(ending: Ending, text: impl Into<String>) -> Self {
        Self { ending, text: text.into(), output: None, turns: None }
    }
}

/// Tokens and money by the agent's own count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// Tokens.
    pub usage: Usage,
    /// Money, if the agent reports any.
    pub cost: Option<Usd>,
}

/// A figure of spend, and what it covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Everything since the conversation began, in earlier runs too.
    Total(Spent),
    /// What was spent since the last reading.
    Increment(Spent),
}

/// What a driver tells the runner besides events.
#[derive(Debug, PartialEq)]
pub(crate) enum Signal {
    Ask(Permission),
    Settle(Settlement),
    Abort(Ending),
    Spend(Reading),
    Version(String),
}

/// Collects what a driver has to say.
#[derive(Debug, Default)]
pub struct Outbox {
    pub(crate) input: Vec<u8>,
    pub(crate) events: Vec<Event>,
    pub(crate) signals: Vec<Signal>,
}

impl Outbox {
    /// Sends the agent one line of JSON.
    pub fn send(&mut self, message: &Value) {
        self.send_line(&message.to_string());
    }

    /// Sends the agent one line, which must have no line break of its own.
    pub fn send_line(&mut self, line: &str) {
        self.input.extend_from_slice(line.as_bytes());
        self.input.push(b'\n');
    }

    /// Passes an event to the caller.
    pub fn emit(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Passes on a line that has no meaning to this driver.
    pub fn raw(&mut self, line: &str) {
        self.emit(Event::Raw { line: line.to_owned() });
    }

    /// Tells the caller of something that does not stop the session. It also goes into the report.
    pub fn notice(&mut self, message: impl Into<String>) {
        self.emit(Event::Notice { message: message.into() });
    }

    /// Asks whether a tool may run. [`Instruction::Answer`] follows.
    pub fn ask(&mut self, permission: Permission) {
        self.signals.push(Signal::Ask(permission));
    }

    /// Says that the agent has finished its prompt. If it is said again, the later word counts.
    pub fn settle(&mut self, settlement: Settlement) {
        self.signals.push(Signal::Settle(settlement));
    }

    /// Ends the session at once, because the agent cannot or must not go on.
    pub fn abort(&mut self, message: impl Into<String>) {
        self.signals.push(Signal::Abort(Ending::Failed { message: message.into() }));
    }

    /// Records what the agent says it has spent.
    pub fn spend(&mut self, reading: Reading) {
        self.signals.push(Signal::Spend(reading));
    }

    /// Records the version that the agent says it is.
    pub fn version(&mut self, version: impl Into<String>) {
        self.signals.push(Signal::Version(version.into()));
    }

    /// The lines for the agent so far, for a test of a driver.
    pub fn sent(&self) -> &[u8] {
        &self.input
    }

    /// The events so far, likewise.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The requests to use a tool so far, likewise.
    pub fn asked(&self) -> impl Iterator<Item = &Permission> {
        self.signals.iter().filter_map(|signal| match signal {
            Signal::Ask(permission) => Some(permission),
            _ => None,
        })
    }
}
