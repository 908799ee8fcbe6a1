//! Record and replay.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use agentcore_gateway::{Config, Gateway, Stop, Tape, TapeMode, WireApi};
use serde_json::{Value, json};

use crate::session::{KEY, REPLY_COST, Session, config, turn};

fn tape(mode: TapeMode, path: &Path, workspace: &str) -> impl Fn(&mut Config) + use<> {
    let tape = Tape { mode, path: path.to_owned(), workspace: Some(workspace.into()) };
    move |config| config.tape = Some(tape.clone())
}

/// The requests of one run, each with the reply that it gets: a title, two turns, and two subagents between them.
fn run(id: &str, date: &str, workspace: &str) -> [(Value, String); 5] {
    let context = format!("Session {id} on {date}, working in {workspace}.");
    let mut second = turn(&format!("{context} Fix the test."));
    let history = second["messages"].as_array_mut().unwrap();
    history.push(json!({"role": "assistant", "content": "reading"}));
    history.push(json!({"role": "user", "content": format!("the shell printed {id}")}));
    let title =
        json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": context}]});
    [
        (title, "a title".into()),
        (turn(&format!("{context} Fix the test.")), format!("read {workspace}/a.txt")),
        (turn(&format!("{context} Search the sources.")), "sources".into()),
        (turn(&format!("{context} Search the manual.")), "manual".into()),
        (second, "done".into()),
    ]
}

async fn replay(path: &Path) {
    let (mut session, puppet) = Session::with_puppet(tape(TapeMode::Replay, path, "/tmp/b")).await;
    let steps = run(session.gateway.token(), "2031-07-09", "/tmp/b");
    for at in [1, 3, 0, 2, 4] {
        let reply = session.ask(&steps[at].0).whole().await;
        assert!(reply.body().contains(&steps[at].1), "step {at}: {reply:?}");
    }
    assert_eq!(session.gateway.snapshot().cost, Some([REPLY_COST; 5].into_iter().sum()));
    assert_eq!(session.ask(&steps[0].0).status().await, 502);
    assert_eq!(session.gave_up(), None, "one side request too many is no reason to stop");
    assert_eq!(session.ask(&turn("more")).status().await, 400);
    assert_eq!(session.gave_up(), Some(Stop::ReplayEnded));
    assert!(!puppet.has_unanswered());
}

#[tokio::test]
async fn a_recording_holds_no_credential_and_replays_in_another_order_and_place() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run.jsonl");
    let (session, mut puppet) = Session::with_puppet(tape(TapeMode::Record, &path, "/srv/a")).await;
    let token = session.gateway.token().to_owned();
    for (request, reply) in run(&token, "2027-01-02", "/srv/a") {
        let pending = session.ask(&request);
        puppet.next().await.fail(529, &[], "overloaded_error", "busy").await;
        puppet.next().await.say(&format!("{reply} {KEY} {token}")).await;
        pending.whole().await;
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0, "nothing shows until the end");
    assert_eq!(session.finish().await.notices, [""; 0]);

    let saved = std::fs::read_to_string(&path).unwrap();
    assert!(!saved.contains(KEY) && !saved.contains(&token) && !saved.contains("busy"), "{saved}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    replay(&path).await;
    std::fs::write(&path, format!("\u{feff}{}", saved.replace('\n', "\r\n\r\n"))).unwrap();
    replay(&path).await;
}

#[tokio::test]
async fn the_sample_replays() {
    replay(&harness::fixture("gateway/recording.jsonl")).await;
}

#[test]
fn an_unusable_file_is_refused_with_the_cause() {
    let directory = tempfile::tempdir().unwrap();
    let refusal = |mode, path: &Path| {
        let mut config = config(WireApi::Anthropic, "http://127.0.0.1:1");
        tape(mode, path, "/")(&mut config);
        Gateway::new(config).unwrap_err().to_string()
    };
    let path = directory.path().join("run.jsonl");
    for (text, cause) in [
        ("", "empty"),
        ("{}", "not a recording"),
        (r#"{"agentcore_recording":2}"#, "version 2"),
        (r#"{"agentcore_recording":1,"api":"openai-responses"}"#, "openai-responses traffic"),
        ("{\"agentcore_recording\":1,\"api\":\"anthropic-messages\"}\n{\"request\":", "line 2"),
    ] {
        std::fs::write(&path, text).unwrap();
        assert!(refusal(TapeMode::Replay, &path).contains(cause), "{cause}");
    }
    assert!(refusal(TapeMode::Record, directory.path()).contains("directory"));
    assert!(refusal(TapeMode::Record, &directory.path().join("no/run")).contains("cannot record"));
}
