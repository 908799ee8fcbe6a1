//! A new process that runs a fake agent to its fifth event, beside the vendors' SDKs.
//!
//! Ours also stores the transcript, the report and the ledger's line. The peers confine nothing, so the target is
//! for the placement `none`; the second workload shows the default.

mod fakes;

use harness::bench::{Bench, Target, time};

use crate::fakes::{Sdks, agentcore, last_line};

fn main() {
    harness::isolated(|| {
        let bench = Bench::from_args("cold");
        let messages = bench.scaled(5) - 2;
        let rig = fakes::rig(messages);
        let sdks = &Sdks::new(&rig);
        let peer = |sdk| move || time(|| assert_eq!(sdks.run(sdk, &["run"])["messages"], messages));
        let unconfined = ["--sandbox", "none", "--write", "/", "--vcs", "write"];
        for (workload, flags, target) in
            [("unconfined", &unconfined[..], Target::Ratio(10.0)), ("confined", &[], Target::None)]
        {
            let mut ours = agentcore(&rig, &["run", "--json", "--agent", "claude", "go"]);
            ours.args(flags);
            bench
                .compare(workload, || {
                    time(|| assert_eq!(last_line(&mut ours)["ending"], "completed"))
                })
                .peer("Codex SDK", target, peer("codex"))
                .peer("Claude Agent SDK", Target::None, peer("claude"))
                .run(31);
        }
    });
}
