//! What each line from the agent does.

use std::mem;
use std::sync::Arc;

use agentcore_types::Event;
use serde::Deserialize;
use serde_json::Value;

use super::{Activity, ClientMachine, Effect, Reply, Waiting, decision};
use crate::client::translate::{Items, Notification};
use crate::rpc::{self, Message, Salvage};
use crate::{Decision, Error, History, Past, RpcError, Steering, Update, schema};

/// The text of replayed history that one load keeps.
const MAX_HISTORY_BYTES: usize = 256 << 20;

/// How many sessions an agent may speak of unasked, and how many permissions one may wait for.
const MAX_OPEN: usize = 256;

impl ClientMachine {
    /// Reads one line of the agent's output. One that has no meaning here becomes [`Event::Raw`].
    pub fn read(&mut self, line: &str, out: &mut Vec<Effect>) {
        let understood = match rpc::parse(line) {
            Ok(Message::Notification { method, params }) if method == "session/update" => {
                self.update(params, out)
            }
            Ok(Message::Response { id, result }) => {
                id.as_u64().and_then(|id| self.response(id, result.map_err(Error::Rpc), out))
            }
            Ok(Message::Request { id, method, params }) => {
                let asked = match &*method {
                    "session/request_permission" => self.permission(&id, params, out),
                    _ => Err(RpcError::method_not_found(&method)),
                };
                asked.map_err(|error| out.push(Effect::Send(rpc::response(&id, Err(error))))).ok()
            }
            _ => line.trim().is_empty().then_some(()),
        };
        if understood.is_none() {
            out.push(Effect::Update(Update::new(None, Event::Raw { line: line.to_owned() })));
        }
    }

    /// Notes a line that was too long to read. If its start shows a request or an answer, that
    /// fails, so that neither side waits for ever.
    pub fn skipped(&mut self, start: &str, out: &mut Vec<Effect>) {
        let message = "a line was too long, and was skipped";
        let notice = Event::Notice { message: message.to_owned() };
        out.push(Effect::Update(Update::new(None, notice)));
        let Salvage { id, is_response } = Salvage::from(start);
        if let Some(id) = id.as_u64().filter(|_| is_response) {
            self.response(id, Err(Error::Malformed(message.to_owned())), out);
        } else if !id.is_null() && !is_response {
            out.push(Effect::Send(rpc::response(&id, Err(RpcError::invalid_request(message)))));
        }
    }

    /// Notes the end of the agent's output, which fails every open request.
    pub fn close(&mut self, out: &mut Vec<Effect>) {
        self.closed = true;
        for id in self.waiting.keys().copied().collect::<Vec<_>>() {
            self.response(id, Err(Error::Closed), out);
        }
    }

