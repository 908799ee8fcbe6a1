//! One call whose large arguments arrive in small deltas.

mod sides;

use agentcore_model::scripted::Reply;
use harness::bench::Bench;

fn main() {
    let bench = Bench::from_args("arguments");
    let bytes = bench.scaled(1_000_000);
    let script = vec![sides::call(&"x".repeat(bytes)).chunk_bytes(20), Reply::text("done")];
    let workload = format!("{bytes} bytes of arguments in 20-byte deltas");
    sides::compare(&bench, &workload, script, [4, 1, bytes]);
}
