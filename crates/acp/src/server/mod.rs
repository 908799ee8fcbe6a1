//! Serves an agent to a client.

mod connection;
#[cfg(unix)]
mod stdio;
mod turn;

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
use self::turn::Peer;
pub use self::turn::{Replay, Turn};
use crate::lines::{self, MAX_LINE_BYTES, QUEUE};
use crate::{AgentInfo, Answer, Content, RpcError, SessionInfo, Setting, Setup, Steering};

/// Requests in progress, past which no more input is read.
const MAX_REQUESTS: usize = 4096;

/// How long a closing server waits on a client that reads nothing.
const PATIENCE: Duration = Duration::from_secs(2);

/// An agent that a [`Server`] offers. Write the methods as `async fn`.
///
/// The server keeps the sessions, refuses unknown ids and overlapping prompts, and answers each
/// request once, also when a method panics.
pub trait Agent: Send + Sync + 'static {
    /// The state of one session. Steering and closing reach it while a prompt runs.
    type Session: Send + Sync + 'static;

    /// Who it is and what it offers. The server refuses what is not offered.
    fn info(&self) -> AgentInfo;

    /// Opens a session under an id that no other has.
    fn new_session(
        &self,
        setup: Setup,
    ) -> impl Future<Output = Result<(SessionInfo, Self::Session), RpcError>> + Send;

    /// Opens exactly the session `id` and replays its history, or fails.
    fn load_session(
        &self,
        id: &str,
        _setup: Setup,
        _replay: &Replay,
    ) -> impl Future<Output = Result<(SessionInfo, Self::Session), RpcError>> + Send {
        async move { Err(RpcError::unknown_session(id)) }
    }

    /// Works on a prompt until it has settled. Return soon after [`Turn::cancellation`] fires; the
    /// answer is then `cancelled`, whatever is returned.
    fn prompt(
        &self,
        session: &Self::Session,
        prompt: Vec<Content>,
        turn: Turn,
    ) -> impl Future<Output = Result<Answer, RpcError>> + Send;

    /// Hands further input to the running prompt.
    fn steer(
        &self,
        _session: &Self::Session,
        _input: Vec<Content>,
    ) -> impl Future<Output = Result<Steering, RpcError>> + Send {
        async { Err(RpcError::method_not_found(crate::rpc::STEER)) }
    }

    /// Switches to one of the modes in the session's [`SessionInfo`].
    fn set_mode(
        &self,
        _session: &Self::Session,
        mode: &str,
    ) -> impl Future<Output = Result<(), RpcError>> + Send {
        async move { Err(RpcError::invalid_params(format!("there is no mode {mode:?}"))) }
    }

    /// Sets one of the options in the session's [`SessionInfo`], and returns them all.
    fn set_option(
        &self,
        _session: &Self::Session,
        option: &str,
        _value: Value,
    ) -> impl Future<Output = Result<BTreeMap<String, Setting>, RpcError>> + Send {
        async move { Err(RpcError::invalid_params(format!("there is no option {option:?}"))) }
    }

    /// Releases a session that the client closed or loads anew, or whose connection is over.
    fn close(&self, _session: &Self::Session) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Serves an [`Agent`]. Clone it for each connection.
#[derive(Debug)]
pub struct Server<A> {
    agent: Arc<A>,
    max_line_bytes: usize,
    grace: Duration,
    shutdown: CancellationToken,
}

impl<A> Clone for Server<A> {
    fn clone(&self) -> Self {
        Self { agent: self.agent.clone(), shutdown: self.shutdown.clone(), ..*self }
    }
}

impl<A: Agent> Server<A> {
    /// A server with lines of up to [`MAX_LINE_BYTES`] and a grace of 8 seconds.
    pub fn new(agent: A) -> Self {
        Self {
            agent: Arc::new(agent),
            max_line_bytes: MAX_LINE_BYTES,
            grace: Duration::from_secs(8),
            shutdown: CancellationToken::new(),
        }
    }

    /// Sets the longest message. A longer one gets an error, and the connection goes on.
    pub fn max_line_bytes(self, max_line_bytes: usize) -> Self {
        Self { max_line_bytes, ..self }
    }

    /// Sets how long cancelled prompts have to settle at the end, before their futures are dropped.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Ends every connection when `shutdown` is cancelled.
    pub fn shutdown_on(self, shutdown: CancellationToken) -> Self {
        Self { shutdown, ..self }
    }

    /// Serves one client until it leaves or the server shuts down. Then cancels the open prompts,
    /// waits for their answers and closes every session. A client that stops reading holds that up
    /// for two seconds.
    pub async fn serve(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let (closing, overdue) = (self.shutdown.child_token(), CancellationToken::new());
        let _cancel_if_dropped = closing.clone().drop_guard();
        let (outbox, outgoing) = mpsc::channel(QUEUE);
        let mut writer = JoinSet::new();
        writer.spawn(write(output, outgoing, closing.clone()));
        let connection = Connection::new(self.agent, Peer::new(outbox.clone()), closing.clone());

        let mut requests = JoinSet::new();
        let reading = closing.run_until_cancelled(async {
            let mut input = pin!(lines::read(input, self.max_line_bytes));
            while let Some(line) = input.try_next().await? {
                if let Some((id, work)) = connection.receive(line, self.max_line_bytes) {
                    requests.spawn(connection.clone().answer(id, work, overdue.clone()));
                }
                while requests.try_join_next().is_some() {}
                if requests.len() >= MAX_REQUESTS {
                    requests.join_next().await;
                }
            }
            io::Result::Ok(())
        });
        let read = reading.await.unwrap_or(Ok(()));

        closing.cancel();
        for limit in [self.grace, PATIENCE] {
            let _ = timeout(limit, async { while requests.join_next().await.is_some() {} }).await;
            overdue.cancel();
        }
        requests.shutdown().await;
        connection.close_all().await;
        let _ = timeout(PATIENCE, async {
            let _ = outbox.send(END.to_owned()).await;
            writer.join_next().await
        })
        .await;
        read.or_else(|error| match error.kind() {
            io::ErrorKind::ConnectionReset => Ok(()),
            _ => Err(error),
        })
    }

    /// Serves on this process's standard input and output.
    #[cfg(unix)]
    pub async fn serve_stdio(self) -> io::Result<()> {
        let (socket, drained) = stdio::bridge()?;
        let (input, output) = socket.into_split();
        let served = self.serve(input, output).await;
        let _ = timeout(PATIENCE, drained).await;
        served
    }
}

/// Queued last. An agent may keep a [`Turn`] for ever, so the queue does not close by itself.
const END: &str = "\0";

/// Writes until [`END`] or a failure. Either way the queue closes, which frees all who wait on it.
async fn write(
    mut output: impl AsyncWrite + Unpin,
    mut queue: mpsc::Receiver<String>,
    closing: CancellationToken,
) -> io::Result<()> {
    let _client_is_gone = closing.clone().drop_guard();
    while let Some(batch) = lines::next_batch(&mut queue).await {
        let last = batch.strip_suffix('\n').and_then(|batch| batch.strip_suffix(END));
        for piece in last.unwrap_or(&batch).as_bytes().chunks(lines::BUFFER_BYTES) {
            tokio::select! {
                biased;
                written = async { output.write_all(piece).await?; output.flush().await } => written?,
                () = async { closing.cancelled().await; sleep(PATIENCE).await } => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
        }
        if last.is_some() {
            break;
        }
    }
    output.shutdown().await
}
