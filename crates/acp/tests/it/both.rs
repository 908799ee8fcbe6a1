//! Our client against our server.

use std::sync::atomic::Ordering;

use agentcore_acp::*;
use agentcore_types::{Ending, Event, McpServer};
use serde_json::json;

use crate::scripted::*;

struct Pair {
    client: Client,
    updates: Updates,
    agent: Scripted,
}

impl Pair {
    /// With the session `s0` open.
    async fn deciding(decision: Decision) -> Self {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        let ((input, output), agent) = (tokio::io::split(theirs), Scripted::default());
        tokio::spawn(Server::new(agent.clone()).serve(input, output));
        let (input, output) = tokio::io::split(ours);
        let (client, mut updates) = Client::over_bytes(input, output, move |request| async move {
            assert_eq!((&*request.name, &request.input["command"]), ("shell", &json!("ls")));
            decision
        });
        assert_eq!(client.initialize().await.unwrap(), agent.info());
        client.new_session(&Setup::new("/work")).await.unwrap();
        let started = Event::Started { conversation: "s0".into(), model: None };
        assert_eq!(updates.recv().await.unwrap().event, started);
        Self { client, updates, agent }
    }

    async fn new() -> Self {
        Self::deciding(Decision::Allow).await
    }

    async fn turn(&mut self, session: &str, prompt: &str) -> (Vec<Event>, Result<Answer, Error>) {
        let answer = self.client.prompt(session, &[Content::text(prompt)]).await.unwrap();
        (until_settled(&mut self.updates).await, answer.await)
    }
}

#[tokio::test]
async fn events_and_usage_arrive_unchanged() {
    let (events, answer) = Pair::new().await.turn("s0", "events").await;
    assert_eq!(events, [every_event(), vec![settled(Ending::Completed, "two")]].concat());
    assert_eq!(answer.unwrap().usage, Some(USAGE));
}

#[tokio::test]
async fn only_an_allowed_call_runs() {
    for (decision, runs) in [(Decision::Allow, 1), (Decision::Reject, 0)] {
        let mut pair = Pair::deciding(decision).await;
        assert_eq!(pair.turn("s0", "tool").await.0[0], call());
        assert_eq!(pair.agent.tools_run.load(Ordering::SeqCst), runs);
    }
}

#[tokio::test]
async fn history_is_kept_apart_from_new_events() {
    let mut pair = Pair::new().await;
    let unknown = pair.client.load_session("other", &Setup::new("/work")).await;
    assert_eq!(unknown.unwrap_err(), RpcError::unknown_session("other").into());
    let (_, history) = pair.client.load_session("old", &Setup::new("/work")).await.unwrap();
    let exchange = [Past::User("question".into()), Past::Agent(text("reply"))];
    assert_eq!(history.items, vec![exchange; 500].concat());
    let started = Event::Started { conversation: "old".into(), model: None };
    let expected = [started, delta("new"), text("new"), settled(Ending::Completed, "new")];
    assert_eq!(pair.turn("old", "new").await.0, expected);
}

#[tokio::test]
async fn a_waiting_session_can_be_steered_while_another_works() {
    let mut pair = Pair::new().await;
    let input = [Content::text(" no more")];
    assert_eq!(pair.client.steer("s0", &input).await, Ok(Steering::TooLate));
    pair.client.prompt("s0", &[Content::text("wait")]).await.unwrap();
    assert_eq!(pair.client.prompt("s0", &input).await.unwrap_err(), Error::Busy);
    pair.client.new_session(&Setup::new("/work")).await.unwrap();
    assert_eq!(pair.turn("s1", "hi").await.0.last(), Some(&settled(Ending::Completed, "hi")));
    assert_eq!(pair.client.steer("s0", &input).await, Ok(Steering::Taken));
    let events = until_settled(&mut pair.updates).await;
    assert_eq!(events.last(), Some(&settled(Ending::Completed, "waiting no more")));
}

#[tokio::test]
async fn failures_keep_their_ending_and_the_session() {
    let mut pair = Pair::new().await;
    assert_eq!(pair.turn("s0", "cap").await.0, [settled(Ending::CostCap, "")]);
    let error = pair.turn("s0", "panic").await.1.unwrap_err();
    assert_eq!(error.to_string(), "the agent panicked (code -32603)");
    assert_eq!(pair.turn("s0", "hi").await.1.unwrap().stop, StopReason::EndTurn);
}

#[tokio::test]
async fn servers_modes_and_content_reach_the_agent() {
    let mut pair = Pair::new().await;
    let setup = Setup::new("/work")
        .mcp_server("h", McpServer::http("http://127.0.0.1:1/mcp", Some("TOKEN".into())))
        .mcp_server("s", McpServer::stdio("prog", ["arg"]));
    let session = pair.client.new_session(&setup).await.unwrap();
    assert_eq!(session.options["model"], Setting::Select(session.mode.unwrap()));
    assert_eq!(pair.client.set_mode("s1", "b").await, Ok(()));
    assert!(pair.client.set_mode("s1", "c").await.is_err());
    assert!(pair.client.set_option("s1", "model", "b").await.is_err());
    let servers = json!({
        "h": { "url": "http://127.0.0.1:1/mcp", "headers": { "Authorization": "Bearer ${TOKEN}" } },
        "s": { "command": "prog", "args": ["arg"] },
    });
    assert!(pair.turn("s1", "servers").await.0.contains(&text(&servers.to_string())));

    let image = [Content::Image { mime_type: "image/png".into(), data: "AA==".into() }];
    let refused = pair.client.prompt("s1", &image).await.unwrap_err();
    assert_eq!(refused, Error::Unsupported("images in prompts"));
    let file = [Content::File { uri: "file:///a".into(), text: "body".into() }];
    pair.client.prompt("s1", &file).await.unwrap();
    assert!(until_settled(&mut pair.updates).await.contains(&text(&Content::join_text(&file))));
}

#[tokio::test]
async fn many_chunks_arrive_whole() {
    let mut pair = Pair::new().await;
    let (events, _) = pair.turn("s0", "chunks").await;
    assert_eq!(events.len(), 100_002);
    assert!(events[100_000] == text(&"abcd".repeat(100_000)));
}

#[tokio::test]
async fn a_large_line_arrives_whole() {
    let mut pair = Pair::new().await;
    let large = "x".repeat(20 << 20);
    assert!(pair.turn("s0", &large).await.0[1] == text(&large));
}
