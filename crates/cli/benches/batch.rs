//! Tasks per second and the batch's peak memory, with `native` on the scripted model, 429s and a SIGKILL half way.
//!
//! No peer runs batches, so the figures stand alone.
#![allow(
    clippy::unwrap_used,
    dead_code,
    reason = "it shares its scenario and helpers with the tests"
)]

#[path = "../tests/it/command.rs"]
mod command;
#[path = "../tests/it/batch/ordeal.rs"]
mod ordeal;
#[path = "../tests/it/batch/shop.rs"]
mod shop;

use harness::bench::Bench;

#[expect(clippy::print_stderr, reason = "standard output is for the rows of comparisons")]
fn main() {
    harness::isolated(|| {
        let bench = Bench::from_args("batch");
        for tasks in [50, 500].map(|tasks| bench.scaled(tasks)) {
            let (took, peak) = ordeal::run(tasks);
            let rate = tasks as f64 / took.as_secs_f64();
            eprintln!(
                "batch  {tasks} tasks  {took:.1?}  {rate:.1} tasks/s  peak {:.1} MiB",
                peak as f64 / 1024.0
            );
        }
    });
}
