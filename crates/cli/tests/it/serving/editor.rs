//! `agentcore acp`.

use std::path::PathBuf;

use agentcore::agent::backend::Feature;
use agentcore_testkit::{Action, FakeAgent, Reply, Rig};
use serde_json::{Value, json};

use super::wire::Wire;
use super::{AGENTCORE, agentcore, in_rig, succeed, text, wait_until};

pub(super) fn the_official_client_drives(agent: &str) {
    let rig = Rig::new(agent);
    rig.script([
        Action::shell("echo made > made.txt"),
        Action::say("First answer."),
        Action::shell("touch waiting; sleep 600"),
        Action::say("Still here."),
        Action::say("Recalled."),
    ]);
    let mut editor = in_rig(harness::tools::peer("acp-editor.ts"), &rig);
    let printed = succeed(editor.args([AGENTCORE, "acp", "--agent", agent]));
    let asked = if rig.descriptor().has(Feature::Approvals) { 2 } else { 0 };
    assert_eq!(printed.trim(), json!({"asked": asked}).to_string());
    assert!(
        rig.last_request().contains("First answer."),
        "the loaded agent had lost its conversation"
    );
    assert_eq!(
        rig.runner().store().ids().expect("it is readable").len(),
        2,
        "the agent did not stay warm"
    );
}

/// Serves on a socket until the isolation ends.
#[expect(clippy::zombie_processes, reason = "the isolation ends it")]
fn serve(rig: &Rig, flags: &[&str]) -> PathBuf {
    let socket = rig.root().join("acp.sock");
    agentcore(rig, &["acp", "--agent", rig.agent(), "--socket", text(&socket)])
        .args(flags)
        .spawn()
        .expect("it starts");
    wait_until(|| socket.exists());
    socket
}

#[test]
fn the_client_can_narrow_the_grants_and_never_widen_them() {
    harness::isolated(|| {
        let rig = Rig::new("claude");
        let outside = rig.root().join("home/outside");
        let mut wire = Wire::connect(&serve(&rig, &[]));
        let session = wire.new_session(&rig.project());

        rig.script([
            Action::shell("touch rejected"),
            Action::shell(format!("touch allowed {}", text(&outside))),
            Action::say("Done."),
        ]);
        wire.begin_prompt(&session, "Touch.");
        for kind in ["reject_once", "allow_once"] {
            let request = wire.next();
            let call =
                wire.updates.iter().rfind(|update| update["sessionUpdate"] == "tool_call").unwrap();
            assert_eq!(request["params"]["toolCall"]["toolCallId"], call["toolCallId"]);
            wire.choose(&request, kind);
        }
        wire.expect_stop("end_turn");

        rig.script([Action::shell("touch late")]);
        wire.begin_prompt(&session, "Again.");
        let request = wire.next();
        wire.write(
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}}),
        );
        wire.expect_stop("cancelled");
        wire.choose(&request, "allow_once");

        rig.script([Action::shell("touch unasked"), Action::say("Done.")]);
        assert_eq!(
            wire.call("session/set_mode", json!({"sessionId": session, "modeId": "auto"}))["result"],
            json!({})
        );
        wire.complete(&session, "Go on.");
        let exists = ["rejected", "allowed", text(&outside), "late", "unasked"]
            .map(|name| rig.project().join(name).exists());
        assert_eq!(exists, [false, true, false, false, true]);

        let server =
            json!({"type": "http", "name": "far", "url": "http://127.0.0.1:9/mcp", "headers": []});
        let refused =
            wire.call("session/new", json!({"cwd": rig.project(), "mcpServers": [server]}));
        assert!(refused["error"]["message"].to_string().contains("--host-port 9"), "{refused}");
    });
}

