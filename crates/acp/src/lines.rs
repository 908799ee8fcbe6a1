//! Lines of bounded length over byte streams.

use std::io;

use futures::Stream;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::mpsc;

/// The longest line that is read, unless another limit is set.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// How many messages wait in any one queue before their sender is held up.
pub(crate) const QUEUE: usize = 256;

pub(crate) const BUFFER_BYTES: usize = 64 << 10;

pub(crate) enum Line {
    Whole(String),
    /// The start of a line that passed the limit. The rest was skipped.
    TooLong(String),
}

pub(crate) fn read(
    input: impl AsyncRead + Unpin,
    limit: usize,
) -> impl Stream<Item = io::Result<Line>> {
    let input = BufReader::with_capacity(BUFFER_BYTES, input);
    futures::stream::try_unfold(input, move |mut input| async move {
        Ok(next(&mut input, limit).await?.map(|line| (line, input)))
    })
}

async fn next(
    input: &mut BufReader<impl AsyncRead + Unpin>,
    limit: usize,
) -> io::Result<Option<Line>> {
    let mut bytes = Vec::new();
    let allowed = (limit as u64).saturating_add(1);
    if input.take(allowed).read_until(b'\n', &mut bytes).await? == 0 {
        return Ok(None);
    }
    bytes.pop_if(|last| *last == b'\n');
    if bytes.len() <= limit {
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        return Ok(Some(Line::Whole(text)));
    }
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]).into_owned();
    while bytes.last().is_some_and(|last| *last != b'\n') {
        bytes.clear();
        input.take(BUFFER_BYTES as u64).read_until(b'\n', &mut bytes).await?;
    }
    Ok(Some(Line::TooLong(head)))
}

/// Waits for a line and joins it with those behind it, so that a burst costs one write.
pub(crate) async fn next_batch(queue: &mut mpsc::Receiver<String>) -> Option<String> {
    let mut batch = queue.recv().await?;
    batch.push('\n');
    while batch.len() < BUFFER_BYTES
        && let Ok(line) = queue.try_recv()
    {
        batch.push_str(&line);
        batch.push('\n');
    }
    Some(batch)
}
