//! What a proxy uses: routes, the observer, classification and the retry policy.

use std::time::Duration;

use agentcore_model::scripted::{Cut, Reply, ScriptedServer};
use agentcore_model::wire::{Observation, Observer, RouteKind, route};
use agentcore_model::{Backoff, ErrorClass, ModelError, Usage, WireApi};
use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode};
use jiff::Timestamp;

use crate::support::*;

fn observe(dialect: WireApi, response: &Response<Bytes>) -> Observation {
    let mut observer = Observer::new(dialect, response.headers());
    response.body().chunks(11).for_each(|chunk| observer.feed(chunk));
    observer.finish()
}

#[tokio::test]
async fn the_observer_finds_usage_in_streams_documents_and_pass_through_paths() {
    let server = ScriptedServer::start([rich_reply().forever()]);
    let mut seen = Vec::new();
    for api in WireApi::ALL {
        seen.push(observe(api, &streamed(api, rich_reply()).await));
    }
    for (api, path) in [
        (WireApi::Anthropic, "/v1/messages"),
        (WireApi::Responses, "/v1/responses"),
        (WireApi::ChatCompletions, "/v1/chat/completions"),
        (WireApi::Gemini, "/v1beta/models/m:generateContent"),
        (WireApi::Bedrock, "/model/m/converse"),
        (WireApi::Bedrock, "/model/m/invoke"),
        (WireApi::Bedrock, "/model/m/invoke-with-response-stream"),
        (WireApi::Vertex, "/v1/publishers/anthropic/models/m@1:streamRawPredict"),
    ] {
        let dialect = route(api, &Method::POST, path).unwrap().dialect;
        seen.push(observe(dialect, &post(&(server.url() + path), "{}").await));
    }
    for (number, seen) in seen.into_iter().enumerate() {
        assert_eq!(
            (seen.usage, seen.usage_is_final, seen.complete, seen.error),
            (Some(USAGE), true, true, None),
            "{number}"
        );
    }
}

#[tokio::test]
async fn a_cut_stream_is_estimated_and_an_error_event_is_reported() {
    for api in WireApi::ALL {
        let reply = Reply::text("x".repeat(600)).tokens(40, 500);
        let seen = observe(api, &streamed(api, reply.clone().end_early(Cut::Midway)).await);
        let input = if api == WireApi::Anthropic { 40 } else { 300 };
        assert_eq!(
            (seen.complete, seen.estimated_usage(900)),
            (false, Usage { input, output: 100, ..Usage::default() }),
            "{api}"
        );
        let seen = observe(api, &streamed(api, reply.then_error(429, "slow")).await);
        assert_eq!(
            (seen.complete, seen.error.unwrap().class),
            (false, ErrorClass::RateLimited),
            "{api}"
        );
    }
}

#[tokio::test]
async fn the_observer_reads_on_after_a_malformed_event() {
    let response = streamed(WireApi::Anthropic, rich_reply())
        .await
        .map(|body| [b"data: {oops\n\n", &*body].concat().into());
    assert_eq!(observe(WireApi::Anthropic, &response).usage, Some(USAGE));
}

#[test]
fn only_model_paths_have_a_route() {
    let found =
        route(WireApi::Bedrock, &Method::POST, "/x/model/arn:aws:bedrock:p%2Fm/converse-stream")
            .unwrap();
    assert_eq!(
        (&*found.suffix, found.model.as_deref()),
        ("/model/arn%3Aaws%3Abedrock%3Ap%2Fm/converse-stream", Some("arn:aws:bedrock:p/m"))
    );
    assert_eq!(
        route(WireApi::Anthropic, &Method::POST, "/../v1/messages/count_tokens").unwrap().kind,
        RouteKind::CountTokens
    );
    for (api, method, path) in [
        (WireApi::Anthropic, Method::POST, "/v1/messages/batches"),
        (WireApi::Anthropic, Method::DELETE, "/v1/messages"),
        (WireApi::Responses, Method::GET, "/v1/responses"),
        (WireApi::Responses, Method::POST, "/v1/files"),
        (WireApi::Gemini, Method::POST, "/models/m:rawPredict"),
        (WireApi::Gemini, Method::POST, "/models/..%2Ffiles:generateContent"),
        (WireApi::Bedrock, Method::POST, "/model/%2E%2E/invoke"),
    ] {
        assert_eq!(route(api, &method, path), None, "{method} {path}");
    }
}

