//! Keeps credentials out of an archive: login files by their names, and known values wherever they stand.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem::Finder;

/// Where agents and common tools keep a login, below any home.
const LOGIN_FILES: [&str; 16] = [
    ".aws/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".docker/config.json",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".local/share/opencode/auth.json",
    ".netrc",
    ".npmrc",
    ".pi/agent/auth.json",
    ".pypirc",
    ".ssh",
];

/// A shorter value is a placeholder, and would be found in files that have nothing to do with it.
const SHORTEST_SECRET: usize = 12;
const MASK: u8 = b'*';
const BLOCK_BYTES: usize = 256 * 1024;

pub(super) fn is_login(in_home: &Path) -> bool {
    LOGIN_FILES.iter().any(|login| in_home.ends_with(login))
}

/// Overwrites known values with as many asterisks, so that sizes and offsets stay.
pub(super) struct Masker {
    secrets: Vec<Finder<'static>>,
    /// The most bytes at the end of a block that could begin a secret.
    overlap: usize,
}

impl fmt::Debug for Masker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Masker").finish_non_exhaustive()
    }
}

impl Masker {
    pub(super) fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut values: Vec<_> =
            values.into_iter().filter(|value| value.len() >= SHORTEST_SECRET).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let overlap = values.first().map_or(0, |longest| longest.len() - 1);
        Self {
            secrets: values.iter().map(|value| Finder::new(value).into_owned()).collect(),
            overlap,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// Room for [`Self::copy`] to work in.
    pub(super) fn buffer(&self) -> Vec<u8> {
        vec![0; BLOCK_BYTES + self.overlap]
    }

    /// Copies exactly `length` bytes, and says whether any was masked.
    pub(super) fn copy(
        &self,
        mut from: impl Read,
        mut length: u64,
        mut to: impl io::Write,
        buffer: &mut [u8],
    ) -> io::Result<bool> {
        let (mut held, mut masked) = (0, false);
        while length > 0 {
            let wanted = usize::try_from(length).unwrap_or(usize::MAX).min(buffer.len() - held);
            let filled = held + wanted;
            from.read_exact(&mut buffer[held..filled])?;
            length -= wanted as u64;
            masked |= self.mask(&mut buffer[..filled]);
            held = if length > 0 { self.overlap } else { 0 };
            to.write_all(&buffer[..filled - held])?;
            buffer.copy_within(filled - held..filled, 0);
        }
        Ok(masked)
    }

    /// Says whether anything was masked.
    pub(super) fn mask(&self, bytes: &mut [u8]) -> bool {
        let mut masked = false;
        for secret in &self.secrets {
            let mut at = 0;
            while let Some(offset) = secret.find(&bytes[at..]) {
                let start = at + offset;
                at = start + secret.needle().len();
                bytes[start..at].fill(MASK);
                masked = true;
            }
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SECRET: &str = "sk-0123456789abcdef";

    proptest! {
        #[test]
        fn a_secret_is_masked_wherever_a_block_ends(parts in prop::collection::vec("[a-z-]{0,40}", 1..6), room in 1..50usize) {
            let (masker, text, mut copy) = (Masker::new([SECRET.to_owned()]), parts.join(SECRET), Vec::new());
            let mut buffer = vec![0; masker.overlap + room];
            let masked = masker.copy(text.as_bytes(), text.len() as u64, &mut copy, &mut buffer).unwrap();
            prop_assert_eq!(String::from_utf8(copy).unwrap(), parts.join(&"*".repeat(SECRET.len())));
            prop_assert_eq!(masked, parts.len() > 1);
        }
    }
}