#[test]
fn sessions_have_their_own_directories_servers_and_content() {
    harness::isolated(|| {
        let rig = Rig::new("claude");
        let [peers, tools] = super::echo_server(&rig);
        let mut wire = Wire::connect(&serve(
            &rig,
            &["--auto", "--read", text(&peers), "--read", text(&tools)],
        ));
        let other = rig.root().join("other");
        std::fs::create_dir(&other).unwrap();
        let echo = json!({"name": "peer", "command": harness::tools::program("node"), "args": [peers.join("echo.mts")], "env": []});
        let first = wire.call("session/new", json!({"cwd": other, "mcpServers": [echo]}))["result"]
            ["sessionId"]
            .take();
        let second = wire.new_session(&rig.project());

        rig.script([
            Action::mcp("peer", "echo", json!({"text": "from the client's server"})),
            Action::shell("touch here"),
            Action::say("Done."),
        ]);
        wire.complete(&first, "Call it.");
        assert!(
            rig.tool_results()[0].contains("from the client's server"),
            "{:?}",
            rig.tool_results()
        );
        assert!(other.join("here").exists());

        const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
        let image = json!({"type": "image", "mimeType": "image/png", "data": PIXEL});
        let file = json!({"type": "resource", "resource": {"uri": "file:///a.txt", "text": "unsaved text"}});
        rig.script([Action::say("Seen.")]);
        wire.send("session/prompt", json!({"sessionId": second, "prompt": [image, file]}));
        wire.expect_stop("end_turn");
        let said = rig.last_request().user_text();
        assert!(said.contains("unsaved text") && !said.contains("Call it."), "{said}");
        let path =
            said.split_once("your tools: ").and_then(|(_, rest)| rest.split_once(']')).unwrap().0;
        rig.script([Action::read(path), Action::say("A red dot.")]);
        wire.complete(&second, "Look at it.");
        assert!(rig.last_request().contains("image/png"), "{:?}", rig.tool_results());
    });
}

fn ending(answer: &Value) -> String {
    let error: agentcore::acp::RpcError =
        serde_json::from_value(answer["error"].clone()).unwrap_or_else(|_| panic!("{answer}"));
    error.ending().name().to_owned()
}

#[test]
fn the_cap_covers_a_session_over_all_its_connections() {
    harness::isolated(|| {
        let rig = Rig::new("claude");
        let socket = serve(
            &rig,
            &["--auto", "--model", "claude-sonnet-5-6", "--price", "0,1000", "--max-cost", "0.05"],
        );
        let mut wire = Wire::connect(&socket);
        let session = wire.new_session(&rig.project());
        rig.script([
            Reply::text("Three cents.").tokens(0, 30).into(),
            rig.reply(Action::shell("true")).tokens(0, 30).into(),
        ]);
        wire.complete(&session, "Spend.");
        wire.call("session/close", json!({"sessionId": session}));

        let mut wire = Wire::connect(&socket);
        wire.call(
            "session/load",
            json!({"sessionId": session, "cwd": rig.project(), "mcpServers": []}),
        );
        for _ in 0..2 {
            wire.begin_prompt(&session, "Spend more.");
            assert_eq!(ending(&wire.next()), "cost_cap");
        }
        let usage =
            wire.updates.iter().rfind(|update| update["sessionUpdate"] == "usage_update").unwrap();
        assert_eq!((&usage["cost"]["amount"], rig.model.request_count()), (&json!(0.06), 2));
    });
}

#[test]
fn a_crash_is_one_error_and_the_next_prompt_starts_the_agent_again() {
    harness::isolated(|| {
        let fake =
            FakeAgent::new().shell("[ -e crashed ] || { touch crashed; exit 7; }").answers("Back.");
        let rig = Rig::with_fake(fake);
        let mut wire = Wire::connect(&serve(&rig, &[]));
        let session = wire.new_session(&rig.project());
        wire.begin_prompt(&session, "Crash.");
        assert_eq!(ending(&wire.next()), "crashed");
        wire.complete(&session, "Again.");
    });
}

#[test]
fn a_prompt_past_its_time_ends_even_if_the_agent_ignores_the_interruption() {
    harness::isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().hangs());
        let mut wire = Wire::connect(&serve(&rig, &["--timeout", "1s"]));
        let session = wire.new_session(&rig.project());
        wire.begin_prompt(&session, "Hang.");
        assert_eq!(ending(&wire.next()), "timeout");
    });
}

#[test]
fn pruning_takes_a_history_with_its_runs_and_spares_an_open_one() {
    harness::isolated(|| {
        let rig = Rig::with_fake(FakeAgent::new().answers("Done."));
        let mut wire = Wire::connect(&serve(&rig, &[]));
        let sessions = [(); 3].map(|()| wire.new_session(&rig.project()));
        let [used, unused, _open] = &sessions;
        wire.complete(used, "Work.");
        for session in [used, unused] {
            wire.call("session/close", json!({"sessionId": session}));
        }
        let histories = rig.runner().store().root().join("acp");
        let left_by = |flags: &[&str]| {
            succeed(agentcore(&rig, &["sessions", "prune"]).args(flags));
            sessions.each_ref().map(|id| histories.join(id.as_str().unwrap()).exists())
        };
        assert_eq!(left_by(&[]), [true; 3]);
        assert_eq!(left_by(&["--all", "--dry-run"]), [true; 3]);
        assert_eq!(left_by(&["--all"]), [false, false, true]);
    });
}
