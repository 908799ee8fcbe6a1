//! Drives an agent.

mod machine;
mod translate;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use agentcore_types::Event;
use futures::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

pub use self::machine::{ClientMachine, Effect, Reply};
use crate::lines::{self, Line, MAX_LINE_BYTES, QUEUE};
use crate::rpc::lock;
use crate::{
    AgentInfo, Answer, Content, Decision, Error, Past, PermissionRequest, SessionInfo, Setting,
    Setup, Steering, ToolKind,
};

const MATCHES: &str = "the machine answers each kind of request with its own kind of reply";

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
pub struct PendingAnswer(oneshot::Receiver<Result<Reply, Error>>);

impl Future for PendingAnswer {
    type Output = Result<Answer, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx).map(|reply| match reply.unwrap_or(Err(Error::Closed))? {
            Reply::Answered(answer) => Ok(answer),
            _ => unreachable!("{MATCHES}"),
        })
    }
}

#[derive(Default)]
struct State {
    machine: ClientMachine,
    replies: HashMap<u64, oneshot::Sender<Result<Reply, Error>>>,
    /// The callbacks that are running, by the id of their permission request.
    deciding: HashMap<Value, AbortHandle>,
}

impl State {
    fn withdraw(&mut self, id: &Value) {
        self.deciding.remove(id).inspect(AbortHandle::abort);
    }
}

/// A connection to an agent. It sets no deadlines: that is the caller's policy.
///
/// Dropping the last clone closes the agent's input, which asks it to exit. Dropping the
/// [`Updates`] as well stops all work on the connection.
#[derive(Clone)]
pub struct Client {
    state: Arc<Mutex<State>>,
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
        let state = Arc::<Mutex<State>>::default();
        let (outbox, outgoing) = mpsc::channel(QUEUE);
        let (updates, queue) = mpsc::channel(QUEUE);
        let mut tasks = JoinSet::new();
        tasks.spawn(write(outgoing));
        tasks.spawn(read(input, state.clone(), outbox.downgrade(), updates, decide));
        let tasks = Arc::new(tasks);
        (Self { state, outbox, _tasks: tasks.clone() }, Updates { queue, _tasks: tasks })
    }

    /// Agrees on the protocol and learns what the agent offers. Call it first.
    pub async fn initialize(&self) -> Result<AgentInfo, Error> {
        let Reply::Initialized(agent) = self.call(ClientMachine::initialize).await? else {
            unreachable!("{MATCHES}")
        };
        Ok(agent)
    }

    /// Opens a new session.
    pub async fn new_session(&self, setup: &Setup) -> Result<SessionInfo, Error> {
        let reply = self.call(|machine, out| machine.new_session(setup, out)).await?;
        let Reply::Opened(session, _) = reply else { unreachable!("{MATCHES}") };
        Ok(session)
    }

    /// Opens the earlier session `id`.
    pub async fn load_session(
        &self,
        id: &str,
        setup: &Setup,
    ) -> Result<(SessionInfo, History), Error> {
        let reply = self.call(|machine, out| machine.load_session(id, setup, out)).await?;
        let Reply::Opened(session, history) = reply else { unreachable!("{MATCHES}") };
        Ok((session, history))
    }

    /// Switches the session to one of its modes.
    pub async fn set_mode(&self, session: &str, mode: &str) -> Result<(), Error> {
        self.call(|machine, out| machine.set_mode(session, mode, out)).await.map(drop)
    }

    /// Sets an option to a string or a boolean, and gives all options as they now are.
    pub async fn set_option(
        &self,
        session: &str,
        option: &str,
        value: impl Into<Value>,
    ) -> Result<BTreeMap<String, Setting>, Error> {
        let reply = self.call(|it, out| it.set_option(session, option, value.into(), out)).await?;
        let Reply::Set(options) = reply else { unreachable!("{MATCHES}") };
        Ok(options)
    }

    /// Sends a prompt, and returns as soon as it is on its way.
    pub async fn prompt(&self, session: &str, prompt: &[Content]) -> Result<PendingAnswer, Error> {
        self.send(|machine, out| machine.prompt(session, prompt, out)).await.map(PendingAnswer)
    }

    /// Gives further input to the prompt that is running.
    pub async fn steer(&self, session: &str, input: &[Content]) -> Result<Steering, Error> {
        let reply = self.call(|machine, out| machine.steer(session, input, out)).await?;
        let Reply::Steered(steering) = reply else { unreachable!("{MATCHES}") };
        Ok(steering)
    }

    /// Asks the agent to stop its prompt, and withdraws the permission requests that wait. The
    /// prompt still gets its one answer.
    pub async fn cancel(&self, session: &str) -> Result<(), Error> {
        let mut out = Vec::new();
        lock(&self.state).machine.cancel(session, &mut out);
        for effect in out {
            match effect {
                Effect::Send(line) => self.outbox.send(line).await.map_err(|_| Error::Closed)?,
                Effect::Withdrawn(id) => lock(&self.state).withdraw(&id),
                _ => {}
            }
        }
        Ok(())
    }

    async fn send(
        &self,
        request: impl FnOnce(&mut ClientMachine, &mut Vec<Effect>) -> Result<u64, Error>,
    ) -> Result<oneshot::Receiver<Result<Reply, Error>>, Error> {
        let slot = self.outbox.reserve().await.map_err(|_| Error::Closed)?;
        let ((reply, answer), mut out) = (oneshot::channel(), Vec::new());
        let mut state = lock(&self.state);
        let id = request(&mut state.machine, &mut out)?;
        state.replies.insert(id, reply);
        if let Some(Effect::Send(line)) = out.pop() {
            slot.send(line);
        }
        Ok(answer)
    }

    async fn call(
        &self,
        request: impl FnOnce(&mut ClientMachine, &mut Vec<Effect>) -> Result<u64, Error>,
    ) -> Result<Reply, Error> {
        self.send(request).await?.await.unwrap_or(Err(Error::Closed))
    }
}

