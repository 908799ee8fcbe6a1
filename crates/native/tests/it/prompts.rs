use agentcore_acp::{Content, Setup, Steering};
use agentcore_model::scripted::{Cut, Gate, Reply};
use agentcore_model::{StopReason, WireApi};
use agentcore_native::Settings;
use agentcore_types::{Ending, Event};
use serde_json::json;

use crate::stage::*;

#[tokio::test]
async fn it_edits_and_runs_a_command_on_every_wire_api() {
    // The ChatGPT backend takes only a token that names an account.
    for api in WireApi::ALL.into_iter().filter(|api| *api != WireApi::CodexResponses) {
        let stage = Stage::new([
            Reply::thinking("hm")
                .and_tool("write_file", json!({ "path": "a/b.txt", "content": "one" })),
            Reply::tool("shell", json!({ "command": "cat a/b.txt" })),
            Reply::text("It says one."),
        ]);
        let outcome = stage.open(json!({ "api": api })).await.ask("/help @a --flag").await;
        assert_eq!(
            (outcome.ending, outcome.text.as_str()),
            (Ending::Completed, "It says one."),
            "{api}"
        );
        let last = stage.model.requests().pop().unwrap();
        assert_eq!((last.key(), last.user_text().trim()), (Some(TOKEN), "/help @a --flag"));
        assert!(last.last_tool_result().unwrap().text.contains("one"));

        let count =
            |is: fn(&Event) -> bool| outcome.events.iter().filter(|event| is(event)).count();
        assert_eq!(count(|e| matches!(e, Event::Thinking { text } if text == "hm")), 1, "{api}");
        assert_eq!(count(|e| matches!(e, Event::ToolResult { is_error: false, .. })), 2);
        let spend = outcome.events.iter().rfind(|event| matches!(event, Event::Spend { .. }));
        assert_eq!(spend, Some(&Event::Spend { usage: stage.model.billed(), cost_usd: None }));
    }
}

#[tokio::test]
async fn deltas_that_are_waiting_leave_together() {
    let text = "é你🦀ab".repeat(10_000);
    let stage = Stage::new([Reply::text(&text).chunk_bytes(4)]);
    let outcome = stage.open(json!({})).await.ask("go").await;
    let deltas = outcome.events.iter().filter(|e| matches!(e, Event::TextDelta { .. })).count();
    assert!(outcome.text == text && (1..3000).contains(&deltas), "{deltas} deltas");
}

#[tokio::test]
async fn another_process_resumes_on_another_provider_and_an_unknown_id_is_refused() {
    let stage = Stage::new(calling([("shell", json!({ "command": "echo remembered" }))]));
    let mut first = stage.open(json!({})).await;
    first.ask("first").await;

    stage.model.push([Reply::text("again").tokens(7, 1)]);
    let mut second = stage.connect(json!({ "api": WireApi::Responses })).await;
    let setup = Setup::new(stage.path(""));
    assert!(second.client.load_session("nobody", &setup).await.is_err());
    second.id = second.client.load_session(&first.id, &setup).await.unwrap().0.id;
    let outcome = second.ask("second").await;
    assert_eq!(outcome.text, "again");
    assert!(
        outcome.events.iter().any(|e| matches!(e, Event::Spend { usage, .. } if usage.input == 7))
    );
    let request = stage.model.requests().pop().unwrap();
    assert!(["first", "remembered", "done", "second"].iter().all(|text| request.contains(text)));

    for file in std::fs::read_dir(stage.path("../home/.local/state/agentcore/native")).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN));
    }
    assert_eq!(std::fs::read_dir(stage.path("")).unwrap().count(), 0);
}

#[tokio::test]
async fn steering_reaches_the_model_within_the_same_prompt() {
    let gate = Gate::new();
    let stage = Stage::new([Reply::text("first").hold(&gate), Reply::text("steered")]);
    let mut chat = stage.open(json!({})).await;
    chat.send("go").await;
    gate.reached().await;
    let input = [Content::text("use tabs")];
    assert_eq!(chat.client.steer(&chat.id, &input).await.unwrap(), Steering::Taken);
    gate.release();
    assert_eq!(chat.settle().await.text, "steered");
    assert!(stage.model.requests()[1].user_text().contains("use tabs"));
    assert_eq!(chat.client.steer(&chat.id, &input).await.unwrap(), Steering::TooLate);
}

#[tokio::test]
async fn a_cancelled_prompt_leaves_the_session_usable() {
    let gate = Gate::new();
    let stage =
        Stage::new([Reply::text("never finished").hold_at(Cut::Midway, &gate), Reply::text("ok")]);
    let mut chat = stage.open(json!({})).await;
    chat.send("go").await;
    gate.reached().await;
    chat.client.cancel(&chat.id).await.unwrap();
    assert_eq!(chat.settle().await.ending, Ending::Cancelled);
    assert_eq!(chat.ask("again").await.text, "ok");
}

