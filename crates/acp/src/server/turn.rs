//! What an agent holds to tell the client of its work.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use agentcore_types::Event;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::rpc::{self, lock};
use crate::{Decision, Past, PermissionRequest, ToolKind, schema};

/// The way to the client, and the permission requests that it has not answered.
#[derive(Debug)]
pub(super) struct Peer {
    pub(super) outbox: mpsc::Sender<String>,
    asked: Mutex<(u64, HashMap<u64, oneshot::Sender<Decision>>)>,
}

impl Peer {
    pub(super) fn new(outbox: mpsc::Sender<String>) -> Self {
        Self { outbox, asked: Mutex::default() }
    }

    /// An answer that nobody waits for any more is dropped.
    pub(super) fn decided(&self, id: &Value, decision: Decision) {
        if let Some(reply) = id.as_u64().and_then(|id| lock(&self.asked).1.remove(&id)) {
            let _ = reply.send(decision);
        }
    }

    fn ask(&self) -> (u64, oneshot::Receiver<Decision>) {
        let (reply, decision) = oneshot::channel();
        let (last_id, asked) = &mut *lock(&self.asked);
        asked.retain(|_, reply| !reply.is_closed());
        *last_id += 1;
        asked.insert(*last_id, reply);
        (*last_id, decision)
    }
}

/// Writes one session's events as `session/update` lines.
#[derive(Debug)]
struct Encoder {
    /// The line up to the update itself.
    prefix: String,
    /// The open message has gone out in pieces, so its whole is not sent again.
    streamed: bool,
    /// The id of the open message. Chunks have no end mark, so this is what parts two messages.
    message: Option<String>,
    context: (u64, u64),
    finished: bool,
}

impl Encoder {
    fn new(prefix: String) -> Self {
        Self { prefix, streamed: false, message: None, context: (0, 0), finished: false }
    }

