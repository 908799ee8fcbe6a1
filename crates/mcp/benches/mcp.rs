//! Sequential echo calls to our server and to one built on the official TypeScript SDK.
//!
//! Each server is a child process, and the same minimal client drives both. Start-up and the
//! handshake are off the clock.
#![allow(clippy::unwrap_used, clippy::print_stdout, missing_docs)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use agentcore_mcp::{CancellationToken, Endpoint, Lease, Server, Tool};
use harness::bench::{Bench, Target, time};

const TOKEN: &str = "benchmark";
const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#;
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const PING: &str = r#"{"jsonrpc":"2.0","id":"ping","method":"ping"}"#;

type Drive = fn(&mut Child, usize) -> Duration;

fn main() {
    if let Ok(transport) = std::env::var("ECHO_ON") {
        return serve(&transport);
    }
    let bench = Bench::from_args("mcp");
    let workloads: [(_, _, Drive); 2] = [("stdio", 10_000, over_stdio), ("http", 5_000, over_http)];
    for (transport, calls, drive) in workloads {
        let calls = bench.scaled(calls);
        let measure = |mut server: Command| {
            server.env("ECHO_ON", transport).env("ECHO_TOKEN", TOKEN);
            let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let took = drive(&mut server, calls);
            server.kill().unwrap();
            server.wait().unwrap();
            took
        };
        let ours = || measure(Command::new(std::env::current_exe().unwrap()));
        let peer = || measure(harness::tools::peer("mcp-echo-server.ts"));
        let mut comparison = bench.compare(&format!("{calls} calls on {transport}"), ours);
        comparison = comparison.peer("TypeScript SDK", Target::Ratio(2.0), peer);
        if transport == "stdio" {
            comparison = comparison.peer("cat, the floor", Target::None, || floor(calls));
        }
        comparison.run(5);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve(transport: &str) {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Echo {
        text: String,
    }
    let echo = Tool::new("echo", "Echoes.", |input: Echo| async { Ok(input.text) });
    let server = Server::new("echo", "1", [echo]).unwrap();
    if transport == "stdio" {
        return server.serve_stdio(&CancellationToken::new()).await.unwrap();
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let endpoint = Endpoint::new("127.0.0.1", port).unwrap().with_token(TOKEN).unwrap();
    let lease = Lease::serve(server, endpoint, listener).unwrap();
    println!("{port}");
    lease.cancellation().cancelled().await;
}

fn echo(calls: usize, mut exchange: impl FnMut(&str) -> String) -> Duration {
    time(|| {
        for id in 1..=calls {
            let text = format!(r#""text":"hello {id}""#);
            let params = format!(r#"{{"name":"echo","arguments":{{{text}}}}}"#);
            let call =
                format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#);
            let answer = exchange(&call);
            assert!(answer.contains(&text), "{answer}");
        }
    })
}

fn read_line(from: &mut impl BufRead) -> String {
    let mut line = String::new();
    assert_ne!(from.read_line(&mut line).unwrap(), 0, "the server has gone");
    line
}

/// Sends a line to `server`, and reads one back.
fn pipes(server: &mut Child) -> impl FnMut(&str) -> String + use<> {
    let (mut to, mut from) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    move |line| {
        to.write_all(format!("{line}\n").as_bytes()).unwrap();
        read_line(&mut from)
    }
}

fn over_stdio(server: &mut Child, calls: usize) -> Duration {
    let mut exchange = pipes(server);
    exchange(INITIALIZE);
    exchange(&format!("{INITIALIZED}\n{PING}"));
    echo(calls, exchange)
}

/// What the pipes and the scheduler alone take.
fn floor(calls: usize) -> Duration {
    let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let took = echo(calls, pipes(&mut cat));
    cat.wait().unwrap();
    took
}

fn over_http(server: &mut Child, calls: usize) -> Duration {
    let port = read_line(&mut BufReader::new(server.stdout.take().unwrap()));
    let socket = TcpStream::connect(format!("127.0.0.1:{}", port.trim())).unwrap();
    socket.set_nodelay(true).unwrap();
    let (mut socket, mut session) = (BufReader::new(socket), String::new());
    let mut post = |body: &str| {
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {TOKEN}\r\n{session}\
             accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n\
             mcp-protocol-version: 2025-11-25\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.get_mut().write_all(request.as_bytes()).unwrap();
        let mut length = None;
        loop {
            let header = read_line(&mut socket).to_ascii_lowercase();
            match header.split_once(':') {
                Some(("content-length", value)) => length = value.trim().parse().ok(),
                Some(("mcp-session-id", _)) => session = header,
                None if header == "\r\n" => break read_body(&mut socket, length),
                _ => {}
            }
        }
    };
    post(INITIALIZE);
    post(INITIALIZED);
    echo(calls, post)
}

/// A body of a known length, or else a chunked one.
fn read_body(from: &mut impl BufRead, length: Option<u64>) -> String {
    let mut body = String::new();
    loop {
        let size =
            length.unwrap_or_else(|| u64::from_str_radix(read_line(from).trim(), 16).unwrap());
        from.take(size).read_to_string(&mut body).unwrap();
        if length.is_some() || (read_line(from) == "\r\n" && size == 0) {
            return body;
        }
    }
}
