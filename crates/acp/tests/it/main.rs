//! Our client against our server, and each against a peer written out line by line.
#![allow(clippy::unwrap_used)]

mod both;
mod client;
mod peers;
mod scripted;
mod server;
