//! `run` and `explain`, with real agents and the scripted model.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use agentcore_testkit::{Action, FakeAgent, Gate, Reply, Rig};
use harness::isolated;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::command::{Ran, agentcore, command, commit_project, git, program};

fn failing_project(rig: &Rig) {
    rig.write("add.sh", "echo $(($1 - $2))\n");
    rig.write("test.sh", "[ \"$(sh add.sh 2 3)\" = 5 ] && echo TESTS-PASS\n");
    commit_project(rig);
}

fn fix() -> [Action; 4] {
    [
        Action::read("add.sh"),
        Action::edit("add.sh", "echo $(($1 - $2))", "echo $(($1 + $2))"),
        Action::shell("sh test.sh && git status --short && git log --format=%s"),
        Action::say("Fixed the sign."),
    ]
}

#[test]
fn each_agent_fixes_a_failing_test_in_a_repository() {
    isolated(|| {
        for agent in ["claude", "codex"] {
            let rig = Rig::new(agent);
            failing_project(&rig);
            rig.write(".env", "TOKEN=1\n");
            rig.script(fix());
            let ran = agentcore(
                &rig,
                &["run", "--agent", agent, "--max-cost", "2", "fix the failing test"],
            )
            .exits(0);

            assert_eq!(ran.stdout, "Fixed the sign.\n");
            let opening = format!(
                "{agent} in {} · sandbox os · hidden: .env · cap $2.00\n",
                rig.project().display()
            );
            assert!(
                ran.stderr.starts_with(&opening) && ran.stderr.contains("\ncompleted\n"),
                "{}",
                ran.stderr
            );
            let tested = &rig.tool_results()[2];
            assert!(
                ["TESTS-PASS", " M add.sh", "Begin"].iter().all(|text| tested.contains(text)),
                "{tested}"
            );
            assert_eq!(git(&rig, &["status", "--short"]), " M add.sh\n?? .env\n");
        }
    });
}

#[test]
fn the_last_json_line_is_the_stored_report() {
    isolated(|| {
        let rig = Rig::new("codex");
        rig.script([Action::shell("true"), Action::say("Done.")]);
        let arguments = [
            "run",
            "--json",
            "--agent",
            "codex",
            "--model",
            "own-model",
            "--price",
            "1000,2000",
            "-",
        ];
        let ran =
            Ran::with_input(&mut command(&rig, &arguments), "\u{feff}from\r\nstdin".as_bytes())
                .exits(0);
        assert!(rig.last_request().user_text().contains("from\nstdin"));

        let kinds: Vec<_> =
            ran.lines().iter().map(|line| line["type"].as_str().unwrap().to_owned()).collect();
        assert!(
            ["started", "tool_call", "tool_result", "spend", "text"]
                .iter()
                .all(|kind| kinds.contains(&kind.to_string())),
            "{kinds:?}"
        );
        let report = ran.report();
        let expected = json!({
            "type": "result", "version": 1, "agent": "codex", "model": "own-model", "ending": "completed", "text": "Done.",
            "turns": 2, "cost_usd": 0.24, "usage": {"input": 200, "output": 20, "cache_read": 0, "cache_write": 0},
            "outcome": null, "denied": [],
        });
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(field, value)| assert_eq!(report.get(field), Some(value), "{field}"));
        let stored = rig.read(format!("{}/result.json", report["directory"].as_str().unwrap()));
        assert_eq!(serde_json::from_str::<Value>(&stored).unwrap(), report);
    });
}

#[test]
fn each_ending_has_its_exit_status() {
    isolated(|| {
        for (fake, flags, ending, code) in [
            (FakeAgent::new().fails(400, "no"), &[][..], "failed", 1),
            (FakeAgent::new().exits(3), &[], "crashed", 1),
            (FakeAgent::new().answers_at_cost("Done.", 2.0), &["--max-cost", "1"], "cost_cap", 3),
            (FakeAgent::new().fails(429, "busy"), &[], "no_capacity", 4),
            (FakeAgent::new(), &["--timeout", "200ms"], "timeout", 124),
            (FakeAgent::new(), &["--idle-timeout", "200ms"], "stalled", 124),
        ] {
            let rig = Rig::with_fake(fake);
            let ran = Ran::of(command(&rig, &["run", "--json", "go"]).args(flags)).exits(code);
            assert_eq!(ran.report()["ending"], ending);
        }
    });
}

