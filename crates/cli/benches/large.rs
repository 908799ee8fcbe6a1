//! Each command on a large installation, beside itself on a small one.
//!
//! The large one has 10,000 stored sessions, a ledger of a million lines, half of them from today, and a git
//! repository of 200,000 files. The small one has a thousandth of each.

mod fakes;

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use agentcore_testkit::{FakeAgent, Rig};
use harness::bench::{Bench, Target, time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::fakes::{agentcore, last_line, output, program};

/// What is timed, after the commands that it needs and before those that clear up.
const WORKLOADS: &[(&[&str], &str, &[&str])] = &[
    (&[], "sessions", &[]),
    (&[], "sessions --json", &[]),
    (&[], "show last", &[]),
    (&[], "cost", &[]),
    (&[], "cost --since 2d --by work", &[]),
    (&[], "kill --orphans", &[]),
    (&[], "sessions prune --all --dry-run", &[]),
    (&[], "doctor", &[]),
    (&[], "explain", &[]),
    (&[], "exec -- true", &[]),
    (&[], "run edit", &["undo last"]),
    (&["run edit"], "undo last", &[]),
    (&["run edit"], "review", &[]),
    (&[], "run --worktree edit", &[]),
    (&[], "workspace new one", &["workspace release one"]),
    (&["workspace new one"], "workspace list", &["workspace release one"]),
    (&["workspace new one"], "workspace diff one", &["workspace release one"]),
    (&["workspace new one"], "workspace commit one -m None", &["workspace release one"]),
    (&["workspace new one"], "workspace release one", &[]),
];

fn main() {
    harness::isolated(|| {
        let bench = Bench::from_args("large");
        let (large, small) = (installation(bench.scaled(1000)), installation(bench.scaled(1)));
        for workload in WORKLOADS {
            bench
                .compare(workload.1, || measure(&large, workload))
                .peer("on a small one", Target::None, || measure(&small, workload))
                .run(3);
        }
    });
}

fn measure(rig: &Rig, (before, timed, after): &(&[&str], &str, &[&str])) -> Duration {
    let run = |line: &str| output(&mut agentcore(rig, &line.split(' ').collect::<Vec<_>>()));
    before.iter().for_each(|line| drop(run(line)));
    let took = time(|| run(timed));
    after.iter().for_each(|line| drop(run(line)));
    took
}

fn installation(size: usize) -> Rig {
    // It edits a file where it may, and its answer suits every turn of a review.
    let answer = json!({"summary": "An edit.", "size": "s", "findings": []});
    let fake = FakeAgent::new().shell("echo edit 2>/dev/null >> notes.txt");
    let rig = Rig::with_fake(fake.answers(&answer.to_string()));
    let first = last_line(&mut agentcore(&rig, &["run", "--json", "Begin."]));
    copy_session(&first, size * 10);
    fill_ledger(&rig.runner().store().root().join("ledger"), size * 1000);
    for number in 0..size * 200 {
        let path = format!("src/{}/{}/{number}.txt", number / 2000, number / 20 % 100);
        rig.write(path, &format!("File {number}\n").repeat(20));
    }
    // With so low a threshold git writes one pack, as a clone has.
    let commit = "git init -q && git -c core.bigFileThreshold=1 add -A && \
        git -c gc.auto=0 -c user.name=B -c user.email=b@example.invalid commit -qm Begin";
    output(program(&rig, "sh").args(["-c", commit]));
    rig
}

/// Makes `count` sessions of the days before, from the files of a real one.
fn copy_session(report: &Value, count: usize) {
    let text = |name: &str| report[name].as_str().expect("the report has it");
    let (id, directory) = (text("id"), Path::new(text("directory")));
    let entries = fs::read_dir(directory).expect("the session is stored").flatten();
    let files: Vec<_> = entries
        .filter_map(|it| Some((it.file_name(), fs::read_to_string(it.path()).ok()?)))
        .collect();
    for number in 0..count {
        let began = Timestamp::now() - SignedDuration::from_mins(number as i64 + 1);
        let copy = format!("{}-claude-{number:08x}", began.strftime("%Y%m%d-%H%M%S"));
        let copied = directory.with_file_name(&copy);
        fs::create_dir(&copied).expect("the rig can be written");
        for (name, contents) in &files {
            let contents =
                contents.replace(id, &copy).replace(text("started_at"), &began.to_string());
            fs::write(copied.join(name), contents).expect("the rig can be written");
        }
    }
}

/// Puts half of `lines` on today, and spreads the rest over the 100 days before.
fn fill_ledger(ledger: &Path, lines: usize) {
    for days_ago in 0..=100 {
        let time = Timestamp::now() - SignedDuration::from_hours(24 * days_ago);
        let path = ledger.join(format!("{}.jsonl", TimeZone::UTC.to_datetime(time).date()));
        let file = fs::File::options().create(true).append(true).open(path);
        let mut file = BufWriter::new(file.expect("the first session made the ledger"));
        for number in 0..lines / if days_ago == 0 { 2 } else { 200 } {
            let entry = json!({
                "version": 1, "session": format!("past-{days_ago}-{number}"), "time": time,
                "duration_ms": 61_000, "agent": "claude", "model": "claude-sonnet-4-5", "role": "default",
                "work": {"key": format!("task-{}", number % 500)}, "ending": "completed", "turns": 12,
                "cost_usd": 0.4312, "usage": {"input": 5200, "output": 1800, "cache_read": 190_000, "cache_write": 9600},
            });
            writeln!(file, "{entry}").expect("the rig can be written");
        }
    }
}