/// A send here fails only when its receiver is no longer wanted, so failures are ignored.
async fn read<F: Future<Output = Decision> + Send + 'static>(
    input: impl Stream<Item = Line>,
    state: Arc<Mutex<State>>,
    outbox: mpsc::WeakSender<String>,
    updates: mpsc::Sender<Update>,
    decide: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
) {
    let (mut input, decide) = (pin!(input), Arc::new(decide));
    let (mut out, mut callbacks, mut ended) = (Vec::new(), JoinSet::new(), false);
    while !ended {
        tokio::select! {
            biased;
            Some(decided) = callbacks.join_next() => {
                if let Ok((id, decision)) = decided {
                    let mut state = lock(&state);
                    state.deciding.remove(&id);
                    state.machine.decide(&id, decision, &mut out);
                }
            }
            line = input.next() => match line {
                Some(Line::Whole(line)) => lock(&state).machine.read(&line, &mut out),
                Some(Line::TooLong(start)) => lock(&state).machine.skipped(&start, &mut out),
                None => {
                    lock(&state).machine.close(&mut out);
                    ended = true;
                }
            },
        }
        for effect in out.drain(..) {
            match effect {
                Effect::Update(update) => drop(updates.send(update).await),
                Effect::Send(line) => {
                    if let Some(outbox) = outbox.upgrade() {
                        drop(outbox.send(line).await);
                    }
                }
                Effect::Reply(id, reply) => {
                    if let Some(waiting) = lock(&state).replies.remove(&id) {
                        drop(waiting.send(reply));
                    }
                }
                Effect::Withdrawn(id) => lock(&state).withdraw(&id),
                Effect::Ask(id, request) => {
                    let (decide, asked) = (decide.clone(), id.clone());
                    let deciding = AssertUnwindSafe(async move { decide(request).await });
                    let deciding =
                        deciding.catch_unwind().map(|it| (asked, it.unwrap_or(Decision::Reject)));
                    lock(&state).deciding.insert(id, callbacks.spawn(deciding));
                }
            }
        }
    }
}
