//! A server on byte streams: stdio and in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

use crate::wire::{self, Id, Line, Lines, MAX_MESSAGE_BYTES, Message};
use crate::{Client, ClientError, Server};

/// Requests in progress, past which no more input is read.
const MAX_REQUESTS: usize = 1024;

/// How long calls in progress have to finish after the end of input.
const GRACE: Duration = Duration::from_secs(5);

impl Server {
    /// Serves on this process's standard input and output, as [`Server::serve`] does.
    pub async fn serve_stdio(&self, cancel: &CancellationToken) -> io::Result<()> {
        let (input, output) = stdio()?;
        self.serve(input, output, cancel).await
    }

    /// Serves one client. End of input, a client that hangs up and `cancel` are all clean ends.
    pub async fn serve(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        let served = cancel.run_until_cancelled(self.converse(input, output)).await;
        wire::ignore_hangup(served.unwrap_or(Ok(())))
    }

    /// A client that is connected in memory, with no socket.
    pub async fn connect(&self) -> Result<Client, ClientError> {
        self.connect_until(CancellationToken::new()).await
    }

    pub(crate) async fn connect_until(
        &self,
        end: CancellationToken,
    ) -> Result<Client, ClientError> {
        let (requests, input) = tokio::io::duplex(64 << 10);
        let (output, answers) = tokio::io::duplex(64 << 10);
        let server = self.clone();
        tokio::spawn(async move { server.serve(input, output, &end).await });
        Client::over_bytes(answers, requests).await
    }

    async fn converse(
        &self,
        input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut lines = Lines::of(input, MAX_MESSAGE_BYTES);
        let (mut running, mut by_id) = (FuturesUnordered::new(), HashMap::new());
        loop {
            tokio::select! {
                biased;
                Some((id, answer)) = running.next() => {
                    by_id.remove(&id);
                    if let Ok(answer) = answer {
                        wire::write_line(&mut output, answer).await?;
                    }
                }
                line = lines.next(), if running.len() < MAX_REQUESTS => {
                    let Some(line) = line.transpose()? else { break };
                    match self.receive(line, &mut by_id) {
                        Ok(Some((id, work))) => running.push(async move { (id, work.await) }),
                        Ok(None) => {}
                        Err(refusal) => wire::write_line(&mut output, refusal).await?,
                    }
                }
            }
        }
        let finishing = async {
            while let Some((_, answer)) = running.next().await {
                if let Ok(answer) = answer {
                    wire::write_line(&mut output, answer).await?;
                }
            }
            Ok(())
        };
        tokio::time::timeout(GRACE, finishing).await.unwrap_or(Ok(()))
    }

    /// Starts the request on `line`, if it is one. The error is the line that refuses it.
    fn receive(
        &self,
        line: Line,
        running: &mut HashMap<Id, AbortHandle>,
    ) -> Result<Option<(Id, Work)>, String> {
        let line = line.map_err(|why| wire::failure(None, wire::INVALID_REQUEST, &why))?;
        if line.trim().is_empty() {
            return Ok(None);
        }
        let message = Message::parse(&line)?;
        if let Some(request) = message.cancels().and_then(|id| running.get(&id)) {
            request.abort();
        }
        let Some(id) = message.id.clone().filter(|_| !message.method.is_empty()) else {
            return Ok(None);
        };
        let work = self.plain_call(&message).unwrap_or_else(|| self.any_request(id.clone(), &line));
        let (work, handle) = abortable(work);
        running.insert(id.clone(), handle);
        Ok(Some((id, work)))
    }
}

type Work = Abortable<BoxFuture<'static, String>>;
type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// This process's standard streams, on the reactor where they can be: a blocking read costs a
/// change of thread and cannot be cancelled. rmcp covers pipes; Node and Bun give a child sockets.
pub(crate) fn stdio() -> io::Result<(Input, Output)> {
    if let (Some(input), Some(output)) =
        (socket(io::stdin().as_fd())?, socket(io::stdout().as_fd())?)
    {
        return Ok((Box::new(on_reactor(input)?), Box::new(on_reactor(output)?)));
    }
    let (input, output) = rmcp::transport::io::stdio_pipes();
    Ok((Box::new(input), Box::new(output)))
}

fn socket(stream: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
    let file = File::from(stream.try_clone_to_owned()?);
    Ok(file.metadata()?.file_type().is_socket().then(|| file.into()))
}

fn on_reactor(socket: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
