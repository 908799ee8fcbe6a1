//! One reply in a great many small deltas.

mod sides;

use agentcore_model::scripted::Reply;
use harness::bench::Bench;

fn main() {
    let bench = Bench::from_args("deltas");
    let deltas = bench.scaled(100_000);
    let script = vec![Reply::text("abc ".repeat(deltas)).chunk_bytes(4)];
    sides::compare(&bench, &format!("{deltas} deltas of 4 bytes"), script, [deltas * 4, 0, 0]);
}
