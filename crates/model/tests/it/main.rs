//! Tests of the codecs, the client and the scripted server.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod catalog;
mod decoding;
mod encoding;
mod proxying;
mod scripted;
mod support;
