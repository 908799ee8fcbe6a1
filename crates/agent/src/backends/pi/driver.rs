//! The conversation with Pi's RPC mode.

use std::borrow::Cow;

use agentcore_types::{Ending, Event, Usage, Usd};
use serde::Deserialize;
use serde_json::{Value, json};

use super::launch::APPROVAL_TITLE;
use crate::backend::{
    Decision, Detail, Driver, Instruction, Outbox, Permission, Reading, Settlement, Spent, Turn,
    as_plain_text,
};

/// Events that repeat what others say.
const QUIET: [&str; 10] = [
    "agent_start",
    "agent_end",
    "auto_retry_start",
    "auto_retry_end",
    "entry_appended",
    "message_start",
    "queue_update",
    "tool_execution_update",
    "turn_start",
    "turn_end",
];

/// The part of a line that the frequent events need. The rare ones are read again as a `Value`.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(rename = "assistantMessageEvent", borrow)]
    update: Option<Update<'a>>,
}

#[derive(Deserialize)]
struct Update<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(default, borrow)]
    delta: Cow<'a, str>,
}

#[derive(Default)]
pub(super) struct PiDriver {
    detail: Detail,
    servers: Vec<String>,
    packages: Vec<String>,
    opened: bool,
    /// Texts sent whose acceptance has not come. If the agent settles meanwhile, they start it again.
    unaccepted: u32,
    interrupted: bool,
    /// What the latest reply would make of the prompt if it were the last.
    latest: Option<Settlement>,
    replies: u32,
}

impl PiDriver {
    pub(super) fn new(turn: &Turn) -> Self {
        let servers = turn.mcp_servers.keys().cloned().collect();
        Self { detail: turn.detail, servers, packages: turn.packages.clone(), ..Self::default() }
    }

    fn on_response(&mut self, response: &Value, out: &mut Outbox) {
        let data = &response["data"];
        match (text(&response["command"]), response["success"] == true) {
            ("abort", _) => {}
            (_, false) => out.abort(text(&response["error"])),
            ("get_state", true) => {
                let model = data["model"]["id"].as_str().map(Into::into);
                out.emit(Event::Started { conversation: text(&data["sessionId"]).into(), model });
            }
            ("prompt", true) => {
                self.unaccepted = self.unaccepted.saturating_sub(1);
                if data["disposition"] == "handled" {
                    out.abort("an extension took the prompt, and the model never saw it");
                } else if self.interrupted {
                    // An abort that came before the prompt began has stopped nothing.
                    out.send(&json!({"type": "abort"}));
                }
            }
            _ => {}
        }
    }

    fn on_reply(&mut self, message: &Value, out: &mut Outbox) {
        let usage = &message["usage"];
        let count = |name: &str| usage[name].as_u64().unwrap_or(0);
        let tokens = Usage {
            input: count("input"),
            output: count("output"),
            cache_read: count("cacheRead"),
            cache_write: count("cacheWrite"),
        };
        // A model that it has no price for costs zero.
        let cost = usage["cost"]["total"]
            .as_f64()
            .and_then(Usd::from_dollars)
            .filter(|cost| *cost > Usd::ZERO || tokens.total() == 0);
        out.spend(Reading::Increment(Spent { usage: tokens, cost }));

        let ending = match text(&message["stopReason"]) {
            "error" => Ending::from_failure(text(&message["errorMessage"])),
            "aborted" => Ending::Cancelled,
            "length" => Ending::Failed {
                message: "the reply was cut off at the limit on output tokens".into(),
            },
            _ => Ending::Completed,
        };
        let mut answer = String::new();
        if ending == Ending::Completed {
            self.replies += 1;
            for block in message["content"].as_array().into_iter().flatten() {
                match (text(&block["type"]), text(&block["text"]), text(&block["thinking"])) {
                    ("text", said, _) if !said.is_empty() => {
                        answer.push_str(said);
                        out.emit(Event::Text { text: said.into() });
                    }
                    ("thinking", _, thought) if !thought.is_empty() => {
                        out.emit(Event::Thinking { text: thought.into() })
                    }
                    _ => {}
                }
            }
        }
        self.latest = Some(Settlement::new(ending, answer));
    }

