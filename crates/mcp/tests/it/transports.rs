//! Stdio, leases and the client, also against the official TypeScript SDK.

use std::net::TcpListener;
use std::process::Stdio;

use agentcore_mcp::RolePolicy::Reject;
use agentcore_mcp::*;
use agentcore_types::McpServer;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::registry::{Echo, registry};

fn server(role: &str) -> Server {
    registry(Reject, Reject).server(role, "test", "1").unwrap()
}

async fn check_with_official_client(peer: &mut Command) {
    let output = peer.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let echo = json!([{ "type": "text", "text": "é🦀\n" }]);
    let expected = json!({ "tools": ["echo"], "echo": echo, "invalid": true, "hidden": -32602 });
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), expected);
}

/// The peer starts this very test again as its server.
#[tokio::test]
async fn official_client_on_stdio() {
    if std::env::var_os("SERVE_ON_STDIO").is_some() {
        server("writer").serve_stdio(&CancellationToken::new()).await.unwrap();
        std::process::exit(0);
    }
    let mut peer = Command::from(harness::tools::peer("mcp-client.ts"));
    peer.arg(std::env::current_exe().unwrap());
    check_with_official_client(peer.args([
        "--quiet",
        "--exact",
        "transports::official_client_on_stdio",
    ]))
    .await;
}

#[tokio::test]
async fn official_client_on_http() {
    let lease = Lease::start(server("writer")).unwrap();
    let mut peer = Command::from(harness::tools::peer("mcp-client.ts"));
    check_with_official_client(
        peer.arg(lease.endpoint().url()).env("MCP_TOKEN", lease.endpoint().token()),
    )
    .await;
}

#[tokio::test]
async fn our_client_gives_an_official_server_only_the_variables_it_names() {
    let (node, script) =
        (harness::tools::program("node"), harness::fixture("peers/mcp-echo-server.ts"));
    let entry =
        json!({ "command": node, "args": [script], "env": { "A": "<${X}>" }, "env_vars": ["Y"] });
    let entry: McpServer = serde_json::from_value(entry).unwrap();
    let missing = Client::connect(&entry, &Environment::default()).await.unwrap_err();
    assert_eq!(missing, ClientError::MissingVariable("Y".into()));
    let environment = Environment::new([("X", "${Y}"), ("Y", "y"), ("KEY", "secret")]);
    let client = Client::connect(&entry, &environment).await.unwrap();
    assert_eq!(client.tools().await.unwrap().len(), 2);
    let seen = client.call("environment", Value::Null).await.unwrap().text();
    let seen: Value = serde_json::from_str(&seen).unwrap();
    assert_eq!(
        [&seen["A"], &seen["Y"], &seen["KEY"]],
        [&json!("<${Y}>"), &json!("y"), &Value::Null]
    );
    client.close().await;

    let broken = McpServer::stdio("/bin/sh", ["-c", "echo no database >&2"]);
    let error = Client::connect(&broken, &environment).await.unwrap_err();
    assert!(error.to_string().contains("no database"), "{error}");
}

