//! A message that is cheap to clone.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Message;

/// A [`Message`] behind a reference count, which is what histories hold.
///
/// It remembers its last wire encoding, so a history that is sent again on every turn is encoded
/// once. Keep the same values from turn to turn to get that.
#[derive(Clone)]
pub struct SharedMessage(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    message: Message,
}

impl SharedMessage {
    /// Shares `message`.
    pub fn new(message: Message) -> Self {
        Self(Arc::new(Inner { message }))
    }

    /// The message for editing, copied first if it has other owners.
    pub fn make_mut(&mut self) -> &mut Message {
        &mut Arc::make_mut(&mut self.0).message
    }

    /// The message itself, copied if it has other owners.
    pub fn into_message(self) -> Message {
        Arc::unwrap_or_clone(self.0).message
    }

    /// Whether both are the same allocation, and so unchanged since one was cloned from the other.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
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
