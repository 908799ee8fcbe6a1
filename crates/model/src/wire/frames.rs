//! Cutting a response body into events: server-sent events, and AWS's binary frames.
//!
//! Both lend out slices of their input, so an event that arrives in one piece is never copied.

use memchr::memchr2;

use crate::{ErrorClass, ModelError};

/// The content type of Bedrock's streams.
pub const AWS_EVENT_STREAM: &str = "application/vnd.amazon.eventstream";

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const STRING_HEADER: u8 = 7;

/// One event.
#[derive(Debug, Clone, Copy)]
pub(super) struct Frame<'a> {
    /// The type that an AWS frame declares. Server-sent events carry theirs in `data`.
    pub name: &'a str,
    pub is_exception: bool,
    pub data: &'a [u8],
}

impl<'a> Frame<'a> {
    pub(super) fn data(data: &'a [u8]) -> Self {
        Self { name: "", is_exception: false, data }
    }
}

type Outcome = Result<(), ModelError>;

#[derive(Debug)]
pub(super) enum Framer {
    Sse(Sse),
    Aws(Aws),
}

impl Framer {
    pub(super) fn sse(limit: usize) -> Self {
        Self::Sse(Sse { limit, ..Sse::default() })
    }

    pub(super) fn aws(limit: usize) -> Self {
        Self::Aws(Aws { limit, pending: Vec::new() })
    }

    pub(super) fn feed(&mut self, bytes: &[u8], on: impl FnMut(Frame<'_>) -> Outcome) -> Outcome {
        match self {
            Self::Sse(sse) => sse.feed(bytes, on),
            Self::Aws(aws) => aws.feed(bytes, on),
        }
    }

    /// Delivers a last event that lacks its blank line. It may be only the start of one.
    pub(super) fn flush(&mut self, on: impl FnMut(Frame<'_>) -> Outcome) -> Outcome {
        match self {
            Self::Sse(sse) => sse.feed(b"\r\r", on),
            Self::Aws(_) => Ok(()),
        }
    }
}

fn within(size: usize, limit: usize) -> Outcome {
    if size <= limit {
        return Ok(());
    }
    let message = format!("an event of the reply is over the limit of {limit} bytes");
    Err(ModelError::new(ErrorClass::TooLarge, message))
}

#[derive(Debug, Default)]
pub(super) struct Sse {
    limit: usize,
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// The event's data lines so far, each with a line feed after it.
    data: Vec<u8>,
    after_carriage_return: bool,
}

impl Sse {
    fn feed(&mut self, mut bytes: &[u8], mut on: impl FnMut(Frame<'_>) -> Outcome) -> Outcome {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr2(b'\n', b'\r', bytes);
            within(self.data.len() + self.line.len() + end.unwrap_or(bytes.len()), self.limit)?;
            let Some(end) = end else {
                self.line.extend_from_slice(bytes);
                break;
            };
            let (mut line, ending) = bytes.split_at(end);
            bytes = &ending[1..];
            self.after_carriage_return = ending[0] == b'\r';
            if !self.line.is_empty() {
                self.line.extend_from_slice(line);
                line = &self.line;
            }
            match data_of(line) {
                Some(data) if self.data.is_empty() && ending.starts_with(b"\n\n") => {
                    bytes = &ending[2..];
                    dispatch(data, &mut on)?;
                }
                Some(data) => {
                    self.data.extend_from_slice(data);
                    self.data.push(b'\n');
                }
                None if line.is_empty() => {
                    dispatch(&self.data, &mut on)?;
                    self.data.clear();
                }
                None => {}
            }
            self.line.clear();
        }
        Ok(())
    }
}

fn data_of(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"data:").or_else(|| line.strip_prefix("\u{feff}data:".as_bytes()))
}

fn dispatch(data: &[u8], on: &mut impl FnMut(Frame<'_>) -> Outcome) -> Outcome {
    match data.trim_ascii() {
        [] => Ok(()),
        data => on(Frame::data(data)),
    }
}

#[derive(Debug)]
pub(super) struct Aws {
    limit: usize,
    pending: Vec<u8>,
}

impl Aws {
    fn feed(&mut self, bytes: &[u8], mut on: impl FnMut(Frame<'_>) -> Outcome) -> Outcome {
        self.pending.extend_from_slice(bytes);
        let mut rest = self.pending.as_slice();
        while let Some(prelude) = rest.get(..PRELUDE) {
            let lengths = checked(prelude).ok_or_else(damaged)?;
            let (total, headers) = (big_endian(&lengths[..4]), big_endian(&lengths[4..]));
            within(total, self.limit)?;
            let Some((whole, after)) = rest.split_at_checked(total) else { break };
            on(parse_frame(whole, headers).ok_or_else(damaged)?)?;
            rest = after;
        }
        let used = self.pending.len() - rest.len();
        self.pending.drain(..used);
        Ok(())
    }
}

fn damaged() -> ModelError {
    ModelError::new(ErrorClass::Protocol, "a frame of the reply has a wrong length or checksum")
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

/// `bytes` without the checksum at their end, if it is right.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (content, sum) = bytes.split_last_chunk::<CHECKSUM>()?;
    (crc32fast::hash(content) == u32::from_be_bytes(*sum)).then_some(content)
}

fn parse_frame(whole: &[u8], header_bytes: usize) -> Option<Frame<'_>> {
    let (mut headers, data) = checked(whole)?.get(PRELUDE..)?.split_at_checked(header_bytes)?;
    let mut frame = Frame::data(data);
    while let Some(name_length) = headers.split_off_first() {
        let name = headers.split_off(..usize::from(*name_length))?;
        let length = match *headers.split_off_first()? {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | STRING_HEADER => big_endian(headers.split_off(..2)?),
            9 => 16,
            _ => return None,
        };
        let value = headers.split_off(..length)?;
        match name {
            b":message-type" => frame.is_exception = value != b"event",
            b":event-type" | b":exception-type" | b":error-code" => {
                frame.name = std::str::from_utf8(value).ok()?;
            }
            _ => {}
        }
    }
    Some(frame)
}

/// Appends one AWS frame with string headers.
#[cfg(feature = "scripted")]
pub(crate) fn write_aws_frame(out: &mut Vec<u8>, headers: &[(&str, &str)], payload: &[u8]) {
    let start = out.len();
    let header_bytes: usize =
        headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
    out.extend(((PRELUDE + header_bytes + payload.len() + CHECKSUM) as u32).to_be_bytes());
    out.extend((header_bytes as u32).to_be_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_be_bytes());
    for (name, value) in headers {
        out.push(name.len() as u8);
        out.extend(name.as_bytes());
        out.push(STRING_HEADER);
        out.extend((value.len() as u16).to_be_bytes());
        out.extend(value.as_bytes());
    }
    out.extend(payload);
    out.extend(crc32fast::hash(&out[start..]).to_be_bytes());
}
