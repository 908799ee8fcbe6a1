//! One client's sessions, and what each of its requests does.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all, ready};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::turn::Peer;
use super::{Agent, Replay, Turn};
use crate::lines::Line;
use crate::rpc::{self, Message, Salvage, lock};
use crate::{AgentInfo, Answer, Content, Decision, RpcError, Steering, StopReason, schema};

type Work = BoxFuture<'static, Result<Value, RpcError>>;

struct Slot<S> {
    /// Absent while it loads.
    session: Option<Arc<S>>,
    /// The prompt or load in progress.
    busy: Option<CancellationToken>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    session_id: String,
}

pub(super) struct Connection<A: Agent> {
    agent: Arc<A>,
    info: AgentInfo,
    peer: Arc<Peer>,
    closing: CancellationToken,
    initialized: AtomicBool,
    sessions: Mutex<HashMap<String, Slot<A::Session>>>,
}

/// A panic in the agent becomes the request's answer.
async fn guarded<T>(work: impl Future<Output = Result<T, RpcError>>) -> Result<T, RpcError> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|_| Err(RpcError::internal("the agent panicked")))
}

fn overlap() -> RpcError {
    RpcError::invalid_request("the session is busy with another request")
}

impl<A: Agent> Connection<A> {
    pub(super) fn new(agent: Arc<A>, peer: Peer, closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            info: agent.info(),
            agent,
            peer: Arc::new(peer),
            closing,
            initialized: AtomicBool::new(false),
            sessions: Mutex::default(),
        })
    }

    /// Does at once whatever depends on the order of lines, so that a cancel finds the prompt sent
    /// just before it. Returns the id to answer and the work that remains, if an answer is owed.
    pub(super) fn receive(self: &Arc<Self>, line: Line, limit: usize) -> Option<(Value, Work)> {
        let (text, error) = match &line {
            Line::TooLong(head) => (
                head,
                RpcError::invalid_request(format!("a message may have {limit} bytes at most")),
            ),
            Line::Whole(text) if text.trim().is_empty() => return None,
            Line::Whole(text) => match rpc::parse(text) {
                Ok(message) => return self.dispatch(message),
                Err(error) => (text, error),
            },
        };
        let Salvage { mut id, is_response } = Salvage::from(text);
        if is_response {
            self.peer.decided(&id.take(), Decision::Reject);
        }
        Some((id, ready(Err(error)).boxed()))
    }

    fn dispatch(self: &Arc<Self>, message: Message<'_>) -> Option<(Value, Work)> {
        match message {
            Message::Request { id, method, params } => {
                let work = self.clone().begin(&method, params);
                return Some((id, work.unwrap_or_else(|error| ready(Err(error)).boxed())));
            }
            Message::Response { id, result } => {
                self.peer.decided(&id, result.map_or(Decision::Reject, schema::decode_decision));
            }
            Message::Notification { method, params } if method == "session/cancel" => {
                let Target { session_id } = schema::params(params).ok()?;
                lock(&self.sessions).get(&session_id)?.busy.as_ref()?.cancel();
            }
            Message::Notification { .. } => {}
        }
        None
    }

    /// Does the work and sends its one answer. `overdue` cuts it short.
    pub(super) async fn answer(self: Arc<Self>, id: Value, work: Work, overdue: CancellationToken) {
        let result = overdue.run_until_cancelled(guarded(work)).await;
        let result = result.unwrap_or_else(|| Err(RpcError::internal("the server shut down")));
        let _ = self.peer.outbox.send(rpc::response(&id, result)).await;
    }

    fn begin(self: Arc<Self>, method: &str, params: &str) -> Result<Work, RpcError> {
        let begin = match method {
            "initialize" => {
                self.initialized.store(true, Ordering::Relaxed);
                return Ok(ready(Ok(schema::encode_info(&self.info))).boxed());
            }
            "session/new" => Self::new_session,
            "session/load" if self.info.load => Self::load,
            "session/prompt" => Self::prompt,
            "session/set_mode" => Self::set_mode,
            "session/set_config_option" => Self::set_option,
            "session/close" => Self::close,
            rpc::STEER if self.info.steer => Self::steer,
            _ => return Err(RpcError::method_not_found(method)),
        };
        if !self.initialized.load(Ordering::Relaxed) {
            return Err(RpcError::invalid_request("send initialize first"));
        }
        begin(self, params)
    }

    fn new_session(self: Arc<Self>, params: &str) -> Result<Work, RpcError> {
        let setup = schema::decode_setup(params)?;
        Ok(Box::pin(async move {
            let (info, session) = self.agent.new_session(setup).await?;
            let slot = Slot { session: Some(Arc::new(session)), busy: None };
            lock(&self.sessions).insert(info.id.clone(), slot);
            Ok(schema::encode_session(&info))
        }))
    }

    fn load(self: Arc<Self>, params: &str) -> Result<Work, RpcError> {
        let (Target { session_id: id }, setup) =
            (schema::params(params)?, schema::decode_setup(params)?);
        let cancel = self.closing.child_token();
        let previous = {
            let mut sessions = lock(&self.sessions);
            if sessions.get(&id).is_some_and(|slot| slot.busy.is_some()) {
                return Err(overlap());
            }
            sessions.insert(id.clone(), Slot { session: None, busy: Some(cancel.clone()) })
        };
        Ok(Box::pin(async move {
            let replay = Replay(Turn::new(&id, self.peer.clone(), cancel));
            let loaded = guarded(async {
                if let Some(previous) = previous.and_then(|slot| slot.session) {
                    self.agent.close(&previous).await;
                }
                self.agent.load_session(&id, setup, &replay).await
            })
            .await;
            let mut sessions = lock(&self.sessions);
            sessions.remove(&id);
            let (info, session) = loaded?;
            sessions.insert(id, Slot { session: Some(Arc::new(session)), busy: None });
            Ok(schema::encode_session(&info))
        }))
    }

    fn prompt(self: Arc<Self>, params: &str) -> Result<Work, RpcError> {
        let (id, prompt) = self.content(params)?;
        let session = self.session(&id)?;
        let cancel = self.closing.child_token();
        match lock(&self.sessions).get_mut(&id) {
            Some(Slot { busy: busy @ None, .. }) => *busy = Some(cancel.clone()),
            _ => return Err(overlap()),
        }
        Ok(Box::pin(async move {
            let turn = Turn::new(&id, self.peer.clone(), cancel);
            let answering = async { self.agent.prompt(&session, prompt, turn.clone()).await };
            let mut answer = guarded(answering).await;
            if turn.finish() {
                // The protocol wants `cancelled` even when stopping made the work fail.
                let usage = answer.ok().and_then(|answer| answer.usage);
                answer = Ok(Answer { stop: StopReason::Cancelled, usage });
            }
            // Freed before the answer goes out, so the client's next prompt never overlaps.
            if let Some(slot) = lock(&self.sessions).get_mut(&id)
                && slot.session.as_ref().is_some_and(|open| Arc::ptr_eq(open, &session))
            {
                slot.busy = None;
            }
            Ok(schema::encode_answer(&answer?))
        }))
    }

    fn steer(self: Arc<Self>, params: &str) -> Result<Work, RpcError> {
        let (id, input) = self.content(params)?;
        let session = self.session(&id)?;
        let running = lock(&self.sessions).get(&id).is_some_and(|slot| slot.busy.is_some());
        Ok(Box::pin(async move {
            if running && self.agent.steer(&session, input).await? == Steering::Taken {
                return Ok(json!({ "outcome": "injected" }));
            }
            Ok(json!({ "outcome": "promptRequired", "reason": "noRunningTurn" }))
        }))
    }

    fn set_mode(self: Arc<Self>, params: &str) -> Result<Work, RpcError> {
        let (session, mode, _) = self.setting(params, "modeId")?;
        Ok(Box::pin(async move { self.agent.set_mode(&session, &mode).await.map(|()| json!({})) }))
    }

    fn set_option(self: Arc<Self>, params: &str) -> Result<Work, RpcError> {
        let (session, option, value) = self.setting(params, "configId")?;
        Ok(Box::pin(async move {
            let options = self.agent.set_option(&session, &option, value).await?;
            Ok(json!({ "configOptions": schema::encode_options(&options) }))
        }))
    }

    fn close(self: Arc<Self>, params: &str) -> Result<Work, RpcError> {
        let Target { session_id: id } = schema::params(params)?;
        let session = self.session(&id)?;
        if let Some(prompt) = lock(&self.sessions).remove(&id).and_then(|slot| slot.busy) {
            prompt.cancel();
        }
        Ok(Box::pin(async move {
            self.agent.close(&session).await;
            Ok(json!({}))
        }))
    }

    pub(super) async fn close_all(&self) {
        let slots = std::mem::take(&mut *lock(&self.sessions));
        let sessions: Vec<_> = slots.into_values().filter_map(|slot| slot.session).collect();
        join_all(sessions.iter().map(|session| self.agent.close(session))).await;
    }

    fn session(&self, id: &str) -> Result<Arc<A::Session>, RpcError> {
        let sessions = lock(&self.sessions);
        let slot = sessions.get(id).ok_or_else(|| RpcError::unknown_session(id))?;
        slot.session.clone().ok_or_else(overlap)
    }

    fn content(&self, params: &str) -> Result<(String, Vec<Content>), RpcError> {
        let (id, content) = schema::decode_prompt(params)?;
        match self.info.refuses(&content) {
            Some(what) => Err(RpcError::invalid_params(format!("this agent takes no {what}"))),
            None => Ok((id, content)),
        }
    }

    /// The session, the text of the field `key`, and the field `value`.
    fn setting(
        &self,
        params: &str,
        key: &str,
    ) -> Result<(Arc<A::Session>, String, Value), RpcError> {
        let (Target { session_id }, fields): (_, Value) =
            (schema::params(params)?, schema::params(params)?);
        let name = fields[key].as_str();
        let name =
            name.ok_or_else(|| RpcError::invalid_params(format!("{key} must be a string")))?;
        Ok((self.session(&session_id)?, name.to_owned(), fields["value"].clone()))
    }
}
