//! Drives an agent.

mod inbox;
mod translate;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use agentcore_types::{Event, McpTransport};
use futures::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use self::inbox::{Inbox, Owed, Waiting};
use crate::lines::{self, Line, MAX_LINE_BYTES, QUEUE};
use crate::rpc::{self, lock};
use crate::{
    AgentInfo, Answer, Content, Decision, Error, Past, PermissionRequest, SessionInfo, Setting,
    Setup, Steering, ToolKind, schema,
};

/// One event from the agent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// The session that it belongs to. Raw lines belong to none.
    pub session: Option<Arc<str>>,
    /// What happened.
    pub event: Event,
    /// For a tool call, the kind of tool.
    pub tool_kind: Option<ToolKind>,
}

impl Update {
    fn new(session: Option<Arc<str>>, event: Event) -> Self {
        Self { session, event, tool_kind: None }
    }
}

/// What an agent replayed while it loaded a session. None of it appears among the [`Updates`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// The conversation, oldest first.
    pub items: Vec<Past>,
    /// The replay passed 256 MiB, and the rest of it was left out.
    pub truncated: bool,
}

/// The agent's events in order, ending when it closes its output.
///
/// Opening a session gives [`Event::Started`], and every prompt closes with one [`Event::Settled`].
/// The queue is bounded and answers arrive behind it: read it while a request is open, or drop it.
#[derive(Debug)]
pub struct Updates {
    queue: mpsc::Receiver<Update>,
    _tasks: Arc<JoinSet<()>>,
}

impl Updates {
    /// The next update. Safe to use in `select!`.
    pub async fn recv(&mut self) -> Option<Update> {
        self.queue.recv().await
    }
}

impl Stream for Updates {
    type Item = Update;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        self.queue.poll_recv(cx)
    }
}

/// The answer to a prompt that has been sent. It is ready by the time of its [`Event::Settled`],
/// and may be dropped.
#[derive(Debug)]
pub struct PendingAnswer(oneshot::Receiver<Result<Answer, Error>>);

impl Future for PendingAnswer {
    type Output = Result<Answer, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx).map(|answer| answer.unwrap_or(Err(Error::Closed)))
    }
}

/// A connection to an agent. It sets no deadlines: that is the caller's policy.
///
/// Dropping the last clone closes the agent's input, which asks it to exit. Dropping the
/// [`Updates`] as well stops all work on the connection.
#[derive(Clone)]
pub struct Client {
    inbox: Arc<Mutex<Inbox>>,
    outbox: mpsc::Sender<String>,
    _tasks: Arc<JoinSet<()>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Client {
    /// Connects over lines that have no line ending, in or out. `decide` answers permission
    /// requests; its future is dropped if the prompt is cancelled first. Needs a Tokio runtime.
    pub fn over_lines<F: Future<Output = Decision> + Send + 'static>(
        input: impl Stream<Item = String> + Send + 'static,
        output: impl Sink<String> + Send + 'static,
        decide: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
    ) -> (Self, Updates) {
        Self::start(input.map(Line::Whole), decide, |mut queue| async move {
            let mut output = pin!(output);
            while let Some(line) = queue.recv().await {
                if output.send(line).await.is_err() {
                    return;
                }
            }
            let _ = output.close().await;
        })
    }