    /// Built by hand because a reply may have a great many of these.
    fn chunk(&self, kind: &str, more_fields: &str, text: &str) -> String {
        let text = serde_json::to_string(text).expect("a string always has a JSON form");
        let (open, content) = (r#"{"sessionUpdate":""#, r#""content":{"type":"text","text":"#);
        [&self.prefix, open, kind, "\",", more_fields, content, &text, "}}}}"].concat()
    }

    fn text(&mut self, text: &str) -> String {
        // Random, so that it differs from the ids that an earlier process gave in this session.
        let fresh = || format!(r#""messageId":"{:x}","#, RandomState::new().hash_one(()));
        let message = self.message.take().unwrap_or_else(fresh);
        let line = self.chunk("agent_message_chunk", &message, text);
        self.message = Some(message);
        line
    }

    fn encode(&mut self, event: &Event) -> Option<String> {
        if matches!(event, Event::Retry { .. } | Event::ToolResult { .. }) {
            (self.streamed, self.message) = (false, None);
        }
        let update = match event {
            Event::TextDelta { text } => {
                self.streamed = true;
                return Some(self.text(text));
            }
            Event::Text { text } => {
                let line = (!std::mem::take(&mut self.streamed)).then(|| self.text(text));
                self.message = None;
                return line;
            }
            Event::Thinking { text } => return Some(self.chunk("agent_thought_chunk", "", text)),
            Event::ToolCall { id, name, input } => json!({
                "sessionUpdate": "tool_call", "toolCallId": id, "name": name, "title": name,
                "kind": kind_of(name), "status": "in_progress", "rawInput": input,
            }),
            Event::ToolResult { id, output, is_error } => json!({
                "sessionUpdate": "tool_call_update", "toolCallId": id,
                "status": if *is_error { "failed" } else { "completed" },
                "content": [{ "type": "content", "content": { "type": "text", "text": output } }],
            }),
            Event::Spend { cost_usd, .. } => json!({
                "sessionUpdate": "usage_update", "used": self.context.0, "size": self.context.1,
                "cost": cost_usd.map(|cost| json!({ "amount": cost, "currency": "USD" })),
                "_meta": { "agentcore": event },
            }),
            Event::Started { .. } | Event::Settled { .. } => return None,
            // An update that changes nothing: other clients ignore it, or count it as a sign of life.
            _ => json!({ "sessionUpdate": "session_info_update", "_meta": { "agentcore": event } }),
        };
        Some(format!("{}{update}}}}}", self.prefix))
    }
}

/// Chooses the icon that an editor shows. Nothing is allowed or refused by it.
fn kind_of(tool: &str) -> ToolKind {
    match tool.to_ascii_lowercase().as_str() {
        "read" | "read_file" | "view" | "list" | "list_directory" | "ls" => ToolKind::Read,
        "search" | "search_files" | "grep" | "glob" | "find" => ToolKind::Search,
        "edit" | "edit_file" | "write" | "write_file" | "apply_patch" => ToolKind::Edit,
        "shell" | "bash" => ToolKind::Execute,
        "web" | "webfetch" | "websearch" => ToolKind::Fetch,
        _ => ToolKind::Other,
    }
}

/// One prompt in progress. Once the prompt is answered, it and its clones do nothing.
#[derive(Debug, Clone)]
pub struct Turn(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    session: String,
    peer: Arc<Peer>,
    cancel: CancellationToken,
    encoder: Mutex<Encoder>,
}

impl Turn {
    pub(super) fn new(session: &str, peer: Arc<Peer>, cancel: CancellationToken) -> Self {
        let prefix = format!(
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":{},"update":"#,
            Value::from(session)
        );
        let encoder = Mutex::new(Encoder::new(prefix));
        Self(Arc::new(Shared { session: session.to_owned(), peer, cancel, encoder }))
    }

    /// The id of the session.
    pub fn session_id(&self) -> &str {
        &self.0.session
    }

    /// Cancelled when the client cancels or leaves, or the server shuts down.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.0.cancel
    }

    /// Sends an event, waiting while the client is behind. A `Text` that follows its deltas is not
    /// sent twice. `Started` and `Settled` are left out, since the protocol's answers say as much.
    pub async fn send(&self, event: &Event) {
        self.write(|encoder| encoder.encode(event)).await;
    }

    /// Sets how many tokens the context holds, out of how many, for later `Spend` events to carry.
    pub fn set_context(&self, used: u64, size: u64) {
        lock(&self.0.encoder).context = (used, size);
    }

    /// Asks the client whether a call may run. After a cancel the result is `Cancelled`, whatever
    /// the client goes on to say.
    pub async fn ask(&self, request: &PermissionRequest) -> Decision {
        let Shared { session, peer, cancel, .. } = &*self.0;
        let asking = async {
            let (id, decision) = peer.ask();
            let params = schema::encode_permission(session, request);
            self.write(|_| Some(rpc::request(id, "session/request_permission", &params))).await;
            decision.await.ok()
        };
        let decision = cancel.run_until_cancelled(asking).await.flatten();
        decision.filter(|_| !cancel.is_cancelled()).unwrap_or(Decision::Cancelled)
    }

    /// If the client has gone the line is dropped: the agent learns of that by the cancellation.
    async fn write(&self, line: impl FnOnce(&mut Encoder) -> Option<String>) {
        if let Ok(slot) = self.0.peer.outbox.reserve().await {
            let mut encoder = lock(&self.0.encoder);
            if !encoder.finished
                && let Some(line) = line(&mut encoder)
            {
                slot.send(line);
            }
        }
    }

    /// Lets nothing more through, and tells whether the turn had been cancelled.
    pub(super) fn finish(&self) -> bool {
        lock(&self.0.encoder).finished = true;
        let was_cancelled = self.0.cancel.is_cancelled();
        self.0.cancel.cancel();
        was_cancelled
    }
}

/// Sends the client the history of a session that is being loaded.
#[derive(Debug)]
pub struct Replay(pub(super) Turn);

impl Replay {
    /// Sends one item, oldest first.
    pub async fn send(&self, item: &Past) {
        match item {
            Past::Agent(event) => self.0.send(event).await,
            Past::User(text) => {
                self.0.write(|it| Some(it.chunk("user_message_chunk", "", text))).await
            }
        }
    }
}
