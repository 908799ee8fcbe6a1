//! Tool names and call identifiers that every API accepts.
//!
//! Each mapping depends only on its input, so a name stays the same when other tools come and go.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::api::Dialect;

const MAX_NAME: usize = 64;
const HASH_LENGTH: usize = 9;

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

pub(super) fn tool_name(name: &str) -> Cow<'_, str> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_NAME && name.chars().all(is_plain) {
        return name.into();
    }
    let lead = if starts_well { "" } else { "_" };
    format!("{lead}{}_{}", stem(name, MAX_NAME - HASH_LENGTH - 2), hash(name, 0)).into()
}

/// The wire form of a call's identifier. A `salt` above zero tells apart calls that share one.
/// An identifier that the target itself issued is `native`, and goes back as it came.
pub(super) fn call_id(dialect: Dialect, id: &str, salt: u32, native: bool) -> Cow<'_, str> {
    let limit = if dialect == Dialect::Chat { 40 } else { 64 };
    let fits = match dialect {
        Dialect::Mistral => {
            id.len() == HASH_LENGTH && id.chars().all(|c| c.is_ascii_alphanumeric())
        }
        Dialect::Chat | Dialect::Pi if native => true,
        _ => (1..=limit).contains(&id.len()) && id.chars().all(is_plain),
    };
    match dialect {
        _ if fits && salt == 0 => id.into(),
        Dialect::Mistral => hash(id, salt).into(),
        _ => format!("{}_{}", stem(id, limit - HASH_LENGTH - 1), hash(id, salt)).into(),
    }
}

fn stem(text: &str, length: usize) -> String {
    text.chars().take(length).map(|c| if is_plain(c) { c } else { '_' }).collect()
}

fn hash(text: &str, salt: u32) -> String {
    const DIGITS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let digest = Sha256::new().chain_update(salt.to_be_bytes()).chain_update(text).finalize();
    digest[..HASH_LENGTH]
        .iter()
        .map(|b| char::from(DIGITS[usize::from(*b) % DIGITS.len()]))
        .collect()
}
