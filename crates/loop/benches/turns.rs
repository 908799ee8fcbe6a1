//! A long run of tool turns, whose history is sent again each time.

mod sides;

use agentcore_model::scripted::Reply;
use harness::bench::Bench;

fn main() {
    let bench = Bench::from_args("turns");
    let turns = bench.scaled(200);
    let mut script = vec![sides::call("x"); turns];
    script.push(Reply::text("done"));
    sides::compare(
        &bench,
        &format!("{turns} tool turns with 4 KB results"),
        script,
        [4, turns, turns],
    );
}
