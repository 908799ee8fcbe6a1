//! The conversation with Claude Code.

use std::collections::BTreeSet;

use agentcore_types::{Ending, Event, Usd};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::own_sandbox;
use super::stream::{self, Line, Message, ResultLine};
use crate::backend::{
    Decision, Driver, Instruction, Outbox, Permission, Reading, Settlement, Spent, Turn,
    as_plain_text,
};

/// The model named on messages that Claude Code makes up to describe a failure.
const SYNTHETIC_MODEL: &str = "<synthetic>";

#[derive(Default)]
pub(super) struct ClaudeDriver {
    offered: BTreeSet<String>,
    servers: BTreeSet<String>,
    has_own_sandbox: bool,
    started: bool,
    /// User messages that it has not yet taken up. A result before that is not the last.
    unheard: u32,
    /// Whether it has shown that it echoes the messages that it takes up.
    echoes: bool,
    /// Subagents that work on after a result, which another result then follows.
    background: BTreeSet<String>,
    last_message_id: String,
    replies: u32,
    interrupted: bool,
    exhausted: Option<stream::RateLimit>,
}

impl ClaudeDriver {
    pub(super) fn new(turn: &Turn) -> Self {
        let offered = turn.tools.offered().into_iter().map(Into::into).collect();
        let servers = turn.mcp_servers.keys().cloned().collect();
        Self { offered, servers, has_own_sandbox: turn.own_sandbox.is_some(), ..Self::default() }
    }

    fn on_assistant(&mut self, message: Message<'_>, speaker: Speaker, out: &mut Outbox) {
        if message.model == SYNTHETIC_MODEL {
            return;
        }
        // Each block of a reply comes on a line of its own.
        if message.id != self.last_message_id {
            message.id.clone_into(&mut self.last_message_id);
            self.replies += 1;
        }
        for block in message.content {
            match (block.kind, speaker) {
                ("text", Speaker::Agent) => out.emit(Event::Text { text: block.text }),
                ("thinking", Speaker::Agent) if !block.text.is_empty() => {
                    out.emit(Event::Thinking { text: block.text })
                }
                ("tool_use", _) => {
                    let input = block.input.map_or(Value::Null, |input| *input);
                    out.emit(Event::ToolCall { id: block.id, name: block.name, input });
                }
                _ => {}
            }
        }
    }

    fn on_init(&mut self, init: stream::Init, out: &mut Outbox) {
        if std::mem::replace(&mut self.started, true) {
            return;
        }
        init.claude_code_version.into_iter().for_each(|version| out.version(version));
        out.emit(Event::Started { conversation: init.session_id, model: init.model });
        let is_down = |server: &&stream::ServerStatus| {
            self.servers.contains(&server.name)
                && !matches!(server.status.as_str(), "connected" | "pending")
        };
        if let Some(server) = init.mcp_servers.iter().find(is_down) {
            return out.abort(format!(
                "the MCP server `{}` did not start ({})",
                server.name, server.status
            ));
        }
        // It drops names that it does not know without a word, and lists `Agent` under an older one.
        let is_listed = |name: &str| {
            init.tools.iter().any(|tool| tool == name || (tool == "Task" && name == "Agent"))
        };
        for name in self.offered.iter().filter(|name| !is_listed(name)) {
            out.notice(format!("this Claude Code does not offer the granted tool {name}"));
        }
    }

    fn on_system(&mut self, subtype: &str, line: &str, out: &mut Outbox) -> Option<()> {
        match subtype {
            "init" => self.on_init(parse(line)?, out),
            "task_started" => {
                let task: stream::Task = parse(line)?;
                // A background command, such as a server, may never end, and is not waited for.
                if task.task_type.ends_with("agent") {
                    self.background.insert(task.task_id);
                }
            }
            "task_notification" => {
                _ = self.background.remove(&parse::<stream::Task>(line)?.task_id)
            }
            "model_fallback" => {
                let stream::ModelFallback { original_model, fallback_model } = parse(line)?;
                out.notice(format!(
                    "{original_model} was not available, so Claude Code turned to {fallback_model}"
                ));
            }
            // The gateway reports retries, and a refusal shows in the tool's result.
            "api_retry" | "permission_denied" | "status" => {}
            _ => return None,
        }
        Some(())
    }

    fn on_result(&mut self, result: ResultLine<'_>, out: &mut Outbox) {
        let is_guess = result.model_usage.values().any(stream::ModelUsage::cost_is_guessed);
        let cost = result.total_cost_usd.filter(|_| !is_guess).and_then(Usd::from_dollars);
        let usage = result.model_usage.values().map(stream::ModelUsage::usage).sum();
        out.spend(Reading::Total(Spent { usage, cost }));

        let ending = self.ending(&result);
        let more_is_coming = (self.echoes && self.unheard > 0) || !self.background.is_empty();
        if ending == Ending::Completed && more_is_coming {
            return;
        }
        let text = result.result.filter(|_| ending == Ending::Completed).unwrap_or_default();
        let turns = Some(std::mem::take(&mut self.replies));
        (self.unheard, self.interrupted) = (0, false);
        self.background.clear();
        out.settle(Settlement { ending, text, output: result.structured_output, turns });
    }

