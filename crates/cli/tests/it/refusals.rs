//! What is refused before anything starts.

use agentcore_testkit::{Action, FakeAgent, Rig};
use harness::isolated;

use crate::command::{Ran, agentcore, command};

#[track_caller]
fn refused(rig: &Rig, ran: Ran, cause: &str, remedy: &str) {
    let ran = ran.exits(2);
    let (said_cause, said_remedy) =
        ran.stderr.split_once("\nremedy: ").unwrap_or_else(|| panic!("no remedy: {}", ran.stderr));
    assert!(
        said_cause.starts_with("error: ")
            && said_cause.contains(cause)
            && said_remedy.contains(remedy),
        "{}",
        ran.stderr
    );
    let sessions = std::fs::read_dir(rig.root().join("state/sessions")).map_or(0, Iterator::count);
    assert_eq!(
        (ran.stdout.as_str(), sessions, rig.project().join("started").exists()),
        ("", 0, false)
    );
}

#[test]
fn each_refusal_has_a_cause_and_a_remedy_and_leaves_nothing() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::silent().shell("touch started"));
        let home = rig.root().join("home").display().to_string();
        rig.write("bad.json", "{\"type\": 5}");
        for (flags, cause, remedy) in [
            (&["--agent", "clod"][..], "no agent called \"clod\"", "claude"),
            (&["-C", "missing"], "cannot work in missing", "-C DIR"),
            (&["-C", &home], "whole home directory", "--write"),
            (&["--read", "/no/such/path"], "/no/such/path", ""),
            (&["--sandbox", "none"], "the placement none", "--write /"),
            (
                &["--sandbox", "none", "--write", "/", "--vcs", "write", "--hide", "bad.json"],
                "cannot hide",
                "--sandbox os",
            ),
            (&["--tool", "teleport"], "a tool called \"teleport\"", "shell"),
            (&["--effort", "none"], "the effort `none`", "low"),
            (&["--model", "unlisted-model-1", "--max-cost", "1"], "price", "--price"),
            (&["--resume", "nothing"], "no session \"nothing\"", "agentcore sessions"),
            (&["--profile", "nothing"], "no profile \"nothing\"", "[profiles.nothing]"),
            (&["--schema", "bad.json"], "the schema is not valid", "JSON Schema"),
            (
                &["--fallback", "codex", "--tool", "Bash"],
                "Codex does not support a tool called \"Bash\"",
                "shell",
            ),
        ] {
            refused(&rig, Ran::of(command(&rig, &["run", "go"]).args(flags)), cause, remedy);
        }
        refused(&rig, agentcore(&rig, &["run", " "]), "the prompt is empty", "say what");

        let mut keyless = command(&rig, &["run", "--agent", "claude", "go"]);
        refused(
            &rig,
            Ran::of(keyless.env_remove("ANTHROPIC_API_KEY")),
            "no key for Claude Code",
            "ANTHROPIC_API_KEY",
        );
        let mut agentless = command(&rig, &["run", "--agent", "codex", "go"]);
        refused(
            &rig,
            Ran::of(agentless.env("PATH", rig.root().join("bin"))),
            "Codex is not installed",
            "npm install",
        );
    });
}

#[test]
fn exec_exits_as_its_command_does_or_with_125() {
    isolated(|| {
        let rig = Rig::new("claude");
        assert_eq!(
            agentcore(&rig, &["exec", "--", "sh", "-c", "echo out; exit 7"]).exits(7).stdout,
            "out\n"
        );
        agentcore(&rig, &["exec", "--", "sh", "-c", "kill -KILL $$"]).exits(137);
        assert!(
            agentcore(&rig, &["exec", "--read", "/no/such/path", "--", "true"])
                .exits(125)
                .stderr
                .contains("remedy: ")
        );
        assert_eq!(std::fs::read_dir(rig.root().join("state/sessions")).unwrap().count(), 0);
    });
}

#[test]
fn exec_sets_a_profiles_variables_from_granted_ones_only() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        rig.host.set("WORD", "word");
        rig.write(
            rig.root().join("home/.config/agentcore/config.toml"),
            "[profiles.default]\nenv = { MADE = '$WORD!' }",
        );
        assert_eq!(
            agentcore(&rig, &["exec", "--env", "WORD", "--", "printenv", "MADE"]).exits(0).stdout,
            "word!\n"
        );
        assert!(agentcore(&rig, &["exec", "--", "true"]).exits(125).stderr.contains("--env WORD"));
    });
}

#[test]
fn a_session_whose_own_sandbox_cannot_start_never_completes() {
    use std::os::unix::fs::PermissionsExt;
    isolated(|| {
        let only_the_trial = "case $* in *'-c :') ;; *) echo 'bwrap: no room' >&2; exit 1; esac";
        let cases = [("bwrap", "exit 1", 2), ("socat", "exit 1", 2), ("bwrap", only_the_trial, 1)];
        for (program, script, status) in cases {
            let mut rig = Rig::new("claude");
            let broken = rig.write(format!("../broken/{program}"), &format!("#!/bin/sh\n{script}"));
            std::fs::set_permissions(broken, PermissionsExt::from_mode(0o755)).unwrap();
            let path = rig.host.get("PATH").unwrap().to_str().unwrap();
            rig.host.set("PATH", format!("{}/broken:{path}", rig.root().display()));
            rig.script([Action::shell("touch made"), Action::say("Done.")]);
            let line = ["run", "-a", "claude", "--sandbox", "claude", "--read", "/", "go"];
            let said = agentcore(&rig, &line).exits(status).stderr;
            assert!(said.contains("Claude Code's sandbox"), "{said}");
            assert!(!rig.project().join("made").exists());
        }
    });
}

#[test]
fn a_recording_never_replaces_a_file() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().shell("echo mine > late").answers("Done."));
        let files = ["taken", "free.repair"].map(|name| rig.write(name, "mine\n"));
        for verb in ["run", "explain"] {
            for tape in ["taken", "free"] {
                let ran = agentcore(&rig, &[verb, "--record", tape, "--check", "true", "go"]);
                refused(&rig, ran, "already exists", "a new file");
            }
        }
        let report =
            agentcore(&rig, &["run", "--json", "--record", "late", "go"]).exits(0).report();
        let notice = report["notices"][0].as_str().unwrap();
        assert!(rig.read(notice.rsplit(' ').next().unwrap()).contains("agentcore_recording"));
        for file in files.into_iter().chain(["late".into()]) {
            assert_eq!(rig.read(file), "mine\n");
        }
    });
}
