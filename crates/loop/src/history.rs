//! Making a history one that every provider accepts, and checking that it is.

use std::collections::{HashMap, HashSet};

use agentcore_model::{Block, Message, SharedMessage, ToolCall, ToolResultMessage};
use serde::Serialize;

const UNKNOWN_OUTCOME: &str = "This call was interrupted, and its outcome is unknown. \
                               Check what state it left before you repeat it.";

/// A repaired history, and what was done to it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Repair {
    /// The history, which passes [`validate_history`].
    pub messages: Vec<SharedMessage>,
    /// Whether it differs from the input. Reordering or renaming results raises no issue.
    pub changed: bool,
    /// What was dropped, added or given a new id.
    pub issues: Vec<Issue>,
}

/// One thing that repair did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Issue {
    /// What it did.
    pub kind: IssueKind,
    /// The message's position in the input.
    pub index: usize,
    /// The call concerned.
    pub call_id: Option<String>,
    /// Why.
    pub detail: &'static str,
}

/// The kinds of repair.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IssueKind {
    /// A result answered no call of the reply before it, or one that was already answered.
    DroppedOrphanToolResult,
    /// A reply had failed, or was empty.
    DroppedFailedAssistant,
    /// A call had no name, or arguments that are not a JSON object.
    DroppedInvalidToolCall,
    /// A call's id was empty or repeated.
    NormalizedToolCallId,
    /// A call had no result.
    AddedMissingToolResult,
}

/// The first thing in a history that a provider would reject.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("message {index} {violation}")]
pub struct InvalidHistory {
    /// The message's position.
    pub index: usize,
    /// What is wrong with it.
    pub violation: Violation,
}

/// The ways in which a history is invalid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// A tool result answers no call.
    #[error("is a tool result that answers no call")]
    OrphanResult,
    /// A reply failed or is empty.
    #[error("is a reply that failed or is empty")]
    FailedAssistant,
    /// A call lacks an id, a name or valid arguments.
    #[error("has a call without an id, a name or valid arguments")]
    IncompleteCall,
    /// Two calls in one reply share an id.
    #[error("uses one call id twice")]
    RepeatedCallId,
    /// A reply is not followed by its calls' results, in their order.
    #[error("is not followed by the result of each call, in call order")]
    MissingResult,
}

/// Checks that every call is whole and is followed by its result, and that no reply failed.
pub fn validate_history(messages: &[SharedMessage]) -> Result<(), InvalidHistory> {
    let mut rest = messages.iter().enumerate();
    while let Some((index, message)) = rest.next() {
        let invalid = |violation| Err(InvalidHistory { index, violation });
        let reply = match &**message {
            Message::Assistant(reply) => reply,
            Message::Tool(_) => return invalid(Violation::OrphanResult),
            Message::System(_) | Message::User(_) => continue,
        };
        if reply.is_failed() || reply.content.is_empty() {
            return invalid(Violation::FailedAssistant);
        }
        if reply.tool_calls().any(|call| call.id.is_empty() || !is_whole(call)) {
            return invalid(Violation::IncompleteCall);
        }
        let mut ids = HashSet::new();
        if !reply.tool_calls().all(|call| ids.insert(&call.id)) {
            return invalid(Violation::RepeatedCallId);
        }
        for call in reply.tool_calls() {
            let result = rest.next().and_then(|(_, message)| message.as_tool_result());
            if !result.is_some_and(|r| r.call_id == call.id && r.tool_name == call.name) {
                return invalid(Violation::MissingResult);
            }
        }
    }
    Ok(())
}

/// Makes a history valid. It is pure and idempotent, and a valid history comes back as it is.
pub fn repair_history(messages: &[SharedMessage]) -> Repair {
    let mut repair = Repair { messages: Vec::new(), changed: false, issues: Vec::new() };
    let mut index = 0;
    while let Some(message) = messages.get(index) {
        let mut consumed = 1;
        match &**message {
            Message::System(_) | Message::User(_) => repair.messages.push(message.clone()),
            Message::Tool(result) => repair.drop_result(index, result, "no call precedes it"),
            Message::Assistant(_) => {
                if let Some(reply) = repair.mend_reply(index, message) {
                    consumed += repair.pair(index, &reply, &messages[index + 1..]);
                }
            }
        }
        index += consumed;
    }
    repair.changed = repair.messages != messages;
    repair
}

impl Repair {
    fn note(&mut self, kind: IssueKind, index: usize, call_id: Option<&str>, detail: &'static str) {
        self.issues.push(Issue { kind, index, call_id: call_id.map(str::to_owned), detail });
    }

