//! What the gateway adds to a 100 KB request with a streamed reply, metered under a cap.

use std::error::Error;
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
    let reply = Reply::text("word".repeat(bench.scaled(200))).chunk_bytes(4).forever();

    for (api, model, path) in [
        (WireApi::Anthropic, "claude-sonnet-4-6", "/v1/messages"),
        (WireApi::Responses, "gpt-5.5", "/v1/responses"),
        (WireApi::ChatCompletions, "gpt-5.5", "/v1/chat/completions"),
    ] {
        let server = ScriptedServer::start([reply.clone()]).keep_last(1);
        let mut config = Config::default();
        config.upstream = Some(Upstream::new(
            api,
            server.base_url(api).parse()?,
            Credential::key("sk-bench-7Hq2LmX9vB4nR8tW1zK5"),
        ));
        config.limits.max_cost = Some("1000000".parse()?);
        let (gateway, _happenings) = Gateway::new(config)?;
        let through = supervisor.block_on(async { gateway.serve_loopback() })?;

        let body = request(api, model, bench.scaled(100_000));
        let call = |address| {
            let request = Request::post(format!("http://{address}{path}"));
            let request =
                request.header("x-api-key", gateway.token()).body(Full::new(body.clone()));
            time(|| agent.block_on(fetch(&client, request.expect("the request is valid"))))
        };
        let mut metered = 0;
        let ours = || {
            metered += 1;
            call(through)
        };
        bench
            .compare(&format!("{api}, 200 deltas"), ours)
            .peer("a direct connection", Target::AddsAtMostMs(0.5), || call(server.address()))
            .run(ROUNDS);
        let totals = supervisor.block_on(gateway.shutdown(Duration::from_secs(5)));
        assert!(totals.replies == metered && !totals.estimated, "{totals:?}");
    }
    Ok(())
}

/// A conversation of about `bytes`, in messages of 2 KB.
fn request(api: WireApi, model: &str, bytes: usize) -> Bytes {
    let text = LINE.repeat(2000 / LINE.len());
    let message = |role| json!({"role": role, "content": text});
    let history: Value =
        ["user", "assistant"].into_iter().cycle().take(bytes / 2000).map(message).collect();
    let field = if api == WireApi::Responses { "input" } else { "messages" };
    let tools = json!([{"type": "custom", "name": "shell"}]);
    json!({"model": model, "stream": true, "tools": tools, field: history}).to_string().into()
}

async fn fetch(client: &HttpClient, request: Request<Full<Bytes>>) {
    let response = client.request(request).await.expect("the server answers");
    assert_eq!(response.status(), 200);
    let body = response.into_body().collect().await.expect("the reply is whole");
    assert!(bytes::Buf::remaining(&body.aggregate()) > 800);
}
