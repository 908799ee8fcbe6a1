//! The client's side of a connection: what it waits for, and what each line from the agent does.

use std::collections::HashMap;
use std::sync::Arc;

use agentcore_types::Event;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::translate::{Items, Notification, Translator};
use super::{History, Update};
use crate::lines::Line;
use crate::rpc::{self, Message, Salvage};
use crate::{AgentInfo, Answer, Error, MAX_LINE_BYTES, Past, PermissionRequest, RpcError, schema};

/// The text of replayed history that one load keeps.
const MAX_HISTORY_BYTES: usize = 256 << 20;

type Reply<T> = oneshot::Sender<Result<T, Error>>;

/// A request of ours that has no answer yet.
pub(super) enum Waiting {
    Plain(Reply<String>),
    New(Reply<(String, String)>),
    Load(Arc<str>, Reply<(String, History)>),
    Prompt(Arc<str>, Reply<Answer>),
}

#[derive(Default)]
struct Session {
    translator: Translator,
    /// Present while a prompt is open.
    prompt: Option<CancellationToken>,
    /// Present while the session loads, with the bytes so far.
    replay: Option<(History, usize)>,
}

/// What the agent is owed for a line.
pub(super) enum Owed {
    Error(Value, RpcError),
    Decision {
        id: Value,
        request: PermissionRequest,
        options: Vec<Value>,
        until: CancellationToken,
    },
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) agent: AgentInfo,
    closed: bool,
    next_id: u64,
    waiting: HashMap<u64, Waiting>,
    sessions: HashMap<Arc<str>, Session>,
    items: Items,
}

impl Inbox {
    /// Notes a request that is about to be sent, and gives its id.
    pub(super) fn expect(&mut self, waiting: Waiting) -> Result<u64, Error> {
        if self.closed {
            return Err(Error::Closed);
        }
        if let Waiting::Load(id, _) | Waiting::Prompt(id, _) = &waiting {
            let session = self.sessions.entry(id.clone()).or_default();
            if session.prompt.is_some() || session.replay.is_some() {
                return Err(Error::Busy);
            }
            match waiting {
                Waiting::Load(..) => session.replay = Some(Default::default()),
                _ => session.prompt = Some(CancellationToken::new()),
            }
        }
        self.next_id += 1;
        self.waiting.insert(self.next_id, waiting);
        Ok(self.next_id)
    }

    pub(super) fn cancel(&self, session: &str) {
        if let Some(prompt) = self.sessions.get(session).and_then(|it| it.prompt.as_ref()) {
            prompt.cancel();
        }
    }

    pub(super) fn close(&mut self, out: &mut Vec<Update>) {
        self.closed = true;
        for (_, waiting) in std::mem::take(&mut self.waiting) {
            self.answer(waiting, Err(Error::Closed), out);
        }
    }

    pub(super) fn receive(&mut self, line: Line, out: &mut Vec<Update>) -> Option<Owed> {
        let line = match line {
            Line::Whole(line) if line.trim().is_empty() => return None,
            Line::Whole(line) => line,
            Line::TooLong(head) => return self.skip(&head, out),
        };
        let mut owed = None;
        let understood = match rpc::parse(&line) {
            Ok(Message::Notification { method, params }) if method == "session/update" => {
                self.update(params, out)
            }
            Ok(Message::Response { id, result }) => {
                self.claim(&id).map(|waiting| self.answer(waiting, result.map_err(Error::Rpc), out))
            }
            Ok(Message::Request { id, method, params }) => {
                let asked = match &*method {
                    "session/request_permission" => self.permission(&id, params, out),
                    _ => Err(RpcError::method_not_found(&method)),
                };
                let understood = asked.is_ok().then_some(());
                owed = Some(asked.unwrap_or_else(|error| Owed::Error(id, error)));
                understood
            }
            _ => None,
        };
        if understood.is_none() {
            out.push(Update::new(None, Event::Raw { line }));
        }
        owed
    }

    fn claim(&mut self, id: &Value) -> Option<Waiting> {
        self.waiting.remove(&id.as_u64()?)
    }

    fn skip(&mut self, head: &str, out: &mut Vec<Update>) -> Option<Owed> {
        let message = format!("a line of more than {MAX_LINE_BYTES} bytes was skipped");
        out.push(Update::new(None, Event::Notice { message: message.clone() }));
        let Salvage { id, is_response } = Salvage::from(head);
        if !is_response {
            return (!id.is_null()).then(|| Owed::Error(id, RpcError::invalid_request(message)));
        }
        let waiting = self.claim(&id)?;
        self.answer(waiting, Err(Error::Malformed(message)), out);
        None
    }

