//! The client as a state machine: calls and lines go in, [`Effect`]s come out, and nothing does I/O.

mod read;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use agentcore_types::McpTransport;
use serde_json::{Value, json};

use super::translate::{Items, Translator};
use super::{History, Update};
use crate::{
    AgentInfo, Answer, Content, Decision, Error, PermissionRequest, SessionInfo, Setting, Setup,
    Steering, rpc, schema,
};

/// Something that the owner of a [`ClientMachine`] must do or know, in order.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Write this line to the agent, with a line ending.
    Send(String),
    /// An event. Opening a session gives `Started`, and every prompt closes with one `Settled`.
    Update(Update),
    /// The agent asks permission. Pass the id to [`ClientMachine::decide`].
    Ask(Value, PermissionRequest),
    /// The permission request with this id needs no decision any more.
    Withdrawn(Value),
    /// The answer to the request with this number. A prompt's comes just before its `Settled`.
    Reply(u64, Result<Reply, Error>),
}

/// The result of a request.
#[derive(Debug, Clone, PartialEq)]
pub enum Reply {
    /// To `initialize`.
    Initialized(AgentInfo),
    /// To `new_session`, with no history, or to `load_session`.
    Opened(SessionInfo, History),
    /// To `set_mode`, with no options, or to `set_option`.
    Set(BTreeMap<String, Setting>),
    /// To `prompt`.
    Answered(Answer),
    /// To `steer`.
    Steered(Steering),
}

/// A request of ours that has no answer yet.
enum Waiting {
    Initialize,
    New,
    Load(Arc<str>),
    Set,
    Prompt(Arc<str>),
    Steer,
}

#[derive(Default)]
enum Activity {
    #[default]
    Idle,
    /// With the bytes of history so far.
    Loading(History, usize),
    Prompting,
    Cancelling,
}

#[derive(Default)]
struct Session {
    translator: Translator,
    activity: Activity,
    /// Open permission requests: the agent's id, and its options.
    asked: Vec<(Value, Vec<Value>)>,
}

impl Session {
    fn withdraw(&mut self, out: &mut Vec<Effect>) {
        for (id, _) in self.asked.drain(..) {
            out.extend([decision(&id, Decision::Cancelled, &[]), Effect::Withdrawn(id)]);
        }
    }
}

fn decision(id: &Value, decision: Decision, options: &[Value]) -> Effect {
    Effect::Send(rpc::response(id, Ok(schema::encode_decision(decision, options))))
}

/// The client's side of a connection, for a caller that does its own I/O. [`Client`](super::Client)
/// is built on it, and has a method of the same name for each request.
///
/// A request adds its line to `out` and returns the number that its [`Effect::Reply`] will carry.
/// A machine that has sent nothing can also read back a stored transcript of an agent's output.
#[derive(Default)]
pub struct ClientMachine {
    agent: AgentInfo,
    closed: bool,
    last_id: u64,
    waiting: HashMap<u64, Waiting>,
    sessions: HashMap<Arc<str>, Session>,
    /// The session heard of last. A transcript does not say which session an answer is for.
    current: Option<Arc<str>>,
    /// A transcript is between `initialize` and the opening of its session, so updates are history.
    before_opening: bool,
    items: Items,
}

impl fmt::Debug for ClientMachine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientMachine").field("agent", &self.agent).finish_non_exhaustive()
    }
}

type Sent = Result<u64, Error>;

impl ClientMachine {
    /// Agrees on the protocol. Wait for the reply before any other request.
    pub fn initialize(&mut self, out: &mut Vec<Effect>) -> Sent {
        let params = json!({
            "protocolVersion": 1,
            "clientCapabilities": {},
            "clientInfo": { "name": "agentcore", "version": env!("CARGO_PKG_VERSION") },
        });
        self.request("initialize", &params, Waiting::Initialize, out)
    }

    /// Opens a new session.
    pub fn new_session(&mut self, setup: &Setup, out: &mut Vec<Effect>) -> Sent {
        self.request("session/new", &self.setup(setup)?, Waiting::New, out)
    }

