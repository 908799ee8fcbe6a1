//! Every wire API, against the scripted model.

use std::sync::atomic::{AtomicU32, Ordering};

use agentcore_gateway::WireApi::{self, *};
use agentcore_gateway::{Credential, Stop, Tape, TapeMode};
use agentcore_model::scripted::{Cut, Reply, ScriptedServer};
use agentcore_model::{AwsKeys, ErrorClass, ModelError};
use agentcore_types::Usage;
use http::Request;
use serde_json::json;

use crate::puppet::Puppet;
use crate::session::{KEY, Session, config, upstream};

/// A path at which an agent calls each API, and the header in which the upstream must get the key.
const CALLS: [(WireApi, &str, &str); 17] = [
    (Anthropic, "/v1/messages", "x-api-key"),
    (AzureResponses, "/openai/v1/responses?api-version=v1", "api-key"),
    (Bedrock, "/model/us.m%3A0/converse", "authorization"),
    (Bedrock, "/model/us.m%3A0/converse-stream", "authorization"),
    (Bedrock, "/model/us.m:0/invoke", "authorization"),
    (Bedrock, "/model/us.m:0/invoke-with-response-stream", "authorization"),
    (ChatCompletions, "/v1/chat/completions", "authorization"),
    (CodexResponses, "/codex/responses", "authorization"),
    (Gemini, "/v1beta/models/m:generateContent", "x-goog-api-key"),
    (Gemini, "/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
    (Mistral, "/v1/chat/completions", "authorization"),
    (PiMessages, "/v1/messages", "authorization"),
    (Responses, "/v1/responses", "authorization"),
    (
        Vertex,
        "/v1/projects/p/locations/l/publishers/anthropic/models/m@1:rawPredict",
        "x-goog-api-key",
    ),
    (
        Vertex,
        "/v1/projects/p/locations/l/publishers/anthropic/models/m@1:streamRawPredict",
        "x-goog-api-key",
    ),
    (Vertex, "/models/m:generateContent", "x-goog-api-key"),
    (Vertex, "/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
];
const BODY: &str = r#"{"model":"m","stream":true}"#;

#[tokio::test]
async fn a_model_that_never_stops_is_capped_at_what_it_billed() {
    for (api, path, header) in CALLS {
        let usage = Usage { input: 600, output: 100, cache_read: 400, cache_write: 0 };
        let server =
            ScriptedServer::start([Reply::text("more").usage(usage).forever()]).require_key(KEY);
        let mut config = config(api, &server.base_url(api));
        config.limits.max_cost = "0.05".parse().ok();
        let price = upstream(&mut config).price.unwrap();
        let mut session = Session::start(config);
        for status in [200, 200, 200, 400] {
            assert_eq!(
                session.send(session.post(path), BODY).status().await,
                status,
                "{api} {path}"
            );
        }
        assert_eq!(session.gave_up(), Some(Stop::CostCap));
        assert_eq!(server.request_count(), 3);
        assert!(server.requests()[0].header(header).unwrap().ends_with(KEY), "{api} {path}");
        let totals = session.finish().await;
        assert_eq!(
            (totals.usage, totals.estimated, totals.replies),
            (server.billed(), false, 3),
            "{api} {path}"
        );
        assert_eq!(totals.cost, Some(price.cost(&server.billed())));
    }
}

#[tokio::test]
async fn a_reply_that_ends_early_is_estimated_and_not_counted() {
    for (api, path, _) in CALLS {
        let server =
            ScriptedServer::start([Reply::text("word ".repeat(99)).end_early(Cut::Midway)]);
        let session = Session::start(config(api, &server.base_url(api)));
        session.send(session.post(path), BODY).whole().await;
        let totals = session.finish().await;
        assert!(
            totals.estimated && totals.usage.output > 0 && totals.replies == 0,
            "{path}: {totals:?}"
        );
        assert_eq!(totals.last_failure.unwrap().class, ErrorClass::Truncated, "{path}");
    }
}

#[tokio::test]
async fn a_replay_gives_the_same_bytes_with_the_upstream_gone() {
    for (api, path, _) in CALLS {
        let directory = tempfile::tempdir().unwrap();
        let server = ScriptedServer::start([Reply::tool("edit", json!({"path": "é"}))]);
        let mut runs = Vec::new();
        for mode in [TapeMode::Record, TapeMode::Replay] {
            let mut config = config(api, &server.base_url(api));
            config.tape = Some(Tape { mode, path: directory.path().join("run"), workspace: None });
            let session = Session::start(config);
            let body = session.send(session.post(path), BODY).whole().await.into_body();
            runs.push((body, session.finish().await));
        }
        assert_eq!(
            (&runs[0], runs[1].1.replies, server.request_count()),
            (&runs[1], 1, 1),
            "{path}"
        );
    }
}

#[tokio::test]
async fn google_paths_are_rebuilt_on_the_configured_base() {
    let vertex = "/v1/projects/ours/locations/l/publishers";
    for (api, base, path, wanted) in [
        (
            Gemini,
            String::new(),
            "/v1beta/models/m:countTokens",
            "/v1beta/models/m:countTokens".into(),
        ),
        (Gemini, "/v1beta".into(), "/models/m:countTokens", "/v1beta/models/m:countTokens".into()),
        (
            Vertex,
            format!("{vertex}/google"),
            "/projects/theirs/locations/l/publishers/anthropic/models/m@1:rawPredict",
            format!("{vertex}/anthropic/models/m@1:rawPredict"),
        ),
    ] {
        let mut puppet = Puppet::start().await;
        let session = Session::start(config(api, &format!("http://{}{base}", puppet.address)));
        let _pending =
            session.send(Request::post(format!("{path}?key={}", session.gateway.token())), "{}");
        assert_eq!(puppet.next().await.request.uri().to_string(), wanted);
    }
}

#[tokio::test]
async fn a_subscription_token_a_callback_or_nothing_takes_the_tokens_place() {
    let calls = AtomicU32::new(0);
    let refreshed = Credential::callback(move || {
        let call = calls.fetch_add(1, Ordering::Relaxed);
        async move { Ok(Credential::bearer(format!("fresh-{call}"))) }
    });
    for (credential, wanted) in [
        (Credential::bearer("sk-ant-oat01-x"), [Some("Bearer sk-ant-oat01-x"); 2]),
        (refreshed, [Some("Bearer fresh-0"), Some("Bearer fresh-1")]),
        (Credential::NONE, [None; 2]),
    ] {
        let server = ScriptedServer::start([Reply::status(500, "oops"), Reply::text("hello")]);
        let mut config = config(Anthropic, &server.url());
        upstream(&mut config).credential = credential;
        let session = Session::start(config);
        assert_eq!(session.send(session.post("/v1/messages"), BODY).status().await, 200);
        for (request, wanted) in server.requests().iter().zip(wanted) {
            assert_eq!(
                (request.header("authorization"), request.header("x-api-key")),
                (wanted, None)
            );
        }
    }
}

#[tokio::test]
async fn a_callback_that_fails_is_given_up_on() {
    let expired = || async { Err(ModelError::new(ErrorClass::Auth, "the login has expired")) };
    let start =
        Session::with_puppet(|config| upstream(config).credential = Credential::callback(expired));
    let (mut session, puppet) = start.await;
    assert_eq!(session.send(session.post("/v1/messages"), BODY).status().await, 502);
    assert_eq!(session.gave_up().unwrap().to_string(), "the login has expired");
    assert!(!puppet.has_unanswered());
}

#[tokio::test]
async fn a_bedrock_request_is_signed_as_it_arrives() {
    let keys = AwsKeys {
        access_key_id: "AKIDEXAMPLE012345678".into(),
        secret_access_key: "secret".into(),
        session_token: Some(KEY.into()),
        region: "eu-west-1".into(),
    };
    let mut puppet = Puppet::start().await;
    let mut config = config(Bedrock, &format!("http://{}", puppet.address));
    upstream(&mut config).credential = Credential::aws(keys.clone());
    config.shaping.max_output_tokens = 50.try_into().ok();
    let session = Session::start(config);
    let head = session.post("/model/us.m:0/invoke").header("x-amz-date", "19990101T000000Z");
    let pending = session.send(head, r#"{"max_tokens":9000}"#);

    // Sign what arrived, as the service does, and compare.
    let asked = puppet.next().await;
    assert_eq!(asked.json(), json!({"max_tokens": 50}));
    let signature = asked.header("authorization").unwrap().to_owned();
    let mut again = Request::post(format!("http://{}{}", puppet.address, asked.request.uri()));
    for name in
        signature.split("SignedHeaders=").nth(1).unwrap().split(',').next().unwrap().split(';')
    {
        again = again.header(name, asked.header(name).unwrap());
    }
    let mut again = again.body(()).unwrap();
    let time: jiff::Timestamp = asked.header("x-amz-date").unwrap().parse().unwrap();
    keys.sign(&mut again, asked.request.body(), time.try_into().unwrap()).unwrap();
    assert_eq!(again.headers()["authorization"], signature);

    let quoted =
        format!("expected content-type, x-amz-security-token:{KEY} for {}", keys.access_key_id);
    asked.fail(403, &[], "InvalidSignatureException", &quoted).await;
    let body = pending.whole().await.into_body();
    assert!(
        body.contains("expected content-type") && !body.contains(KEY) && !body.contains("AKID"),
        "{body}"
    );
}