    fn update(&mut self, params: &str, out: &mut Vec<Effect>) -> Option<()> {
        let notification: Notification = serde_json::from_str(params).ok()?;
        let id = self.focus(&notification.session_id.0)?;
        if self.before_opening {
            return Some(());
        }
        let session = self.sessions.get_mut(&id)?;
        session.translator.update(&notification, params, &mut self.items)?;
        if let Activity::Loading(history, bytes) = &mut session.activity {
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

    /// Makes `id` the current session, and takes it on if it is new.
    fn focus(&mut self, id: &str) -> Option<Arc<str>> {
        if self.current.as_deref() != Some(id) {
            if self.sessions.len() >= MAX_OPEN && !self.sessions.contains_key(id) {
                return None;
            }
            self.sessions.entry(self.current.insert(id.into()).clone()).or_default();
        }
        self.current.clone()
    }

    fn permission(
        &mut self,
        id: &Value,
        params: &str,
        out: &mut Vec<Effect>,
    ) -> Result<(), RpcError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Asked {
            session_id: Arc<str>,
            tool_call: Value,
            options: Vec<Value>,
        }
        let Asked { session_id, tool_call, options } = schema::params(params)?;
        // One decision must not settle two requests.
        if self.sessions.values().flat_map(|it| &it.asked).any(|(open, _)| open == id) {
            return Err(RpcError::invalid_request("the id is in use"));
        }
        let session = self.focus(&session_id).and_then(|id| self.sessions.get_mut(&id));
        let session = session.ok_or_else(|| RpcError::unknown_session(&session_id))?;
        let request = session.translator.permission(&tool_call, &mut self.items);
        let mut request = request.ok_or_else(|| RpcError::invalid_params("no toolCallId"))?;
        request.session = session_id.to_string();
        deliver(&session_id, &mut self.items, out);
        if matches!(session.activity, Activity::Prompting) && session.asked.len() < MAX_OPEN {
            session.asked.push((id.clone(), options));
            out.push(Effect::Ask(id.clone(), request));
        } else {
            out.push(decision(id, Decision::Cancelled, &[]));
        }
        Ok(())
    }

    /// What an answer in a stored transcript was for, going by its shape.
    fn infer(&mut self, result: &Result<&str, Error>) -> Option<Waiting> {
        let has = |field: &str| {
            let answer = result.as_ref().ok().and_then(|json| schema::result::<Value>(json).ok());
            answer.is_some_and(|answer| answer.get(field).is_some())
        };
        let was_before_opening = mem::replace(&mut self.before_opening, has("protocolVersion"));
        Some(match () {
            () if self.before_opening => Waiting::Initialize,
            () if has("sessionId") => Waiting::New,
            () if was_before_opening => Waiting::Load(self.current.clone()?),
            () if has("stopReason") || result.is_err() => Waiting::Prompt(self.current.clone()?),
            () => Waiting::Set,
        })
    }

    fn response(
        &mut self,
        id: u64,
        result: Result<&str, Error>,
        out: &mut Vec<Effect>,
    ) -> Option<()> {
        let waiting = match self.waiting.remove(&id) {
            None if self.last_id == 0 => self.infer(&result),
            waiting => waiting,
        };
        let reply = match waiting? {
            Waiting::Initialize => result.and_then(schema::decode_info).map(|agent| {
                self.agent = agent.clone();
                Reply::Initialized(agent)
            }),
            Waiting::New => result.and_then(|json| {
                let answer: Value = schema::result(json)?;
                let id = answer["sessionId"].as_str();
                let id = id.ok_or_else(|| Error::Malformed("it has no sessionId".to_owned()))?;
                self.open(id.into(), json, History::default(), out)
            }),
            Waiting::Load(id) => {
                let history = self.end_loading(&id);
                result.and_then(|json| self.open(id, json, history, out))
            }
            Waiting::Set => result
                .and_then(|json| schema::decode_session(String::new(), json))
                .map(|session| Reply::Set(session.options)),
            Waiting::Steer => result.and_then(steering).map(Reply::Steered),
            Waiting::Prompt(session) => return self.settle(id, &session, result, out),
        };
        out.push(Effect::Reply(id, reply));
        Some(())
    }

    fn end_loading(&mut self, id: &str) -> History {
        let mut session = self.sessions.get_mut(id).map(mem::take).unwrap_or_default();
        let Activity::Loading(mut history, _) = session.activity else { return History::default() };
        session.translator.end_message(&mut self.items);
        history.record(&mut self.items);
        history
    }

    fn open(
        &mut self,
        id: Arc<str>,
        answer: &str,
        history: History,
        out: &mut Vec<Effect>,
    ) -> Result<Reply, Error> {
        let session = schema::decode_session(id.to_string(), answer)?;
        let started = Event::Started { conversation: id.to_string(), model: None };
        self.sessions.entry(id.clone()).or_default();
        self.current = Some(id.clone());
        out.push(Effect::Update(Update::new(Some(id), started)));
        Ok(Reply::Opened(session, history))
    }

    fn settle(
        &mut self,
        request: u64,
        id: &Arc<str>,
        result: Result<&str, Error>,
        out: &mut Vec<Effect>,
    ) -> Option<()> {
        let answer = result.and_then(schema::decode_answer);
        let ending = answer.as_ref().map_or_else(Error::ending, |it| it.stop.ending());
        let session = self.sessions.get_mut(id)?;
        session.activity = Activity::Idle;
        session.withdraw(out);
        let settled = session.translator.settle(ending, &mut self.items);
        deliver(id, &mut self.items, out);
        out.push(Effect::Reply(request, answer.map(Reply::Answered)));
        out.push(Effect::Update(Update::new(Some(id.clone()), settled)));
        Some(())
    }
}

fn steering(json: &str) -> Result<Steering, Error> {
    match schema::result::<Value>(json)?["outcome"].as_str() {
        Some("injected" | "startedNewTurn") => Ok(Steering::Taken),
        Some("promptRequired") => Ok(Steering::TooLate),
        _ => Err(Error::Malformed(format!("unknown outcome of steering: {json}"))),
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

fn deliver(session: &Arc<str>, items: &mut Items, out: &mut Vec<Effect>) {
    for (item, tool_kind) in items.drain(..) {
        if let Past::Agent(event) = item {
            out.push(Effect::Update(Update { session: Some(session.clone()), event, tool_kind }));
        }
    }
}
