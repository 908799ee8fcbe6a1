//! Keeping requests within the context window.

mod compactor;
mod summary;
mod view;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use agentcore_model::{Block, MediaKind, MediaSource, Message, SharedMessage};

pub use self::compactor::{CompactionJob, Compactor, KeepRecent};
pub use self::summary::Summarize;
pub(crate) use self::view::View;
use crate::BuildError;

/// About what providers charge for a full-size image, however many bytes it has.
const TOKENS_PER_IMAGE: usize = 1600;
const BYTES_PER_TOKEN: usize = 4;
const FRAMING_BYTES: usize = 16;

type Estimator = dyn Fn(&Message) -> u64 + Send + Sync;

/// How requests are kept small enough. History itself is never cut.
///
/// By default there is no limit, and the compactor runs only when a provider reports an overflow.
#[derive(Clone)]
#[must_use]
pub struct ContextPolicy {
    max_tokens: u64,
    reserve: u64,
    pub(crate) max_result_bytes: Option<usize>,
    pub(crate) estimator: Arc<Estimator>,
    pub(crate) compactor: Arc<dyn Compactor>,
}

impl Default for ContextPolicy {
    fn default() -> Self {
        Self {
            max_tokens: 0,
            reserve: 0,
            max_result_bytes: None,
            estimator: Arc::new(estimate_tokens),
            compactor: Arc::new(KeepRecent),
        }
    }
}

impl ContextPolicy {
    /// Compacts a request, system prompt and tools included, that would leave fewer than `reserve`
    /// of `max_tokens` for the reply. A `max_tokens` of zero means no limit.
    pub fn limit(self, max_tokens: u64, reserve: u64) -> Self {
        Self { max_tokens, reserve, ..self }
    }

    /// Caps each block of a tool result as it is sent. Text keeps its start and its end, and media
    /// becomes a note.
    pub fn max_result_bytes(self, bytes: usize) -> Self {
        Self { max_result_bytes: Some(bytes), ..self }
    }

    /// Counts tokens in place of [`estimate_tokens`].
    pub fn estimator(self, estimator: impl Fn(&Message) -> u64 + Send + Sync + 'static) -> Self {
        Self { estimator: Arc::new(estimator), ..self }
    }

    /// Compacts in place of [`KeepRecent`].
    pub fn compactor(self, compactor: impl Compactor + 'static) -> Self {
        Self { compactor: Arc::new(compactor), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), BuildError> {
        match self.target() {
            Some(0) => {
                Err(BuildError::NoRoom { max_tokens: self.max_tokens, reserve: self.reserve })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn target(&self) -> Option<u64> {
        (self.max_tokens > 0).then(|| self.max_tokens.saturating_sub(self.reserve))
    }

    pub(crate) fn tokens(&self, messages: &[SharedMessage]) -> u64 {
        messages.iter().map(|message| (self.estimator)(message)).sum()
    }
}

impl fmt::Debug for ContextPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextPolicy")
            .field("target", &self.target())
            .field("max_result_bytes", &self.max_result_bytes)
            .finish_non_exhaustive()
    }
}

/// A token for every four bytes of content, and a flat amount for an image or a link to media.
pub fn estimate_tokens(message: &Message) -> u64 {
    content_tokens(message.content()) + (FRAMING_BYTES / BYTES_PER_TOKEN) as u64
}

pub(crate) fn content_tokens(content: &[Block]) -> u64 {
    let bytes = content.iter().map(|block| match block {
        Block::Text(text) | Block::Thinking(text) => text.len(),
        Block::ToolCall(call) => call.name.len() + call.arguments.len() + FRAMING_BYTES,
        Block::Media(media) => match (media.kind(), &media.source) {
            (MediaKind::Image, _) | (_, MediaSource::Url(_)) => TOKENS_PER_IMAGE * BYTES_PER_TOKEN,
            // Recordings and documents take far fewer tokens for their size than text does.
            (_, MediaSource::Bytes(data)) => data.len() / 16,
        },
    });
    bytes.sum::<usize>().div_ceil(BYTES_PER_TOKEN) as u64
}

/// `text` in at most `max_bytes`: its start and its end, around a marker that says what is missing.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let marker = |omitted: usize| format!("\n[{omitted} bytes omitted]\n");
    let Some(room) = max_bytes.checked_sub(marker(text.len()).len()) else {
        return Cow::Borrowed(&text[..text.floor_char_boundary(max_bytes)]);
    };
    let head = text.floor_char_boundary(room.div_ceil(2));
    let tail = text.ceil_char_boundary(text.len() - room / 2);
    Cow::Owned([&text[..head], &marker(tail - head), &text[tail..]].concat())
}
