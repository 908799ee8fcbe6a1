//! The gateway, between a client and servers that each test starts on loopback.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail as its assertions do")]

mod agents;
mod apis;
mod company;
mod failures;
mod hosts;
mod key;
mod limits;
mod meter;
mod puppet;
mod session;
mod shaping;
mod tape;
