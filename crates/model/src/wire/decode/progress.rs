//! The state of a reply that every dialect shares.

use std::collections::HashMap;

use agentcore_types::Usage;

use crate::wire::Observation;
use crate::wire::replay::{Kept, KeptBlock, Kind};
use crate::{Delta, Media, Pricing, StopReason};

/// Collects what a dialect's reader finds. A block is named by its kind and a key of the reader's
/// choice, and gets its position when it is first mentioned.
#[derive(Debug, Default)]
pub(in crate::wire) struct Progress {
    pub seen: Observation,
    pub deltas: Vec<Delta>,
    pub(super) kept: Kept,
    /// An observer only counts.
    builds: bool,
    positions: HashMap<(Kind, u64), usize>,
    latest: Option<((Kind, u64), usize)>,
    /// The bytes that each block has had.
    lengths: Vec<usize>,
    stop: Option<(StopReason, Option<String>)>,
    /// From wire names to the tools' own, where they differ.
    tool_names: HashMap<String, String>,
    pricing: Option<Pricing>,
}

impl Progress {
    pub(in crate::wire) fn counting() -> Self {
        Self::default()
    }

    pub(super) fn building(tool_names: HashMap<String, String>, pricing: Option<Pricing>) -> Self {
        Self { builds: true, tool_names, pricing, ..Self::default() }
    }

    pub(super) fn find(&self, kind: Kind, key: u64) -> Option<usize> {
        match self.latest {
            Some((latest, position)) if latest == (kind, key) => Some(position),
            _ => self.positions.get(&(kind, key)).copied(),
        }
    }

    fn position(&mut self, kind: Kind, key: u64) -> usize {
        let position = self.find(kind, key).unwrap_or_else(|| {
            self.positions.insert((kind, key), self.lengths.len());
            self.kept.blocks.push(KeptBlock::new(kind));
            self.lengths.push(0);
            self.lengths.len() - 1
        });
        self.latest = Some(((kind, key), position));
        position
    }

    /// Adds text, reasoning or argument text to a block. Nothing is opened for an empty addition.
    pub(super) fn append(&mut self, kind: Kind, key: u64, addition: &str) {
        if !addition.is_empty() {
            self.emit(kind, key, addition);
        }
    }

    fn emit(&mut self, kind: Kind, key: u64, addition: &str) {
        let index = self.position(kind, key);
        self.lengths[index] += addition.len();
        self.seen.output_bytes += addition.len() as u64;
        if self.builds {
            let text = addition.to_owned();
            self.deltas.push(match kind {
                Kind::Thinking => Delta::Thinking { index, text },
                Kind::Call => Delta::ToolArguments { index, json: text },
                Kind::Text | Kind::Media => Delta::Text { index, text },
            });
        }
    }

    pub(super) fn length(&self, kind: Kind, key: u64) -> usize {
        self.find(kind, key).map_or(0, |position| self.lengths[position])
    }

    /// Given a block's final text, adds the end of it that no delta brought.
    pub(super) fn append_rest(&mut self, kind: Kind, key: u64, whole: &str) {
        self.append(kind, key, whole.get(self.length(kind, key)..).unwrap_or_default());
    }

    /// A block's replay data. This opens the block, even if it stays empty.
    pub(super) fn keep(&mut self, kind: Kind, key: u64) -> &mut KeptBlock {
        if self.find(kind, key).is_none() {
            self.emit(kind, key, "");
        }
        let position = self.position(kind, key);
        &mut self.kept.blocks[position]
    }

    pub(super) fn append_signature(&mut self, kind: Kind, key: u64, part: &str) {
        if !part.is_empty() {
            self.keep(kind, key).signature.get_or_insert_default().push_str(part);
        }
    }

    pub(super) fn call(&mut self, key: u64, id: &str, wire_name: &str) {
        let index = self.position(Kind::Call, key);
        if self.builds {
            let name = self.tool_names.get(wire_name).map_or(wire_name, String::as_str).to_owned();
            self.deltas.push(Delta::ToolCall { index, id: id.to_owned(), name });
        }
    }

    pub(super) fn media(&mut self, key: u64, media: Media) {
        self.position(Kind::Media, key);
        if self.builds {
            self.deltas.push(Delta::Media(Box::new(media)));
        }
    }

    pub(super) fn model(&mut self, name: &str) {
        if !name.is_empty() && self.seen.model.as_deref() != Some(name) {
            self.seen.model = Some(name.to_owned());
        }
    }

    pub(super) fn usage(&mut self, usage: Usage) {
        if self.seen.usage.replace(usage) == Some(usage) || !self.builds {
            return;
        }
        self.deltas.push(Delta::Usage(usage));
        if let (Some(pricing), long @ 1..) = (&self.pricing, self.seen.long_cache_writes) {
            self.deltas.push(Delta::Cost(pricing.cost_with_long_cache(&usage, long)));
        }
    }

    /// Usage from an API whose input count includes the cached tokens.
    pub(super) fn gross_usage(&mut self, gross: Usage) {
        let input = gross.input.saturating_sub(gross.cache_read).saturating_sub(gross.cache_write);
        self.usage(Usage { input, ..gross });
    }

    pub(super) fn stop(&mut self, reason: StopReason) {
        self.stop = Some((reason, None));
    }

    /// Stops for a reason that is neither an answer nor worth another attempt.
    pub(super) fn refuse(&mut self, reason: &str) {
        self.stop =
            Some((StopReason::Error, Some(format!("the provider stopped the reply: {reason}"))));
    }

    pub(super) fn stop_reason(&self) -> Option<StopReason> {
        self.stop.as_ref().map(|(reason, _)| *reason)
    }

    pub(super) fn complete(&mut self) {
        self.seen.complete = true;
        self.seen.usage_is_final = self.seen.usage.is_some();
    }

    pub(super) fn closing_deltas(self) -> impl Iterator<Item = Delta> {
        let has_calls = self.kept.blocks.iter().any(|block| block.kind == Kind::Call);
        let (reason, error) = match self.stop.unwrap_or_default() {
            (StopReason::Stop, _) if has_calls => (StopReason::ToolUse, None),
            stop => stop,
        };
        self.kept.store().map(Delta::Replay).into_iter().chain([Delta::Stop { reason, error }])
    }
}