    fn drop_result(&mut self, index: usize, result: &ToolResultMessage, detail: &'static str) {
        self.note(IssueKind::DroppedOrphanToolResult, index, Some(&result.call_id), detail);
    }

    /// The reply with only whole, distinctly named calls, or `None` if nothing of it can stay.
    fn mend_reply(&mut self, index: usize, message: &SharedMessage) -> Option<SharedMessage> {
        if message.as_assistant()?.is_failed() {
            self.note(IssueKind::DroppedFailedAssistant, index, None, "it failed or was aborted");
            return None;
        }
        let mut reply = message.clone();
        let mut seen = HashSet::new();
        let mut dropped = 0;
        for (position, block) in message.content().iter().enumerate() {
            let Block::ToolCall(call) = block else { continue };
            if !is_whole(call) {
                let detail = "it has no name, or its arguments are not a JSON object";
                self.note(IssueKind::DroppedInvalidToolCall, index, Some(&call.id), detail);
                reply.make_mut().content_mut().remove(position - dropped);
                dropped += 1;
            } else if call.id.is_empty() || !seen.insert(&call.id) {
                let mut id = derived_id("call", message, index, position);
                while message.tool_calls().any(|other| other.id == id) {
                    id.push('_');
                }
                let detail = "its id was empty or repeated";
                self.note(IssueKind::NormalizedToolCallId, index, Some(&id), detail);
                reply.make_mut().content_mut()[position - dropped] =
                    Block::ToolCall(ToolCall { id, ..call.clone() });
            }
        }
        if reply.content().is_empty() {
            self.note(IssueKind::DroppedFailedAssistant, index, None, "it has no content");
            return None;
        }
        Some(reply)
    }

    /// Appends `reply` and one result for each call. Returns how many of `following` it used.
    fn pair(&mut self, index: usize, reply: &SharedMessage, following: &[SharedMessage]) -> usize {
        let mut answers: HashMap<&str, Option<&SharedMessage>> =
            reply.tool_calls().map(|call| (call.id.as_str(), None)).collect();
        let mut used = 0;
        for message in following {
            let Some(result) = message.as_tool_result() else { break };
            used += 1;
            match answers.get_mut(result.call_id.as_str()) {
                Some(slot @ None) => *slot = Some(message),
                Some(_) => self.drop_result(index + used, result, "its call has a result already"),
                None => self.drop_result(index + used, result, "its call is not in this batch"),
            }
        }
        self.messages.push(reply.clone());
        for (position, call) in reply.tool_calls().enumerate() {
            let mut answer = answers[call.id.as_str()].cloned().unwrap_or_else(|| {
                let detail = "the call had no result";
                self.note(IssueKind::AddedMissingToolResult, index, Some(&call.id), detail);
                let id = derived_id("result", reply, index, position);
                ToolResultMessage { id, ..ToolResultMessage::error(call, UNKNOWN_OUTCOME) }.into()
            });
            if answer.as_tool_result().is_some_and(|result| result.tool_name != call.name)
                && let Message::Tool(result) = answer.make_mut()
            {
                result.tool_name.clone_from(&call.name);
            }
            self.messages.push(answer);
        }
        used
    }
}

fn is_whole(call: &ToolCall) -> bool {
    !call.name.is_empty() && call.has_valid_arguments()
}

fn derived_id(prefix: &str, message: &Message, index: usize, position: usize) -> String {
    match message.id() {
        "" => format!("{prefix}_{index}_{position}"),
        id => format!("{prefix}_{id}_{position}"),
    }
}

/// How many messages at the start of both are the very same.
pub(crate) fn shared_prefix(a: &[SharedMessage], b: &[SharedMessage]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a.ptr_eq(b)).count()
}

/// Repairs histories that mostly repeat the one before, without reading old arguments again.
#[derive(Default)]
pub(crate) struct Repairer {
    valid: Vec<SharedMessage>,
}

impl Repairer {
    pub(crate) fn repair(&mut self, messages: &mut Vec<SharedMessage>) {
        let mut known = shared_prefix(&self.valid, messages);
        // What is taken as read must not end inside a batch.
        while self.valid.get(known).is_some_and(|message| message.as_tool_result().is_some()) {
            known -= 1;
        }
        if validate_history(&messages[known..]).is_err() {
            *messages = repair_history(messages).messages;
        }
        self.valid.truncate(known);
        self.valid.extend_from_slice(&messages[known..]);
    }
}
