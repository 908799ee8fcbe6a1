//! Watching a response go by, for its usage and its ending.

use agentcore_types::Usage;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde_json::Value;

use super::decode::{Limits, Progress, Reader};
use super::frames::{AWS_EVENT_STREAM, Framer};
use crate::{ErrorClass, ModelError, WireApi};

/// Three and not the usual four, so that an estimate errs towards charging too much.
const BYTES_PER_TOKEN: u64 = 3;

/// What a response has shown so far.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observation {
    /// The latest usage that the provider reported.
    pub usage: Option<Usage>,
    /// Whether that usage covers the whole reply.
    pub usage_is_final: bool,
    /// How many of the cache writes are kept for an hour.
    pub long_cache_writes: u64,
    /// The model that the reply names.
    pub model: Option<String>,
    /// Whether the reply reached its proper end.
    pub complete: bool,
    /// The first error that the provider reported in the reply, or that kept us from reading it.
    pub error: Option<ModelError>,
    /// The bytes of text, reasoning and tool arguments seen.
    pub output_bytes: u64,
}

impl Observation {
    /// The final usage if there is one. Otherwise an estimate from what was reported, the size of
    /// the request and the output seen, which cannot count reasoning that was never shown.
    pub fn estimated_usage(&self, request_bytes: u64) -> Usage {
        let mut usage = self.usage.unwrap_or_default();
        if !self.usage_is_final {
            usage.output = usage.output.max(self.output_bytes.div_ceil(BYTES_PER_TOKEN));
            if usage.total_input() == 0 {
                usage.input = request_bytes.div_ceil(BYTES_PER_TOKEN);
            }
        }
        usage
    }
}

/// Reads a successful response, streamed or not, without building its message.
///
/// It reads on after an event that it cannot parse, so that the usage after it is not missed.
#[derive(Debug)]
pub struct Observer {
    body: Body,
    reader: Reader,
    progress: Progress,
}

#[derive(Debug)]
enum Body {
    Events(Framer),
    Document(Vec<u8>),
    Unreadable,
}

impl Observer {
    /// An observer of a response with these headers, whose body is not compressed. For a proxied
    /// request, `dialect` is [`Route::dialect`](super::Route::dialect).
    pub fn new(dialect: WireApi, headers: &HeaderMap) -> Self {
        let limit = Limits::default().response_bytes;
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let body = match content_type.unwrap_or_default().to_ascii_lowercase() {
            kind if kind.starts_with(AWS_EVENT_STREAM) => Body::Events(Framer::aws(limit)),
            kind if kind.starts_with("application/json") => Body::Document(Vec::new()),
            _ => Body::Events(Framer::sse(limit)),
        };
        Self { body, reader: Reader::new(dialect), progress: Progress::counting() }
    }

    /// Takes the next bytes of the body.
    pub fn feed(&mut self, bytes: &[u8]) {
        let Self { body, reader, progress } = self;
        let fed = match body {
            Body::Events(framer) => framer.feed(bytes, |frame| {
                if let Err(error) = reader.event(frame, progress) {
                    progress.seen.error.get_or_insert(error);
                }
                Ok(())
            }),
            Body::Document(document) => {
                document.extend_from_slice(bytes);
                progress.seen.output_bytes += bytes.len() as u64;
                Limits::default().check_response(document.len())
            }
            Body::Unreadable => Ok(()),
        };
        if let Err(error) = fed {
            progress.seen.error.get_or_insert(error);
            *body = Body::Unreadable;
        }
    }

    /// What has been seen so far. A body that is one JSON document shows nothing before its end.
    pub fn observation(&self) -> &Observation {
        &self.progress.seen
    }

    /// What the body showed, now that it has ended or broken off.
    pub fn finish(self) -> Observation {
        let Self { body, mut reader, mut progress } = self;
        let ended = match body {
            Body::Events(mut framer) => reader.end(&mut framer, &mut progress),
            Body::Document(document) => match serde_json::from_slice::<Value>(&document) {
                Ok(document) => reader.document(&document, &mut progress),
                Err(error) if error.is_eof() => Ok(()),
                Err(_) => Err(ModelError::new(ErrorClass::Protocol, "the reply is not JSON")),
            },
            Body::Unreadable => Ok(()),
        };
        let mut seen = progress.seen;
        seen.error = seen.error.or(ended.err());
        seen
    }
}
