//! History as requests carry it: compacted, and with large results cut.

use agentcore_model::{Block, MediaSource, Message, SharedMessage, WireApi};

use crate::history::shared_prefix;
use crate::{Compaction, ContextPolicy, State, shorten};

/// Kept from turn to turn, so that each message is cut once and keeps its cached wire encoding.
#[derive(Default)]
pub(crate) struct View {
    sources: Vec<SharedMessage>,
    messages: Vec<SharedMessage>,
    /// How many of `messages`, at the end, are history's own.
    from_history: usize,
    /// How many of `messages`, at the start, were written before the last compaction.
    older: usize,
}

impl View {
    pub(crate) fn messages(&self) -> &[SharedMessage] {
        &self.messages
    }

    /// Catches up with `state`, and returns about how many tokens were cut from new results.
    pub(crate) fn refresh(&mut self, state: &State, policy: &ContextPolicy) -> u64 {
        let (replacement, history, older) = match &state.compaction {
            Some(made) if made.applies_to(&state.messages) => (
                made.replacement.as_slice(),
                &state.messages[made.replaced..],
                made.replacement.len() + made.made_at.saturating_sub(made.replaced),
            ),
            _ => (&[][..], state.messages.as_slice(), 0),
        };
        let mut kept =
            if older == self.older { shared_prefix(&self.sources, replacement) } else { 0 };
        if kept == replacement.len() && older == self.older {
            kept += shared_prefix(&self.sources[kept..], history);
        }
        self.sources.truncate(kept);
        self.messages.truncate(kept);
        (self.from_history, self.older) = (history.len(), older);

        let mut tokens_cut = 0;
        for (index, source) in replacement.iter().chain(history).enumerate().skip(kept) {
            let mut message = source.clone();
            if let Some(max_bytes) = policy.max_result_bytes
                && cap_result(&mut message, max_bytes)
            {
                let saved = (policy.estimator)(source).saturating_sub((policy.estimator)(&message));
                tokens_cut += saved.max(1);
            }
            if index < older {
                drop_bound_signatures(&mut message);
            }
            self.sources.push(source.clone());
            self.messages.push(message);
        }
        tokens_cut
    }

    /// The provider's count for the last reply since compaction, plus an estimate of what followed.
    pub(crate) fn anchored_tokens(&self, policy: &ContextPolicy) -> u64 {
        let newer = self.messages.get(self.older..).unwrap_or_default();
        let anchor = newer.iter().enumerate().rev().find_map(|(index, message)| {
            let counted = message.as_assistant()?.usage.total();
            (counted > 0).then_some((index, counted))
        });
        anchor.map_or(0, |(index, counted)| {
            counted.saturating_add(policy.tokens(&newer[index + 1..]))
        })
    }

    /// The record of `compacted`, which holds only what is not still the end of `history`.
    pub(crate) fn record(
        &self,
        history: &[SharedMessage],
        mut compacted: Vec<SharedMessage>,
    ) -> Compaction {
        let pairs = self.messages.iter().rev().zip(compacted.iter().rev());
        let kept = pairs.take(self.from_history).take_while(|(a, b)| a.ptr_eq(b)).count();
        compacted.truncate(compacted.len() - kept);
        let replaced = history.len() - kept;
        let last_replaced_id = history[..replaced].last().map_or("", |last| last.id()).to_owned();
        Compaction { replaced, replacement: compacted, made_at: history.len(), last_replaced_id }
    }
}

/// Cuts each block of a tool result to `max_bytes`. Returns whether anything was cut.
pub(super) fn cap_result(message: &mut SharedMessage, max_bytes: usize) -> bool {
    let size = |block: &Block| match block {
        Block::Text(text) => text.len(),
        Block::Media(media) => match &media.source {
            MediaSource::Url(url) => url.len(),
            MediaSource::Bytes(data) => data.len(),
        },
        Block::Thinking(_) | Block::ToolCall(_) => 0,
    };
    if !message.as_tool_result().is_some_and(|r| r.content.iter().any(|b| size(b) > max_bytes)) {
        return false;
    }
    for block in message.make_mut().content_mut().iter_mut().filter(|b| size(b) > max_bytes) {
        let text = match &*block {
            Block::Media(media) => {
                &format!("[{} of {} bytes omitted]", media.kind().as_str(), size(block))
            }
            other => other.as_text().unwrap_or_default(),
        };
        *block = Block::text(shorten(text, max_bytes));
    }
    true
}

/// Claude signs its reasoning together with the prompt before it, which compaction has changed.
fn drop_bound_signatures(message: &mut SharedMessage) {
    let is_bound = message.as_assistant().is_some_and(|reply| {
        let api = reply.origin.as_ref().and_then(|origin| origin.api);
        reply.replay.is_some() && matches!(api, Some(WireApi::Anthropic | WireApi::Bedrock))
    });
    if is_bound && let Message::Assistant(reply) = message.make_mut() {
        reply.replay = None;
    }
}