    fn on_settled(&mut self, was_aborted: bool, out: &mut Outbox) {
        if self.unaccepted > 0 && !was_aborted {
            return;
        }
        let silent = || {
            Settlement::new(
                Ending::Failed { message: "Pi settled without a reply from the model".into() },
                "",
            )
        };
        let mut settlement = self.latest.take().unwrap_or_else(silent);
        if was_aborted {
            settlement.ending = Ending::Cancelled;
        }
        settlement.turns = Some(std::mem::take(&mut self.replies));
        self.interrupted = false;
        out.settle(settlement);
    }

    fn on_dialog(&self, request: &Value, out: &mut Outbox) {
        let message = text(&request["message"]);
        match text(&request["method"]) {
            "confirm" if request["title"] == APPROVAL_TITLE => {
                let mut call: Value = serde_json::from_str(message).unwrap_or_default();
                out.ask(Permission {
                    id: request["id"].clone(),
                    tool: text(&call["tool"]).into(),
                    input: call["input"].take(),
                });
            }
            "confirm" | "select" | "input" | "editor" => {
                out.send(&json!({"type": "extension_ui_response", "id": request["id"], "cancelled": true}));
            }
            // This is all that it says of a server or a package that did not load.
            "notify" if request["notifyType"] != "info" => {
                let is_ours = self
                    .servers
                    .iter()
                    .chain(&self.packages)
                    .any(|name| message.contains(name.as_str()));
                if is_ours { out.abort(message) } else { out.notice(message) }
            }
            _ => {}
        }
    }
}

impl Driver for PiDriver {
    fn instruct(&mut self, instruction: Instruction, out: &mut Outbox) {
        match instruction {
            Instruction::Prompt(prompt) | Instruction::Steer(prompt) => {
                if !std::mem::replace(&mut self.opened, true) {
                    out.send(&json!({"type": "get_state"}));
                }
                self.unaccepted += 1;
                out.send(&json!({"type": "prompt", "message": as_plain_text(prompt), "streamingBehavior": "steer"}));
            }
            Instruction::Interrupt => {
                self.interrupted = true;
                out.send(&json!({"type": "abort"}));
            }
            Instruction::Answer(permission, decision) => {
                out.send(&json!({"type": "extension_ui_response", "id": permission.id, "confirmed": decision == Decision::Allow}));
            }
        }
    }

    fn read(&mut self, line: &str, out: &mut Outbox) {
        let Ok(Line { kind, update }) = serde_json::from_str(line) else { return out.raw(line) };
        if let Some(update) = update {
            if update.kind == "text_delta" && self.detail == Detail::Deltas {
                out.emit(Event::TextDelta { text: update.delta.into_owned() });
            }
            return;
        }
        if QUIET.contains(&kind) {
            return;
        }
        let Ok(mut event) = serde_json::from_str::<Value>(line) else { return out.raw(line) };
        let id = text(&event["toolCallId"]).to_owned();
        match kind {
            "response" => self.on_response(&event, out),
            "message_end" if event["message"]["role"] == "assistant" => {
                self.on_reply(&event["message"], out)
            }
            "message_end" => {}
            "tool_execution_start" => out.emit(Event::ToolCall {
                id,
                name: text(&event["toolName"]).into(),
                input: event["args"].take(),
            }),
            "tool_execution_end" => {
                let blocks = event["result"]["content"].as_array().into_iter().flatten();
                let output = blocks
                    .filter_map(|block| block["text"].as_str())
                    .collect::<Vec<_>>()
                    .join("\n");
                out.emit(Event::ToolResult { id, output, is_error: event["isError"] == true });
            }
            "agent_settled" => self.on_settled(event["aborted"] == true, out),
            "extension_ui_request" => self.on_dialog(&event, out),
            _ => out.raw(line),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
