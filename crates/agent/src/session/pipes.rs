//! The agent's standard streams: neither direction may block the other, or the supervisor's clocks.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::task::JoinHandle;

/// An idle session holds only this much; a busy one reads more at a time.
const SMALLEST_READ: usize = 4 * 1024;
const LARGEST_READ: usize = 256 * 1024;
/// A read of this size shows that the agent writes faster than it is read.
const FLOOD_BYTES: usize = 32 * 1024;

/// The agent's standard input, with what it has yet to take.
#[derive(Debug)]
pub(super) struct Input {
    pipe: Option<pipe::Sender>,
    unsent: Vec<u8>,
    sent: usize,
}

impl Input {
    pub(super) fn new(pipe: Option<pipe::Sender>) -> Self {
        Self { pipe, unsent: Vec::new(), sent: 0 }
    }

    pub(super) fn queue(&mut self, bytes: Vec<u8>) {
        if self.pipe.is_some() {
            self.unsent.extend(bytes);
        }
    }

    pub(super) fn backlog(&self) -> usize {
        self.unsent.len() - self.sent
    }

    /// Sends some of the backlog. Cancelling the wait loses nothing.
    pub(super) async fn send(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        match pipe.write(&self.unsent[self.sent..]).await {
            Ok(count) => self.sent += count,
            // The agent no longer reads. What it does next decides the ending.
            Err(_) => (self.pipe, self.sent) = (None, self.unsent.len()),
        }
        if self.backlog() == 0 {
            (self.unsent, self.sent) = (Vec::new(), 0);
        }
    }

    pub(super) fn close_once_sent(&mut self) {
        if self.backlog() == 0 {
            self.pipe = None;
        }
    }
}

/// The agent's standard output, copied to the transcript as it is read.
#[derive(Debug)]
pub(super) struct Output {
    pipe: Option<pipe::Receiver>,
    /// `None` once a write has failed: the session goes on without one.
    transcript: Option<Arc<File>>,
    chunk: Arc<Vec<u8>>,
    /// Whether `chunk` has been read and not yet handed on.
    is_waiting: bool,
    /// In a flood, the buffer that takes turns with `chunk`.
    spare: Arc<Vec<u8>>,
    /// The write of a large chunk, which goes on while that chunk is parsed and the next is read.
    writing: Option<JoinHandle<io::Result<()>>>,
    failure: Option<io::Error>,
}

impl Output {
    pub(super) fn new(pipe: Option<pipe::Receiver>, transcript: File) -> Self {
        Self {
            pipe,
            transcript: Some(transcript.into()),
            chunk: Arc::default(),
            is_waiting: false,
            spare: Arc::default(),
            writing: None,
            failure: None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.pipe.is_some() || self.is_waiting
    }

    /// Waits for the next chunk, which is empty at the end. Cancelling the wait loses nothing.
    pub(super) async fn receive(&mut self) {
        if !self.is_waiting {
            self.read().await;
            self.is_waiting = true;
        }
        self.flush().await;
        self.is_waiting = false;
    }

    async fn read(&mut self) {
        let growth = if self.chunk.len() == self.chunk.capacity() { 4 } else { 2 };
        let size = (self.chunk.len() * growth).clamp(SMALLEST_READ, LARGEST_READ);
        if Arc::strong_count(&self.chunk) > 1 {
            std::mem::swap(&mut self.chunk, &mut self.spare);
        } else if self.writing.is_none() && self.spare.capacity() > 0 {
            self.spare = Arc::default();
        }
        let chunk = Arc::make_mut(&mut self.chunk);
        chunk.clear();
        if size > chunk.capacity() || size < chunk.capacity() / 8 {
            *chunk = Vec::with_capacity(size);
        }
        let Some(pipe) = &mut self.pipe else { return };
        if !matches!(pipe.read_buf(chunk).await, Ok(1..)) {
            self.pipe = None;
        }
    }

    pub(super) fn chunk(&self) -> &[u8] {
        &self.chunk
    }

    /// Appends the chunk to the transcript. It reports a failure once, perhaps that of the chunk before.
    pub(super) fn record(&mut self) -> io::Result<()> {
        if let Some(transcript) = self.transcript.clone() {
            let chunk = Arc::clone(&self.chunk);
            let write = move || (&*transcript).write_all(&chunk);
            if self.chunk.len() < FLOOD_BYTES {
                self.note(write());
            } else {
                self.writing = Some(tokio::task::spawn_blocking(write));
                // A roomier pipe spares the agent a wait for each chunk. If it is refused, the usual one serves.
                #[cfg(target_os = "linux")]
                let _ = self
                    .pipe
                    .as_ref()
                    .map(|pipe| rustix::pipe::fcntl_setpipe_size(pipe, 2 * LARGEST_READ));
            }
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Waits until the transcript has all that was recorded.
    pub(super) async fn flush(&mut self) {
        if let Some(writing) = &mut self.writing {
            let written = writing.await.unwrap_or_else(|error| Err(io::Error::other(error)));
            self.writing = None;
            self.note(written);
        }
    }

    fn note(&mut self, written: io::Result<()>) {
        if let Err(error) = written {
            (self.transcript, self.failure) = (None, Some(error));
        }
    }
}
