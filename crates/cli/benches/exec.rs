//! Running `true` confined in a git repository, as a whole command, beside `codex sandbox` and `srt`.

mod fakes;

use agentcore_testkit::Rig;
use harness::bench::{Bench, Target, time};

use crate::fakes::{agentcore, output, program};

fn main() {
    harness::isolated(|| {
        let (bench, rig) = (Bench::from_args("exec"), Rig::new("codex"));
        for number in 0..bench.scaled(100) {
            rig.write(format!("src/{}/{number}.txt", number / 10), "text");
        }
        let commit = "git init -q && git add -A && git -c user.name=B -c user.email=b@example.invalid commit -qm Begin";
        output(program(&rig, "sh").args(["-c", commit]));

        // The native binary, without npm's launcher.
        let runner = rig.runner();
        let codex = runner
            .locate(&*runner.backend_for("codex").expect("it is built in"))
            .expect("it is installed")
            .program;
        let srt_settings = r#"{"network": {"allowedDomains": [], "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}"#;
        rig.write(rig.root().join("home/.srt-settings.json"), srt_settings);
        let run = |mut command: std::process::Command| move || time(|| output(&mut command));
        let peer = |name: &std::path::Path, args: &[&str]| {
            let mut command = program(&rig, name);
            command.args(args);
            run(command)
        };
        bench
            .compare(
                "`true` under the default grants",
                run(agentcore(&rig, &["exec", "--", "true"])),
            )
            .peer(
                "codex sandbox",
                Target::Ratio(5.0),
                peer(&codex, &["sandbox", "-c", "sandbox_mode='workspace-write'", "--", "true"]),
            )
            .peer("srt", Target::None, peer("srt".as_ref(), &["true"]))
            .run(31);
    });
}
