//! What the scripted server answers.

use std::fmt;
use std::sync::Arc;

use agentcore_types::Usage;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::Value;
use tokio::sync::watch;

use crate::StopReason;

/// One answer, which is written in whichever wire API the request came by.
///
/// Start with what the model says or with a failure, and add the rest:
/// `Reply::thinking("hm").and_tool("Bash", json!({"command": "ls"})).tokens(1_000, 50)`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Reply {
    pub(super) parts: Vec<Part>,
    pub(super) usage: Usage,
    pub(super) stop: Option<StopReason>,
    pub(super) model: Option<String>,
    pub(super) chunk_bytes: usize,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Body,
    pub(super) fault: Option<(Cut, Fault)>,
    pub(super) hold: Option<(Cut, Gate)>,
    pub(super) repeats: Repeats,
}

#[derive(Debug, Clone)]
pub(super) enum Part {
    Text(Arc<str>),
    Thinking(Arc<str>),
    Call(Call),
}

#[derive(Debug, Clone)]
pub(super) struct Call {
    pub name: String,
    pub arguments: Arc<str>,
    pub namespace: Option<String>,
    /// Takes free text and not JSON.
    pub is_custom: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Body {
    Message,
    Error { code: String, message: String },
    Raw(Bytes),
}

#[derive(Debug, Clone)]
pub(super) enum Fault {
    Disconnect,
    End,
    Error { status: StatusCode, message: String },
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Repeats {
    Times(usize),
    Forever,
}

/// A place in a response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cut {
    /// Before the status line.
    BeforeHeaders,
    /// After the headers, before any of the body.
    Start,
    /// Between two events, half way through the last block's content.
    Midway,
    /// After all content, before the stop reason and the final usage.
    BeforeEnd,
    /// After this many bytes of the body.
    Byte(usize),
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("an HTTP status is from 100 to 999")
}

impl Reply {
    /// The usage of a reply that names none: 100 tokens in and 10 out.
    pub const DEFAULT_USAGE: Usage =
        Usage { input: 100, output: 10, cache_read: 0, cache_write: 0 };

    /// A reply with no content.
    pub fn empty() -> Self {
        Self {
            parts: Vec::new(),
            usage: Self::DEFAULT_USAGE,
            stop: None,
            model: None,
            chunk_bytes: usize::MAX,
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            body: Body::Message,
            fault: None,
            hold: None,
            repeats: Repeats::Times(1),
        }
    }

    /// A reply that says `text`.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::empty().and_text(text)
    }

    /// A reply that begins with signed reasoning.
    pub fn thinking(text: impl AsRef<str>) -> Self {
        Self::empty().and_thinking(text)
    }

    /// A reply that calls a tool. Each call gets an identifier of its own.
    pub fn tool(name: impl Into<String>, arguments: Value) -> Self {
        Self::empty().and_tool(name, arguments)
    }

    /// A reply that calls a tool with free text, as Codex's `apply_patch` and `exec` take.
    /// APIs other than Responses get `{"input": TEXT}`.
    pub fn custom_tool(name: impl Into<String>, input: impl AsRef<str>) -> Self {
        Self::empty().and_custom_tool(name, input)
    }

    /// A reply that calls a tool in a namespace, as Codex does for MCP servers.
    /// APIs other than Responses get the name `NAMESPACE__NAME`.
    pub fn namespaced_tool(
        namespace: impl Into<String>,
        name: impl Into<String>,
        arguments: Value,
    ) -> Self {
        Self::empty().and_namespaced_tool(namespace, name, arguments)
    }

    /// An HTTP error with `message`, in the API's own shape. It is not billed.
    ///
    /// # Panics
    /// If `status` is not an HTTP status.
    pub fn status(status: u16, message: impl Into<String>) -> Self {
        Self::coded_status(status, "", message)
    }

    /// The same with the provider's own `code`, such as `insufficient_quota`.
    pub fn coded_status(status: u16, code: impl Into<String>, message: impl Into<String>) -> Self {
        let body = Body::Error { code: code.into(), message: message.into() };
        Self { status: status_code(status), body, usage: Usage::default(), ..Self::empty() }
    }