    /// As [`Client::over_lines`], over byte streams. A line past [`MAX_LINE_BYTES`] is skipped with
    /// a notice.
    pub fn over_bytes<F: Future<Output = Decision> + Send + 'static>(
        input: impl AsyncRead + Send + Unpin + 'static,
        mut output: impl AsyncWrite + Send + Unpin + 'static,
        decide: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
    ) -> (Self, Updates) {
        let input = lines::read(input, MAX_LINE_BYTES).filter_map(|line| async { line.ok() });
        Self::start(input, decide, |mut queue| async move {
            while let Some(batch) = lines::next_batch(&mut queue).await {
                if output.write_all(batch.as_bytes()).await.and(output.flush().await).is_err() {
                    return;
                }
            }
            let _ = output.shutdown().await;
        })
    }

    fn start<F, W>(
        input: impl Stream<Item = Line> + Send + 'static,
        decide: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
        write: impl FnOnce(mpsc::Receiver<String>) -> W,
    ) -> (Self, Updates)
    where
        F: Future<Output = Decision> + Send + 'static,
        W: Future<Output = ()> + Send + 'static,
    {
        let inbox = Arc::<Mutex<Inbox>>::default();
        let (outbox, outgoing) = mpsc::channel(QUEUE);
        let (updates, queue) = mpsc::channel(QUEUE);
        let mut tasks = JoinSet::new();
        tasks.spawn(write(outgoing));
        tasks.spawn(read(input, inbox.clone(), outbox.downgrade(), updates, decide));
        let tasks = Arc::new(tasks);
        (Self { inbox, outbox, _tasks: tasks.clone() }, Updates { queue, _tasks: tasks })
    }

    /// Agrees on the protocol and learns what the agent offers. Call it first.
    pub async fn initialize(&self) -> Result<AgentInfo, Error> {
        let params = json!({
            "protocolVersion": 1,
            "clientCapabilities": {},
            "clientInfo": { "name": "agentcore", "version": env!("CARGO_PKG_VERSION") },
        });
        let agent = schema::decode_info(&self.call("initialize", params, Waiting::Plain).await?)?;
        lock(&self.inbox).agent = agent.clone();
        Ok(agent)
    }

    /// Opens a new session.
    pub async fn new_session(&self, setup: &Setup) -> Result<SessionInfo, Error> {
        let (id, answer) = self.call("session/new", self.setup(setup)?, Waiting::New).await?;
        schema::decode_session(id, &answer)
    }

    /// Opens the earlier session `id`.
    pub async fn load_session(
        &self,
        id: &str,
        setup: &Setup,
    ) -> Result<(SessionInfo, History), Error> {
        self.require(|agent| (!agent.load).then_some("loading a session"))?;
        let mut params = self.setup(setup)?;
        params["sessionId"] = id.into();
        let waiting = |reply| Waiting::Load(id.into(), reply);
        let (answer, history) = self.call("session/load", params, waiting).await?;
        Ok((schema::decode_session(id.to_owned(), &answer)?, history))
    }

    /// Switches the session to one of its modes.
    pub async fn set_mode(&self, session: &str, mode: &str) -> Result<(), Error> {
        let params = json!({ "sessionId": session, "modeId": mode });
        self.call("session/set_mode", params, Waiting::Plain).await.map(drop)
    }

    /// Sets an option to a string or a boolean, and gives all options as they now are.
    pub async fn set_option(
        &self,
        session: &str,
        option: &str,
        value: impl Into<Value>,
    ) -> Result<BTreeMap<String, Setting>, Error> {
        let mut params = json!({ "sessionId": session, "configId": option, "value": value.into() });
        if params["value"].is_boolean() {
            params["type"] = "boolean".into();
        }
        let answer = self.call("session/set_config_option", params, Waiting::Plain).await?;
        Ok(schema::decode_session(session.to_owned(), &answer)?.options)
    }

    /// Sends a prompt, and returns as soon as it is on its way.
    pub async fn prompt(&self, session: &str, prompt: &[Content]) -> Result<PendingAnswer, Error> {
        self.require(|agent| agent.refuses(prompt))?;
        let waiting = |reply| Waiting::Prompt(session.into(), reply);
        let params = schema::encode_prompt(session, prompt);
        self.send("session/prompt", params, waiting).await.map(PendingAnswer)
    }

    /// Gives further input to the prompt that is running.
    pub async fn steer(&self, session: &str, input: &[Content]) -> Result<Steering, Error> {
        self.require(|agent| (!agent.steer).then_some("steering").or(agent.refuses(input)))?;
        let mut params = schema::encode_prompt(session, input);
        // Otherwise an idle agent may start a turn that no request waits for.
        params["_meta"] = json!({ "steering": { "idleBehavior": "promptRequired" } });
        let answer: Value = schema::result(&self.call(rpc::STEER, params, Waiting::Plain).await?)?;
        match answer["outcome"].as_str() {
            Some("injected" | "startedNewTurn") => Ok(Steering::Taken),
            Some("promptRequired") => Ok(Steering::TooLate),
            _ => Err(Error::Malformed(format!("unknown outcome of steering: {answer}"))),
        }
    }

    /// Asks the agent to stop its prompt, and withdraws the permission requests that wait. The
    /// prompt still gets its one answer.
    pub async fn cancel(&self, session: &str) -> Result<(), Error> {
        let slot = self.outbox.reserve().await.map_err(|_| Error::Closed)?;
        // The agent hears of the cancel first, or it would take a withdrawal for a rejection.
        let inbox = lock(&self.inbox);
        slot.send(rpc::notification("session/cancel", &json!({ "sessionId": session })));
        inbox.cancel(session);
        Ok(())
    }

    fn require(&self, lacks: impl FnOnce(&AgentInfo) -> Option<&'static str>) -> Result<(), Error> {
        lacks(&lock(&self.inbox).agent).map_or(Ok(()), |what| Err(Error::Unsupported(what)))
    }

    fn setup(&self, setup: &Setup) -> Result<Value, Error> {
        let mut transports = setup.mcp_servers.values().map(|server| &server.transport);
        let has_http = transports.any(|it| matches!(it, McpTransport::Http { .. }));
        self.require(|agent| (has_http && !agent.http_mcp).then_some("MCP over HTTP"))?;
        Ok(schema::encode_setup(setup)?)
    }

    async fn send<T>(
        &self,
        method: &str,
        params: Value,
        waiting: impl FnOnce(oneshot::Sender<T>) -> Waiting,
    ) -> Result<oneshot::Receiver<T>, Error> {
        let slot = self.outbox.reserve().await.map_err(|_| Error::Closed)?;
        let (reply, answer) = oneshot::channel();
        let mut inbox = lock(&self.inbox);
        slot.send(rpc::request(inbox.expect(waiting(reply))?, method, &params));
        Ok(answer)
    }

    async fn call<T>(
        &self,
        method: &str,
        params: Value,
        waiting: impl FnOnce(oneshot::Sender<Result<T, Error>>) -> Waiting,
    ) -> Result<T, Error> {
        self.send(method, params, waiting).await?.await.unwrap_or(Err(Error::Closed))
    }
}

