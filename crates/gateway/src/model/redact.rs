//! Keeping the real credential out of what the session reads.

use std::mem;

use bytes::Bytes;
use http::HeaderMap;
use memchr::memmem;

/// In an error, this much of a secret in a row is hidden, since providers quote keys in part.
const PIECE: usize = 12;
/// Anything shorter is a placeholder, and hiding it would only garble the message.
const SHORTEST: usize = 6;
const MASK: u8 = b'*';

/// The secrets that went out with one request. Masking keeps every length as it was.
#[derive(Default, Clone)]
pub(crate) struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    /// The secret parts of the sensitive headers.
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let mut secrets = Self::default();
        for (name, value) in headers {
            if !value.is_sensitive() || name == "x-amz-date" {
                continue;
            }
            let value = String::from_utf8_lossy(value.as_bytes());
            // An AWS signature names the key's id, and much that is no secret.
            let key_id = value.split_once(" Credential=").and_then(|(_, it)| it.split('/').next());
            let last_word = value.rsplit(' ').next().map(|it| it.trim_start_matches("Signature="));
            key_id.into_iter().chain(last_word).for_each(|secret| secrets.add(secret.as_bytes()));
        }
        secrets
    }

    pub(crate) fn add(&mut self, secret: &[u8]) {
        if secret.len() >= SHORTEST {
            self.0.push(secret.to_vec());
        }
    }

    /// Hides the secrets and any long piece of one.
    pub(crate) fn mask_error(&self, text: &[u8]) -> Vec<u8> {
        let mut masked = text.to_vec();
        for piece in self.0.iter().flat_map(|secret| secret.windows(PIECE.min(secret.len()))) {
            for at in memmem::find_iter(text, piece) {
                masked[at..at + piece.len()].fill(MASK);
            }
        }
        masked
    }

    pub(crate) fn mask_message(&self, message: &str) -> String {
        String::from_utf8_lossy(&self.mask_error(message.as_bytes())).into_owned()
    }

    /// Whether `text` holds a whole secret.
    pub(crate) fn found_in(&self, text: &[u8]) -> bool {
        self.0.iter().any(|secret| memmem::find(text, secret).is_some())
    }

    /// The secrets to hide in a conversation. There a key such as `ollama` or `sk-no-key-required` may be
    /// meant as text, and masking it would damage the agent's edits, so only what looks random counts.
    pub(crate) fn random_ones(&self) -> Self {
        let is_random = |secret: &&Vec<u8>| {
            secret.len() >= 2 * PIECE
                || (secret.len() >= PIECE && secret.iter().any(u8::is_ascii_digit))
        };
        Self(self.0.iter().filter(is_random).cloned().collect())
    }

    pub(crate) fn for_reply(&self) -> ReplyMask {
        ReplyMask { secrets: self.random_ones(), held: Vec::new() }
    }
}

/// Hides whole secrets in a stream, wherever it is split.
pub(crate) struct ReplyMask {
    secrets: Secrets,
    /// The end of the last chunk, if a secret begins that way. An event ends in a newline, so none is delayed.
    held: Vec<u8>,
}

impl ReplyMask {
    pub(crate) fn pass(&mut self, mut chunk: Bytes) -> Bytes {
        if !self.held.is_empty() {
            self.held.extend_from_slice(&chunk);
            chunk = mem::take(&mut self.held).into();
        }
        if self.secrets.found_in(&chunk) {
            let mut masked = chunk.to_vec();
            for secret in &self.secrets.0 {
                for at in memmem::find_iter(&chunk, secret) {
                    masked[at..at + secret.len()].fill(MASK);
                }
            }
            chunk = masked.into();
        }
        let begun = |secret: &Vec<u8>| {
            let end = &chunk[chunk.len().saturating_sub(secret.len() - 1)..];
            let starts = memchr::memchr_iter(secret[0], end);
            starts.map(|at| &end[at..]).find(|rest| secret.starts_with(rest)).map(<[u8]>::len)
        };
        if let Some(length) = self.secrets.0.iter().filter_map(begun).max() {
            self.held = chunk.split_off(chunk.len() - length).to_vec();
        }
        chunk
    }

    /// What was still held when the stream ended.
    pub(crate) fn rest(&mut self) -> Bytes {
        mem::take(&mut self.held).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(secret: &str) -> Secrets {
        Secrets(vec![secret.into()])
    }

    #[test]
    fn a_key_is_hidden_wherever_the_stream_is_split() {
        let text = Bytes::from("s sk-sk-sk-0123456789 sk-sk-01");
        for size in 1..text.len() {
            let mut mask = secrets("sk-sk-0123456789").for_reply();
            let mut out: Vec<u8> =
                text.chunks(size).flat_map(|chunk| mask.pass(text.slice_ref(chunk))).collect();
            out.extend(mask.rest());
            assert_eq!(out, b"s sk-**************** sk-sk-01", "in chunks of {size}");
        }
    }

    #[test]
    fn an_error_loses_pieces_of_the_key_but_a_reply_keeps_a_word_used_as_one() {
        let message = secrets("sk-proj-abcdefghijklmnop").mask_message("bad key sk-proj-abcdef…");
        assert_eq!(message, "bad key **************…");
        assert_eq!(
            secrets("ollama").for_reply().pass("pip install ollama".into()),
            "pip install ollama"
        );
    }
}
