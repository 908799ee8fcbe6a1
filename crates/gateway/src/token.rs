//! The stand-in for the API key that a session holds.

use std::{fmt, io};

use agentcore_model::wire::presented_key;
use http::request::Parts;
use subtle::ConstantTimeEq;

const PREFIX: &str = "agentcore-";

#[derive(Clone)]
pub(crate) struct Token(String);

impl Token {
    pub(crate) fn mint() -> io::Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(io::Error::other)?;
        Ok(Self(format!("{PREFIX}{}", hex::encode(bytes))))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn secret_part(&self) -> &str {
        &self.0[PREFIX.len()..]
    }

    /// Whether `request` carries the token in any place where some SDK puts a key.
    pub(crate) fn admits(&self, request: &Parts) -> bool {
        let in_headers = presented_key(&request.headers).into_iter();
        let query = request.uri.query().unwrap_or_default();
        let in_query = query.split('&').filter_map(|pair| pair.strip_prefix("key="));
        in_headers.chain(in_query).any(|offered| offered.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
