//! `sessions`, `show`, `kill` and `cost`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use agentcore_testkit::{Action, FakeAgent, Gate, Reply, Rig};
use harness::isolated;
use serde_json::json;

use crate::command::{agentcore, command};
use crate::project::{crash, fake, repository, run};
use crate::serving::wait_until;

/// Starts `run`, and returns once its agent has announced itself.
pub(crate) fn start(rig: &Rig, flags: &[&str]) -> Child {
    let mut child = command(rig, &["run", "--json", "go"])
        .args(flags)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("\"started\"")));
    child
}

#[test]
fn show_follows_a_session_until_kill_cancels_it() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().says("Working."));
        let mut supervisor = start(&rig, &[]);
        assert_eq!(agentcore(&rig, &["sessions", "--json"]).exits(0).report()["state"], "running");
        let mut show = command(&rig, &["show"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut shown = BufReader::new(show.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(shown.any(|line| line == "Working."));

        assert!(agentcore(&rig, &["kill", "last"]).exits(0).stdout.ends_with(": cancelled\n"));
        assert_eq!(supervisor.wait().unwrap().code(), Some(130));
        assert!(shown.any(|line| line == "cancelled"));
        assert!(show.wait().unwrap().success());
    });
}

#[test]
fn a_killed_supervisor_loses_no_spend_and_its_session_resumes() {
    isolated(|| {
        let (rig, gate) = (Rig::new("claude"), Gate::new());
        rig.script([
            Action::shell("echo BEFORE-THE-CRASH"),
            Reply::text("Never heard.").hold(&gate).into(),
        ]);
        let mut supervisor =
            start(&rig, &["--model", "own", "--price", "1000,2000", "--work", "ticket-7"]);
        gate.wait_until_reached();
        // Claude Code stores its conversation a moment after it has sent the request.
        let mut search = std::process::Command::new("grep");
        search.args(["-rqs", "--include=*.jsonl", "--exclude=transcript.jsonl", "tool_result"]);
        search.arg(rig.root().join("state/sessions"));
        wait_until(|| search.status().unwrap().success());
        supervisor.kill().unwrap();
        supervisor.wait().unwrap();

        let listed = agentcore(&rig, &["sessions", "--json"]).exits(0).report();
        assert_eq!((&listed["state"], &listed["cost_usd"]), (&json!("interrupted"), &json!(0.12)));
        for _ in 0..2 {
            let sum = agentcore(&rig, &["cost", "--by", "work", "--json"]).exits(0).report();
            assert_eq!(
                (&sum["work"], &sum["cost_usd"], &sum["sessions"]),
                (&json!("ticket-7"), &json!(0.12), &json!(1))
            );
        }
        agentcore(&rig, &["kill", "--orphans"]).exits(0);
        rig.script([Action::say("Back.")]);
        assert_eq!(
            agentcore(&rig, &["run", "--resume", "last", "go on"]).exits(0).stdout,
            "Back.\n"
        );
    });
}

#[test]
fn prune_keeps_what_is_needed_and_the_ledger_keeps_the_rest() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().answers_at_cost("Done.", 1.5));
        let run = |flags: &[&str]| {
            let arguments: Vec<_> = ["run", "--json", "go"].iter().chain(flags).copied().collect();
            agentcore(&rig, &arguments).exits(0).report()["id"].as_str().unwrap().to_owned()
        };
        let (unneeded, home) = (run(&[]), run(&[]));
        let marked = run(&["--resume", &home]);
        rig.write(rig.root().join("state/sessions").join(&marked).join("keep"), "it has commits\n");

        assert_eq!(agentcore(&rig, &["sessions", "prune"]).exits(0).stdout, "removed 0 sessions\n");
        let pruned = agentcore(&rig, &["sessions", "prune", "--all", "--json"]).exits(0).report();
        let kept = json!([
            [marked, "it has commits"],
            [home, "a later session continues its conversation"]
        ]);
        assert_eq!(pruned, json!({"removed": [unneeded], "kept": kept}));
        assert_eq!(agentcore(&rig, &["sessions", "--json"]).exits(0).lines().len(), 2);
        // The resumed run repeats the running total, so it added nothing.
        assert!(
            agentcore(&rig, &["cost", "--by", "agent"])
                .exits(0)
                .stdout
                .ends_with("total   3         0       $3.00\n")
        );
    });
}

#[test]
fn the_stored_sample_opens() {
    isolated(|| {
        let mut rig = Rig::new("claude");
        rig.host.set("AGENTCORE_HOME", harness::fixture("store"));
        let lines = agentcore(&rig, &["show", "--json"]).exits(0).lines();
        let kinds: Vec<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
        assert_eq!(kinds, ["started", "tool_call", "tool_result", "text", "result"]);
        assert_eq!(
            (&lines[4]["ending"], &lines[4]["text"]),
            (&json!("completed"), &json!("The test passes."))
        );
    });
}

#[test]
fn a_damaged_session_is_named_and_stops_nothing_else() {
    isolated(|| {
        let rig = repository(fake());
        let sound = run(&rig, "true", &[]).exits(0).report();
        crash(&rig, "echo work > new", &["--worktree"]);
        let store = rig.runner().store().clone();
        let damaged = store.open("last").unwrap();
        std::fs::write(damaged.path().join("session.json"), "").unwrap();

        let lines = [
            &["cost"][..],
            &["sessions"],
            &["workspace", "prune"],
            &["sessions", "prune", "--all"],
        ];
        let [cost, listed, _, pruned] = lines.map(|line| {
            let ran = agentcore(&rig, line).exits(0);
            let said = ran.stderr + &ran.stdout;
            assert!(said.contains(&format!("{}/session.json", damaged.record().id)), "{said}");
            said
        });
        assert!(cost.contains("is damaged") && cost.contains("total       1 "), "{cost}");
        assert!(listed.contains(sound["id"].as_str().unwrap()), "{listed}");
        assert!(pruned.ends_with("removed 1 session\n") && damaged.path().exists(), "{pruned}");
    });
}

#[test]
fn a_session_in_its_check_is_running_and_can_be_killed() {
    isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().answers("Done."));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        let check = format!("bash -c 'cat </dev/tcp/127.0.0.1/{port}'");
        let mut supervisor = start(&rig, &["--host-port", &port, "--check", &check]);
        let _checking = listener.accept().unwrap();

        assert_eq!(agentcore(&rig, &["sessions", "--json"]).exits(0).report()["state"], "running");
        let pruned = agentcore(&rig, &["sessions", "prune", "--all", "--json"]).exits(0).report();
        assert_eq!(pruned["removed"], json!([]));
        assert!(agentcore(&rig, &["kill", "last"]).exits(0).stdout.ends_with(": cancelled\n"));
        assert_eq!(supervisor.wait().unwrap().code(), Some(130));
    });
}

#[test]
fn the_first_attempts_id_stops_the_fallback_that_took_over() {
    isolated(|| {
        let first_time = "if ! [ -e tried ]; then touch tried";
        let rig = Rig::with_fake(
            FakeAgent::new()
                .shell(first_time)
                .fails(429, "Busy.")
                .exits(0)
                .shell("fi")
                .says("Second try."),
        );
        let mut running = command(&rig, &["run", "--json", "--fallback", "Claude", "go"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(running.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("Second try.")));
        let first = agentcore(&rig, &["sessions", "--json"]).exits(0).lines().remove(0);
        assert_eq!(first["ending"], "no_capacity");
        agentcore(&rig, &["kill", first["id"].as_str().unwrap()]).exits(0);
        assert_eq!(running.wait().unwrap().code(), Some(130));
    });
}
