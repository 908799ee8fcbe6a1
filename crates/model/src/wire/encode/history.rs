//! Preparing messages for a target: what is replayed, renamed or replaced by a note.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Codec;
use crate::wire::json::Writer;
use crate::wire::names;
use crate::wire::replay::{Kept, KeptBlock};
use crate::{Block, Media, MediaKind, MediaSource, Message, Quirk, Role, SharedMessage, ToolCall};

/// What stands in for a tool result without content, which several APIs reject.
pub(super) const NO_OUTPUT: &str = "(no output)";

/// One message in a dialect's form, as a bare list of JSON values.
#[derive(Debug, Default)]
pub(crate) struct Fragment {
    pub(super) main: Vec<u8>,
    /// Media of a tool result, for dialects that take it only after the whole batch.
    pub(super) after_batch: Vec<u8>,
}

impl Fragment {
    pub(super) fn new(main: Writer, after_batch: Writer) -> Self {
        Self { main: main.into_bytes(), after_batch: after_batch.into_bytes() }
    }
}

impl From<Writer> for Fragment {
    fn from(main: Writer) -> Self {
        Self::new(main, Writer::default())
    }
}

pub(super) type Encode = fn(&View<'_>) -> Fragment;

pub(super) struct Entry<'a> {
    pub message: &'a Message,
    pub fragment: Arc<Fragment>,
}

impl Entry<'_> {
    pub(super) fn role(&self) -> Role {
        self.message.role()
    }
}

/// The messages that have something to send.
pub(super) struct History<'a> {
    pub entries: Vec<Entry<'a>>,
}

impl<'a> History<'a> {
    pub(super) fn encode(codec: &Codec, messages: &'a [SharedMessage], encode: Encode) -> Self {
        let mut entries = Vec::with_capacity(messages.len());
        let mut seen_ids = HashSet::new();
        let mut clashes = 0;
        // These two hold from a reply through the results of its calls.
        let (mut salt, mut native) = (0, false);
        for message in messages {
            if let Some(reply) = message.as_assistant() {
                if reply.is_failed() {
                    continue;
                }
                native = reply.origin.as_ref() == Some(&codec.model.origin);
                // Some hosts number their calls afresh in each reply, which others reject.
                let repeats = reply.tool_calls().filter(|call| !seen_ids.insert(&*call.id)).count();
                clashes += u32::from(repeats > 0);
                salt = if repeats > 0 && !native { clashes } else { 0 };
            }
            let key = codec.fingerprint ^ (u64::from(salt) << 1 | u64::from(native));
            let fragment =
                message.encoded(key, || encode(&View::new(codec, message, salt, native)));
            if !fragment.main.is_empty() {
                entries.push(Entry { message, fragment });
            }
        }
        Self { entries }
    }

    pub(super) fn size(&self) -> usize {
        const WRAPPING: usize = 40;
        self.entries
            .iter()
            .map(|e| e.fragment.main.len() + e.fragment.after_batch.len() + WRAPPING)
            .sum()
    }

    /// Each message alone, except that the results of one batch come together.
    pub(super) fn batches(&self) -> impl Iterator<Item = &[Entry<'a>]> {
        self.entries.chunk_by(|a, b| a.role() == Role::Tool && b.role() == Role::Tool)
    }

    /// Writes alternating `user` and `assistant` messages from fragments that are content blocks.
    /// `mark` may add to the content of the last message, if that is the user's.
    pub(super) fn write_alternating<'w>(
        &self,
        out: &'w mut Writer,
        mark: impl Fn(&mut Writer) -> &mut Writer,
    ) -> &'w mut Writer {
        let is_reply = |entry: &Entry<'_>| entry.role() == Role::Assistant;
        let mut runs = self.entries.chunk_by(|a, b| is_reply(a) == is_reply(b)).peekable();
        while let Some(run) = runs.next() {
            let role = if is_reply(&run[0]) { "assistant" } else { "user" };
            out.object(|out| {
                out.field("role", role).key("content").array(|out| {
                    write_main(out, run);
                    if role == "user" && runs.peek().is_none() { mark(out) } else { out }
                })
            });
        }
        out
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.entries.iter().flat_map(|entry| entry.message.tool_calls())
    }
}

pub(super) fn write_main<'w>(out: &'w mut Writer, entries: &[Entry<'_>]) -> &'w mut Writer {
    out.each(entries, |out, entry| out.raw(&entry.fragment.main))
}

/// Writes the media that a batch of results held back, as a user message with its parts under `key`.
pub(super) fn write_after_batch<'w>(
    out: &'w mut Writer,
    batch: &[Entry<'_>],
    key: &str,
) -> &'w mut Writer {
    if batch.iter().all(|entry| entry.fragment.after_batch.is_empty()) {
        return out;
    }
    out.object(|out| {
        out.field("role", "user")
            .key(key)
            .array(|out| out.each(batch, |out, e| out.raw(&e.fragment.after_batch)))
    })
}

