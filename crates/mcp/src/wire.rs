//! JSON-RPC messages, one to a line, read only as far as routing them needs.

use std::borrow::Cow;
use std::io;

use bytes::BytesMut;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{Decoder, FramedRead, LinesCodec, LinesCodecError};

/// The largest message that is read, on any transport.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub(crate) const PARSE_ERROR: i32 = -32700;
pub(crate) const INVALID_REQUEST: i32 = -32600;
pub(crate) const INVALID_PARAMS: i32 = -32602;
pub(crate) const INTERNAL_ERROR: i32 = -32603;

/// The id of a request.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Id {
    Number(i64),
    Text(String),
}

/// Repeated and unknown fields are refused, so that no other parser can read it differently.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Message<'a> {
    #[serde(rename = "jsonrpc", borrow)]
    _version: Cow<'a, str>,
    pub(crate) id: Option<Id>,
    /// Empty in a response.
    #[serde(borrow, default)]
    pub(crate) method: Cow<'a, str>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) result: Option<&'a RawValue>,
    #[serde(rename = "error", borrow)]
    _error: Option<&'a RawValue>,
}

impl<'a> Message<'a> {
    /// On failure, gives the line that answers it.
    pub(crate) fn parse(line: &'a str) -> Result<Self, String> {
        if line.trim_start().starts_with('[') {
            return Err(failure(None, INVALID_REQUEST, "batches are not accepted"));
        }
        serde_json::from_str(line).map_err(|error| {
            let whole = serde_json::from_str::<Value>(line).ok();
            let code = if whole.is_some() { INVALID_REQUEST } else { PARSE_ERROR };
            let id = whole.and_then(|whole| Id::deserialize(&whole["id"]).ok());
            failure(id.as_ref(), code, &format!("not a JSON-RPC message: {error}"))
        })
    }

    pub(crate) fn params(&self) -> &'a str {
        self.params.map_or("{}", RawValue::get)
    }

    /// The request that this message withdraws, if it is such a notification.
    pub(crate) fn cancels(&self) -> Option<Id> {
        let params = (self.method == "notifications/cancelled").then(|| self.params())?;
        Id::deserialize(&serde_json::from_str::<Value>(params).ok()?["requestId"]).ok()
    }
}

pub(crate) fn success(id: &Id, result: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Success<'a, T> {
        jsonrpc: &'static str,
        id: &'a Id,
        result: T,
    }
    serde_json::to_string(&Success { jsonrpc: "2.0", id, result })
        .unwrap_or_else(|error| failure(Some(id), INTERNAL_ERROR, &error.to_string()))
}

pub(crate) fn failure(id: Option<&Id>, code: i32, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string()
}

/// The same words for a tool that is hidden as for one that does not exist.
pub(crate) fn unknown_tool(name: &str) -> String {
    format!("there is no tool {name:?}")
}

/// Gives each line, or why it was skipped, and goes on.
pub(crate) struct Lines(LinesCodec);

pub(crate) type Line = Result<String, String>;

impl Lines {
    pub(crate) fn of<R: AsyncRead>(input: R, limit: usize) -> FramedRead<R, Self> {
        FramedRead::new(input, Self(LinesCodec::new_with_max_length(limit)))
    }

    fn keep_going(&self, line: Result<Option<String>, LinesCodecError>) -> Option<Line> {
        let explain = |error| match error {
            LinesCodecError::MaxLineLengthExceeded => {
                format!("a message may have {} bytes at most", self.0.max_length())
            }
            LinesCodecError::Io(_) => "a message must be UTF-8".to_owned(),
        };
        line.map_err(explain).transpose()
    }
}

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        let line = self.0.decode(buffer);
        Ok(self.keep_going(line))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        let line = self.0.decode_eof(buffer);
        Ok(self.keep_going(line))
    }
}

pub(crate) async fn write_line(
    output: &mut (impl AsyncWrite + Unpin),
    mut line: String,
) -> io::Result<()> {
    line.push('\n');
    output.write_all(line.as_bytes()).await?;
    output.flush().await
}

/// A peer that has gone is the ordinary end of a connection.
pub(crate) fn ignore_hangup(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    result.or_else(|error| match error.kind() {
        BrokenPipe | ConnectionReset => Ok(()),
        _ => Err(error),
    })
}
