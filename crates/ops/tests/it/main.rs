//! Tests of the public API.

#![expect(clippy::unwrap_used, reason = "helpers of tests fail by panicking too")]

mod budgets;
mod bus;
mod health;
mod ledger;
mod ledger_processes;
mod pool;
mod retry;
mod wake;

use agentcore_ops::Entry;
use agentcore_types::Usd;
use jiff::Timestamp;

const DAY: i64 = 24 * 60 * 60;

/// Seconds after the start of 2027.
fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_798_761_600 + seconds).unwrap()
}

fn entry(session: &str, seconds: i64, cents: u64) -> Entry {
    let mut entry = Entry::new(session, at(seconds));
    entry.cost_usd = Some(Usd::from_cents(cents));
    entry
}
