//! Our server against a client written out line by line.

use std::io;
use std::sync::atomic::Ordering;

use agentcore_acp::{CancellationToken, Server};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::task::JoinHandle;

use crate::scripted::Scripted;

struct Wire {
    to: DuplexStream,
    from: Lines<BufReader<DuplexStream>>,
    agent: Scripted,
    shutdown: CancellationToken,
    served: JoinHandle<io::Result<()>>,
}

impl Wire {
    /// With the session `s0` open.
    async fn new() -> Self {
        let ((to, input), (output, from)) = (duplex(1 << 20), duplex(1024));
        let (agent, shutdown) = (Scripted::default(), CancellationToken::new());
        let server = Server::new(agent.clone()).max_line_bytes(2000).shutdown_on(shutdown.clone());
        let served = tokio::spawn(server.serve(input, output));
        let mut wire = Self { to, from: BufReader::new(from).lines(), agent, shutdown, served };
        wire.send(json!({ "id": 0, "method": "initialize" })).await;
        wire.answer().await;
        wire.send(json!({ "id": 0, "method": "session/new", "params": { "cwd": "/w" } })).await;
        wire.answer().await;
        wire
    }

    async fn send(&mut self, line: impl std::fmt::Display) {
        self.to.write_all(format!("{line}\r\n").as_bytes()).await.unwrap();
    }

    async fn prompt(&mut self, id: u64, text: &str) {
        let params = json!({ "sessionId": "s0", "prompt": [{ "type": "text", "text": text }] });
        self.send(format!(r#"{{"id":{id},"method":"session/prompt","params":{params}}}"#)).await;
    }

    async fn cancel(&mut self) {
        self.send(json!({ "method": "session/cancel", "params": { "sessionId": "s0" } })).await;
    }

    /// The next message that has an id.
    async fn answer(&mut self) -> Value {
        loop {
            let line = self.from.next_line().await.unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            if message.get("id").is_some() {
                return message;
            }
        }
    }

    async fn expect_stop(&mut self, id: u64, stop: &str) {
        let answer = self.answer().await;
        assert_eq!((&answer["id"], &answer["result"]["stopReason"]), (&json!(id), &json!(stop)));
    }

    async fn expect_error(&mut self, id: Value, code: i64) {
        let answer = self.answer().await;
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{answer}");
    }
}

#[tokio::test]
async fn cancel_while_a_permission_request_waits() {
    let mut wire = Wire::new().await;
    wire.prompt(1, "tool").await;
    let asked = wire.answer().await;
    assert_eq!(asked["method"], "session/request_permission");
    wire.cancel().await;
    let allow = json!({ "outcome": { "outcome": "selected", "optionId": "allow" } });
    wire.send(json!({ "id": asked["id"], "result": allow })).await;
    wire.expect_stop(1, "cancelled").await;
    wire.prompt(2, "hi").await;
    wire.expect_stop(2, "end_turn").await;
    assert_eq!(wire.agent.tools_run.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn bad_requests_get_errors_and_the_connection_goes_on() {
    let mut wire = Wire::new().await;
    let sse =
        r#"{"id":6,"method":"session/new","params":{"cwd":"/w","mcpServers":[{"type":"sse"}]}}"#;
    for (line, id, code) in [
        ("banner", Value::Null, -32700),
        (r#"{"id":1,"method":"#, json!(1), -32700),
        (r#"[{"id":2,"method":"initialize"}]"#, Value::Null, -32600),
        (r#"{"id":"three"}"#, json!("three"), -32600),
        (r#"{"id":4,"method":"nope"}"#, json!(4), -32601),
        (r#"{"id":5,"method":"session/new","params":{"cwd":"relative"}}"#, json!(5), -32602),
        (sse, json!(6), -32602),
        (r#"{"id":7,"method":"session/close","params":{"sessionId":"x"}}"#, json!(7), -32002),
    ] {
        wire.send(line).await;
        wire.expect_error(id, code).await;
    }
    wire.prompt(8, &"x".repeat(200_000)).await;
    wire.expect_error(json!(8), -32600).await;
    wire.prompt(9, "wait").await;
    wire.prompt(10, "overlap").await;
    wire.expect_error(json!(10), -32600).await;
    wire.cancel().await;
    wire.expect_stop(9, "cancelled").await;
}

#[tokio::test]
async fn end_of_input_cancels_and_answers() {
    let mut wire = Wire::new().await;
    wire.prompt(1, "wait").await;
    wire.to.shutdown().await.unwrap();
    wire.expect_stop(1, "cancelled").await;
    assert_eq!(wire.from.next_line().await.unwrap(), None);
    assert_eq!(wire.agent.closed.load(Ordering::SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_ignores_shutdown_still_gets_one_answer() {
    let mut wire = Wire::new().await;
    wire.prompt(1, "deaf").await;
    wire.to.shutdown().await.unwrap();
    wire.expect_error(json!(1), -32603).await;
    assert_eq!(wire.from.next_line().await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stops_reading_blocks_no_shutdown() {
    let mut wire = Wire::new().await;
    wire.prompt(1, "flood").await;
    wire.send("not json\n".repeat(10_000)).await;
    // The paused clock moves only once every task is stuck behind the full queue.
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    wire.shutdown.cancel();
    wire.served.await.unwrap().unwrap();
    assert_eq!(wire.agent.closed.load(Ordering::SeqCst), 1);
}
