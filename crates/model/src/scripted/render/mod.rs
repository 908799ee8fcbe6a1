//! Writing a scripted reply in a wire API's form.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod pi;
mod responses;

use std::borrow::Cow;

use agentcore_types::Usage;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::StatusCode;
use serde_json::{Value, json};

use super::reply::{Body, Call, Fault, Part};
use super::{Cut, Received, Reply};
use crate::api::Dialect;
use crate::wire::{AWS_EVENT_STREAM, error_body, error_kind, write_aws_frame};
use crate::{StopReason, WireApi, new_id};

/// Stands in an event for the text of each of its deltas.
const PIECE: &str = "\0";

/// A response's body, with the places at which it can be cut.
pub(super) struct Rendered {
    pub content_type: &'static str,
    pub body: Bytes,
    /// What follows the cut, if the reply ends in an error event.
    pub error_event: Bytes,
    midway: usize,
    before_end: usize,
}

impl Rendered {
    pub(super) fn json(body: impl Into<Bytes>) -> Self {
        let body = body.into();
        let (midway, before_end) = (body.len() / 2, body.len().saturating_sub(1));
        Self {
            content_type: "application/json",
            body,
            error_event: Bytes::new(),
            midway,
            before_end,
        }
    }

    pub(super) fn offset(&self, place: Cut) -> usize {
        match place {
            Cut::BeforeHeaders | Cut::Start => 0,
            Cut::Midway => self.midway.min(self.before_end),
            Cut::BeforeEnd => self.before_end,
            Cut::Byte(offset) => offset.min(self.body.len()),
        }
    }
}

pub(super) fn render(request: &Received, reply: &Reply) -> Rendered {
    match &reply.body {
        Body::Raw(bytes) => return Rendered::json(bytes.clone()),
        Body::Error { code, message } => {
            return Rendered::json(error_body(request.api, reply.status, code, message));
        }
        Body::Message => {}
    }
    let turn = Turn::new(request, reply);
    type Writers = (fn(&Turn<'_>, &mut Events), fn(&Turn<'_>) -> Value);
    let (stream, document): Writers = match request.route.dialect.into() {
        Dialect::Anthropic => (anthropic::stream, anthropic::document),
        Dialect::Bedrock => (bedrock::stream, bedrock::document),
        Dialect::Chat | Dialect::Mistral => (chat::stream, chat::document),
        Dialect::Gemini => (gemini::stream, gemini::document),
        Dialect::Pi => (pi::stream, pi::document),
        Dialect::Responses => (responses::stream, responses::document),
    };
    if !request.streams {
        return Rendered::json(document(&turn).to_string());
    }
    let mut events = Events::new(request, reply);
    stream(&turn, &mut events);
    let body = std::mem::take(&mut events.bytes).into();
    if let Some((_, Fault::Error { status, message })) = &reply.fault {
        events.error(request.route.dialect, *status, message);
    }
    Rendered {
        content_type: if request.api == WireApi::Bedrock {
            AWS_EVENT_STREAM
        } else {
            "text/event-stream"
        },
        body,
        error_event: events.bytes.into(),
        midway: events.midway,
        before_end: events.before_end,
    }
}

/// A reply with everything decided that its request decides.
struct Turn<'a> {
    request: &'a Received,
    id: String,
    model: &'a str,
    parts: &'a [Part],
    usage: Usage,
    stop: StopReason,
}

impl<'a> Turn<'a> {
    fn new(request: &'a Received, reply: &'a Reply) -> Self {
        let calls = reply.parts.iter().any(|part| matches!(part, Part::Call(_)));
        Self {
            request,
            id: new_id("scripted"),
            model: reply.model.as_deref().unwrap_or(&request.model),
            parts: &reply.parts,
            usage: reply.usage,
            stop: reply.stop.unwrap_or(if calls { StopReason::ToolUse } else { StopReason::Stop }),
        }
    }

