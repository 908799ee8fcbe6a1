//! A session's updates as events. No I/O.

use std::collections::HashMap;
use std::mem;
use std::path::PathBuf;

use agentcore_types::{Ending, Event, Usage, Usd};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::rpc::Text;
use crate::{MAX_LINE_BYTES, Past, PermissionRequest, ToolKind, schema};

/// Calls that are remembered at once. An agent that opens more has them forgotten.
const MAX_OPEN_CALLS: usize = 4096;

/// The parameters of `session/update`, read just far enough to pass a chunk on.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Notification<'a> {
    #[serde(borrow)]
    pub(super) session_id: Text<'a>,
    #[serde(borrow)]
    update: Head<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    #[serde(borrow)]
    session_update: Text<'a>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    message_id: Option<Text<'a>>,
}

impl Head<'_> {
    fn text(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Plain {
            text: String,
        }
        let content = self.content?.get();
        let plain = serde_json::from_str::<Plain>(content).ok();
        plain.map(|it| it.text).or_else(|| schema::block_text(content))
    }
}

/// Something that a session did, with the kind of tool if it is a call.
pub(super) type Items = Vec<(Past, Option<ToolKind>)>;

#[derive(Default)]
pub(super) struct Translator {
    /// The message that is still being written, and its id.
    message: String,
    message_id: Option<String>,
    last_message: String,
    calls: HashMap<String, Call>,
    usage: Usage,
}

#[derive(Default)]
struct Call {
    request: PermissionRequest,
    output: String,
    announced: bool,
}

impl Call {
    /// Each update gives only the fields that changed.
    fn merge(&mut self, update: &Value) {
        let call = &mut self.request;
        if let Some(title) = update["title"].as_str() {
            title.clone_into(&mut call.title);
        }
        match update["name"].as_str() {
            Some(name) => name.clone_into(&mut call.name),
            None if call.name.is_empty() => call.name.clone_from(&call.title),
            None => {}
        }
        if let Ok(kind) = ToolKind::deserialize(&update["kind"]) {
            call.kind = kind;
        }
        if !update["rawInput"].is_null() {
            call.input = update["rawInput"].clone();
        }
        if let Some(locations) = update["locations"].as_array() {
            let paths = locations.iter().filter_map(|location| location["path"].as_str());
            call.paths = paths.map(PathBuf::from).collect();
        }
        if let Some(output) = output(update) {
            self.output = output;
        }
    }

    fn announce(&mut self, out: &mut Items) {
        if !mem::replace(&mut self.announced, true) {
            let PermissionRequest { id, name, input, kind, .. } = self.request.clone();
            out.push((Past::Agent(Event::ToolCall { id, name, input }), Some(kind)));
        }
    }
}

fn output(update: &Value) -> Option<String> {
    let parts = update["content"].as_array().into_iter().flatten();
    let parts: Vec<String> = parts
        .filter_map(|part| match part["type"].as_str()? {
            "content" => schema::block_text(&part["content"].to_string()),
            "diff" => Some(format!("[diff of {}]", part["path"].as_str()?)),
            _ => None,
        })
        .collect();
    match &update["rawOutput"] {
        _ if !parts.is_empty() => Some(parts.join("\n")),
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

fn emit(out: &mut Items, event: Event) {
    out.push((Past::Agent(event), None));
}

impl Translator {
    /// Adds what `notification` means to `out`. `None` if it has no meaning here.
    pub(super) fn update(
        &mut self,
        notification: &Notification<'_>,
        params: &str,
        out: &mut Items,
    ) -> Option<()> {
        let head = &notification.update;
        let whole = || serde_json::from_str::<Value>(params).ok().map(|mut it| it["update"].take());
        match &*head.session_update.0 {
            "agent_message_chunk" => {
                self.chunk(head.text()?, head.message_id.as_ref().map(|id| &*id.0), out);
            }
            "agent_thought_chunk" => {
                let text = head.text()?;
                self.end_message(out);
                emit(out, Event::Thinking { text });
            }
            "user_message_chunk" => {
                let text = head.text()?;
                self.end_message(out);
                out.push((Past::User(text), None));
            }
            "tool_call" | "tool_call_update" => self.tool_update(&whole()?, out)?,
            _ => emit(out, self.side_event(&whole()?)?),
        }
        Some(())
    }

    fn chunk(&mut self, text: String, id: Option<&str>, out: &mut Items) {
        if id != self.message_id.as_deref() || self.message.len() > MAX_LINE_BYTES {
            self.end_message(out);
            self.message_id = id.map(str::to_owned);
        }
        if !text.is_empty() {
            self.message.push_str(&text);
            emit(out, Event::TextDelta { text });
        }
    }

    pub(super) fn end_message(&mut self, out: &mut Items) {
        if !self.message.is_empty() {
            self.last_message = mem::take(&mut self.message);
            emit(out, Event::Text { text: self.last_message.clone() });
        }
    }

    fn call(&mut self, update: &Value, out: &mut Items) -> Option<&mut Call> {
        let id = update["toolCallId"].as_str()?;
        if !self.calls.contains_key(id) {
            self.end_message(out);
            if self.calls.len() >= MAX_OPEN_CALLS {
                self.calls.clear();
            }
        }
        let call = self.calls.entry(id.to_owned()).or_default();
        id.clone_into(&mut call.request.id);
        call.merge(update);
        Some(call)
    }

    fn tool_update(&mut self, update: &Value, out: &mut Items) -> Option<()> {
        let call = self.call(update, out)?;
        let status = update["status"].as_str().unwrap_or("pending");
        // A call is often opened before the model has written its arguments.
        if status != "pending" || call.request.input.as_object().is_some_and(|it| !it.is_empty()) {
            call.announce(out);
        }
        if matches!(status, "completed" | "failed") {
            let (id, output) = (call.request.id.clone(), mem::take(&mut call.output));
            self.calls.remove(&id);
            emit(out, Event::ToolResult { id, output, is_error: status == "failed" });
        }
        Some(())
    }

    /// The request for a call, completed with what earlier updates said of it.
    pub(super) fn permission(
        &mut self,
        call: &Value,
        out: &mut Items,
    ) -> Option<PermissionRequest> {
        let call = self.call(call, out)?;
        call.announce(out);
        Some(call.request.clone())
    }

    fn side_event(&mut self, update: &Value) -> Option<Event> {
        // Endings and denials are not the agent's to state, so only these three are taken.
        match Event::deserialize(&update["_meta"]["agentcore"]) {
            Ok(event @ Event::Spend { usage, .. }) => {
                self.usage = usage;
                return Some(event);
            }
            Ok(event @ (Event::Retry { .. } | Event::Notice { .. })) => return Some(event),
            _ => {}
        }
        match update["sessionUpdate"].as_str()? {
            "usage_update" if update["cost"]["currency"] == "USD" => {
                let cost = Usd::from_dollars(update["cost"]["amount"].as_f64()?)?;
                Some(Event::Spend { usage: self.usage, cost_usd: Some(cost) })
            }
            "notice" => Some(Event::Notice { message: update["title"].as_str()?.to_owned() }),
            _ => None,
        }
    }

    /// Closes a prompt, and gives the event that says so.
    pub(super) fn settle(&mut self, ending: Ending, out: &mut Items) -> Event {
        for (_, mut call) in self.calls.drain() {
            call.announce(out);
        }
        self.end_message(out);
        Event::Settled { ending, text: mem::take(&mut self.last_message) }
    }
}
