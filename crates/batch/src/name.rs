//! The ids of runs and tasks.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Problem;

const MAX_CHARS: usize = 100;
const STEM_CHARS: usize = 40;

/// The id of a run or a task. It is safe as a file's name and as part of a branch's.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Name(String);

impl Name {
    /// The run that the same task file always makes in the same directory. Give both as real paths.
    pub fn for_run(file: &Path, dir: &Path) -> Self {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let words =
            stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name: String =
            words.flat_map(|word| word.chars().chain(['-'])).take(STEM_CHARS).collect();
        name += &digest([file, dir].map(|path| path.as_os_str().as_encoded_bytes()))[..8];
        Self(name)
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let is_word = |word: &str| {
            !word.is_empty()
                && word.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        };
        let is_valid = text.len() <= MAX_CHARS
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.split('.').all(is_word)
            && !text.ends_with(".lock");
        let cause = || {
            format!(
                "the id {text:.MAX_CHARS$?} cannot name a branch: use up to {MAX_CHARS} ASCII letters, digits, \
                 `-`, `_` and inner dots, beginning with a letter or digit"
            )
        };
        is_valid.then(|| Self(text.to_owned())).ok_or_else(|| Problem::new(cause(), None))
    }
}

impl TryFrom<serde_json::Value> for Name {
    type Error = Problem;

    fn try_from(value: serde_json::Value) -> Result<Self, Problem> {
        match value {
            serde_json::Value::String(text) => text.parse(),
            serde_json::Value::Number(number) if number.is_u64() => number.to_string().parse(),
            _ => Err(Problem::new("an id is a string or a whole number", None)),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Sixteen hex digits that stand for these parts.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let hash =
        parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part)));
    hex::encode(&hash.finalize()[..8])
}
