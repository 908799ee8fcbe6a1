//! The loop through its public interface.

#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod approval;
mod context;
mod fake;
mod history;
mod interceptors;
mod providers;
mod retries;
mod rig;
mod rig_transport;
mod runs;
mod sessions;
mod skills;
mod store;
mod tools;