    /// A failed request also has the subtype `success`, so the other fields decide.
    fn ending(&self, result: &ResultLine<'_>) -> Ending {
        let mut said = result.result.iter().chain(&result.errors).filter(|text| !text.is_empty());
        let message = said.next().map_or_else(|| result.subtype.to_string(), Clone::clone);
        match (&*result.subtype, &self.exhausted) {
            ("error_max_turns", _) => Ending::MaxTurns,
            ("error_max_budget_usd", _) => Ending::CostCap,
            ("error_during_execution", _) if self.interrupted => Ending::Cancelled,
            (_, Some(limit)) => {
                let resets_at =
                    limit.resets_at.and_then(|second| Timestamp::from_second(second).ok());
                Ending::NoCapacity { message, resets_at }
            }
            ("success", None) if !result.is_error => Ending::Completed,
            _ if matches!(result.api_error_status, Some(429 | 529)) => {
                Ending::NoCapacity { message, resets_at: None }
            }
            _ => Ending::from_failure(message),
        }
    }

    /// `None` for a line that means nothing here.
    fn interpret(&mut self, text: &str, out: &mut Outbox) -> Option<()> {
        let line: Line<'_> = parse(text)?;
        let speaker =
            if line.parent_tool_use_id.is_some() { Speaker::Subagent } else { Speaker::Agent };
        match line.kind {
            "assistant" => self.on_assistant(line.message?, speaker, out),
            "stream_event" => {
                let delta = line
                    .event?
                    .delta
                    .filter(|delta| delta.kind == "text_delta" && speaker == Speaker::Agent);
                delta.into_iter().for_each(|delta| out.emit(Event::TextDelta { text: delta.text }));
            }
            "user" if line.is_replay => {
                (self.echoes, self.unheard) = (true, self.unheard.saturating_sub(1))
            }
            "user" => {
                for block in
                    line.message?.content.into_iter().filter(|block| block.kind == "tool_result")
                {
                    let (output, is_error) = (block.result_text(), block.is_error);
                    if self.has_own_sandbox && is_error && own_sandbox::failed_to_start(&output) {
                        out.abort(format!("Claude Code's sandbox did not start: {output}"));
                    }
                    out.emit(Event::ToolResult { output, id: block.id, is_error });
                }
            }
            "system" => self.on_system(line.subtype, text, out)?,
            "result" => self.on_result(parse(text)?, out),
            "rate_limit_event" => {
                let limit = parse::<stream::RateLimitEvent>(text)?.rate_limit_info;
                self.exhausted = Some(limit).filter(stream::RateLimit::is_exhausted);
                out.raw(text);
            }
            "control_request" => on_control_request(parse(text)?, out),
            "control_response" | "control_cancel_request" => {}
            _ => return None,
        }
        Some(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Speaker {
    Agent,
    Subagent,
}

impl Driver for ClaudeDriver {
    fn instruct(&mut self, instruction: Instruction, out: &mut Outbox) {
        match instruction {
            Instruction::Prompt(text) | Instruction::Steer(text) => {
                self.unheard += 1;
                let text = as_plain_text(text);
                out.send(&json!({"type": "user", "message": {"role": "user", "content": [{"type": "text", "text": text}]}}));
            }
            Instruction::Interrupt => {
                self.interrupted = true;
                out.send(&json!({"type": "control_request", "request_id": "interrupt", "request": {"subtype": "interrupt"}}));
            }
            Instruction::Answer(permission, decision) => {
                let verdict = match decision {
                    Decision::Allow => {
                        json!({"behavior": "allow", "updatedInput": permission.input})
                    }
                    Decision::Deny => {
                        json!({"behavior": "deny", "message": "This session may not make this call."})
                    }
                };
                let response =
                    json!({"subtype": "success", "request_id": permission.id, "response": verdict});
                out.send(&json!({"type": "control_response", "response": response}));
            }
        }
    }

    fn read(&mut self, line: &str, out: &mut Outbox) {
        if self.interpret(line, out).is_none() {
            out.raw(line);
        }
    }
}

fn on_control_request(control: stream::ControlRequest, out: &mut Outbox) {
    let stream::ControlRequest { request_id: id, request } = control;
    if request.subtype == "can_use_tool" {
        return out.ask(Permission { id, tool: request.tool_name, input: request.input });
    }
    let response =
        json!({"subtype": "error", "request_id": id, "error": "nobody is here to answer"});
    out.send(&json!({"type": "control_response", "response": response}));
}

fn parse<'a, T: Deserialize<'a>>(line: &'a str) -> Option<T> {
    serde_json::from_str(line).ok()
}
