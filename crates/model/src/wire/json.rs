//! Writing JSON straight into a buffer, and reading it with few copies.

use std::borrow::Cow;
use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Writes JSON text, and places the commas itself. Values written at the top form a bare list.
#[derive(Debug, Default)]
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub(crate) fn value(&mut self, value: impl Serialize) -> &mut Self {
        self.separate();
        serde_json::to_writer(&mut self.0, &value).expect("our values have string keys");
        self
    }

    /// Adds text that is already one or more JSON values.
    pub(crate) fn raw(&mut self, json: impl AsRef<[u8]>) -> &mut Self {
        if !json.as_ref().is_empty() {
            self.separate();
            self.0.extend_from_slice(json.as_ref());
        }
        self
    }

    pub(crate) fn key(&mut self, key: &str) -> &mut Self {
        self.value(key).0.push(b':');
        self
    }

    pub(crate) fn field(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.key(key).value(value)
    }

    pub(crate) fn optional(&mut self, key: &str, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.field(key, value),
            None => self,
        }
    }

    pub(crate) fn object(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.raw("{");
        fill(self);
        self.0.push(b'}');
        self
    }

    pub(crate) fn array(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.raw("[");
        fill(self);
        self.0.push(b']');
        self
    }

    pub(crate) fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for item in items {
            write(self, item);
        }
        self
    }

    /// Goes back inside what was written last, if that ends with `closers`.
    pub(crate) fn reopen(
        &mut self,
        closers: &str,
        fill: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        if self.0.ends_with(closers.as_bytes()) {
            self.0.truncate(self.0.len() - closers.len());
            fill(self).0.extend_from_slice(closers.as_bytes());
        }
        self
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
    }
}

/// A JSON string that is borrowed unless it has escapes, even inside an `Option`.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The string, where absent and null count as empty.
pub(crate) fn or_empty<'a>(text: &'a Option<Text<'_>>) -> &'a str {
    text.as_deref().unwrap_or_default()
}

/// Lenient reading of the rare events that are parsed into a [`Value`].
pub(crate) trait Lenient {
    /// The string, or an empty one.
    fn text(&self) -> &str;
    /// The string, unless it is empty.
    fn nonempty(&self) -> Option<&str>;
    /// The number, or zero.
    fn count(&self) -> u64;
    /// The elements, or none.
    fn items(&self) -> &[Value];
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn nonempty(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

/// Usage as Pi Messages writes it. The receiver works out the cost itself.
pub(crate) fn pi_usage(usage: agentcore_types::Usage) -> Value {
    serde_json::json!({
        "input": usage.input,
        "output": usage.output,
        "cacheRead": usage.cache_read,
        "cacheWrite": usage.cache_write,
        "totalTokens": usage.total(),
        "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0},
    })
}
