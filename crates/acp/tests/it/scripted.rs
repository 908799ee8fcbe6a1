//! An agent that does what its prompt names.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agentcore_acp::*;
use agentcore_types::{Ending, Event, Usage, Usd};
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

pub(crate) const USAGE: Usage = Usage { input: 20, output: 5, cache_read: 80, cache_write: 3 };

#[derive(Default, Clone)]
pub(crate) struct Scripted {
    pub(crate) opened: Arc<AtomicUsize>,
    pub(crate) closed: Arc<AtomicUsize>,
    pub(crate) tools_run: Arc<AtomicUsize>,
}

pub(crate) struct Session {
    setup: Setup,
    steer: mpsc::Sender<String>,
    steered: Mutex<mpsc::Receiver<String>>,
}

fn session(setup: Setup) -> Session {
    let (steer, steered) = mpsc::channel(1);
    Session { setup, steer, steered: Mutex::new(steered) }
}

pub(crate) fn text(text: &str) -> Event {
    Event::Text { text: text.to_owned() }
}

pub(crate) fn delta(text: &str) -> Event {
    Event::TextDelta { text: text.to_owned() }
}

pub(crate) fn call() -> Event {
    Event::ToolCall { id: "c1".into(), name: "shell".into(), input: json!({ "command": "ls" }) }
}

pub(crate) fn every_event() -> Vec<Event> {
    vec![
        Event::Thinking { text: "hm".into() },
        delta("é\"\n"),
        delta("🦀"),
        text("é\"\n🦀"),
        call(),
        Event::ToolResult { id: "c1".into(), output: "no".into(), is_error: true },
        Event::Retry { attempt: 1, delay_ms: 5, message: "busy".into() },
        Event::Notice { message: "note".into() },
        Event::Spend { usage: USAGE, cost_usd: Some(Usd::from_cents(2)) },
        delta("one"),
        text("one"),
        delta("two"),
        text("two"),
    ]
}

impl Agent for Scripted {
    type Session = Session;

    fn info(&self) -> AgentInfo {
        let mut info = AgentInfo::new("scripted", "1.2.3");
        (info.load, info.steer, info.http_mcp, info.embedded) = (true, true, true, true);
        info
    }

    async fn new_session(&self, setup: Setup) -> Result<(SessionInfo, Session), RpcError> {
        let mut info = SessionInfo::new(format!("s{}", self.opened.fetch_add(1, Ordering::SeqCst)));
        let choice = Choice { current: "a".into(), available: vec!["a".into(), "b".into()] };
        info.options.insert("model".into(), Setting::Select(choice.clone()));
        info.mode = Some(choice);
        Ok((info, session(setup)))
    }

    async fn load_session(
        &self,
        id: &str,
        setup: Setup,
        replay: &Replay,
    ) -> Result<(SessionInfo, Session), RpcError> {
        if id != "old" {
            return Err(RpcError::unknown_session(id));
        }
        for _ in 0..500 {
            replay.send(&Past::User("question".into())).await;
            replay.send(&Past::Agent(text("reply"))).await;
        }
        Ok((SessionInfo::new(id), session(setup)))
    }

    async fn prompt(
        &self,
        session: &Session,
        prompt: Vec<Content>,
        turn: Turn,
    ) -> Result<Answer, RpcError> {
        match Content::join_text(&prompt).as_str() {
            "events" => {
                for event in every_event() {
                    turn.send(&event).await;
                }
            }
            "tool" => {
                turn.send(&call()).await;
                let request = PermissionRequest::new("c1", "shell", json!({ "command": "ls" }));
                let allowed = turn.ask(&request).await == Decision::Allow;
                self.tools_run.fetch_add(allowed.into(), Ordering::SeqCst);
                let (id, output) = ("c1".into(), "ran".into());
                turn.send(&Event::ToolResult { id, output, is_error: !allowed }).await;
            }
            "wait" => {
                turn.send(&delta("waiting")).await;
                let steered = async { session.steered.lock().await.recv().await };
                if let Some(Some(input)) = turn.cancellation().run_until_cancelled(steered).await {
                    turn.send(&delta(&input)).await;
                }
            }
            "chunks" => {
                for _ in 0..100_000 {
                    turn.send(&delta("abcd")).await;
                }
            }
            "flood" => {
                while !turn.cancellation().is_cancelled() {
                    turn.send(&delta("abcd")).await;
                }
            }
            "deaf" => std::future::pending().await,
            "panic" => panic!("scripted"),
            "cap" => return Answer::from_ending(Ending::CostCap),
            "servers" => turn.send(&text(&json!(session.setup.mcp_servers).to_string())).await,
            other => turn.send(&text(other)).await,
        }
        Ok(Answer::new(StopReason::EndTurn).with_usage(USAGE))
    }

    async fn steer(&self, session: &Session, input: Vec<Content>) -> Result<Steering, RpcError> {
        session.steer.send(Content::join_text(&input)).await.unwrap();
        Ok(Steering::Taken)
    }

    async fn set_mode(&self, _: &Session, mode: &str) -> Result<(), RpcError> {
        if mode == "b" { Ok(()) } else { Err(RpcError::invalid_params("no such mode")) }
    }

    async fn close(&self, _: &Session) {
        self.closed.fetch_add(1, Ordering::SeqCst);
    }
}

/// The events up to and including the next `Settled`.
pub(crate) async fn until_settled(updates: &mut Updates) -> Vec<Event> {
    let mut events = Vec::new();
    while !matches!(events.last(), Some(Event::Settled { .. })) {
        events.push(updates.recv().await.unwrap().event);
    }
    events
}

pub(crate) fn settled(ending: Ending, text: &str) -> Event {
    Event::Settled { ending, text: text.to_owned() }
}
