//! From the bytes of a streamed reply to deltas.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod pi;
mod progress;
mod responses;

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

pub(super) use self::progress::Progress;
use super::classify;
use super::frames::{Frame, Framer};
use super::json::{Lenient, Text};
use crate::api::Dialect;
use crate::{Delta, ErrorClass, ModelError, ModelInfo, Quirk, StopReason, WireApi};

type Outcome = Result<(), ModelError>;

/// The sizes past which a reply is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// One event of a stream. The default is 4 MiB.
    pub event_bytes: usize,
    /// A whole response. The default is 64 MiB.
    pub response_bytes: usize,
    /// How much of an error response is read. The default is 1 MiB.
    pub error_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { event_bytes: 4 << 20, response_bytes: 64 << 20, error_bytes: 1 << 20 }
    }
}

impl Limits {
    pub(super) fn check_response(&self, bytes: usize) -> Outcome {
        if bytes <= self.response_bytes {
            return Ok(());
        }
        let message = format!("the reply is over the limit of {} bytes", self.response_bytes);
        Err(ModelError::new(ErrorClass::TooLarge, message))
    }
}

/// Decodes one streamed reply. However its bytes are divided, the deltas are the same.
#[derive(Debug)]
pub struct Decoder {
    framer: Framer,
    reader: Reader,
    progress: Progress,
    model: ModelInfo,
    limits: Limits,
    received: usize,
}

impl Decoder {
    pub(super) fn new(
        api: WireApi,
        model: ModelInfo,
        tool_names: HashMap<String, String>,
        limits: Limits,
    ) -> Self {
        let framer = if api == WireApi::Bedrock { Framer::aws } else { Framer::sse };
        Self {
            framer: framer(limits.event_bytes),
            reader: Reader::new(api),
            progress: Progress::building(tool_names, model.pricing.clone()),
            model,
            limits,
            received: 0,
        }
    }

    /// Takes the next bytes and appends their deltas to `deltas`, also those before an error.
    /// After an error the decoder is spent.
    pub fn feed(&mut self, bytes: &[u8], deltas: &mut Vec<Delta>) -> Result<(), ModelError> {
        let allowed = self.limits.response_bytes.saturating_sub(self.received).min(bytes.len());
        self.received = self.received.saturating_add(bytes.len());
        let Self { framer, reader, progress, .. } = self;
        std::mem::swap(deltas, &mut progress.deltas);
        let fed = framer.feed(&bytes[..allowed], |frame| match progress.seen.complete {
            true => Ok(()),
            false => reader.event(frame, progress),
        });
        std::mem::swap(deltas, &mut progress.deltas);
        if self.is_complete() { Ok(()) } else { fed.and(self.limits.check_response(self.received)) }
    }

    /// Whether the reply has reached its proper end, so that no more bytes are needed.
    pub fn is_complete(&self) -> bool {
        self.progress.seen.complete
    }

    /// Appends the closing deltas, or fails if the reply has not reached its proper end.
    pub fn finish(mut self, deltas: &mut Vec<Delta>) -> Result<(), ModelError> {
        let ended = self.reader.end(&mut self.framer, &mut self.progress);
        deltas.append(&mut self.progress.deltas);
        ended?;
        if !self.is_complete() {
            return Err(ModelError::new(
                ErrorClass::Truncated,
                "the reply ended before it was complete",
            ));
        }
        if self.overflowed_silently() {
            let message = "the request does not fit the model's context window";
            return Err(ModelError::new(ErrorClass::ContextOverflow, message));
        }
        deltas.extend(self.progress.closing_deltas());
        Ok(())
    }

    fn overflowed_silently(&self) -> bool {
        let (Some(window), Some(usage)) = (self.model.context_window, self.progress.seen.usage)
        else {
            return false;
        };
        let (window, input) = (u64::from(window), usage.total_input());
        let had_no_room = self.progress.stop_reason() == Some(StopReason::Length)
            && usage.output == 0
            && input >= window - window / 100;
        self.model.quirks.has(Quirk::SilentOverflow) && (input > window || had_no_room)
    }
}

/// Reads the events of one dialect into a [`Progress`].
#[derive(Debug)]
pub(super) enum Reader {
    Anthropic,
    Bedrock(bedrock::Reader),
    Chat(chat::Reader),
    Gemini(gemini::Reader),
    Pi,
    Responses,
}

