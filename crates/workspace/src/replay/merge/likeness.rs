//! How much of one file another has, by git's measure.

use std::collections::BTreeMap;

use crate::diff::is_binary;

/// The score of equal files.
pub(super) const FULL: u64 = 60_000;
const LONGEST_PIECE: u64 = 64;
/// Pieces are told apart by a hash below this, and a collision counts as a match.
const HASHES: u32 = 107_927;

/// A file as a bag of pieces: lines, or parts of long ones.
pub(super) struct Fingerprint {
    size: u64,
    /// The bytes in the pieces of each hash, sorted by hash.
    pieces: Vec<(u32, u64)>,
}

impl Fingerprint {
    pub(super) fn of(content: &[u8]) -> Self {
        let is_text = !is_binary(content);
        let mut pieces = BTreeMap::new();
        let (mut state, mut length) = (0_u64, 0);
        for (at, byte) in content.iter().enumerate() {
            if is_text && content[at..].starts_with(b"\r\n") {
                continue;
            }
            state = state.rotate_left(7);
            let (high, low) = ((state >> 32) as u32, (state as u32).wrapping_add(u32::from(*byte)));
            (state, length) = (u64::from(high) << 32 | u64::from(low), length + 1);
            if *byte == b'\n' || length == LONGEST_PIECE || at + 1 == content.len() {
                *pieces.entry(low.wrapping_add(high.wrapping_mul(0x61)) % HASHES).or_default() +=
                    length;
                (state, length) = (0, 0);
            }
        }
        Self { size: content.len() as u64, pieces: pieces.into_iter().collect() }
    }

    /// The share of the larger file that both have, out of [`FULL`].
    pub(super) fn score(&self, other: &Self) -> u64 {
        let (mut others, mut shared) = (other.pieces.iter().peekable(), 0);
        for (hash, bytes) in &self.pieces {
            while others.next_if(|piece| piece.0 < *hash).is_some() {}
            shared +=
                others.next_if(|piece| piece.0 == *hash).map_or(0, |piece| piece.1.min(*bytes));
        }
        shared * FULL / self.size.max(other.size).max(1)
    }
}