fn classify(status: u16, headers: &[(&'static str, &str)], body: &str) -> ModelError {
    let headers: HeaderMap = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    ModelError::from_http(
        StatusCode::from_u16(status).unwrap(),
        &headers,
        body.as_bytes(),
        Timestamp::UNIX_EPOCH,
    )
}

#[test]
fn errors_fall_into_their_classes() {
    use ErrorClass::*;
    for (status, body, class) in [
        (
            400,
            r#"{"error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}"#,
            QuotaExhausted,
        ),
        (429, r#"{"error":{"code":"1308","message":"Limit reached"}}"#, QuotaExhausted),
        (429, r#"{"error":{"type":"FreeUsageLimitError"}}"#, QuotaExhausted),
        (
            400,
            r#"{"__type":"ThrottlingException","message":"Too many tokens: input is too long"}"#,
            RateLimited,
        ),
        (
            400,
            r#"[{"error":{"message":"The input token count (9) exceeds the maximum number of tokens allowed (8)"}}]"#,
            ContextOverflow,
        ),
        (400, r#"{"error":{"code":"context_length_exceeded"}}"#, ContextOverflow),
        (400, r#"{"error":{"message":"API key not valid.","status":"INVALID_ARGUMENT"}}"#, Auth),
        (413, "", ContextOverflow),
        (408, "", Server),
        (502, "<html>", Server),
        (404, r#"{"error":"no such model"}"#, InvalidRequest),
        (307, "", Protocol),
    ] {
        assert_eq!(classify(status, &[], body).class, class, "{status} {body}");
    }
    assert!(!classify(500, &[("x-should-retry", "false")], "").retryable);
    assert!(classify(500, &[], &"é".repeat(9000)).message.len() < 4200);
}

#[test]
fn delays_and_reset_times_are_read_in_every_form() {
    let google = r#"{"error":{"details":[{"retryDelay":"7s"}]}}"#;
    for (headers, body, millis) in [
        (&[("retry-after-ms", "250"), ("retry-after", "9")][..], "", Some(250)),
        (&[("retry-after", "1.5")], "", Some(1500)),
        (&[("retry-after", "Thu, 01 Jan 1970 00:00:30 GMT")], "", Some(30_000)),
        (&[("retry-after", "-1")], "", None),
        (&[("retry-after", "1e99")], "", None),
        (&[], google, Some(7000)),
    ] {
        assert_eq!(
            classify(429, headers, body).retry_after,
            millis.map(Duration::from_millis),
            "{headers:?}"
        );
    }
    for (headers, body) in [
        (&[("anthropic-ratelimit-unified-reset", "3600")][..], ""),
        (&[("retry-after", "3600")], ""),
        (&[], r#"{"error":{"type":"usage_limit_reached","resets_at":3600}}"#),
    ] {
        assert_eq!(classify(429, headers, body).resets_at.unwrap().as_second(), 3600);
    }
}

#[test]
fn backoff_doubles_obeys_the_server_and_gives_up() {
    let backoff = Backoff { attempts: 100, ..Backoff::default() };
    let busy = ModelError::new(ErrorClass::Overloaded, "busy");
    for (attempt, full) in [(1, 500), (2, 1000), (5, 8000), (99, 8000)] {
        let delay = backoff.next_delay(attempt, &busy).unwrap().as_millis();
        assert!((full * 3 / 4..=full).contains(&delay), "{attempt}: {delay}");
    }
    let asking = |seconds| {
        backoff.next_delay(1, &busy.clone().with_retry_after(Duration::from_secs(seconds)))
    };
    assert_eq!([asking(60), asking(61)], [Some(Duration::from_secs(60)), None]);
    assert_eq!(backoff.next_delay(100, &busy), None);
    assert_eq!(backoff.next_delay(1, &ModelError::new(ErrorClass::Auth, "no")), None);
}
