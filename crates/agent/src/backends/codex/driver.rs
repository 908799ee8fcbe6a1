//! The conversation with Codex's app-server.

use std::collections::HashMap;

use agentcore_types::{Effort, Ending, Event, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::items::Item;
use super::{PATCH, SHELL};
use crate::backend::{
    Approvals, Decision, Detail, Driver, Instruction, Outbox, Permission, Reading, Settlement,
    Spent, SystemPrompt, Turn,
};

/// Notifications that repeat what others say, or concern a user interface.
const QUIET_METHODS: [&str; 12] = [
    "account/rateLimits/updated",
    "deprecationNotice",
    "error",
    "item/commandExecution/outputDelta",
    "item/reasoning/summaryPartAdded",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "mcpServer/startupStatus/updated",
    "serverRequest/resolved",
    "thread/started",
    "thread/status/changed",
    "turn/diff/updated",
];

/// The part of a line that the frequent notifications need. The rare ones are read again as a `Value`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line<'a> {
    id: Option<Value>,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params<'a> {
    #[serde(borrow)]
    item: Item<'a>,
    delta: String,
}

/// A request of ours that awaits its response.
enum Pending {
    Initialize,
    Thread,
    Turn,
    Steer(String),
    Interrupt,
}

#[derive(Default)]
enum Phase {
    #[default]
    Unopened,
    /// A turn is wanted, and Codex has not yet named it.
    Starting,
    Working(String),
    Idle,
}

#[derive(Default)]
pub(super) struct CodexDriver {
    turn: Turn,
    phase: Phase,
    thread: Option<String>,
    pending: HashMap<u64, Pending>,
    next_id: u64,
    /// Text that could not be delivered yet.
    waiting: Vec<String>,
    interrupt_wanted: bool,
    last_message: String,
    /// Calls in progress, because an approval request names only the item.
    calls: HashMap<String, (String, Value)>,
}

impl CodexDriver {
    pub(super) fn new(turn: &Turn) -> Self {
        Self { turn: turn.clone(), ..Self::default() }
    }

    fn request(&mut self, pending: Pending, method: &str, params: Value, out: &mut Outbox) {
        self.next_id += 1;
        self.pending.insert(self.next_id, pending);
        out.send(&json!({"id": self.next_id, "method": method, "params": params}));
    }

    fn open_thread(&mut self, out: &mut Outbox) {
        let turn = &self.turn;
        let mut params = json!({
            "cwd": turn.workdir.to_string_lossy(),
            "model": turn.model,
            "approvalPolicy": if turn.approvals == Approvals::Caller { "untrusted" } else { "never" },
            // Its own sandbox cannot start inside ours. Read-only mode needs none while there is no shell,
            // and is the only switch that stops its patch tool.
            "sandbox": if turn.tools.has(PATCH) { "danger-full-access" } else { "read-only" },
        });
        match &turn.system_prompt {
            SystemPrompt::Own => {}
            SystemPrompt::Append(text) => params["developerInstructions"] = json!(text),
            SystemPrompt::Replace(text) => params["baseInstructions"] = json!(text),
        }
        let mut method = "thread/start";
        if let Some(thread) = &turn.resume {
            (method, params["threadId"], params["excludeTurns"]) =
                ("thread/resume", json!(thread), json!(true));
        }
        self.request(Pending::Thread, method, params, out);
    }

    fn start_turn(&mut self, out: &mut Outbox) {
        let input: Vec<_> =
            self.waiting.drain(..).map(|text| json!({"type": "text", "text": text})).collect();
        let effort = self.turn.effort.map(|effort| effort.min(Effort::ExtraHigh));
        let params = json!({"threadId": self.thread, "input": input, "effort": effort, "outputSchema": self.turn.schema});
        self.phase = Phase::Starting;
        self.last_message.clear();
        self.request(Pending::Turn, "turn/start", params, out);
    }

    /// Delivers what waited for Codex to name the turn.
    fn flush(&mut self, out: &mut Outbox) {
        let Phase::Working(turn) = &self.phase else { return };
        let turn = turn.clone();
        for text in std::mem::take(&mut self.waiting) {
            let params = json!({"threadId": self.thread, "expectedTurnId": turn, "input": [{"type": "text", "text": text}]});
            self.request(Pending::Steer(text), "turn/steer", params, out);
        }
        if std::mem::take(&mut self.interrupt_wanted) {
            self.request(
                Pending::Interrupt,
                "turn/interrupt",
                json!({"threadId": self.thread, "turnId": turn}),
                out,
            );
        }
    }