    /// The API's word for the stop reason, from its words for stop, tool use, length and refusal.
    fn stop_word(&self, [stop, tool_use, length, refusal]: [&'static str; 4]) -> &'static str {
        match self.stop {
            StopReason::Stop => stop,
            StopReason::ToolUse => tool_use,
            StopReason::Length => length,
            StopReason::Error | StopReason::Aborted => refusal,
        }
    }

    fn call_id(&self, index: usize) -> String {
        match self.request.api {
            // Nine letters and digits.
            WireApi::Mistral => format!("c{:05x}{index:03x}", self.request.index),
            _ => format!("call_{}_{index}", self.id.trim_start_matches("scripted_")),
        }
    }

    /// Gemini's clients require base64.
    fn signature(&self, index: usize) -> String {
        STANDARD.encode(format!("signed {} {index}", self.id))
    }
}

impl Call {
    fn flat_name(&self) -> String {
        self.namespace
            .as_ref()
            .map_or_else(|| self.name.clone(), |namespace| format!("{namespace}__{}", self.name))
    }

    fn json_text(&self) -> Cow<'_, str> {
        match self.is_custom {
            true => json!({"input": self.arguments}).to_string().into(),
            false => Cow::Borrowed(&self.arguments),
        }
    }

    fn json_object(&self) -> Value {
        serde_json::from_str(&self.json_text())
            .ok()
            .filter(Value::is_object)
            .unwrap_or_else(|| json!({}))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    /// Server-sent events with an `event` line.
    Named,
    /// Server-sent events with data alone.
    Data,
    Aws,
    /// Anthropic's events in base64 inside AWS frames.
    AwsChunks,
}

/// A stream being written.
struct Events {
    framing: Framing,
    bytes: Vec<u8>,
    chunk_bytes: usize,
    /// Whether blocks must come in two deltas at least, so that there is a midway.
    halves: bool,
    midway: usize,
    before_end: usize,
}

impl Events {
    fn new(request: &Received, reply: &Reply) -> Self {
        let framing = match (request.api, request.route.dialect.into()) {
            (_, Dialect::Bedrock) => Framing::Aws,
            (WireApi::Bedrock, _) => Framing::AwsChunks,
            (_, Dialect::Anthropic | Dialect::Responses) => Framing::Named,
            _ => Framing::Data,
        };
        let halves = matches!(reply.fault, Some((Cut::Midway, _)))
            || matches!(reply.hold, Some((Cut::Midway, _)));
        Self {
            framing,
            bytes: Vec::new(),
            chunk_bytes: reply.chunk_bytes,
            halves,
            midway: usize::MAX,
            before_end: 0,
        }
    }

    fn send(&mut self, event: Value) {
        self.send_named(event["type"].as_str().unwrap_or_default(), &event);
    }

    fn send_named(&mut self, name: &str, event: &Value) {
        self.frame(name, event.to_string().as_bytes());
    }

    fn frame(&mut self, name: &str, data: &[u8]) {
        let headers = |name| {
            [
                (":event-type", name),
                (":content-type", "application/json"),
                (":message-type", "event"),
            ]
        };
        let pieces: &[&[u8]] = match self.framing {
            Framing::Named => &[b"event: ", name.as_bytes(), b"\ndata: ", data, b"\n\n"],
            Framing::Data => &[b"data: ", data, b"\n\n"],
            Framing::Aws => return write_aws_frame(&mut self.bytes, &headers(name), data),
            Framing::AwsChunks => {
                let wrapped = json!({"bytes": STANDARD.encode(data)}).to_string();
                return write_aws_frame(&mut self.bytes, &headers("chunk"), wrapped.as_bytes());
            }
        };
        pieces.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
    }

    /// Sends `text` in deltas, each being `event` with a piece of it in the place of [`PIECE`].
    fn deltas(&mut self, text: &str, event: Value) {
        self.deltas_named(event["type"].as_str().unwrap_or_default(), text, &event);
    }

    fn deltas_named(&mut self, name: &str, text: &str, event: &Value) {
        let template = event.to_string();
        let (before, after) = template
            .split_once(&json!(PIECE).to_string())
            .expect("the event has a place for its text");
        let size = self
            .chunk_bytes
            .min(if self.halves { text.len().div_ceil(2) } else { usize::MAX })
            .max(1);
        let (mut data, mut sent) = (before.as_bytes().to_vec(), 0);
        while sent < text.len() {
            let end = text.ceil_char_boundary(sent.saturating_add(size));
            data.truncate(before.len());
            serde_json::to_writer(&mut data, &text[sent..end]).expect("a string is valid JSON");
            data.extend_from_slice(after.as_bytes());
            self.frame(name, &data);
            if sent < text.len().div_ceil(2) {
                self.midway = self.bytes.len();
            }
            sent = end;
        }
    }

    fn end_of_content(&mut self) {
        self.before_end = self.bytes.len();
    }

    fn error(&mut self, api: WireApi, status: StatusCode, message: &str) {
        let code = error_kind(api, status);
        match api.into() {
            _ if matches!(self.framing, Framing::Aws | Framing::AwsChunks) => {
                let (initial, rest) = error_kind(WireApi::Bedrock, status).split_at(1);
                let kind = initial.to_ascii_lowercase() + rest;
                let headers = [
                    (":exception-type", &*kind),
                    (":content-type", "application/json"),
                    (":message-type", "exception"),
                ];
                write_aws_frame(
                    &mut self.bytes,
                    &headers,
                    json!({"message": message}).to_string().as_bytes(),
                );
            }
            Dialect::Responses => self.send(json!({
                "type": "response.failed",
                "response": {"status": "failed", "error": {"code": code, "message": message}},
            })),
            Dialect::Pi => self.send(pi::error(&format!("{code}: {message}"), Usage::default())),
            _ => self.frame("error", &error_body(api, status, code, message)),
        }
    }
}
