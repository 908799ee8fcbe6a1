//! The client against the scripted server, on every API.

use agentcore_model::scripted::{Cut, Gate, Reply, ScriptedServer};
use agentcore_model::{Client, Delta, ErrorClass, Model, StopReason, WireApi};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_tool_turn_works_on_every_api() {
    for api in WireApi::ALL {
        let server = ScriptedServer::start([rich_reply(), Reply::text("done")]).require_key(KEY);
        let (client, mut request) = (client(&server, api), request());
        let reply = client.complete(request.clone()).await.unwrap();
        let expected = json!([
            {"thinking": "Let me think"},
            {"text": AWKWARD},
            {"weather": {"city": AWKWARD}},
            {"weather": {"city": "Oslo"}},
        ]);
        assert_eq!(
            (outline(&reply), reply.stop_reason, reply.usage),
            (expected, StopReason::ToolUse, USAGE),
            "{api}"
        );
        assert_eq!(reply.cost, None, "an unknown price is not zero");

        let ids: Vec<_> =
            reply.tool_calls().map(|call| (call.id.clone(), "sunny".to_owned())).collect();
        answer_calls(&mut request, reply);
        assert_eq!(client.complete(request).await.unwrap().text(), "done");
        let seen = server.requests().pop().unwrap();
        assert_eq!((seen.api, &*seen.model, seen.index), (api, "m", 1));
        assert_eq!(
            [seen.system_text(), seen.user_text(), seen.assistant_text()],
            ["Be brief", "Hello", AWKWARD],
            "{api}"
        );
        assert_eq!(seen.tool_names(), ["weather"], "{api}");
        assert_eq!(
            seen.tool_results().into_iter().map(|r| (r.call_id, r.text)).collect::<Vec<_>>(),
            ids,
            "{api}"
        );
        assert_eq!(server.billed(), USAGE + Reply::DEFAULT_USAGE);
    }
}

#[tokio::test]
async fn failures_are_classified_on_every_api() {
    let call = || Reply::tool("weather", json!({"city": "Oslo"}));
    let cases = [
        (Reply::status(401, "no"), ErrorClass::Auth, false),
        (Reply::status(429, "no"), ErrorClass::RateLimited, true),
        (Reply::coded_status(429, "insufficient_quota", "no"), ErrorClass::QuotaExhausted, false),
        (Reply::status(529, "no"), ErrorClass::Overloaded, true),
        (Reply::status(400, "prompt is too long"), ErrorClass::ContextOverflow, false),
        (Reply::raw(200, "text/html", "<p>Sign in</p>"), ErrorClass::Protocol, false),
        (call().then_error(529, "no"), ErrorClass::Overloaded, true),
        (call().then_error(400, "no"), ErrorClass::InvalidRequest, false),
        (call().cut(Cut::BeforeHeaders), ErrorClass::Connection, true),
        (call().cut(Cut::Start), ErrorClass::Truncated, true),
        (call().cut(Cut::Midway), ErrorClass::Truncated, true),
        (call().end_early(Cut::Midway), ErrorClass::Truncated, true),
        (call().end_early(Cut::BeforeEnd), ErrorClass::Truncated, true),
    ];
    for api in WireApi::ALL {
        let server = ScriptedServer::start(cases.iter().map(|(reply, ..)| reply.clone()));
        for (number, (_, class, retryable)) in cases.iter().enumerate() {
            let error = client(&server, api).complete(request()).await.unwrap_err();
            assert_eq!(
                (error.class, error.retryable),
                (*class, *retryable),
                "{api} case {number}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn stop_reasons_arrive_on_every_api() {
    for api in WireApi::ALL {
        for reason in [StopReason::Stop, StopReason::Length, StopReason::Error] {
            let server = ScriptedServer::start([Reply::text("so far").stop(reason)]);
            match client(&server, api).complete(request()).await {
                Ok(reply) => assert_eq!(
                    (reply.stop_reason, reply.is_failed()),
                    (reason, reason == StopReason::Error)
                ),
                // Pi Messages has no refusal apart from its error event.
                Err(error) => assert_eq!(
                    (api, reason, error.retryable),
                    (WireApi::PiMessages, StopReason::Error, false)
                ),
            }
        }
    }
}

#[tokio::test]
async fn a_held_reply_streams_its_first_half_at_once() {
    let gate = Gate::new();
    let server = ScriptedServer::start([Reply::text("abcd").hold_at(Cut::Midway, &gate)]);
    let mut deltas = client(&server, WireApi::ChatCompletions).stream(request());
    assert_eq!(deltas.next().await, Some(Ok(Delta::text("ab"))));
    gate.reached().await;
    gate.release();
    assert_eq!(deltas.next().await, Some(Ok(Delta::text("cd"))));
}

#[tokio::test]
async fn scripts_repeat_branch_and_run_out() {
    let server = ScriptedServer::start([Reply::text("a").times(2), Reply::text("b")])
        .when(|request| request.tool_names().is_empty(), Reply::text("title"));
    let client = client(&server, WireApi::Anthropic);
    let mut said =
        vec![client.complete(agentcore_model::Request::new(["hi"])).await.unwrap().text()];
    for _ in 0..3 {
        said.push(client.complete(request()).await.unwrap().text());
    }
    assert_eq!(said, ["title", "a", "a", "b"]);
    assert_eq!(
        client.complete(request()).await.unwrap_err().message,
        "the script has no reply for request 5"
    );
    server.push([Reply::text("c").forever()]);
    for _ in 0..3 {
        assert_eq!(client.complete(request()).await.unwrap().text(), "c");
    }
}

#[tokio::test]
async fn a_closure_sees_the_request_and_its_panic_reaches_the_client() {
    let server = ScriptedServer::respond(|request| {
        assert!(request.index == 0, "asked twice");
        Reply::text(request.user_text())
    });
    let client = client(&server, WireApi::Responses);
    assert_eq!(client.complete(request()).await.unwrap().text(), "Hello");
    assert_eq!(
        client.complete(request()).await.unwrap_err().message,
        "the script panicked: asked twice"
    );
}

#[tokio::test]
async fn a_wrong_key_and_a_token_count_use_no_reply() {
    let server = ScriptedServer::start([Reply::text("a")]).require_key(KEY);
    let stranger =
        Client::custom(WireApi::Anthropic, server.url(), "m").api_key("other").build().unwrap();
    assert_eq!(stranger.complete(request()).await.unwrap_err().status, Some(401));
    assert_eq!((server.remaining(), server.billed().total()), (1, 0));

    let server = ScriptedServer::start([Reply::text("a")]);
    let counted = post(&format!("{}/v1/messages/count_tokens", server.url()), "{}      ").await;
    assert_eq!(serde_json::from_slice::<Value>(counted.body()).unwrap()["input_tokens"], 2);
    assert_eq!((server.remaining(), server.request_count()), (1, 0));
}