/// One message as its target may see it.
pub(super) struct View<'a> {
    pub codec: &'a Codec,
    pub message: &'a Message,
    /// The replay data, if the target wrote the message and it is intact.
    pub kept: Option<Kept>,
    blank: KeptBlock,
    salt: u32,
    native: bool,
}

pub(super) enum Part<'a> {
    Text(Cow<'a, str>),
    Thinking(&'a str),
    Call(Call<'a>),
    Media(&'a Media),
}

pub(super) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// Always a JSON object.
    pub arguments: &'a str,
}

impl<'a> View<'a> {
    fn new(codec: &'a Codec, message: &'a Message, salt: u32, native: bool) -> Self {
        let replays = native && !codec.has(Quirk::NoReplay);
        let kept = message.as_assistant().filter(|_| replays).and_then(Kept::load);
        Self { codec, message, kept, blank: KeptBlock::default(), salt, native }
    }

    pub(super) fn call_id<'i>(&self, id: &'i str) -> Cow<'i, str> {
        names::call_id(self.codec.dialect(), id, self.salt, self.native)
    }

    /// The blocks to send, each with its replay data. Thinking is there only when it is replayed,
    /// blank text only when it is signed, and media that `accepts` turns down becomes a note.
    pub(super) fn parts(&self, accepts: impl Fn(&Media) -> bool) -> Vec<(Part<'_>, &KeptBlock)> {
        let blind = self.codec.model.images == Some(false);
        let blocks = self.message.content().iter().enumerate();
        let parts = blocks.filter_map(|(position, block)| {
            let kept = self.kept.as_ref().map_or(&self.blank, |kept| &kept.blocks[position]);
            let part = match block {
                Block::Text(text) if text.trim().is_empty() && kept.signature.is_none() => {
                    return None;
                }
                Block::Text(text) => Part::Text(text.into()),
                Block::Thinking(text) => self.kept.as_ref().map(|_| Part::Thinking(text))?,
                Block::ToolCall(call) => Part::Call(Call {
                    id: self.call_id(&call.id),
                    name: names::tool_name(&call.name),
                    arguments: if call.has_valid_arguments() {
                        call.arguments.trim()
                    } else {
                        "{}"
                    },
                }),
                Block::Media(media) if !blind && accepts(media) => Part::Media(media),
                Block::Media(media) => Part::Text(note(media).into()),
            };
            Some((part, kept))
        });
        parts.collect()
    }

    /// Whether the message may hold media at all: few APIs take any back from the model.
    pub(super) fn is_input(&self) -> bool {
        matches!(self.message.role(), Role::User | Role::Tool)
    }
}

/// The text parts, one to a line.
pub(super) fn text_of<'a>(parts: &'a [(Part<'_>, &KeptBlock)]) -> Cow<'a, str> {
    let texts = parts.iter().filter_map(|(part, _)| match part {
        Part::Text(text) => Some(&**text),
        _ => None,
    });
    match texts.collect::<Vec<_>>().as_slice() {
        [only] => Cow::Borrowed(*only),
        several => several.join("\n").into(),
    }
}

pub(super) fn media_of<'a>(parts: &'a [(Part<'_>, &KeptBlock)]) -> impl Iterator<Item = &'a Media> {
    parts.iter().filter_map(|(part, _)| match part {
        Part::Media(media) => Some(*media),
        _ => None,
    })
}

fn note(media: &Media) -> String {
    let name = media.name.as_deref().unwrap_or(&media.mime_type);
    format!("[{} left out, as this model cannot take it here: {name}]", media.kind().as_str())
}

/// One of the four formats that every API with vision takes.
pub(super) fn is_image(media: &Media) -> bool {
    matches!(media.mime_type.as_str(), "image/png" | "image/jpeg" | "image/gif" | "image/webp")
}

pub(super) fn is_pdf(media: &Media) -> bool {
    media.mime_type == "application/pdf"
}

pub(super) fn is_inline(media: &Media) -> bool {
    matches!(media.source, MediaSource::Bytes(_))
}

/// The content in base64, or the address if it is not inline.
pub(super) fn payload(media: &Media) -> String {
    match &media.source {
        MediaSource::Bytes(data) => STANDARD.encode(data),
        MediaSource::Url(url) => url.clone(),
    }
}

/// The address, or a `data:` URL with the content.
pub(super) fn url_of(media: &Media) -> String {
    match is_inline(media) {
        true => format!("data:{};base64,{}", media.mime_type, payload(media)),
        false => payload(media),
    }
}

pub(super) fn file_name(media: &Media) -> &str {
    media.name.as_deref().unwrap_or(if media.kind() == MediaKind::File {
        "document.pdf"
    } else {
        "media"
    })
}