#[test]
fn an_interrupt_cancels_and_keeps_the_spend() {
    isolated(|| {
        let (rig, gate) = (Rig::new("claude"), Gate::new());
        rig.script([Action::shell("true"), Reply::text("Never heard.").hold(&gate).into()]);
        let mut child = command(&rig, &["run", "--json", "go"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        gate.wait_until_reached();
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let last = BufReader::new(child.stdout.take().unwrap()).lines().last().unwrap().unwrap();
        let report: Value = serde_json::from_str(&last).unwrap();
        assert_eq!(
            (child.wait().unwrap().code(), &report["ending"]),
            (Some(130), &json!("cancelled"))
        );
        assert!(report["cost_usd"].as_f64().unwrap() > 0.0, "{report}");
    });
}

#[test]
fn an_agents_control_sequences_never_reach_the_terminal() {
    isolated(|| {
        let hostile = "a\u{1b}]0;title\u{7}\u{1b}[2J\u{9b}b";
        let rig = Rig::with_fake(
            FakeAgent::new()
                .says(hostile)
                .calls(hostile, json!({"command": hostile}))
                .answers(hostile),
        );
        for arguments in [&["run", "go"][..], &["run", "--json", "go"], &["show"], &["sessions"]] {
            // With colours forced on, nothing but our own care removes a sequence.
            let ran = Ran::of(command(&rig, arguments).env("CLICOLOR_FORCE", "1")).exits(0);
            let printed = ran.stdout + &ran.stderr;
            assert!(
                !["\u{1b}]", "\u{1b}[2J", "\u{7}", "\u{9b}"]
                    .iter()
                    .any(|sequence| printed.contains(sequence)),
                "{printed:?}"
            );
        }
    });
}

#[test]
fn claude_out_of_capacity_hands_the_task_to_codex() {
    isolated(|| {
        let rig = Rig::new("codex");
        failing_project(&rig);
        rig.script([
            Reply::tool("Bash", json!({"command": "true"})).into(),
            Reply::status(429, "Limit.").header("retry-after", 3600).into(),
        ]);
        rig.script(fix());
        let report = agentcore(
            &rig,
            &[
                "run",
                "--json",
                "--agent",
                "claude",
                "--fallback",
                "codex",
                "--max-cost",
                "5",
                "fix it",
            ],
        )
        .exits(0)
        .report();

        let attempts = report["attempts"].as_array().unwrap();
        let endings: Vec<_> = attempts
            .iter()
            .map(|attempt| format!("{} {}", attempt["agent"], attempt["ending"]))
            .collect();
        assert_eq!(endings, [r#""claude" "no_capacity""#, r#""codex" "completed""#]);
        assert_eq!(
            (&report["usage"], rig.read("add.sh").as_str()),
            (&json!(rig.model.billed()), "echo $(($1 + $2))\n")
        );
        let sum: f64 = agentcore(&rig, &["cost", "--json"])
            .exits(0)
            .lines()
            .iter()
            .map(|day| day["cost_usd"].as_f64().unwrap())
            .sum();
        assert!(
            (sum - report["cost_usd"].as_f64().unwrap()).abs() < 1e-9,
            "each attempt is in the ledger once"
        );
    });
}

#[test]
fn claude_turns_to_its_own_fallback_model_when_overloaded() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        let overloaded = Reply::status(529, "Overloaded.").header("retry-after-ms", 1);
        rig.model = rig.model.when(|request| request.model == "claude-opus-5-6", overloaded);
        rig.script([Action::say("From the smaller model.")]);
        let profiles = "[profiles.big]\nagent='claude'\nmodel='claude-opus-5-6'\nfallback='small'\n\
                        [profiles.small]\nagent='claude'\nmodel='claude-sonnet-5-6'\n";
        rig.write(rig.root().join("home/.config/agentcore/config.toml"), profiles);
        let report =
            agentcore(&rig, &["run", "--json", "--profile", "big", "go"]).exits(0).report();
        assert_eq!(
            (&report["model"], report.get("attempts")),
            (&json!("claude-sonnet-5-6"), None),
            "{report}"
        );
    });
}

#[test]
fn a_recorded_session_replays_with_no_upstream_and_no_key() {
    isolated(|| {
        for agent in ["claude", "codex"] {
            let (recorded, mut replayed) = (Rig::new(agent), Rig::new(agent));
            let tape = recorded.root().join("tape.jsonl").display().to_string();
            failing_project(&recorded);
            recorded.script(fix());
            agentcore(&recorded, &["run", "--agent", agent, "--record", &tape, "fix it"]).exits(0);
            assert!(!recorded.read(&tape).contains(agentcore_testkit::KEY));

            failing_project(&replayed);
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"]
                .into_iter()
                .for_each(|key| _ = replayed.host.remove(key));
            agentcore(&replayed, &["run", "--agent", agent, "--replay", &tape, "fix it"]).exits(0);
            assert_eq!(
                (replayed.read("add.sh"), replayed.model.request_count()),
                (recorded.read("add.sh"), 0)
            );
            assert_eq!(
                agentcore(&replayed, &["cost", "--json"]).exits(0).stdout,
                "",
                "a replay costs nothing"
            );
        }
    });
}

#[test]
fn explain_starts_nothing_and_shows_no_secret() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::silent().shell("touch started"));
        rig.write(".env", "TOKEN=1");
        commit_project(&rig);
        let flags = [
            "explain",
            "--env",
            "WORD=VALUE-OF-THE-WORD",
            "--allow-host",
            "docs.rs",
            "--tool",
            "read,shell",
        ];
        let text = agentcore(&rig, &flags).exits(0).stdout;
        assert!(
            ["Bash, Read", "docs.rs", "WORD", "Landlock"].iter().all(|part| text.contains(part)),
            "{text}"
        );
        let json = Ran::of(command(&rig, &flags).arg("--json")).exits(0);
        assert_eq!(json.report()["enforcement"]["placement"], "os");
        assert!(
            ![agentcore_testkit::KEY, "VALUE-OF-THE-WORD"]
                .iter()
                .any(|secret| (text.clone() + &json.stdout).contains(secret))
        );
        assert!(!rig.project().join("started").exists() && !rig.root().join("state").exists());
    });
}

