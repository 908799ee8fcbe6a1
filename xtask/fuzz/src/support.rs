//! What several targets need.

use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};

/// Far longer than any input takes, even on a loaded host.
const PATIENCE: Duration = Duration::from_secs(60);

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().enable_all().build().expect("a runtime can be made");
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    let bounded = async { tokio::time::timeout(PATIENCE, work).await };
    RUNTIME.with(|runtime| runtime.block_on(bounded)).expect("it ends when its input does")
}

/// A size of piece that changes with any change of the input.
pub(crate) fn piece_size(input: &[u8]) -> usize {
    crc32fast::hash(input) as usize % 61 + 1
}

/// A stream that gives `input` in pieces of `size` bytes.
pub(crate) fn in_pieces(input: &[u8], size: usize) -> impl AsyncRead + Unpin + use<> {
    let ((mut writer, reader), input) = (tokio::io::duplex(size), input.to_vec());
    tokio::spawn(async move { writer.write_all(&input).await });
    reader
}

/// The first line as text, and the rest.
pub(crate) fn first_line(input: &[u8]) -> (String, &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let first = String::from_utf8_lossy(parts.next().unwrap_or_default());
    (first.into_owned(), parts.next().unwrap_or_default())
}

/// Reads JSON that we wrote. It is null if it has what only a [`Value`] cannot hold, such as half a surrogate pair.
pub(crate) fn json(bytes: &[u8]) -> Value {
    if let Err(error) = serde_json::from_slice::<&serde_json::value::RawValue>(bytes) {
        panic!("we wrote {:?}, which is not JSON: {error}", String::from_utf8_lossy(bytes));
    }
    serde_json::from_slice(bytes).unwrap_or_default()
}

/// Reads lines that we wrote, each of which must be JSON and end in a line feed.
pub(crate) fn json_lines(bytes: &[u8]) -> Vec<Value> {
    assert!(bytes.last().is_none_or(|last| *last == b'\n'), "the last line has no end");
    bytes.split_inclusive(|byte| *byte == b'\n').map(json).collect()
}

/// The same text as Windows saves it, unless it has carriage returns of its own.
pub(crate) fn from_windows(text: &str) -> Option<String> {
    (!text.contains('\r')).then(|| format!("\u{feff}{}", text.replace('\n', "\r\n")))
}
