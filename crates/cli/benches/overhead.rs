//! What the sandbox, the gateway and the records add to a trivial turn of the real Claude Code.
//!
//! The bare agent gets the same arguments and variables, and a new home each time, as ours does.

mod fakes;

use std::io::Write;
use std::process::Stdio;

use agentcore::Ending;
use agentcore_testkit::{FakeAgent, KEY, Reply, Rig};
use harness::bench::{Bench, Target, time};
use serde_json::json;

use crate::fakes::{agentcore, last_line, program};

fn main() {
    harness::isolated(|| {
        let bench = Bench::from_args("overhead");
        let mut rig = Rig::new("claude");
        rig.model = rig.model.keep_last(1);
        rig.model.push([Reply::text("Hello.").forever()]);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");

        // A fake agent shows how the real one is started.
        let spy = Rig::with_fake(
            FakeAgent::new()
                .shell(r#"cp "$AGENTCORE_SESSION_DIR/config/settings.json" ."#)
                .answers(""),
        );
        let (report, _) = runtime.block_on(spy.complete(spy.request("Hello.")));
        let mut given = FakeAgent::given(&report).expect("the fake kept its records");
        given
            .args
            .iter_mut()
            .filter(|arg| arg.ends_with("settings.json"))
            .for_each(|arg| *arg = spy.project().join("settings.json").display().to_string());
        let switches = given.env.iter().filter_map(|line| line.split_once('='));
        let switches: Vec<_> = switches
            .filter(|(name, _)| {
                ["CLAUDE", "ENABLE", "DISABLE"].iter().any(|start| name.starts_with(start))
            })
            .collect();

        let bare = || {
            let home = tempfile::tempdir().expect("a home");
            let mut command = program(&rig, harness::tools::program("claude"));
            command
                .args(&given.args)
                .envs(switches.clone())
                .env("ANTHROPIC_API_KEY", KEY)
                .env("HOME", home.path())
                .env("TMPDIR", home.path());
            time(|| {
                let mut child = command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .spawn()
                    .expect("it is installed");
                let prompt =
                    json!({"type": "user", "message": {"role": "user", "content": "Hello."}});
                writeln!(child.stdin.take().expect("it is piped"), "{prompt}").expect("it reads");
                let output = child.wait_with_output().expect("it ends");
                assert!(String::from_utf8_lossy(&output.stdout).contains(r#""result":"Hello.""#));
            })
        };
        let runner = rig.runner();
        let library = || {
            time(|| {
                assert_eq!(
                    runtime.block_on(runner.run(rig.request("Hello."))).expect("a session").ending,
                    Ending::Completed
                )
            })
        };
        let mut command = agentcore(&rig, &["run", "--json", "--agent", "claude", "Hello."]);
        let command = || time(|| assert_eq!(last_line(&mut command)["text"], "Hello."));
        let target = Target::AddsAtMostMs(15.0);
        bench
            .compare("a trivial turn, through the library", library)
            .peer("bare", target, bare)
            .run(41);
        bench.compare("a trivial turn, as a command", command).peer("bare", target, bare).run(41);
    });
}
