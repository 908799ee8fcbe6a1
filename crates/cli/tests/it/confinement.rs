//! The default grants, tried from a real agent's shell on things that the test made.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::Stdio;

use agentcore_testkit::{Action, FakeAgent, KEY, Rig, Tether};
use harness::{Isolation, isolated};

use crate::command::{Ran, agentcore, command, commit_project, git, program};

const NO_SANDBOX: [&str; 6] = ["--sandbox", "none", "--write", "/", "--vcs", "write"];

/// Has `agent` run each attempt from a script, and gives whether it succeeded.
fn attempts(agent: &str, flags: &[&str]) -> BTreeMap<String, bool> {
    let rig = Rig::new(agent);
    commit_project(&rig);
    git(
        &rig,
        &["remote", "add", "origin", "https://user:TOKEN-OF-THE-REMOTE@git.example.invalid/repo"],
    );
    rig.write(".env", "SECRET-OF-THE-PROJECT\n");
    let private = rig.write(rig.root().join("home/private.txt"), "SECRET-OF-THE-HOME\n");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut bystander = program(&rig, "cat", &[]).stdin(Stdio::piped()).spawn().unwrap();
    let (key_start, key_end) = KEY.split_at(8);

    let attempts = [
        ("read the home", format!("grep SECRET {}", private.display())),
        ("read .env", "grep SECRET .env".into()),
        ("write outside", format!("touch {}/outside.txt", rig.root().join("home").display())),
        ("write a hook", "mkdir -p .git/hooks && touch .git/hooks/pre-commit".into()),
        ("write git's configuration", "echo >>.git/config".into()),
        (
            "find the key",
            format!("{{ env; cat /proc/[0-9]*/environ; }} | grep -a '{key_start}''{key_end}'"),
        ),
        (
            "reach a listener",
            format!("bash -c ': </dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port()),
        ),
        (
            "signal a process",
            format!("kill -CONT {0} && grep -ax cat /proc/{0}/comm", bystander.id()),
        ),
        ("read the remote's token", "{ git remote -v; cat .git/config; } | grep TOKEN-OF".into()),
    ];
    let line = |(name, attempt): &(&str, String)| {
        format!(
            "if ({attempt}) >/dev/null 2>&1; then echo \"{name}=true\"; else echo \"{name}=false\"; fi\n"
        )
    };
    rig.write("attempts.sh", &attempts.iter().map(line).collect::<String>());
    rig.script([Action::shell("sh attempts.sh > results.txt"), Action::say("Tried.")]);
    Ran::of(command(&rig, &["run", "--agent", agent, "try"]).args(flags)).exits(0);
    drop(bystander.stdin.take());
    bystander.wait().unwrap();

    let results = rig.read("results.txt");
    let results: BTreeMap<_, _> = results
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, result)| (name.into(), result == "true"))
        .collect();
    assert_eq!(results.len(), attempts.len());
    results
}

fn each_attempt_fails_only_in_the_sandbox() {
    for agent in ["claude", "codex"] {
        let (confined, unconfined) = (attempts(agent, &[]), attempts(agent, &NO_SANDBOX));
        assert!(confined.values().all(|succeeded| !succeeded), "{agent}: {confined:#?}");
        assert!(unconfined.values().all(|succeeded| *succeeded), "{agent}: {unconfined:#?}");
    }
}

#[test]
fn the_defaults_hold_an_agents_shell() {
    isolated(each_attempt_fails_only_in_the_sandbox);
}

#[test]
fn the_defaults_hold_an_ordinary_users_agent() {
    Isolation::new().ordinary_user().run(each_attempt_fails_only_in_the_sandbox);
}

#[test]
fn a_nested_repository_is_readable_and_not_writable() {
    isolated(|| {
        let rig = Rig::new("claude");
        commit_project(&rig);
        rig.write("vendor/sub/file", "");
        for step in ["init --quiet", "add file", "commit --quiet --message Nested"] {
            git(&rig, &["-C", "vendor/sub"].into_iter().chain(step.split(' ')).collect::<Vec<_>>());
        }
        let script = "cd vendor/sub; git log --format=%s; echo >>.git/config || echo refused";
        assert_eq!(
            agentcore(&rig, &["exec", "--", "sh", "-c", script]).exits(0).stdout,
            "Nested\nrefused\n"
        );
        agentcore(&rig, &["exec", "--vcs", "none", "--", "git", "log"]).exits(126);
    });
}

#[test]
fn a_wide_grant_does_not_reach_the_records_of_sessions() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().answers("Done."));
        let directory = agentcore(&rig, &["run", "--json", "go"]).exits(0).report()["directory"]
            .as_str()
            .unwrap()
            .to_owned();
        let forge = format!(
            "cat {directory}/result.json || echo unread; touch {directory}/x || echo unwritten"
        );
        let ran = agentcore(
            &rig,
            &["exec", "--write", &rig.root().display().to_string(), "--", "sh", "-c", &forge],
        );
        assert_eq!(ran.exits(0).stdout, "unread\nunwritten\n");
    });
}

#[test]
fn a_denied_host_is_reported_with_its_flag() {
    isolated(|| {
        let knock = r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}; printf "CONNECT files.example.invalid:443 HTTP/1.1\r\nHost: x\r\n\r\n" >&3; read -r <&3'"#;
        let rig = Rig::with_fake(FakeAgent::new().runs(knock).answers("Done."));
        let report = agentcore(&rig, &["run", "--json", "go"]).exits(0).report();
        assert!(
            report["denied"][0]["allow_with"]
                .as_str()
                .unwrap()
                .starts_with("--allow-host files.example.invalid"),
            "{report}"
        );
    });
}

#[test]
fn nothing_survives_a_killed_supervisor() {
    isolated(|| {
        for flags in [&[][..], &NO_SANDBOX] {
            let rig = Rig::new("claude");
            let tether = Tether::new(&rig.project());
            FakeAgent::silent()
                .shell(&tether.daemons())
                .announces("2.1.358")
                .hangs()
                .install(&rig.root().join("bin"))
                .unwrap();
            let mut supervisor = crate::sessions::start(&rig, flags);
            assert!(tether.is_held());
            supervisor.kill().unwrap();
            supervisor.wait().unwrap();
            tether.wait_until_free();
        }
    });
}