    /// Opens the earlier session `id`.
    pub fn load_session(&mut self, id: &str, setup: &Setup, out: &mut Vec<Effect>) -> Sent {
        refuse((!self.agent.load).then_some("loading a session"))?;
        let mut params = self.setup(setup)?;
        params["sessionId"] = id.into();
        self.begin(id, Activity::Loading(History::default(), 0))?;
        self.request("session/load", &params, Waiting::Load(id.into()), out)
    }

    /// Switches the session to one of its modes.
    pub fn set_mode(&mut self, session: &str, mode: &str, out: &mut Vec<Effect>) -> Sent {
        let params = json!({ "sessionId": session, "modeId": mode });
        self.request("session/set_mode", &params, Waiting::Set, out)
    }

    /// Sets an option to a string or a boolean.
    pub fn set_option(
        &mut self,
        session: &str,
        option: &str,
        value: Value,
        out: &mut Vec<Effect>,
    ) -> Sent {
        let mut params = json!({ "sessionId": session, "configId": option, "value": value });
        if value.is_boolean() {
            params["type"] = "boolean".into();
        }
        self.request("session/set_config_option", &params, Waiting::Set, out)
    }

    /// Sends a prompt.
    pub fn prompt(&mut self, session: &str, prompt: &[Content], out: &mut Vec<Effect>) -> Sent {
        refuse(self.agent.refuses(prompt))?;
        self.begin(session, Activity::Prompting)?;
        let params = schema::encode_prompt(session, prompt);
        self.request("session/prompt", &params, Waiting::Prompt(session.into()), out)
    }

    /// Gives further input to the prompt that is running.
    pub fn steer(&mut self, session: &str, input: &[Content], out: &mut Vec<Effect>) -> Sent {
        refuse((!self.agent.steer).then_some("steering").or(self.agent.refuses(input)))?;
        let mut params = schema::encode_prompt(session, input);
        // Otherwise an idle agent may start a turn that no request waits for.
        params["_meta"] = json!({ "steering": { "idleBehavior": "promptRequired" } });
        self.request(rpc::STEER, &params, Waiting::Steer, out)
    }

    /// Asks the agent to stop its prompt, if one is open, and withdraws its permission requests.
    pub fn cancel(&mut self, session: &str, out: &mut Vec<Effect>) {
        if let Some(open @ Session { activity: Activity::Prompting, .. }) =
            self.sessions.get_mut(session)
        {
            open.activity = Activity::Cancelling;
            // The agent hears of the cancel first, or it would take a withdrawal for a rejection.
            let params = json!({ "sessionId": session });
            out.push(Effect::Send(rpc::notification("session/cancel", &params)));
            open.withdraw(out);
        }
    }

    /// Answers the [`Effect::Ask`] with this id. If that has been withdrawn, nothing happens.
    pub fn decide(&mut self, id: &Value, decided: Decision, out: &mut Vec<Effect>) {
        for session in self.sessions.values_mut() {
            for (_, options) in session.asked.extract_if(.., |(asked, _)| asked == id) {
                out.push(decision(id, decided, &options));
            }
        }
    }

    fn setup(&self, setup: &Setup) -> Result<Value, Error> {
        let mut transports = setup.mcp_servers.values().map(|server| &server.transport);
        let has_http = transports.any(|it| matches!(it, McpTransport::Http { .. }));
        refuse((has_http && !self.agent.http_mcp).then_some("MCP over HTTP"))?;
        Ok(schema::encode_setup(setup)?)
    }

    fn begin(&mut self, session: &str, activity: Activity) -> Result<(), Error> {
        match &mut self.sessions.entry(session.into()).or_default().activity {
            _ if self.closed => return Err(Error::Closed),
            idle @ Activity::Idle => *idle = activity,
            _ => return Err(Error::Busy),
        }
        Ok(())
    }

    fn request(
        &mut self,
        method: &str,
        params: &Value,
        waiting: Waiting,
        out: &mut Vec<Effect>,
    ) -> Sent {
        if self.closed {
            return Err(Error::Closed);
        }
        self.last_id += 1;
        self.waiting.insert(self.last_id, waiting);
        out.push(Effect::Send(rpc::request(self.last_id, method, params)));
        Ok(self.last_id)
    }
}

fn refuse(lacking: Option<&'static str>) -> Result<(), Error> {
    lacking.map_or(Ok(()), |what| Err(Error::Unsupported(what)))
}
