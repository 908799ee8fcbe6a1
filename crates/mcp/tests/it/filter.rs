//! The allowlist filter.

use agentcore_mcp::Client;
use agentcore_mcp::filter::*;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::sync::mpsc;

struct Side(DuplexStream, Lines<BufReader<DuplexStream>>);

impl Side {
    fn new() -> (Self, (DuplexStream, DuplexStream)) {
        let ((say, read), (write, hear)) = (duplex(1 << 16), duplex(1 << 16));
        (Self(say, BufReader::new(hear).lines()), (read, write))
    }

    async fn say(&mut self, fields: &str) {
        self.0.write_all(format!("{{\"jsonrpc\":\"2.0\",{fields}}}\n").as_bytes()).await.unwrap();
    }

    async fn hear(&mut self) -> Value {
        let line = self.1.next_line().await.unwrap().unwrap();
        assert!(!line.contains('\r'));
        serde_json::from_str(&line).unwrap()
    }
}

/// The client's side and the server's.
fn relay(filter: Filter) -> (Side, Side) {
    let ((client, client_streams), (server, server_streams)) = (Side::new(), Side::new());
    tokio::spawn(filter.max_line_bytes(1000).relay(client_streams, server_streams));
    (client, server)
}

fn describing(path: Value) -> Result<Policy, FilterError> {
    let new = Override { path: serde_json::from_value(path).unwrap(), text: "new".into() };
    Policy::allow("forge", ["echo", "typo"])?.describe("echo", new)
}

fn filter() -> Filter {
    Filter::new(Policy::allow("forge", ["echo"]).unwrap(), |_| ())
}

#[tokio::test]
async fn only_an_unambiguous_allowed_call_reaches_the_server() {
    let (mut client, mut server) = relay(filter());
    client.say(r#""method":"tools/call","params":{"name":"drop"}"#).await;
    for (fields, code) in [
        (r#""method":"tools/call","params":{"name":"drop"}"#, -32602),
        (r#""method":"tools\/call","params":{"name":"drop","name":"echo"}"#, -32602),
        (r#""method":"tools/call","params":{"name":"echo","Name":"drop"}"#, -32602),
        (r#""method":"ping","Method":"tools/call""#, -32600),
        (r#""method":"ping","method":"tools/call""#, -32600),
        (r#""method":"#, -32700),
        (&format!(r#""method":"{}""#, "x".repeat(5000)), -32600),
    ] {
        client.say(&format!(r#""id":1,{fields}"#)).await;
        assert_eq!(client.hear().await["error"]["code"], code, "{fields}");
    }
    client.0.write_all(b"[{\"method\":\"tools/call\"}]\n").await.unwrap();
    assert_eq!(client.hear().await["error"]["message"], "batches are not accepted");
    client.say("\"id\":2,\r\"method\":\"tools/call\",\"params\":{\"name\":\"echo\"}").await;
    assert_eq!(server.hear().await["id"], 2);
    server.say(&format!(r#""result":"{}","id":2"#, "x".repeat(5000))).await;
    assert_eq!(client.hear().await["error"]["code"], -32603);
    client.0.shutdown().await.unwrap();
    assert_eq!(server.1.next_line().await.unwrap(), None);
}

#[tokio::test]
async fn listings_are_cut_and_described_and_stale_overrides_fail() {
    let (warn, mut warnings) = mpsc::unbounded_channel();
    let policy = describing(json!(["any", 0, "description"])).unwrap().max_result_chars(9);
    let (mut client, mut server) =
        relay(Filter::new(policy, move |it| warn.send(it.to_owned()).unwrap()));
    client.say(r#""id":1,"method":"tools/list""#).await;
    server.hear().await;
    // The server's own request has the same id, and so has the client's answer to it.
    server.say(r#""id":1,"method":"roots/list""#).await;
    assert_eq!(client.hear().await["method"], "roots/list");
    client.say(r#""id":1,"result":{}"#).await;
    server.hear().await;
    server.say(r#""id":1,"result":{"tools":[{"name":"drop"},{"name":"echo","any":[{}]}]}"#).await;
    let meta = json!({ "anthropic/maxResultSizeChars": 9 });
    let tools = json!([{ "name": "echo", "any": [{ "description": "new" }], "_meta": meta }]);
    assert_eq!(client.hear().await["result"]["tools"], tools);
    assert_eq!(
        warnings.recv().await.unwrap(),
        r#"the allowlist entry "typo" matches no tool of forge"#
    );

    client.say(r#""id":2,"method":"tools/list""#).await;
    server.hear().await;
    server.say(r#""id":2,"result":{"tools":[{"name":"echo"}]}"#).await;
    let stale = r#"stale override: echo of forge has nothing at ["any",0,"description"]"#;
    assert_eq!(client.hear().await["error"]["message"], stale);
    assert!(matches!(describing(json!(["name"])), Err(FilterError::OverridePath { .. })));
}

#[tokio::test]
async fn notices_are_acknowledged_only_once_written() {
    for client_stays in [true, false] {
        let (acknowledge, mut acknowledged) = mpsc::channel(1);
        let (mut client, mut server) = relay(filter().notices(move || {
            let acknowledge = acknowledge.clone();
            async {
                Some(Notices::new(vec!["news".into()], async move {
                    acknowledge.send(()).await.unwrap()
                }))
            }
        }));
        client.say(r#""id":1,"method":"tools/call","params":{"name":"echo"}"#).await;
        server.hear().await;
        let mut client = client_stays.then_some(client);
        server.say(r#""id":1,"result":{"content":[{"type":"text","text":"hi"}]}"#).await;
        assert_eq!(acknowledged.recv().await.is_some(), client_stays);
        if let Some(client) = &mut client {
            assert_eq!(client.hear().await["result"]["content"][0]["text"], "hi\n\nnews");
        }
    }
}

#[tokio::test]
async fn filters_an_official_server_by_a_policy_file_and_gives_its_status() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}{\"forge\": [\"echo\"],\r\n\"empty\": []}").unwrap();
    for server in ["empty", "missing"] {
        assert!(matches!(Policy::from_file(file.path(), server), Err(FilterError::NoList(_))));
    }
    let ((requests, input), (output, answers)) = (duplex(1 << 16), duplex(1 << 16));
    let from_file = Filter::new(Policy::from_file(file.path(), "forge").unwrap(), |_| ());
    let running =
        tokio::spawn(from_file.run_on(harness::tools::peer("mcp-echo-server.ts"), input, output));
    let client = Client::over_bytes(answers, requests).await.unwrap();
    assert_eq!(client.tools().await.unwrap().len(), 1);
    assert_eq!(client.call("echo", json!({ "text": "hi" })).await.unwrap().text(), "hi");
    assert!(client.call("environment", json!({})).await.is_err());
    client.close().await;
    assert!(running.await.unwrap().unwrap().success());

    let mut failing = std::process::Command::new("/bin/sh");
    failing.args(["-c", "exit 7"]);
    let status = filter().run_on(failing, tokio::io::empty(), tokio::io::sink()).await;
    assert_eq!(status.unwrap().code(), Some(7));
}

#[tokio::test]
async fn a_request_past_the_limit_of_open_ones_is_refused() {
    let (mut client, mut server) = relay(filter());
    for id in 0..4096 {
        client.say(&format!(r#""id":{id},"method":"ping""#)).await;
        server.hear().await;
    }
    client.say(r#""id":4096,"method":"ping""#).await;
    assert_eq!(client.hear().await["error"]["code"], -32600);
}
