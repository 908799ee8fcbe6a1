//! JSON-RPC framing. Bodies stay unparsed until their method is known.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::RpcError;

pub(crate) const STEER: &str = "_session/steering";

/// Each side numbers its own requests, so `method` decides what a message is, never `id`.
pub(crate) enum Message<'a> {
    Request { id: Value, method: Cow<'a, str>, params: &'a str },
    Notification { method: Cow<'a, str>, params: &'a str },
    Response { id: Value, result: Result<&'a str, RpcError> },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<Value>,
    #[serde(borrow)]
    method: Option<Text<'a>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    error: Option<Value>,
}

/// A string that is borrowed where it has no escapes, also inside an `Option`.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

/// Tells `null` from a missing field.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<&'de RawValue>, D::Error> {
    <&RawValue>::deserialize(field).map(Some)
}

pub(crate) fn parse(line: &str) -> Result<Message<'_>, RpcError> {
    let not_a_message = |cause: &dyn fmt::Display| match serde_json::from_str::<IgnoredAny>(line) {
        Ok(_) => RpcError::invalid_request(format!("not a JSON-RPC message: {cause}")),
        Err(error) => RpcError::new(RpcError::PARSE, format!("not JSON: {error}")),
    };
    if !line.trim_start().starts_with('{') {
        return Err(not_a_message(&"expected one object"));
    }
    let envelope: Envelope = serde_json::from_str(line).map_err(|error| not_a_message(&error))?;
    let params = envelope.params.map_or("{}", RawValue::get);
    let Envelope { id, method, result, error, .. } = envelope;
    match (id, method, result, error) {
        (Some(id @ (Value::Number(_) | Value::String(_))), Some(Text(method)), ..) => {
            Ok(Message::Request { id, method, params })
        }
        (None, Some(Text(method)), ..) => Ok(Message::Notification { method, params }),
        (id, None, _, Some(error)) => {
            let error = RpcError::deserialize(&error).unwrap_or_else(|_| RpcError::internal(error));
            Ok(Message::Response { id: id.unwrap_or_default(), result: Err(error) })
        }
        (Some(id), None, Some(result), None) => {
            Ok(Message::Response { id, result: Ok(result.get()) })
        }
        _ => Err(not_a_message(&"it needs a method, a result or an error, and a plain id")),
    }
}

/// What the start of a cut or broken message gives away, so that nobody waits on it for ever.
#[derive(Default)]
pub(crate) struct Salvage {
    pub(crate) id: Value,
    pub(crate) is_response: bool,
}

impl Salvage {
    pub(crate) fn from(head: &str) -> Self {
        let mut salvage = Self::default();
        // The parse is expected to fail; the fields before the failure are what is wanted.
        let _ = serde_json::Deserializer::from_str(head).deserialize_map(&mut salvage);
        salvage
    }
}

impl<'de> Visitor<'de> for &mut Salvage {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            self.is_response |= matches!(&*key, "result" | "error");
            if key != "id" {
                map.next_value::<IgnoredAny>()?;
            } else if let id @ (Value::Number(_) | Value::String(_)) = map.next_value()? {
                self.id = id;
            }
        }
        Ok(())
    }
}

pub(crate) fn request(id: u64, method: &str, params: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}

pub(crate) fn notification(method: &str, params: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

pub(crate) fn response(id: &Value, result: Result<Value, RpcError>) -> String {
    match result {
        Ok(result) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
        Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string(),
    }
}

/// No code of the caller's runs under our locks, so a poisoned one still holds good state.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