impl Reader {
    pub(super) fn new(api: WireApi) -> Self {
        match api.into() {
            Dialect::Anthropic => Self::Anthropic,
            Dialect::Bedrock => Self::Bedrock(bedrock::Reader::default()),
            Dialect::Chat | Dialect::Mistral => Self::Chat(chat::Reader::default()),
            Dialect::Gemini => Self::Gemini(gemini::Reader::default()),
            Dialect::Pi => Self::Pi,
            Dialect::Responses => Self::Responses,
        }
    }

    pub(super) fn event(&mut self, frame: Frame<'_>, progress: &mut Progress) -> Outcome {
        let data = text_of(frame.data)?;
        if frame.is_exception {
            return Err(classify::in_stream(frame.name, &parse(data).unwrap_or_default()));
        }
        if data == "[DONE]" {
            self.end_of_events(progress);
            return Ok(());
        }
        match self {
            // Bedrock's InvokeModel wraps each of Anthropic's events.
            Self::Anthropic if frame.name == "chunk" => {
                let inner =
                    STANDARD.decode(parse::<Value>(data)?["bytes"].text()).map_err(malformed)?;
                anthropic::event(text_of(&inner)?, progress)
            }
            Self::Anthropic => anthropic::event(data, progress),
            Self::Bedrock(reader) => reader.event(frame.name, data, progress),
            Self::Chat(reader) => reader.event(data, progress),
            Self::Gemini(reader) => reader.event(&parse(data)?, progress),
            Self::Pi => pi::event(data, progress),
            Self::Responses => responses::event(data, progress),
        }
    }

    /// Handles the end of a streamed body.
    pub(super) fn end(&mut self, framer: &mut Framer, progress: &mut Progress) -> Outcome {
        if progress.seen.complete {
            return Ok(());
        }
        match framer.flush(|frame| self.event(frame, progress)) {
            Ok(()) => self.end_of_events(progress),
            // Half an event: the reply was cut, which shows in its not being complete.
            Err(error) if error.class == ErrorClass::Protocol => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Two dialects have no closing event, and are whole if they gave a stop reason.
    fn end_of_events(&self, progress: &mut Progress) {
        if matches!(self, Self::Chat(_) | Self::Gemini(_)) && progress.stop_reason().is_some() {
            progress.complete();
        }
    }

    /// Reads the usage of a reply that was not streamed.
    pub(super) fn document(&mut self, document: &Value, progress: &mut Progress) -> Outcome {
        progress.model(document["model"].text());
        match self {
            Self::Anthropic => anthropic::usage(&document["usage"], progress),
            Self::Bedrock(_) => bedrock::usage(&document["usage"], progress),
            Self::Chat(_) => chat::usage(&document["usage"], progress),
            Self::Pi => pi::usage(&document["usage"], progress),
            Self::Responses => responses::usage(&document["usage"], progress),
            Self::Gemini(reader) => {
                let chunks =
                    document.as_array().map_or(std::slice::from_ref(document), Vec::as_slice);
                chunks.iter().try_for_each(|chunk| reader.event(chunk, progress))?;
            }
        }
        if !document["error"].is_null() {
            return Err(classify::in_stream("", document));
        }
        progress.complete();
        Ok(())
    }
}

fn malformed(cause: impl std::fmt::Display) -> ModelError {
    ModelError::new(ErrorClass::Protocol, format!("an event of the reply is malformed: {cause}"))
}

fn text_of(data: &[u8]) -> Result<&str, ModelError> {
    std::str::from_utf8(data).map_err(malformed)
}

fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, ModelError> {
    serde_json::from_str(data).map_err(malformed)
}

/// Parses the shape of a dialect's frequent events. An event of another shape gives `None`, and
/// is an error only if its type is among `frequent`.
fn parse_frequent<'a, T: Deserialize<'a>>(
    data: &'a str,
    frequent: &[&str],
) -> Result<Option<T>, ModelError> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(borrow, default, rename = "type")]
        kind: Text<'a>,
    }
    match parse(data) {
        Ok(event) => Ok(Some(event)),
        Err(error) if frequent.contains(&&*parse::<Typed<'_>>(data)?.kind) => Err(error),
        Err(_) => Ok(None),
    }
}
