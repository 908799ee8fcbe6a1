//! An agent of a version that nobody has tested.

use agentcore_testkit::{FakeAgent, Rig};

use crate::command::agentcore;

#[test]
fn an_untested_version_runs_with_a_notice_and_doctor_shows_it() {
    harness::isolated(|| {
        for (version, is_tested) in [("2.1.358", true), ("9.0.0", false)] {
            let fake = FakeAgent::silent().reads_prompt().announces(version).answers("Done.");
            let mut rig = Rig::with_fake(fake);
            let run = agentcore(&rig, &["run", "--agent", "claude", "--json", "Work."]).exits(0);
            let notices = run.report()["notices"].to_string();
            let notice = format!("{version} is outside the tested versions");
            assert_eq!(notices.contains(&notice), !is_tested, "{notices}");

            rig.host.set("PATH", format!("{}/bin:/usr/bin:/bin", rig.root().display()));
            let shown = agentcore(&rig, &["doctor"]).stdout;
            assert!(shown.contains(version), "{shown}");
            assert_eq!(shown.contains("outside the tested versions"), !is_tested, "{shown}");
        }
    });
}
