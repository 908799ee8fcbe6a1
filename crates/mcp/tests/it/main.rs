//! Tests of the host, the read tools, the filter and the client.
#![allow(clippy::unwrap_used)]

mod files;
mod filter;
mod registry;
mod transports;