    fn on_response(&mut self, response: &Value, out: &mut Outbox) {
        let Some(pending) = response["id"].as_u64().and_then(|id| self.pending.remove(&id)) else {
            return;
        };
        let result = &response["result"];
        match (pending, response["error"]["message"].as_str()) {
            // The turn ended first, so the text opens the next.
            (Pending::Steer(text), Some(_)) => {
                self.waiting.push(text);
                if matches!(self.phase, Phase::Idle) {
                    self.start_turn(out);
                }
            }
            // The turn took the text and has completed since. Its answer waited only for this.
            (Pending::Steer(_), None) if matches!(self.phase, Phase::Idle) => {
                self.conclude(Ending::Completed, out);
            }
            (Pending::Steer(_) | Pending::Interrupt, _) => {}
            (_, Some(message)) => out.abort(message),
            (Pending::Initialize, None) => {
                let agent = result["userAgent"].as_str().unwrap_or_default();
                agent.split(['/', ' ']).nth(1).into_iter().for_each(|version| out.version(version));
                out.send(&json!({"method": "initialized"}));
                self.open_thread(out);
            }
            (Pending::Thread, None) => {
                let conversation = result["thread"]["id"].as_str().unwrap_or_default().to_owned();
                self.thread = Some(conversation.clone());
                out.emit(Event::Started {
                    conversation,
                    model: result["model"].as_str().map(Into::into),
                });
                self.start_turn(out);
            }
            (Pending::Turn, None) => {}
        }
    }

    fn on_request(&mut self, request: &Value, out: &mut Outbox) {
        let (params, method) = (&request["params"], request["method"].as_str().unwrap_or_default());
        let known = params["itemId"].as_str().and_then(|item| self.calls.get(item)).cloned();
        let call = match method {
            "item/commandExecution/requestApproval" => {
                Some((SHELL.to_owned(), json!({"command": params["command"]})))
            }
            "item/fileChange/requestApproval" => {
                known.or_else(|| Some((PATCH.to_owned(), Value::Null)))
            }
            // Approval of an MCP call comes as an elicitation. Any other is a question for a person.
            "mcpServer/elicitation/request"
                if params["_meta"]["codex_approval_kind"] == "mcp_tool_call" =>
            {
                let prefix =
                    format!("mcp__{}__", params["serverName"].as_str().unwrap_or_default());
                let is_it = |(tool, input): &&(String, Value)| {
                    tool.starts_with(&prefix) && *input == params["_meta"]["tool_params"]
                };
                self.calls.values().find(is_it).cloned()
            }
            _ => None,
        };
        match call {
            Some((tool, input)) => out.ask(Permission { id: request["id"].clone(), tool, input }),
            None if method == "mcpServer/elicitation/request" => {
                out.send(&json!({"id": request["id"], "result": {"action": "cancel"}}));
            }
            None => out.send(&json!({"id": request["id"], "error": {"code": -32601, "message": "nobody is here to answer"}})),
        }
    }

    fn on_turn_completed(&mut self, turn: &Value, out: &mut Outbox) {
        self.phase = Phase::Idle;
        self.calls.clear();
        let ending = match turn["status"].as_str() {
            Some("completed") => Ending::Completed,
            Some("interrupted") => Ending::Cancelled,
            _ => failure(&turn["error"]),
        };
        self.conclude(ending, out);
    }

    /// Settles the prompt, unless text for it is still on its way.
    fn conclude(&mut self, ending: Ending, out: &mut Outbox) {
        let steer_in_flight =
            self.pending.values().any(|pending| matches!(pending, Pending::Steer(_)));
        match ending {
            Ending::Completed if !self.waiting.is_empty() => self.start_turn(out),
            Ending::Completed if steer_in_flight => {}
            ending => {
                self.waiting.clear();
                self.pending.clear();
                self.interrupt_wanted = false;
                out.settle(Settlement::new(ending, std::mem::take(&mut self.last_message)));
            }
        }
    }

    fn on_notification(&mut self, line: &str, out: &mut Outbox) {
        let notification: Value = serde_json::from_str(line).unwrap_or_default();
        let params = &notification["params"];
        match notification["method"].as_str().unwrap_or_default() {
            "turn/started" => {
                self.phase =
                    Phase::Working(params["turn"]["id"].as_str().unwrap_or_default().to_owned());
                self.flush(out);
            }
            "turn/completed" => self.on_turn_completed(&params["turn"], out),
            "thread/tokenUsage/updated" => {
                out.spend(Reading::Total(Spent {
                    usage: usage(&params["tokenUsage"]["total"]),
                    cost: None,
                }));
            }
            "configWarning" if !is_about_our_switches(params) => {
                out.notice(params["summary"].as_str().unwrap_or(line))
            }
            _ => out.raw(line),
        }
    }
}

