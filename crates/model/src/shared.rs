//! A message that is cheap to clone.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Message;
use crate::wire::Fragment;

/// A [`Message`] behind a reference count, which is what histories hold.
///
/// It remembers its last wire encoding, so a history that is sent again on every turn is encoded
/// once. Keep the same values from turn to turn to get that.
#[derive(Clone)]
pub struct SharedMessage(Arc<Inner>);

struct Inner {
    message: Message,
    encoded: Mutex<Option<(u64, Arc<Fragment>)>>,
}

impl Inner {
    fn new(message: Message) -> Self {
        Self { message, encoded: Mutex::new(None) }
    }
}

impl Clone for Inner {
    fn clone(&self) -> Self {
        Self::new(self.message.clone())
    }
}

impl SharedMessage {
    /// Shares `message`.
    pub fn new(message: Message) -> Self {
        Self(Arc::new(Inner::new(message)))
    }

    /// The message for editing, copied first if it has other owners.
    pub fn make_mut(&mut self) -> &mut Message {
        let inner = Arc::make_mut(&mut self.0);
        inner.encoded = Mutex::new(None);
        &mut inner.message
    }

    /// The message itself, copied if it has other owners.
    pub fn into_message(self) -> Message {
        Arc::unwrap_or_clone(self.0).message
    }

    /// Whether both are the same allocation, and so unchanged since one was cloned from the other.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The encoding for the target that `key` stands for, made by `encode` unless it is remembered.
    pub(crate) fn encoded(&self, key: u64, encode: impl FnOnce() -> Fragment) -> Arc<Fragment> {
        let mut slot = self.0.encoded.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some((remembered, fragment)) if *remembered == key => Arc::clone(fragment),
            _ => Arc::clone(&slot.insert((key, Arc::new(encode()))).1),
        }
    }
}

impl Deref for SharedMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.0.message
    }
}

impl<T: Into<Message>> From<T> for SharedMessage {
    fn from(message: T) -> Self {
        Self::new(message.into())
    }
}

impl PartialEq for SharedMessage {
    fn eq(&self, other: &Self) -> bool {
        self.ptr_eq(other) || **self == **other
    }
}

impl Eq for SharedMessage {}

impl fmt::Debug for SharedMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.message.fmt(f)
    }
}

impl Serialize for SharedMessage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.message.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SharedMessage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Message::deserialize(deserializer).map(Self::new)
    }
}
