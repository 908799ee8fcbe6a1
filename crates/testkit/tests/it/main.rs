//! The runner and every backend: real agents against the scripted model, and a fake agent for faults.
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod acp_agents;
mod agents;
mod enforcers;
mod faults;
mod library;
mod matrix;
mod placements;

/// Runs an async test body where real agents may be started.
fn isolated(body: impl Future<Output = ()>) {
    harness::isolated(|| {
        tokio::runtime::Runtime::new().expect("a runtime can be made").block_on(body)
    });
}
