//! Our client beside the real pi-ai client, on the same bytes.

use std::process::Command;
use std::time::UNIX_EPOCH;

use agentcore_model::scripted::{Received, Reply, ScriptedServer};
use agentcore_model::{AssistantMessage, AwsKeys, Block, Client, StopReason, Usage, WireApi};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::*;

/// pi-ai decides by the model's name whether to send back signatures and identifiers.
fn model_for(api: WireApi) -> &'static str {
    match api {
        WireApi::Bedrock => "anthropic.claude-test-v1:0",
        WireApi::Gemini | WireApi::Vertex => "gemini-3-test",
        _ => "m",
    }
}

/// A key that the Codex API can read an account from.
fn token() -> String {
    let claims = json!({"https://api.openai.com/auth": {"chatgpt_account_id": "account-1"}});
    format!("head.{}.tail", STANDARD.encode(claims.to_string()))
}

fn pi_ai(jobs: Vec<Value>, configure: impl FnOnce(&mut Command) -> &mut Command) -> Vec<Value> {
    let mut node = harness::tools::peer("pi-ai-turns.ts");
    node.arg(Value::from(jobs).to_string())
        .env("AWS_BEDROCK_FORCE_HTTP1", "1")
        .env("AWS_EC2_METADATA_DISABLED", "true");
    let output = configure(&mut node).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Streams of the scripted server on every API, and streams in the manner of particular hosts.
async fn streams() -> Vec<(WireApi, Reply)> {
    let mut streams = Vec::new();
    for api in WireApi::ALL {
        let cache_write = if api == WireApi::Mistral { 0 } else { 3 };
        let cut_short =
            Reply::text("so far").stop(StopReason::Length).usage(Usage { cache_write, ..USAGE });
        for reply in [rich_reply(), cut_short] {
            let response = streamed(api, reply).await;
            let content_type = response.headers()["content-type"].to_str().unwrap();
            streams.push((api, Reply::raw(200, content_type, response.body().clone())));
        }
    }
    let call = json!({"tool_calls": [{"id": "c1", "function": {"name": "weather", "arguments": "{\"city\":\"a\"}"}}]});
    let details = json!([{"type": "reasoning.encrypted", "id": "c1", "data": "opaque"}]);
    let parts = json!([{"text": "hm", "thought": true, "thoughtSignature": "czE="}, {"text": "a"}, {"text": "", "thoughtSignature": "czI="}]);
    let usage = json!({"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 5});
    let by_hand = [
        (
            WireApi::ChatCompletions,
            chat(json!([{"reasoning": "hm", "reasoning_text": "hm"}, call]), "tool_calls"),
        ),
        (
            WireApi::ChatCompletions,
            chat(json!([{"reasoning": "hm"}, {"reasoning_details": details}, call]), "tool_calls"),
        ),
        (
            WireApi::ChatCompletions,
            chat(json!([{"reasoning_text": "hm"}, {"reasoning_opaque": "o"}, call]), "tool_calls"),
        ),
        (
            WireApi::Gemini,
            sse([
                json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage}),
            ]),
        ),
    ];
    streams.extend(by_hand.map(|(api, bytes)| (api, Reply::raw(200, "text/event-stream", bytes))));
    streams
}

fn our_summary(reply: &AssistantMessage) -> Value {
    let blocks = reply.content.iter().map(|block| match block {
        Block::ToolCall(call) => {
            json!([call.id, call.name, serde_json::from_str::<Value>(&call.arguments).unwrap()])
        }
        other => json!(other),
    });
    let Usage { input, output, cache_read, cache_write } = reply.usage;
    json!([blocks.collect::<Value>(), reply.stop_reason, [input, output, cache_read, cache_write]])
}

fn their_summary(reply: &Value) -> Value {
    // pi-ai keeps the empty text part that ends a Gemini stream.
    let blocks = reply["content"].as_array().unwrap().iter().filter(|block| block["text"] != "");
    let blocks = blocks.map(|block| {
        match block["type"].as_str().unwrap() {
            // On Responses, pi-ai puts the item's identifier after the call's.
            "toolCall" => json!([
                block["id"].as_str().unwrap().split('|').next(),
                block["name"],
                block["arguments"]
            ]),
            kind => json!({kind: block[kind]}),
        }
    });
    let usage = ["input", "output", "cacheRead", "cacheWrite"].map(|count| &reply["usage"][count]);
    json!([
        blocks.collect::<Value>(),
        reply["stopReason"].as_str().unwrap().replace("toolUse", "tool_use"),
        usage
    ])
}

/// What a follow-up request sends back of the model's own reply, without fields that say nothing.
fn replayed(request: &Received) -> Value {
    fn tidy(value: &Value) -> Value {
        match value {
            // A string is short for a list of one text part.
            Value::Array(items)
                if *value == json!([{"type": "text", "text": value[0]["text"]}]) =>
            {
                items[0]["text"].clone()
            }
            Value::Array(items) => items.iter().map(tidy).collect(),
            Value::Object(fields) => {
                let idle =
                    ["timestamp", "durationMs", "usage", "responseId", "status", "prefix", "index"];
                let kept = fields.iter().filter(|(key, value)| {
                    !idle.contains(&key.as_str()) && !value.is_null() && *value != ""
                });
                kept.map(|(key, value)| (key.clone(), tidy(value))).collect()
            }
            other => other.clone(),
        }
    }
    let from_model = |message: &&Value| {
        ["assistant", "model"].map(Value::from).contains(&message["role"])
            || ["reasoning", "function_call"].map(Value::from).contains(&message["type"])
    };
    request.messages().iter().filter(from_model).map(tidy).collect()
}

#[tokio::test]
async fn both_clients_read_the_same_reply_and_replay_the_same_data() {
    harness::isolated_async(async {
        let serve =
            |(api, reply): (WireApi, Reply)| (api, ScriptedServer::start([reply.forever()]));
        let servers: Vec<_> = streams().await.into_iter().map(serve).collect();
        let jobs = servers.iter().map(|(api, server)| {
            let base = server.base_url(*api);
            let base = match api {
                WireApi::Mistral => base.trim_end_matches("/v1"),
                WireApi::Vertex => base.trim_end_matches("/publishers/google"),
                _ => &base,
            };
            json!({"api": api, "baseUrl": base, "model": model_for(*api), "apiKey": token()})
        });
        let mut differences = Vec::new();
        for ((api, server), theirs) in servers.iter().zip(pi_ai(jobs.collect(), |node| node)) {
            let client = Client::custom(*api, server.base_url(*api), model_for(*api))
                .api_key(token())
                .build()
                .unwrap();
            let mut request = request();
            let ours = client.complete(request.clone()).await.unwrap();
            let mut compare = |ours: Value, theirs: Value| {
                if ours != theirs {
                    differences.push(format!("{api}\n  ours:   {ours}\n  theirs: {theirs}"));
                }
            };
            compare(our_summary(&ours), their_summary(&theirs));
            answer_calls(&mut request, ours);
            client.complete(request).await.unwrap();

            let [_, theirs, _, ours] = server.requests().try_into().unwrap();
            assert_eq!((ours.uri.path(), ours.key()), (theirs.uri.path(), theirs.key()), "{api}");
            assert_eq!(ours.header("chatgpt-account-id"), theirs.header("chatgpt-account-id"));
            assert_eq!(
                (ours.tool_results(), ours.tool_names()),
                (theirs.tool_results(), theirs.tool_names()),
                "{api}"
            );
            assert_ne!(replayed(&ours), json!([]));
            compare(replayed(&ours), replayed(&theirs));
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    })
    .await;
}

#[test]
fn our_signature_equals_that_of_the_aws_sdk() {
    harness::isolated(|| {
        let server = ScriptedServer::start([Reply::text("hi").forever()]);
        let model = "arn:aws:bedrock:eu-west-1:1:inference-profile/anthropic.claude-test-v1:0";
        let job = json!({"api": WireApi::Bedrock, "baseUrl": server.url(), "model": model});
        let variables = [
            ("AWS_ACCESS_KEY_ID", "AKIDDUMMY"),
            ("AWS_SECRET_ACCESS_KEY", KEY),
            ("AWS_SESSION_TOKEN", "session"),
        ];
        pi_ai(vec![job], |node| node.envs(variables));
        let theirs = server.requests().remove(0);
        let authorization = theirs.header("authorization").unwrap();

        let mut ours = http::Request::post(format!("{}{}", server.url(), theirs.uri));
        let signed =
            authorization.split("SignedHeaders=").nth(1).unwrap().split(',').next().unwrap();
        for name in
            signed.split(';').filter(|name| !["x-amz-date", "x-amz-security-token"].contains(name))
        {
            ours = ours.header(name, theirs.header(name).unwrap());
        }
        let mut ours = ours.body(()).unwrap();
        let keys = AwsKeys {
            access_key_id: "AKIDDUMMY".into(),
            secret_access_key: KEY.into(),
            session_token: Some("session".into()),
            region: "eu-west-1".into(),
        };
        let time: jiff::Timestamp = theirs.header("x-amz-date").unwrap().parse().unwrap();
        keys.sign(&mut ours, &theirs.body, UNIX_EPOCH + time.as_duration().unsigned_abs()).unwrap();
        assert_eq!(ours.headers()["authorization"], authorization);
    });
}
