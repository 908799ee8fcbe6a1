//! Judging the contents of a login file.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::backend::Login;

const MAX_TOKEN_BYTES: usize = 16 * 1024;
/// Agents refresh a token this long before it expires.
pub(super) const AGENTS_LEAD: Duration = Duration::from_secs(5 * 60);

pub(super) fn is_login(format: &Login, document: &Value) -> bool {
    format.tokens.iter().all(|token| document.pointer(token).is_some_and(is_token))
}

pub(super) fn is_token(value: &Value) -> bool {
    value.as_str().is_some_and(|text| {
        (1..=MAX_TOKEN_BYTES).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_graphic())
    })
}

/// What a session gets of the user's file.
pub(super) fn excerpt(format: &Login, own: &Value) -> Value {
    format.members.iter().filter_map(|name| Some((*name, own.get(name)?.clone()))).collect()
}

/// The user's file with the tokens of `copy`, and nothing else of it. `None` if that is not a login to the same account.
pub(super) fn renewed(format: &Login, own: &Value, copy: &Value) -> Option<Value> {
    let is_same_account = format.identity.is_none_or(|id| own.pointer(id) == copy.pointer(id));
    let mut renewed = (is_same_account && is_login(format, copy)).then(|| own.clone())?;
    for pointer in format.tokens.iter().chain(format.renewed) {
        if let (Some(old), Some(new)) = (renewed.pointer_mut(pointer), copy.pointer(pointer))
            && (if old.is_number() { new.is_u64() } else { is_token(new) })
        {
            old.clone_from(new);
        }
    }
    Some(renewed)
}

/// Tells one set of tokens from another without holding them.
pub(super) fn mark(format: &Login, login: &Value) -> Value {
    let tokens: Value = format.tokens.iter().map(|token| login.pointer(token).cloned()).collect();
    json!({"version": 1, "sha256": digest(tokens.to_string().as_bytes())})
}

pub(super) fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Whether a token says that it expires within `time`, as a JSON web token can.
pub(super) fn expires_within(format: &Login, login: &Value, time: Duration) -> bool {
    let expiry = |pointer: &&str| {
        let claims = login.pointer(pointer)?.as_str()?.split('.').nth(1)?;
        serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?["exp"].as_i64()
    };
    let soon = (jiff::Timestamp::now() + time).as_second();
    format.tokens.iter().filter_map(expiry).any(|expiry| expiry < soon)
}