impl Driver for CodexDriver {
    fn instruct(&mut self, instruction: Instruction, out: &mut Outbox) {
        match instruction {
            Instruction::Prompt(text) | Instruction::Steer(text) => {
                self.waiting.push(text);
                match self.phase {
                    Phase::Unopened => {
                        self.phase = Phase::Starting;
                        let client =
                            json!({"name": "agentcore", "version": env!("CARGO_PKG_VERSION")});
                        self.request(
                            Pending::Initialize,
                            "initialize",
                            json!({"clientInfo": client}),
                            out,
                        );
                    }
                    Phase::Idle => self.start_turn(out),
                    Phase::Starting | Phase::Working(_) => self.flush(out),
                }
            }
            Instruction::Interrupt => {
                self.interrupt_wanted = true;
                self.flush(out);
            }
            Instruction::Answer(permission, decision) => {
                let word = if decision == Decision::Allow { "accept" } else { "decline" };
                let result = match permission.tool.starts_with("mcp__") {
                    true => json!({"action": word, "content": {}}),
                    false => json!({"decision": word}),
                };
                out.send(&json!({"id": permission.id, "result": result}));
            }
        }
    }

    fn read(&mut self, line: &str, out: &mut Outbox) {
        let Ok(Line { id, method, params }) = serde_json::from_str(line) else {
            return out.raw(line);
        };
        // The server's request ids overlap ours, so the method decides what a line is.
        match (method, id) {
            ("", Some(_)) => self.on_response(&serde_json::from_str(line).unwrap_or_default(), out),
            (_, Some(_)) => self.on_request(&serde_json::from_str(line).unwrap_or_default(), out),
            ("item/agentMessage/delta", None) if self.turn.detail == Detail::Deltas => {
                out.emit(Event::TextDelta { text: params.delta });
            }
            ("item/agentMessage/delta", None) => {}
            ("item/started", None) => {
                if let Some((name, input)) = params.item.call() {
                    let id = params.item.id.to_owned();
                    if self.turn.approvals == Approvals::Caller {
                        self.calls.insert(id.clone(), (name.clone(), input.clone()));
                    }
                    out.emit(Event::ToolCall { id, name, input });
                }
            }
            ("item/completed", None) => {
                self.calls.remove(params.item.id);
                if params.item.kind == "agentMessage" {
                    self.last_message.clone_from(&params.item.text);
                }
                params.item.completed().into_iter().for_each(|event| out.emit(event));
            }
            (method, None) if QUIET_METHODS.contains(&method) => {}
            (_, None) => self.on_notification(line, out),
        }
    }
}

/// Codex warns that its own sandbox cannot start and that the project is untrusted, both of which are meant.
fn is_about_our_switches(warning: &Value) -> bool {
    let summary = warning["summary"].as_str().unwrap_or_default();
    ["bubblewrap", "trusted"].iter().any(|word| summary.contains(word))
}

fn failure(error: &Value) -> Ending {
    let message =
        error["message"].as_str().unwrap_or("the turn failed without a message").to_owned();
    let info = &error["codexErrorInfo"];
    let status = info
        .as_object()
        .and_then(|info| info.values().find_map(|detail| detail["httpStatusCode"].as_u64()));
    let no_capacity = matches!(
        info.as_str(),
        Some("usageLimitExceeded" | "serverOverloaded" | "rateLimitExceeded")
    );
    match no_capacity || matches!(status, Some(429 | 529)) {
        true => Ending::NoCapacity { message, resets_at: None },
        false => Ending::from_failure(message),
    }
}

/// Codex counts cached tokens as input too.
fn usage(total: &Value) -> Usage {
    let count = |name: &str| total[name].as_u64().unwrap_or(0);
    let (cache_read, cache_write) = (count("cachedInputTokens"), count("cacheWriteInputTokens"));
    let input = count("inputTokens").saturating_sub(cache_read).saturating_sub(cache_write);
    Usage { input, output: count("outputTokens"), cache_read, cache_write }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steer_that_is_acknowledged_after_its_turn_still_settles() {
        let (mut driver, mut out) = (CodexDriver::default(), Outbox::default());
        driver.phase = Phase::Working("turn".into());
        driver.instruct(Instruction::Steer("More.".into()), &mut out);
        let end = json!({"method": "turn/completed", "params": {"turn": {"status": "completed"}}});
        driver.read(&end.to_string(), &mut out);
        assert_eq!(out.signals, []);
        driver.read(r#"{"id":1,"result":{}}"#, &mut out);
        let mut settled = Outbox::default();
        settled.settle(Settlement::new(Ending::Completed, ""));
        assert_eq!(out.signals, settled.signals);
    }
}
