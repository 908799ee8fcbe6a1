//! One set of harness settings, on each real agent in a worker.

use agentcore_testkit::{Action, Reply};

use super::worker::Site;

pub(super) fn hold(agent: &str) {
    let site = Site::real(agent);
    let rig = &site.rig;
    site.configure(
        "harness.prompt_tokens = 150000
         harness.compact_fraction = 0.4
         harness.output_tokens = 4321
         harness.tool_output_bytes = 2000",
    );
    let mut worker = site.start();
    let (mut wire, session) = site.session();
    let filling = |tokens| Action::from(Reply::text("Noted.").tokens(tokens, 10));
    let long_prompt = |word: &str| format!("{word} ").repeat(15_000);

    rig.script([Action::shell("seq 5000"), filling(20_000), filling(35_000)]);
    wire.complete(&session, &long_prompt("first"));
    let (request, result) = (rig.last_request(), rig.tool_results().remove(0));
    assert!(request.contains(":4321"), "the reply is not limited");
    assert!(result.len() <= 2000 && result.contains("0\n"), "{result}");
    wire.complete(&session, &long_prompt("second"));
    assert_eq!(rig.model.request_count(), 3, "it compacted below the threshold");

    // Past 60,000 tokens, and far below any agent's own threshold.
    rig.script([70_000, 1_000, 1_000, 1_000, 1_000].map(filling));
    wire.complete(&session, &long_prompt("third"));
    wire.complete(&session, "Go on.");
    assert!(rig.model.request_count() > 5, "it did not compact");
    worker.kill().and_then(|()| worker.wait()).unwrap();
}