async fn post(port: u16, headers: &str, body: &Value) -> String {
    let body = body.to_string();
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: host.docker.internal\r\nconnection: close\r\n{headers}\
         accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    let (mut socket, mut answer) =
        (tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap(), String::new());
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

fn call(id: u64, meta: Value) -> Value {
    let params = json!({ "name": "echo", "arguments": { "text": "hi" }, "_meta": meta });
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
}

fn latest_meta() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

#[tokio::test]
async fn a_lease_takes_only_its_own_token_and_ends_when_closed() {
    let (endpoint, other) = (Endpoint::new("::1", 7).unwrap(), Endpoint::new("::1", 7).unwrap());
    assert_eq!((&*endpoint.url(), endpoint.token().len()), ("http://[::1]:7/mcp", 64));
    assert!(!format!("{endpoint:?}").contains(endpoint.token()));
    assert!(matches!(other.clone().with_token(""), Err(LeaseError::BadToken)));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut lease = Lease::serve(server("writer"), endpoint.clone(), listener).unwrap();
    let bearer = |token: &str| format!("authorization: Bearer {token}\r\n");
    for headers in
        [String::new(), bearer(""), bearer(other.token()), bearer(&endpoint.token()[..8])]
    {
        assert!(post(port, &headers, &call(1, json!({}))).await.starts_with("HTTP/1.1 401"));
    }
    let good = bearer(endpoint.token());
    assert!(post(port, &good, &call(1, json!({}))).await.contains(r#""text":"hi""#));
    let latest =
        good + "mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: echo\r\n";
    let answer = post(port, &latest, &call(1, latest_meta())).await;
    assert!(answer.contains(r#""text":"hi""#) && answer.contains("resultType"), "{answer}");

    let client = lease.client().await.unwrap();
    lease.close().await.unwrap();
    lease.close().await.unwrap();
    assert!(client.call("echo", json!({ "text": "hi" })).await.is_err());
    assert!(matches!(lease.client().await, Err(LeaseError::Closed)));
    assert!(
        Lease::in_memory(server("writer")).unwrap().endpoint().url().starts_with("memory://turn-")
    );
}

#[tokio::test]
async fn a_stream_survives_bad_lines_and_answers_discovery() {
    let params = json!({ "_meta": latest_meta() });
    let discover =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": params });
    let (input, mut output) =
        (format!("junk\n\n[]\n{discover}\r\n{}", call(2, latest_meta())), Vec::new());
    server("writer").serve(input.as_bytes(), &mut output, &CancellationToken::new()).await.unwrap();
    let answers = serde_json::Deserializer::from_slice(&output).into_iter::<Value>();
    let mut answers: Vec<Value> = answers.map(Result::unwrap).collect();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    assert_eq!([&answers[0]["error"]["code"], &answers[1]["error"]["code"]], [-32700, -32600]);
    assert!(answers[2]["result"]["supportedVersions"].is_array(), "{answers:?}");
    assert_eq!(answers[3]["result"]["resultType"], "complete");
}

#[tokio::test]
async fn dropping_a_call_stops_its_handler() {
    let (started, stopped) = (CancellationToken::new(), CancellationToken::new());
    let (start, stop) = (started.clone(), stopped.clone());
    let hang = Tool::new("hang", "", move |_: Echo| {
        let stop_on_drop = stop.clone().drop_guard();
        start.cancel();
        async move {
            let _held = stop_on_drop;
            std::future::pending::<Result<String, _>>().await
        }
    });
    let client = Server::new("s", "1", [hang]).unwrap().connect().await.unwrap();
    assert_eq!(started.run_until_cancelled(client.call("hang", json!({ "text": "" }))).await, None);
    stopped.cancelled().await;
}

#[tokio::test]
async fn a_callers_server_must_be_read_only() {
    let vet = async |server, token: Option<&str>| {
        let lease = Lease::start(server).unwrap();
        let token = token.unwrap_or(lease.endpoint().token());
        CallerServer::new("caller", &lease.endpoint().url(), Some(token)).unwrap().vet().await
    };
    assert_eq!(vet(server("writer"), None).await, Ok(server("writer").tools()));
    assert_eq!(vet(server("boss"), None).await, Err(VetError::NotReadOnly("secret".into())));
    assert_eq!(vet(Server::new("s", "1", []).unwrap(), None).await, Err(VetError::NoTools));
    let many = (0..257).map(|at| Tool::new(format!("t{at}"), "", |_: Echo| async { Ok("") }));
    let crowded = vet(Server::new("s", "1", many).unwrap(), None).await;
    assert!(matches!(crowded, Err(VetError::Client(ClientError::TooManyTools { .. }))));
    assert!(matches!(vet(server("writer"), Some("wrong")).await, Err(VetError::Client(_))));
    for (name, url, token) in [
        ("1st", "http://127.0.0.1/", "t"),
        ("restricted_read", "http://127.0.0.1/", "t"),
        ("a", "http://user@127.0.0.1/", "t"),
        ("a", "file:///mcp", "t"),
        ("a", "http://127.0.0.1/", "t\r\n"),
    ] {
        assert!(CallerServer::new(name, url, Some(token)).is_err(), "{name} {url}");
    }
}

#[tokio::test]
async fn an_overlong_answer_fails_the_call() {
    let large = Tool::new("large", "", |_: Echo| async { Ok("x".repeat(MAX_MESSAGE_BYTES)) });
    let client = Server::new("s", "1", [large]).unwrap().connect().await.unwrap();
    let answer = client.call("large", json!({ "text": "" })).await;
    assert!(matches!(answer, Err(ClientError::Broken(_))));
}

#[tokio::test]
async fn our_client_calls_an_official_server_on_http() {
    let mut peer = Command::from(harness::tools::peer("mcp-echo-server.ts"));
    peer.env("ECHO_ON", "http").env("ECHO_TOKEN", "t").stdout(Stdio::piped()).kill_on_drop(true);
    let mut peer = peer.spawn().unwrap();
    let port = BufReader::new(peer.stdout.take().unwrap()).lines().next_line().await.unwrap();
    let entry =
        McpServer::http(format!("http://127.0.0.1:{}/mcp", port.unwrap()), Some("T".into()));
    let client = Client::connect(&entry, &Environment::new([("T", "t")])).await.unwrap();
    assert_eq!(client.call("echo", json!({ "text": "hi" })).await.unwrap(), "hi".into());
}
