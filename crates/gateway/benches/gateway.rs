//! What the gateway adds to a 100 KB request with a streamed reply, metered under a cap.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use agentcore_gateway::{Config, Credential, Gateway, Upstream, WireApi};
use agentcore_model::net::{HttpClient, Network};
use agentcore_model::scripted::{Reply, ScriptedServer};
use bytes::Bytes;
use harness::bench::{Bench, Target, time};
use http::Request;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::runtime::Builder;

const ROUNDS: usize = 501;
/// A line of source code, with the quotes and line ends that JSON must escape.
const LINE: &str = "    let name = format!(\"{prefix}-{index}\");\n";

fn main() -> Result<(), Box<dyn Error>> {
    let bench = Bench::from_args("gateway");
    let supervisor = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let agent = Builder::new_current_thread().enable_all().build()?;
    let client = Network::default().http_client();
    let deltas = bench.scaled(200);
    let reply = Reply::text("word".repeat(deltas)).chunk_bytes(4).forever();

    for (api, model, path) in [
        (WireApi::Anthropic, "claude-sonnet-4-6", "/v1/messages"),
        (WireApi::Responses, "gpt-5.5", "/v1/responses"),
        (WireApi::ChatCompletions, "gpt-5.5", "/v1/chat/completions"),
    ] {
        let body = request(api, model, bench.scaled(100_000));
        let call = |address: SocketAddr, token: &str| {
            let request =
                Request::post(format!("http://{address}{path}")).header("x-api-key", token);
            agent.block_on(fetch(&client, request.body(Full::new(body.clone()))))
        };
        let scripted = ScriptedServer::start([reply.clone()]).keep_last(1);
        let expected = call(scripted.address(), "");
        let piecemeal = serve_event_by_event(str::from_utf8(&expected)?)?;

        for (pace, upstream) in [("at once", scripted.address()), ("one by one", piecemeal)] {
            let key = Credential::key("sk-bench-7Hq2LmX9vB4nR8tW1zK5");
            let mut config = Config::default();
            config.upstream = Some(Upstream::new(api, format!("http://{upstream}").parse()?, key));
            config.limits.max_cost = Some("1000000".parse()?);
            let (gateway, _happenings) = Gateway::new(config)?;
            let through = supervisor.block_on(async { gateway.serve_loopback() })?;
            let timed =
                |address| time(|| assert!(call(address, gateway.token()).len() >= expected.len()));
            let mut metered = 0;
            let ours = || {
                metered += 1;
                timed(through)
            };
            bench
                .compare(&format!("{api}, {deltas} deltas {pace}"), ours)
                .peer("a direct connection", Target::AddsAtMostMs(0.5), || timed(upstream))
                .run(ROUNDS);
            let totals = supervisor.block_on(gateway.shutdown(Duration::from_secs(5)));
            assert!(totals.replies == metered && !totals.estimated, "{totals:?}");
        }
    }
    Ok(())
}

/// Answers every request with `reply`, each event in an HTTP chunk and a write of its own, as providers send them.
fn serve_event_by_event(reply: &str) -> io::Result<SocketAddr> {
    let head =
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
    let events = reply.split_inclusive("\n\n").chain([""]);
    let chunks = events.map(|event| format!("{:x}\r\n{event}\r\n", event.len()));
    let writes: Arc<[String]> = [head.to_owned()].into_iter().chain(chunks).collect();
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let writes = Arc::clone(&writes);
            thread::spawn(move || answer_all(&stream, &writes));
        }
    });
    Ok(address)
}

fn answer_all(mut stream: &TcpStream, writes: &[String]) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::with_capacity(1 << 17, stream);
    loop {
        let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let lengths = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let Some(length) = lengths.last() else { return Ok(()) };
        io::copy(&mut (&mut reader).take(length), &mut io::sink())?;
        writes.iter().try_for_each(|write| stream.write_all(write.as_bytes()))?;
    }
}

/// A conversation of about `bytes`, in messages of 2 KB.
fn request(api: WireApi, model: &str, bytes: usize) -> Bytes {
    let text = LINE.repeat(2000 / LINE.len());
    let message = |role| json!({"role": role, "content": text});
    let history: Value =
        ["user", "assistant"].into_iter().cycle().take(bytes / 2000).map(message).collect();
    let field = if api == WireApi::Responses { "input" } else { "messages" };
    let tools = json!([{"type": "custom", "name": "shell"}]);
    let options = json!({"include_usage": true});
    json!({"model": model, "stream": true, "stream_options": options, "tools": tools, field: history}).to_string().into()
}

async fn fetch(client: &HttpClient, request: http::Result<Request<Full<Bytes>>>) -> Bytes {
    let request = request.expect("the request is valid");
    let response = client.request(request).await.expect("the server answers");
    assert_eq!(response.status(), 200);
    response.into_body().collect().await.expect("the reply is whole").to_bytes()
}
