//! The supervisor's resident memory for each session that has answered and waits, beside the Claude Agent SDK.
//!
//! Each side measures in a new process, after one session has warmed it up.

mod fakes;

use agentcore::{Ending, Event, Session};
use agentcore_testkit::Rig;
use harness::bench::{Bench, Kibibytes, Target};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::fakes::{Sdks, output};

const MEASURE: &str = "--measure";

#[expect(clippy::print_stdout, reason = "the measuring process answers its parent")]
fn main() {
    // The isolated body below starts this program again, inside the same isolation.
    if let Some(count) = std::env::args().skip_while(|arg| arg != MEASURE).nth(1) {
        return println!("{}", measure(count.parse().expect("a number of sessions")));
    }
    harness::isolated(|| {
        let (bench, rig) = (Bench::from_args("idle"), fakes::rig(1));
        let sdks = Sdks::new(&rig);
        let this = std::env::current_exe().expect("the benchmark has a path");
        for count in [bench.scaled(100), 1000].map(|count| count.to_string()) {
            let ours = || {
                Kibibytes(
                    output(std::process::Command::new(&this).args([MEASURE, &count]))
                        .trim()
                        .parse()
                        .expect("a size"),
                )
            };
            let peer = || {
                Kibibytes(
                    sdks.run("claude", &["idle", &count])["kibibytes"].as_f64().expect("a size"),
                )
            };
            bench
                .compare(&format!("each of {count} idle sessions"), ours)
                .peer("Claude Agent SDK", Target::Ratio(2.0), peer)
                .run(3);
        }
    });
}

#[tokio::main(flavor = "current_thread")]
async fn measure(count: usize) -> f64 {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })
        .expect("the soft limit can reach the hard one");
    let rig = fakes::rig(1);
    let runner = rig.runner();
    let mut sessions = vec![open(&rig, &runner).await];
    let before = resident_kibibytes();
    for _ in 0..count {
        sessions.push(open(&rig, &runner).await);
    }
    let growth = resident_kibibytes() - before;
    for session in sessions {
        assert_eq!(session.finish().await.ending, Ending::Completed);
    }
    growth / count as f64
}

async fn open(rig: &Rig, runner: &agentcore::Runner) -> Session {
    let mut session = runner.start(rig.request("go").keep_warm()).await.expect("a session");
    while !matches!(session.next().await.expect("the session stays"), Event::Settled { .. }) {}
    session
}

fn resident_kibibytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let line =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("a resident size");
    line.trim_end_matches("kB").trim().parse().expect("a number")
}
