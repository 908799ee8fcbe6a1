//! Finding our sessions among 2,000 processes, beside `ps`.

use std::process::{Child, Command, Stdio};

use agentcore_procs::{Discovery, StaleRecords};
use harness::bench::{Bench, Target, time};

const MARKER: &str = "BENCH_SESSION_DIR";
const OURS: usize = 20;

fn main() -> std::io::Result<()> {
    let bench = Bench::from_args("scan");
    let sessions = tempfile::tempdir()?;
    // Each `cat` ends when this pipe closes, however the benchmark does.
    let (input, lifeline) = std::io::pipe()?;
    let count = bench.scaled(2_000);
    let start = |number: usize| {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear()
            .env("PATH", "/usr/bin:/bin")
            .stdin(input.try_clone()?)
            .stdout(Stdio::null());
        if number < OURS {
            cat.env(MARKER, sessions.path().join(number.to_string()));
        }
        cat.spawn()
    };
    let children = (0..count).map(start).collect::<Result<Vec<Child>, _>>()?;

    let discovery = Discovery::new(sessions.path()).marker(MARKER);
    let ours = || assert_eq!(discovery.run(StaleRecords::Keep).expect("a search").len(), OURS);
    let ps = || {
        let listed = Command::new("ps").args(["axeww", "-o", "pid,command"]).output().expect("ps");
        let wanted = format!("{MARKER}={}", sessions.path().display());
        assert_eq!(String::from_utf8_lossy(&listed.stdout).matches(&wanted).count(), OURS);
    };
    bench
        .compare(&format!("{OURS} sessions among {count} processes"), || time(ours))
        .peer("ps", Target::Ratio(2.0), || time(ps))
        .run(15);

    drop(lifeline);
    children.into_iter().try_for_each(|mut child| child.wait().map(drop))
}
