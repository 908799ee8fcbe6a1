//! Many events of 500 bytes from a fake agent, through the library, beside the vendors' SDKs.
//!
//! Each clock runs from the start of the session to its end. Ours is confined, and also writes the transcript.

mod fakes;

use std::time::Duration;

use agentcore::Event;
use harness::bench::{Bench, Target, time};

use crate::fakes::Sdks;

fn main() {
    harness::isolated(|| {
        let bench = Bench::from_args("events");
        let messages = bench.scaled(100_000);
        let rig = fakes::rig(messages);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let session = || async {
            let mut session = rig.runner().start(rig.request("go")).await.expect("a session");
            let mut seen = 0;
            while let Some(event) = session.next().await {
                seen += usize::from(matches!(event, Event::Text { .. }));
            }
            assert_eq!(seen, messages);
            session.finish().await.directory
        };
        let ours = || {
            let mut directory = None;
            let took = time(|| directory = Some(runtime.block_on(session())));
            directory.map(std::fs::remove_dir_all).transpose().expect("the session can be removed");
            took
        };
        let sdks = &Sdks::new(&rig);
        let peer = |sdk| {
            move || {
                let measured = sdks.run(sdk, &["run"]);
                assert_eq!(measured["messages"], messages);
                Duration::from_secs_f64(measured["milliseconds"].as_f64().expect("a time") / 1000.0)
            }
        };
        bench
            .compare(&format!("{messages} events"), ours)
            .peer("Claude Agent SDK", Target::Ratio(4.0), peer("claude"))
            .peer("Codex SDK", Target::Ratio(2.0), peer("codex"))
            .run(9);
    });
}
