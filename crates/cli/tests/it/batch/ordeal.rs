//! Many tasks under a budget, with a provider that refuses often and a SIGKILL half way. The benchmark runs it too.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::{Duration, Instant};

use agentcore_testkit::Reply;
use serde_json::Value;

use super::shop::{REPLY_USD, Shop, Started};

const JOBS: usize = 8;
/// The gateway's own tries, after which the session ends without capacity.
const GATEWAY_TRIES: usize = 4;

/// Checks the outcome, and gives the time of both commands and the most KiB that the batch's process held.
pub(crate) fn run(tasks: usize) -> (Duration, u64) {
    let shop = Shop::with(|task, before, request| {
        let is_refused = request.index % 10 == 9
            || (task.ends_with("07") || task == "t7") && before < GATEWAY_TRIES;
        is_refused.then(|| Reply::status(429, "rate limit").header("retry-after-ms", 5))
    });
    shop.numbered(tasks);
    // Two replies for each task, and a little for those that the kill cuts short.
    let budget = (2 * tasks + 3 * JOBS) as f64 * REPLY_USD;
    let start = || {
        let mut batch = shop.batch(&["--jobs", &JOBS.to_string(), "--budget", &budget.to_string()]);
        Started::new(batch.stderr(Stdio::null()))
    };
    let mut peak = 0;
    let mut read = |batch: &mut Started, most: usize| -> Vec<Value> {
        let status = format!("/proc/{}/status", batch.child.id());
        batch
            .take(most)
            .inspect(|_| peak = peak.max(high_water_mark(&status).unwrap_or(0)))
            .collect()
    };

    let began = Instant::now();
    let before_kill = read(&mut start(), tasks / 2);
    let asked_before = shop.asked().len();
    let mut second = start();
    let results = read(&mut second, usize::MAX);
    let (status, took) = (second.child.wait().unwrap(), began.elapsed());

    results.iter().for_each(|result| shop.assert_done(result));
    assert!(status.success());
    let ids = |results: &[Value]| -> BTreeSet<String> {
        results.iter().map(|result| result["task"].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!((before_kill.len(), results.len(), ids(&results).len()), (tasks / 2, tasks, tasks));
    let (finished, asked_after) = (ids(&before_kill), shop.asked().split_off(asked_before));
    assert!(!asked_after.is_empty() && asked_after.iter().all(|task| !finished.contains(task)));

    // Only a reply that was on its way at the kill can go uncounted.
    let counted: f64 = results.iter().map(|result| result["cost_usd"].as_f64().unwrap()).sum();
    let (billed, in_flight) = (shop.billed_usd(), JOBS as f64 * REPLY_USD);
    assert!(
        billed <= budget && (-1e-6..=in_flight + 1e-6).contains(&(billed - counted)),
        "{billed} {counted}"
    );
    shop.assert_nothing_left();
    (took, peak)
}

fn high_water_mark(status: &str) -> Option<u64> {
    let status = std::fs::read_to_string(status).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .trim_end_matches("kB")
        .trim()
        .parse()
        .ok()
}