#[tokio::test]
async fn endings_are_truthful_and_nothing_is_retried_when_retries_are_off() {
    let cases = [
        (Reply::status(401, "bad key"), "failed", 1),
        (Reply::status(429, "slow down"), "no_capacity", 1),
        (Reply::text("half").cut(Cut::Midway), "failed", 1),
        (Reply::text("half").stop(StopReason::Length), "failed", 1),
        (Reply::text("no").stop(StopReason::Error), "failed", 1),
        (Reply::tool("list_directory", json!({})), "max_turns", 2),
    ];
    for (reply, ending, requests) in cases {
        let stage = Stage::new([reply.forever()]);
        let outcome = stage.open(json!({ "max_turns": 2 })).await.ask("go").await;
        assert_eq!((outcome.ending.name(), stage.model.request_count()), (ending, requests));
    }
    let stage =
        Stage::new([Reply::status(529, "busy").header("retry-after", 0), Reply::text("ok")]);
    let outcome = stage.open(json!({ "retries": 1 })).await.ask("go").await;
    assert_eq!(outcome.text, "ok");
    assert!(outcome.events.iter().any(|event| matches!(event, Event::Retry { attempt: 1, .. })));
}

#[tokio::test]
async fn a_tool_free_answer_is_corrected_until_it_matches_its_schema() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    let settings = json!({ "tools": [], "output_schema": schema, "system_prompt": "Count.", "persist": false });
    let replies = ["Seven!", r#"{"n":"7"}"#, "Here:\n```json\n{\"n\": 7}\n```"];
    let stage = Stage::new(replies.map(Reply::text));
    let mut chat = stage.open(settings).await;
    let outcome = chat.ask("go").await;
    assert_eq!((outcome.ending, outcome.text.as_str()), (Ending::Completed, r#"{"n": 7}"#));
    assert!(!format!("{:?}", outcome.events).contains("Seven"));
    let last = stage.model.requests().pop().unwrap();
    assert!(last.tool_names().is_empty() && last.user_text().contains("at /n"));
    assert!(
        last.system_text().starts_with("Count.") && last.system_text().contains(r#""required""#)
    );
    assert!(!stage.path("../home").exists());

    stage.model.push([Reply::text("{}").forever()]);
    let ending = chat.ask("again").await.ending;
    assert!(matches!(ending, Ending::Failed { message } if message.contains("does not match")));
    assert_eq!(stage.model.request_count(), 3 + 4);
}

#[tokio::test]
async fn a_full_context_is_summarised_and_the_work_goes_on() {
    let read = || Reply::tool("read_file", json!({ "path": "big" }));
    let mut stage = Stage::new([read().times(8), Reply::text("done")]);
    stage.model = stage.model.when(|r| r.tool_names().is_empty(), Reply::text("we read it"));
    stage.write("big", format!("{}\n", "x".repeat(99)).repeat(80));
    let outcome = stage.open(json!({ "context_window": 12_000 })).await.ask("the task").await;
    assert_eq!(outcome.text, "done");
    assert!(
        outcome
            .events
            .iter()
            .any(|e| matches!(e, Event::Notice { message } if message.contains("compacted")))
    );
    let last = stage.model.requests().pop().unwrap();
    assert!(last.contains("the task") && last.contains("we read it") && last.body.len() < 48_000);
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let stage = Stage::new([]);
    let cases = [
        (json!({ "modle": "m" }), "unknown field `modle`"),
        (json!({ "model": " " }), "model"),
        (json!({ "api": "smoke-signals" }), "not a wire API"),
        (json!({ "api": null }), "give `provider`"),
        (json!({ "provider": "nobody" }), "nobody"),
        (json!({ "token_env": "UNSET" }), "UNSET is not set"),
        (json!({ "tools": ["web"] }), "no tool \"web\""),
        (json!({ "disallowed_tools": ["shel"] }), "no tool \"shel\""),
        (json!({ "compact_fraction": 1.5 }), "between 0 and 1"),
        (json!({ "output_schema": { "type": "thing" } }), "`output_schema`"),
        (json!({ "skill_dirs": [stage.path("")] }), "no SKILL.md"),
    ];
    for (changes, cause) in cases {
        let error = stage.agent(changes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn settings_come_from_the_argument_or_from_a_file() {
    let stage = Stage::new([]);
    stage.write("settings.json", "\u{feff}{\r\n\"model\": \"m\"\r\n}\r\n");
    let from_file = Settings::from_argument(stage.path("settings.json").as_os_str()).unwrap();
    assert_eq!(from_file, Settings::from_argument(r#"{"model":"m"}"#.as_ref()).unwrap());
    assert!(
        Settings::from_argument("absent.json".as_ref())
            .unwrap_err()
            .to_string()
            .contains("absent.json")
    );
}
