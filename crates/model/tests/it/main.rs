//! Tests of the codecs, the client and the scripted server.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod agents;
mod catalog;
mod client;
mod decoding;
mod encoding;
mod google;
mod pi_ai;
mod proxying;
mod scripted;
mod support;