async fn read<F: Future<Output = Decision> + Send + 'static>(
    input: impl Stream<Item = Line>,
    inbox: Arc<Mutex<Inbox>>,
    outbox: mpsc::WeakSender<String>,
    updates: mpsc::Sender<Update>,
    decide: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
) {
    let (mut input, decide) = (pin!(input), Arc::new(decide));
    let (mut out, mut replies) = (Vec::new(), JoinSet::new());
    loop {
        let line = input.next().await;
        let ended = line.is_none();
        let owed = match line {
            Some(line) => lock(&inbox).receive(line, &mut out),
            None => {
                lock(&inbox).close(&mut out);
                None
            }
        };
        for update in out.drain(..) {
            // A caller that dropped its `Updates` wants only answers.
            let _ = updates.send(update).await;
        }
        if ended {
            return;
        }
        if let Some(owed) = owed {
            while replies.try_join_next().is_some() {}
            if replies.len() >= QUEUE {
                replies.join_next().await;
            }
            replies.spawn(reply(owed, outbox.clone(), decide.clone()));
        }
    }
}

async fn reply<F: Future<Output = Decision>>(
    owed: Owed,
    outbox: mpsc::WeakSender<String>,
    decide: Arc<impl Fn(PermissionRequest) -> F>,
) {
    let line = match owed {
        Owed::Error(id, error) => rpc::response(&id, Err(error)),
        Owed::Decision { id, request, options, until } => {
            let deciding = AssertUnwindSafe(async move { decide(request).await }).catch_unwind();
            let decision = match until.run_until_cancelled(deciding).await {
                Some(decision) if !until.is_cancelled() => decision.unwrap_or(Decision::Reject),
                _ => Decision::Cancelled,
            };
            rpc::response(&id, Ok(schema::encode_decision(decision, &options)))
        }
    };
    if let Some(outbox) = outbox.upgrade() {
        let _ = outbox.send(line).await;
    }
}
