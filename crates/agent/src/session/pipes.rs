//! The agent's standard streams: neither direction may block the other, or the supervisor's clocks.

use std::fs::File;
use std::io::{self, Write};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

/// An idle session holds only this much; a busy one reads more at a time.
const SMALLEST_READ: usize = 4 * 1024;
const LARGEST_READ: usize = 128 * 1024;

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
    transcript: Option<File>,
    chunk: Vec<u8>,
}

impl Output {
    pub(super) fn new(pipe: Option<pipe::Receiver>, transcript: File) -> Self {
        Self { pipe, transcript: Some(transcript), chunk: Vec::new() }
    }

    pub(super) fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    /// Waits for the next chunk, which is empty at the end. Cancelling the wait loses nothing.
    pub(super) async fn receive(&mut self) {
        let was_full = self.chunk.len() == self.chunk.capacity();
        let size = if was_full { self.chunk.len() * 4 } else { self.chunk.len() * 2 };
        let size = size.clamp(SMALLEST_READ, LARGEST_READ);
        self.chunk.clear();
        if size > self.chunk.capacity() || size < self.chunk.capacity() / 8 {
            self.chunk = Vec::with_capacity(size);
        }
        let Some(pipe) = &mut self.pipe else { return };
        if !matches!(pipe.read_buf(&mut self.chunk).await, Ok(1..)) {
            self.pipe = None;
        }
    }

    pub(super) fn chunk(&self) -> &[u8] {
        &self.chunk
    }

    /// Appends the chunk to the transcript. It fails at most once: the session goes on without one.
    pub(super) fn record(&mut self) -> io::Result<()> {
        let Some(transcript) = &mut self.transcript else { return Ok(()) };
        transcript.write_all(&self.chunk).inspect_err(|_| self.transcript = None)
    }
}