#[test]
fn the_demo_needs_no_key_no_agent_and_no_home() {
    isolated(|| {
        let rig = Rig::new("native");
        let ran =
            Ran::of(command(&rig, &["demo"]).env_clear().env("TMPDIR", rig.project())).exits(0);
        let shown = [
            "the model is scripted",
            "expected 5, got -1",
            ".env is empty in here",
            "Read-only file system",
            "add.sh",
            "completed",
        ];
        assert!(shown.iter().all(|part| ran.stderr.contains(part)), "{}", ran.stderr);
        assert_eq!(
            std::fs::read_dir(rig.project()).unwrap().count(),
            0,
            "the demo left something behind"
        );
    });
}

#[test]
fn a_hangup_cancels_unless_it_was_ignored() {
    isolated(|| {
        for (handling, status) in [("--default-signal=HUP", 130), ("--ignore-signal=HUP", 0)] {
            // The wait outlasts the moment in which a cancellation would begin.
            let waits = FakeAgent::new().shell("until [ -e sent ]; do sleep 0.1; done; sleep 1");
            let rig = Rig::with_fake(if status == 0 { waits.answers("Done.") } else { waits });
            let arguments = [handling, env!("CARGO_BIN_EXE_agentcore"), "run", "--json", "go"];
            let mut child =
                program(&rig, "env", &arguments).stdout(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap().contains("\"started\"")));
            kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
            rig.write("sent", "");
            assert_eq!(child.wait().unwrap().code(), Some(status));
        }
    });
}

#[test]
fn lost_progress_is_no_failure_and_a_lost_answer_is_one() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().runs("true").answers("Done."));
        let full = || std::fs::File::options().write(true).open("/dev/full").unwrap();
        let quiet = command(&rig, &["run", "go"]).stderr(full()).output().unwrap();
        assert_eq!((quiet.status.code(), &quiet.stdout[..]), (Some(0), &b"Done.\n"[..]));
        let lost = command(&rig, &["run", "go"]).stdout(full()).output().unwrap();
        assert_eq!(lost.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&lost.stderr).contains("could not be written"));
    });
}

#[test]
fn the_timeout_holds_while_nobody_reads_the_output() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().shell("yes flood"));
        let mut child = crate::sessions::start(&rig, &["--timeout", "3s"]);
        let stored = rig.runner().store().open("last").unwrap();
        std::fs::File::open(stored.path()).unwrap().lock_shared().unwrap();
        assert_eq!(stored.state().unwrap().name(), "timeout");
        drop(child.stdout.take());
        assert_eq!(child.wait().unwrap().code(), Some(124));
    });
}

#[test]
fn a_plan_that_goes_on_as_extra_usage_has_capacity() {
    isolated(|| {
        let limit = json!({"status": "rejected", "isUsingOverage": true});
        let event = json!({"type": "rate_limit_event", "rate_limit_info": limit});
        let rig = Rig::with_fake(FakeAgent::new().prints(event).answers("Done."));
        assert_eq!(agentcore(&rig, &["run", "go"]).exits(0).stdout, "Done.\n");
    });
}

#[test]
fn a_fallback_gets_only_the_turns_that_are_left() {
    isolated(|| {
        let mut rig = Rig::new("codex");
        let busy = Reply::status(429, "Slow down.").header("retry-after-ms", 1);
        let once_it_has_worked = |request: &agentcore_testkit::Received| {
            request.model == "first" && request.last_tool_result().is_some()
        };
        rig.model = rig.model.when(once_it_has_worked, busy);
        rig.script([(); 4].map(|()| Action::shell("true")));
        let profiles = "[profiles.first]\nagent='codex'\nmodel='first'\nfallback='codex'\n";
        rig.write("../home/.config/agentcore/config.toml", profiles);
        let line = ["run", "--json", "--profile", "first", "--max-turns", "3", "go"];
        let report = agentcore(&rig, &line).exits(3).report();
        assert_eq!((&report["turns"], rig.model.remaining()), (&json!(3), 1), "{report}");
        assert_eq!(report["attempts"][0]["ending"], "no_capacity");
    });
}
