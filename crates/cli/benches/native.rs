//! One reply in a great many deltas, as a whole command: our own agent in its sandbox, beside `pi -p` in none.

mod fakes;

use agentcore_testkit::{KEY, Reply, Rig};
use harness::bench::{Bench, Target, time};
use serde_json::json;

use crate::fakes::{agentcore, output, program};

fn main() {
    harness::isolated(|| {
        let bench = Bench::from_args("native");
        // A longer reply would be past the limit of 64 MiB.
        let deltas = bench.scaled(100_000).min(500_000);
        let text = "abcd".repeat(deltas);
        let mut rig = Rig::new("native");
        rig.model = rig.model.keep_last(1);
        rig.model.push([Reply::text(&text).chunk_bytes(4).forever()]);

        let model = "anthropic/claude-sonnet-4-6";
        let mut ours = agentcore(&rig, &["run", "--agent", "native", "--model", model, "go"]);

        let providers = json!({ "providers": { "anthropic": { "baseUrl": rig.model.url() } } });
        let pi_home = rig.root().join("home/.pi/agent");
        std::fs::create_dir_all(&pi_home).expect("the rig can be written");
        std::fs::write(pi_home.join("models.json"), providers.to_string())
            .expect("so can its home");
        let mut pi = program(&rig, harness::tools::program("pi"));
        pi.args(["-p", "--model", model, "go"])
            .env("ANTHROPIC_API_KEY", KEY)
            .env("PI_OFFLINE", "1");

        let timed = |command: &mut _| time(|| assert!(output(command).trim_end() == text));
        bench
            .compare(&format!("{deltas} deltas of 4 bytes"), || timed(&mut ours))
            .peer("pi -p", Target::Ratio(4.0), || timed(&mut pi))
            .run(7);
    });
}
