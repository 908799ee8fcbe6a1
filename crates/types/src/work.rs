//! The caller's name for a piece of work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// An opaque key with tags. It is stored and matched, never interpreted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WorkRef {
    /// The identity of the work. Empty means that there is none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// Anything else that the caller wants to find it by.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
}

impl WorkRef {
    /// Work with this key and no tags.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), tags: BTreeMap::new() }
    }

    /// Adds a tag.
    pub fn tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.insert(name.into(), value.into());
        self
    }

    /// Whether it has neither a key nor a tag.
    pub fn is_empty(&self) -> bool {
        self.key.is_empty() && self.tags.is_empty()
    }

    /// Whether it has every pair of `filter`.
    pub fn matches(&self, filter: &BTreeMap<String, String>) -> bool {
        filter.iter().all(|(name, value)| self.tags.get(name) == Some(value))
    }

    /// A file name for the key, of fixed length and safe where letter case is ignored.
    ///
    /// A store that uses it keeps the key inside the file too, and compares that.
    pub fn file_name(&self) -> String {
        format!("work-{}.json", hex::encode(Sha256::digest(&self.key)))
    }
}