    /// Exactly these bytes. They are billed only what [`usage`](Self::usage) says.
    ///
    /// # Panics
    /// If `status` or `content_type` is not valid HTTP.
    pub fn raw(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: Body::Raw(body.into()), ..Self::status(status, "") }
            .header("content-type", content_type)
    }

    /// Adds a block of text.
    pub fn and_text(self, text: impl AsRef<str>) -> Self {
        self.and(Part::Text(text.as_ref().into()))
    }

    /// Adds a block of signed reasoning.
    pub fn and_thinking(self, text: impl AsRef<str>) -> Self {
        self.and(Part::Thinking(text.as_ref().into()))
    }

    /// Adds a tool call.
    pub fn and_tool(self, name: impl Into<String>, arguments: Value) -> Self {
        self.and_raw_tool(name, arguments.to_string())
    }

    /// Adds a tool call whose argument text need not be JSON. Where an API carries arguments as an
    /// object, text that is not one becomes `{}`.
    pub fn and_raw_tool(self, name: impl Into<String>, arguments: impl AsRef<str>) -> Self {
        self.and(Part::Call(Call::new(name, arguments)))
    }

    /// Adds a call with free text; see [`custom_tool`](Self::custom_tool).
    pub fn and_custom_tool(self, name: impl Into<String>, input: impl AsRef<str>) -> Self {
        self.and(Part::Call(Call { is_custom: true, ..Call::new(name, input) }))
    }

    /// Adds a call in a namespace; see [`namespaced_tool`](Self::namespaced_tool).
    pub fn and_namespaced_tool(
        self,
        namespace: impl Into<String>,
        name: impl Into<String>,
        arguments: Value,
    ) -> Self {
        self.and(Part::Call(Call {
            namespace: Some(namespace.into()),
            ..Call::new(name, arguments.to_string())
        }))
    }

    fn and(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    /// Sets the usage. Gemini has no cache writes, so there they count as input.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sets a usage that has no cached tokens.
    pub fn tokens(self, input: u64, output: u64) -> Self {
        self.usage(Usage { input, output, ..Usage::default() })
    }

    /// Sets the stop reason, in place of the one that the content implies.
    /// [`StopReason::Error`] is the API's refusal or content filter.
    pub fn stop(self, reason: StopReason) -> Self {
        Self { stop: Some(reason), ..self }
    }

    /// Names another model than the one that was asked for.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Streams each block in deltas of about this many bytes, and not in one.
    pub fn chunk_bytes(self, chunk_bytes: usize) -> Self {
        Self { chunk_bytes, ..self }
    }

    /// Sets a response header, such as `retry-after`.
    ///
    /// # Panics
    /// If the name or the value is not valid HTTP.
    pub fn header(mut self, name: &str, value: impl fmt::Display) -> Self {
        let name = HeaderName::try_from(name).expect("the header's name is valid");
        self.headers.insert(
            name,
            HeaderValue::try_from(value.to_string()).expect("the header's value is valid"),
        );
        self
    }

    /// Drops the connection at `place`.
    pub fn cut(self, place: Cut) -> Self {
        Self { fault: Some((place, Fault::Disconnect)), ..self }
    }

    /// Ends the body at `place`, with nothing wrong as far as HTTP can tell.
    pub fn end_early(self, place: Cut) -> Self {
        Self { fault: Some((place, Fault::End)), ..self }
    }

    /// Ends the stream midway with an error event, of the kind that goes with `status`.
    /// A request that does not stream gets that status.
    ///
    /// # Panics
    /// If `status` is not an HTTP status.
    pub fn then_error(self, status: u16, message: impl Into<String>) -> Self {
        let error = Fault::Error { status: status_code(status), message: message.into() };
        Self { fault: Some((Cut::Midway, error)), ..self }
    }

    /// Sends nothing until `gate` is released.
    pub fn hold(self, gate: &Gate) -> Self {
        self.hold_at(Cut::BeforeHeaders, gate)
    }

    /// Stops at `place` until `gate` is released.
    pub fn hold_at(self, place: Cut, gate: &Gate) -> Self {
        Self { hold: Some((place, gate.clone())), ..self }
    }

    /// Answers this many requests of a list before the next reply is used.
    pub fn times(self, count: usize) -> Self {
        Self { repeats: Repeats::Times(count), ..self }
    }

    /// Answers every request of a list from here on.
    pub fn forever(self) -> Self {
        Self { repeats: Repeats::Forever, ..self }
    }
}

impl Call {
    fn new(name: impl Into<String>, arguments: impl AsRef<str>) -> Self {
        Self {
            name: name.into(),
            arguments: arguments.as_ref().into(),
            namespace: None,
            is_custom: false,
        }
    }
}

/// Holds replies until the test lets them go. Clones are the same gate.
#[derive(Debug, Clone, Default)]
pub struct Gate {
    reached: watch::Sender<bool>,
    released: watch::Sender<bool>,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens the gate for good.
    pub fn release(&self) {
        self.released.send_replace(true);
    }

    /// Waits until a reply has come to the gate.
    pub async fn reached(&self) {
        let _ = self.reached.subscribe().wait_for(|reached| *reached).await;
    }

    /// The same, for a test that is not async.
    pub fn wait_until_reached(&self) {
        futures::executor::block_on(self.reached());
    }

    pub(super) async fn pass(&self) {
        self.reached.send_replace(true);
        let _ = self.released.subscribe().wait_for(|released| *released).await;
    }
}
