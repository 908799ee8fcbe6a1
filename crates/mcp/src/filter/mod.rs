//! An allowlist in front of a stdio server.
//!
//! Other tools are left out of listings, and a call to one never reaches the server. Batches and
//! lines that cannot be read are refused. Everything else passes, in order.

mod gate;
mod policy;

use std::path::PathBuf;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, io};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use self::gate::{Action, Gate, Verdict};
pub use self::policy::{Override, Policy};
use crate::wire::{self, Lines, MAX_MESSAGE_BYTES};

/// How long fetching or acknowledging notices may hold up the server's answers.
const NOTICE_DEADLINE: Duration = Duration::from_millis(1500);

/// How long output is still relayed after the server has exited, in case a child of it holds the pipe.
const LINGER: Duration = Duration::from_secs(5);

/// Why a filter could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FilterError {
    /// The server's list is missing or empty, or has a blank name.
    #[error("there is no valid list of allowed tools for the server {0:?}")]
    NoList(String),
    /// A policy or overrides file is unreadable or malformed.
    #[error("cannot read {path:?}: {cause}")]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// An override would change something other than a description.
    #[error("the override for {tool:?} has the path {path}, which does not lead to a description")]
    OverridePath {
        /// The tool.
        tool: String,
        /// The path, as JSON.
        path: String,
    },
    /// The server did not start.
    #[error("cannot start {program:?}: {cause}")]
    Start {
        /// The server's program.
        program: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// A stream failed.
    #[error("cannot relay to the MCP server: {0}")]
    Io(#[from] io::Error),
}

impl FilterError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::NoList(_) => "name at least one tool to allow",
            Self::OverridePath { .. } => "give keys and array indexes, ending in \"description\"",
            Self::Start { .. } => "check that the program is installed and on PATH",
            _ => return None,
        };
        Some(remedy.to_owned())
    }
}

/// News for the agent, to go out with the result of a tool call.
pub struct Notices {
    texts: Vec<String>,
    acknowledge: BoxFuture<'static, ()>,
}

impl Notices {
    /// `acknowledge` is run only after the texts have been written to the client, so each is
    /// delivered at least once.
    pub fn new(texts: Vec<String>, acknowledge: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { texts, acknowledge: acknowledge.boxed() }
    }
}

impl fmt::Debug for Notices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notices").field("texts", &self.texts).finish_non_exhaustive()
    }
}

type Fetch = Box<dyn Fn() -> BoxFuture<'static, Option<Notices>> + Send + Sync>;

/// Relays between one client and one server under a [`Policy`].
pub struct Filter {
    gate: Mutex<Gate>,
    max_line_bytes: usize,
    fetch: Option<Fetch>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}

impl Filter {
    /// A filter that tells `warn` of entries that match no tool, stale overrides and dropped output.
    pub fn new(policy: Policy, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let gate = Mutex::new(Gate::new(policy));
        Self { gate, max_line_bytes: MAX_MESSAGE_BYTES, fetch: None, warn: Box::new(warn) }
    }

    /// Sets the longest line, in either direction.
    pub fn max_line_bytes(self, max_line_bytes: usize) -> Self {
        Self { max_line_bytes, ..self }
    }

    /// Asks `fetch` for notices at each call's result. If it gives none within 1.5 seconds, the
    /// result goes out unchanged.
    pub fn notices<F: Future<Output = Option<Notices>> + Send + 'static>(
        self,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self { fetch: Some(Box::new(move || fetch().boxed())), ..self }
    }

    /// Starts `server` and filters it on this process's standard streams. Gives its exit status.
    pub async fn run(self, server: std::process::Command) -> Result<ExitStatus, FilterError> {
        let (input, output) = crate::stream::stdio()?;
        self.run_on(server, input, output).await
    }

    /// As [`Filter::run`], with the client on other streams.
    pub async fn run_on(
        self,
        server: std::process::Command,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> Result<ExitStatus, FilterError> {
        let program = server.get_program().into();
        let mut server = Command::from(server);
        let started =
            server.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = started.map_err(|cause| FilterError::Start { program, cause })?;
        let streams = child.stdout.take().zip(child.stdin.take());
        let (from_server, to_server) = streams.expect("both streams are piped");
        tokio::select! {
            relayed = self.relay((input, output), (from_server, to_server)) => relayed?,
            () = child.wait().then(|_| sleep(LINGER)) => {}
        }
        Ok(child.wait().await?)
    }

    /// Relays until the server's output ends. Each pair is the stream to read from that side, then
    /// the stream to write to it. The end of the client's input is passed on.
    pub async fn relay(
        self,
        client: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        server: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        let (this, to_client) = (&self, &Mutex::new(client.1));
        let (from_client, (from_server, mut to_server)) = (client.0, server);
        let upward = async move {
            let mut lines = Lines::of(from_client, this.max_line_bytes);
            while let Some(line) = lines.next().await {
                let verdict = this.gate.lock().await.client_said(line?);
                match verdict {
                    Some(Verdict::Forward(line)) => wire::write_line(&mut to_server, line).await?,
                    Some(Verdict::Refuse(line)) => {
                        this.tell_client(Action::ToClient(line), to_client).await?
                    }
                    None => {}
                }
            }
            to_server.shutdown().await
        };
        let mut downward = pin!(async {
            let mut lines = Lines::of(from_server, this.max_line_bytes);
            while let Some(line) = lines.next().await {
                let actions = this.gate.lock().await.server_said(line?);
                for action in actions {
                    this.tell_client(action, to_client).await?;
                }
            }
            Ok(())
        });
        tokio::select! {
            ended = &mut downward => return wire::ignore_hangup(ended),
            ended = upward => wire::ignore_hangup(ended)?,
        }
        wire::ignore_hangup(downward.await)
    }

    async fn tell_client(
        &self,
        action: Action,
        client: &Mutex<impl AsyncWrite + Unpin>,
    ) -> io::Result<()> {
        let (line, acknowledge) = match action {
            Action::Warn(warning) => {
                (self.warn)(&warning);
                return Ok(());
            }
            Action::CallResult(line) => match self.with_notices(&line).await {
                Some((line, acknowledge)) => (line, Some(acknowledge)),
                None => (line, None),
            },
            Action::ToClient(line) => (line, None),
        };
        wire::write_line(&mut *client.lock().await, line).await?;
        if let Some(acknowledge) = acknowledge {
            // Notices that go unacknowledged come again.
            let _ = timeout(NOTICE_DEADLINE, acknowledge).await;
        }
        Ok(())
    }

    async fn with_notices(&self, line: &str) -> Option<(String, BoxFuture<'static, ()>)> {
        let fetch = self.fetch.as_ref()?;
        let mut answer = gate::with_content(line)?;
        let notices = timeout(NOTICE_DEADLINE, fetch()).await.ok()?;
        let notices = notices.filter(|notices| !notices.texts.is_empty())?;
        gate::append(&mut answer, &notices.texts.join("\n\n"));
        Some((answer.to_string(), notices.acknowledge))
    }
}
