//! Editing a JSON document while reading only the levels that matter, and copying the rest as it is.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The text of one JSON value.
pub(crate) type Json<'a> = Cow<'a, str>;

/// Why a request body is refused.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadBody {
    #[error("the request body is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("the request body is not a JSON object in UTF-8")]
    NotAnObject,
    #[error("the request body has the field {0:?} twice")]
    Repeated(String),
    #[error("the request's field {0:?} has the wrong type")]
    WrongType(&'static str),
    #[error("{0}")]
    Unmetered(&'static str),
}

/// One level of an object, in its order.
///
/// Servers differ in which spellings they take for a field (`maxTokens`, `max_tokens`, `MAX_TOKENS`),
/// so here all of them are the same field, and one that is read may appear only once.
#[derive(Debug, Default)]
pub(crate) struct Object<'a> {
    fields: Vec<(Cow<'a, str>, Json<'a>)>,
    changed: bool,
}

impl<'a> Object<'a> {
    /// `None` if `json` is some other kind of value.
    pub(crate) fn parse(json: &'a str) -> Result<Option<Self>, BadBody> {
        if json.trim_start().starts_with('{') { Ok(serde_json::from_str(json)?) } else { Ok(None) }
    }

    fn position(&self, name: &str) -> Result<Option<usize>, BadBody> {
        let mut found = (0..self.fields.len()).filter(|&at| same_name(&self.fields[at].0, name));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(BadBody::Repeated(name.to_owned())),
            (first, None) => Ok(first),
        }
    }

    /// The field's text, unless it is absent or null.
    pub(crate) fn get(&self, name: &str) -> Result<Option<&str>, BadBody> {
        Ok(self.position(name)?.map(|at| &*self.fields[at].1).filter(|json| *json != "null"))
    }

    /// The field's value, which must be a `T` if it is there.
    pub(crate) fn typed<T>(&self, name: &'static str) -> Result<Option<T>, BadBody>
    where
        T: serde::de::DeserializeOwned,
    {
        let value = self.get(name)?.map(serde_json::from_str).transpose();
        value.map_err(|_| BadBody::WrongType(name))
    }

    /// The field's value if it is a string.
    pub(crate) fn text(&self, name: &str) -> Result<Option<Cow<'_, str>>, BadBody> {
        Ok(self.get(name)?.and_then(text))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| &**name)
    }

    pub(crate) fn set(&mut self, name: &'static str, json: String) -> Result<(), BadBody> {
        let field = (Cow::Borrowed(name), Cow::Owned(json));
        match self.position(name)? {
            Some(at) if self.fields[at] == field => return Ok(()),
            Some(at) => self.fields[at] = field,
            None => self.fields.push(field),
        }
        self.changed = true;
        Ok(())
    }

    pub(crate) fn remove(&mut self, name: &str) {
        let before = self.fields.len();
        self.fields.retain(|(field, _)| !same_name(field, name));
        self.changed |= self.fields.len() < before;
    }

    /// Runs `edit` on the object in the field `name`, which is made if `edit` puts something in it.
    pub(crate) fn within<T>(
        &mut self,
        name: &'static str,
        edit: impl FnOnce(&mut Object<'_>) -> Result<T, BadBody>,
    ) -> Result<T, BadBody> {
        let json = self.get(name)?.unwrap_or("{}");
        let mut inner = Object::parse(json)?.ok_or(BadBody::WrongType(name))?;
        let result = edit(&mut inner)?;
        if let Some(json) = inner.into_changed() {
            self.set(name, json)?;
        } else if let Some(at) = self.position(name)?.filter(|at| self.fields[*at].0 != name) {
            // A strict server would ignore that spelling, and with it what was just relied on.
            (self.fields[at].0, self.changed) = (name.into(), true);
        }
        Ok(result)
    }

    /// Runs `edit` on each object in the array `name`, and says how many items are left.
    /// A lone object counts as an array of one, as Google's servers take it.
    pub(crate) fn each(
        &mut self,
        name: &'static str,
        edit: impl FnMut(&mut Object<'_>) -> Result<Item, BadBody>,
    ) -> Result<usize, BadBody> {
        self.each_where(name, |_| true, edit)
    }

    /// Like [`Self::each`], but an item whose text fails `might_matter` is kept without being read.
    pub(crate) fn each_where(
        &mut self,
        name: &'static str,
        might_matter: impl Fn(&str) -> bool,
        mut edit: impl FnMut(&mut Object<'_>) -> Result<Item, BadBody>,
    ) -> Result<usize, BadBody> {
        let items = items(self.get(name)?.unwrap_or_default())?;
        let mut kept: Vec<Json<'_>> = Vec::with_capacity(items.len());
        for &item in &items {
            let object = if might_matter(item) { Object::parse(item)? } else { None };
            let Some(mut object) = object else {
                kept.push(item.into());
                continue;
            };
            if edit(&mut object)? == Item::Keep {
                kept.push(object.into_changed().map_or(item.into(), Cow::Owned));
            }
        }
        let left = kept.len();
        if left < items.len() || kept.iter().any(|item| matches!(item, Cow::Owned(_))) {
            self.set(name, format!("[{}]", kept.join(",")))?;
        }
        Ok(left)
    }

    /// The object's new text, if anything in it was changed.
    pub(crate) fn into_changed(self) -> Option<String> {
        if !self.changed {
            return None;
        }
        let size: usize = self.fields.iter().map(|(name, json)| name.len() + json.len() + 4).sum();
        let mut out = String::with_capacity(size + 2);
        out.push('{');
        for (name, json) in &self.fields {
            out.extend([if out.len() > 1 { "," } else { "" }, &quote(name), ":", json]);
        }
        out.push('}');
        Some(out)
    }
}

/// What becomes of an item of an array.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Item {
    Keep,
    Drop,
}

/// The items of an array, a lone object, or nothing.
pub(crate) fn items(json: &str) -> Result<Vec<&str>, BadBody> {
    Ok(match json.as_bytes().first() {
        Some(b'[') => {
            serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(RawValue::get).collect()
        }
        Some(b'{') => vec![json],
        _ => Vec::new(),
    })
}

/// The string that `json` spells, if it is one. Half a surrogate pair, which JavaScript leaves when
/// it cuts a string, becomes replacement characters.
pub(crate) fn text(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inside.contains('\\') {
        return Some(inside.into());
    }
    let bytes: bytes::Bytes = serde_json::from_str(json).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned().into())
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serialises")
}

/// Compares as the most lenient server does: Go's folds `ſ` to `s` and the kelvin sign to `k`.
pub(crate) fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|letter| *letter != '_').map(|letter| match letter {
            '\u{17f}' => 's',
            '\u{212a}' => 'k',
            _ => letter.to_ascii_lowercase(),
        })
    }
    letters(one).eq(letters(other))
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Fields;

        impl<'de> Visitor<'de> for Fields {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut object = Object::default();
                while let Some((Name(name), json)) = map.next_entry::<_, &RawValue>()? {
                    object.fields.push((name, json.get().into()));
                }
                Ok(object)
            }
        }

        deserializer.deserialize_map(Fields)
    }
}
