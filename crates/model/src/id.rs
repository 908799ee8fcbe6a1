//! Identifiers for messages and tool calls.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// A new identifier such as `msg_3f9c…`, unique across processes and machines.
pub fn new_id(prefix: &str) -> String {
    static PROCESS: LazyLock<u64> =
        LazyLock::new(|| getrandom::u64().expect("the operating system has a random source"));
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{prefix}_{:016x}{:x}", *PROCESS, COUNT.fetch_add(1, Ordering::Relaxed))
}
