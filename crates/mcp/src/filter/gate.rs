//! What becomes of each line, in either direction. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Policy;
use crate::wire::{self, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Id, Line, Message};

/// Requests that may wait for the server at once.
const MAX_OPEN: usize = 4096;

pub(super) enum Verdict {
    Forward(String),
    Refuse(String),
}

pub(super) enum Action {
    ToClient(String),
    /// The result of a call, which notices may be added to.
    CallResult(String),
    Warn(String),
}

enum Asked {
    List,
    Call,
    Other,
}

pub(super) struct Gate {
    policy: Policy,
    /// The client's open requests. The server numbers its own, and those never come here.
    open: HashMap<Id, Asked>,
    listed: BTreeSet<String>,
    has_warned: bool,
}

impl Gate {
    pub(super) fn new(policy: Policy) -> Self {
        Self { policy, open: HashMap::new(), listed: BTreeSet::new(), has_warned: false }
    }

    pub(super) fn client_said(&mut self, line: Line) -> Option<Verdict> {
        let refuse = |id, code, why: &str| Verdict::Refuse(wire::failure(id, code, why));
        let line = match line {
            Ok(line) if line.trim().is_empty() => return None,
            Ok(line) => line,
            Err(why) => return Some(refuse(None, INVALID_REQUEST, &why)),
        };
        let message = match Message::parse(&line) {
            Ok(message) => message,
            Err(refusal) => return Some(Verdict::Refuse(refusal)),
        };
        let asked = match &*message.method {
            "tools/list" => Asked::List,
            "tools/call" => match called(message.params()) {
                Some(name) if self.policy.allows(&name) => Asked::Call,
                name => {
                    let why = wire::unknown_tool(&name.unwrap_or_default());
                    return Some(refuse(Some(message.id.as_ref()?), INVALID_PARAMS, &why));
                }
            },
            _ => Asked::Other,
        };
        if let Some(id) = message.id.as_ref().filter(|_| !message.method.is_empty()) {
            if self.open.contains_key(id) || self.open.len() >= MAX_OPEN {
                return Some(refuse(
                    Some(id),
                    INVALID_REQUEST,
                    "the id is in use, or too many are",
                ));
            }
            self.open.insert(id.clone(), asked);
        } else if let Some(id) = message.cancels() {
            self.open.remove(&id);
        }
        // A carriage return is white space to JSON, but the end of a line to some servers.
        Some(Verdict::Forward(line.replace('\r', " ")))
    }

    pub(super) fn server_said(&mut self, line: Line) -> Vec<Action> {
        let line = match line {
            Ok(line) if line.trim().is_empty() => return Vec::new(),
            Ok(line) => line,
            // It may have been the answer to any open request, and none must wait for ever.
            Err(why) => return self.fail_all(&format!("the server's message was dropped: {why}")),
        };
        let Ok(message) = Message::parse(&line) else {
            let start = &line[..line.floor_char_boundary(200)];
            return vec![Action::Warn(format!("dropped output that is not JSON-RPC: {start:?}"))];
        };
        let Some(id) = message.id.as_ref().filter(|_| message.method.is_empty()) else {
            return vec![Action::ToClient(line)];
        };
        match (self.open.remove(id), message.result) {
            (None, _) => Vec::new(),
            (Some(Asked::List), Some(result)) => self.listing(id, result.get()),
            (Some(Asked::Call), Some(_)) => vec![Action::CallResult(line)],
            (Some(_), _) => vec![Action::ToClient(line)],
        }
    }

    fn fail_all(&mut self, why: &str) -> Vec<Action> {
        let fail = |(id, _)| Action::ToClient(wire::failure(Some(&id), INTERNAL_ERROR, why));
        self.open.drain().map(fail).chain([Action::Warn(why.to_owned())]).collect()
    }

    fn listing(&mut self, id: &Id, result: &str) -> Vec<Action> {
        let mut result: Value = serde_json::from_str(result).unwrap_or_default();
        let applied = match result.get_mut("tools") {
            Some(Value::Array(tools)) => self.policy.apply(tools).map(|()| {
                self.listed.extend(tools.iter().filter_map(|it| Some(it["name"].as_str()?.into())));
            }),
            _ => Err("the server's list of tools is malformed".to_owned()),
        };
        if let Err(why) = applied {
            let refusal = wire::failure(Some(id), INTERNAL_ERROR, &why);
            return vec![Action::Warn(why), Action::ToClient(refusal)];
        }
        let mut actions = Vec::new();
        if result["nextCursor"].is_null() && !std::mem::replace(&mut self.has_warned, true) {
            actions.extend(self.policy.unmatched(&self.listed).into_iter().map(Action::Warn));
        }
        actions.push(Action::ToClient(wire::success(id, &result)));
        actions
    }
}

/// The tool that a call names, unless it names it twice: servers differ in which they would take,
/// and some ignore the letter case of keys.
fn called(params: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Call {
        name: String,
    }
    let keys: BTreeMap<String, IgnoredAny> = serde_json::from_str(params).ok()?;
    let names = keys.keys().filter(|key| key.eq_ignore_ascii_case("name")).count();
    serde_json::from_str::<Call>(params).ok().filter(|_| names == 1).map(|call| call.name)
}

/// The answer `line` as a value, if its result has content that a notice can join.
pub(super) fn with_content(line: &str) -> Option<Value> {
    serde_json::from_str::<Value>(line).ok().filter(|answer| answer["result"]["content"].is_array())
}

/// Adds `notice` to the last text block, or as a new one.
pub(super) fn append(answer: &mut Value, notice: &str) {
    if let Some(Value::Array(content)) = answer.pointer_mut("/result/content") {
        let last = content.iter_mut().rfind(|block| block["type"] == "text");
        match last.and_then(|block| block.get_mut("text")) {
            Some(Value::String(text)) => text.extend(["\n\n", notice]),
            _ => content.push(json!({ "type": "text", "text": notice })),
        }
    }
}