    fn update(&mut self, params: &str, out: &mut Vec<Update>) -> Option<()> {
        let notification: Notification = serde_json::from_str(params).ok()?;
        let id = self.sessions.get_key_value(&*notification.session_id.0)?.0.clone();
        let session = self.sessions.get_mut(&id)?;
        session.translator.update(&notification, params, &mut self.items)?;
        if let Some((history, bytes)) = &mut session.replay {
            *bytes = bytes.saturating_add(params.len());
            history.truncated = *bytes > MAX_HISTORY_BYTES;
            history.record(&mut self.items);
            return Some(());
        }
        // An echo of the user's own words is no event.
        let is_echo = matches!(self.items.last(), Some((Past::User(_), _)));
        deliver(&id, &mut self.items, out);
        (!is_echo).then_some(())
    }

    fn permission(
        &mut self,
        id: &Value,
        params: &str,
        out: &mut Vec<Update>,
    ) -> Result<Owed, RpcError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Asked {
            session_id: Arc<str>,
            tool_call: Value,
            options: Vec<Value>,
        }
        let Asked { session_id, tool_call, options } = schema::params(params)?;
        let session = self.sessions.get_mut(&session_id);
        let session = session.ok_or_else(|| RpcError::unknown_session(&session_id))?;
        let until = session.prompt.clone();
        let until = until.ok_or_else(|| RpcError::invalid_request("no prompt is open"))?;
        let request = session.translator.permission(&tool_call, &mut self.items);
        let mut request = request.ok_or_else(|| RpcError::invalid_params("no toolCallId"))?;
        request.session = session_id.to_string();
        deliver(&session_id, &mut self.items, out);
        Ok(Owed::Decision { id: id.clone(), request, options, until })
    }

    /// A send fails only when the caller has stopped waiting, which is its right.
    fn answer(&mut self, waiting: Waiting, result: Result<&str, Error>, out: &mut Vec<Update>) {
        match waiting {
            Waiting::Plain(reply) => drop(reply.send(result.map(str::to_owned))),
            Waiting::New(reply) => drop(reply.send(result.and_then(|json| {
                let answer: Value = schema::result(json)?;
                let id = answer["sessionId"].as_str();
                let id = id.ok_or_else(|| Error::Malformed("it has no sessionId".to_owned()))?;
                self.start(id.into(), out);
                Ok((id.to_owned(), json.to_owned()))
            }))),
            Waiting::Load(id, reply) => {
                let mut session = self.sessions.remove(&id).unwrap_or_default();
                let (mut history, _) = session.replay.unwrap_or_default();
                session.translator.end_message(&mut self.items);
                history.record(&mut self.items);
                if result.is_ok() {
                    self.start(id, out);
                }
                drop(reply.send(result.map(|json| (json.to_owned(), history))));
            }
            Waiting::Prompt(id, reply) => {
                let answer = result.and_then(schema::decode_answer);
                let ending = answer.as_ref().map_or_else(Error::ending, |it| it.stop.ending());
                if let Some(session) = self.sessions.get_mut(&id) {
                    // Withdraws the permission requests that are still with the caller.
                    session.prompt.take().inspect(CancellationToken::cancel);
                    session.translator.settle(ending, &mut self.items);
                }
                deliver(&id, &mut self.items, out);
                drop(reply.send(answer));
            }
        }
    }

    fn start(&mut self, id: Arc<str>, out: &mut Vec<Update>) {
        let started = Event::Started { conversation: id.to_string(), model: None };
        self.sessions.entry(id.clone()).or_default();
        out.push(Update::new(Some(id), started));
    }
}

impl History {
    fn record(&mut self, items: &mut Items) {
        for (item, _) in items.drain(..).filter(|_| !self.truncated) {
            match (item, self.items.last_mut()) {
                (Past::Agent(Event::TextDelta { .. }), _) => {}
                (Past::User(more), Some(Past::User(text))) => text.push_str(&more),
                (item, _) => self.items.push(item),
            }
        }
    }
}

fn deliver(session: &Arc<str>, items: &mut Items, out: &mut Vec<Update>) {
    for (item, tool_kind) in items.drain(..) {
        if let Past::Agent(event) = item {
            out.push(Update { session: Some(session.clone()), event, tool_kind });
        }
    }
}
