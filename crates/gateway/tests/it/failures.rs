//! Retrying, and giving up.

use std::time::Duration;

use agentcore_gateway::{Happening, Stop};
use agentcore_model::ErrorClass;
use agentcore_types::{Ending, Usd};
use http_body_util::BodyExt;
use serde_json::json;

use crate::puppet::{delta, event, opening};
use crate::session::{REPLY_COST, Session, read_until, turn, upstream};

#[tokio::test]
async fn one_429_and_then_a_200_completes_after_the_delay_asked_for() {
    let (mut session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&turn("hi"));
    puppet
        .next()
        .await
        .fail(429, &[("retry-after-ms", "7")], "rate_limit_error", "slow down")
        .await;
    puppet.next().await.say("hello").await;
    assert_eq!(pending.status().await, 200);
    let Happening::Retry { attempt: 1, delay, failure } = &session.happened()[0] else { panic!() };
    assert_eq!((*delay, failure.message.as_str()), (Duration::from_millis(7), "slow down"));
    let totals = session.finish().await;
    assert_eq!((totals.last_failure, totals.stop, totals.cost), (None, None, Some(REPLY_COST)));
}

#[tokio::test]
async fn a_lasting_failure_is_given_up_on_with_the_providers_words() {
    let cases: [(_, _, &[_], _, _); 6] = [
        (429, "rate_limit_error", &[], 4, "no_capacity"),
        (529, "overloaded_error", &[], 4, "no_capacity"),
        (500, "api_error", &[], 4, "failed"),
        (401, "authentication_error", &[], 1, "failed"),
        (429, "insufficient_quota", &[], 1, "no_capacity"),
        (429, "rate_limit_error", &[("retry-after", "3600")], 1, "no_capacity"),
    ];
    for (status, kind, headers, attempts, name) in cases {
        let (mut session, mut puppet) = Session::with_puppet(|_| {}).await;
        let pending = session.ask(&turn("hi"));
        for _ in 0..attempts {
            puppet.next().await.fail(status, headers, kind, "not today").await;
        }
        let reply = pending.whole().await;
        assert_eq!(reply.status(), status);
        assert_eq!(reply.headers()["x-should-retry"], "false");
        let ending = session.gave_up().unwrap().ending();
        assert!(ending.name() == name && ending.to_string().contains("not today"), "{ending}");
        let has_reset = matches!(ending, Ending::NoCapacity { resets_at: Some(_), .. });
        assert_eq!(has_reset, !headers.is_empty());
        assert_eq!(session.finish().await.cost, Some(Usd::ZERO));
    }
}

#[tokio::test]
async fn a_rejected_request_is_remembered_until_one_succeeds() {
    let (mut session, mut puppet) = Session::with_puppet(|_| {}).await;
    for (message, class) in
        [("prompt is too long", ErrorClass::ContextOverflow), ("odd", ErrorClass::InvalidRequest)]
    {
        let pending = session.ask(&turn("hi"));
        puppet.next().await.fail(400, &[], "invalid_request_error", message).await;
        assert!(pending.whole().await.body().contains(message));
        assert_eq!(session.gateway.snapshot().last_failure.unwrap().class, class);
    }
    assert_eq!(session.gave_up(), None);
    let pending = session.ask(&turn("hi"));
    puppet.next().await.say("hello").await;
    pending.whole().await;
    assert_eq!(session.finish().await.last_failure, None);
}

#[tokio::test]
async fn a_reply_that_fails_before_its_first_byte_is_retried_unseen() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&turn("hi"));
    drop(puppet.next().await);
    drop(puppet.next().await.stream());
    let error = json!({"type": "error", "error": {"type": "overloaded_error", "message": "busy"}});
    puppet.next().await.stream().write(&event(&error)).await;
    puppet.next().await.say("hello").await;
    let reply = pending.whole().await;
    assert!(reply.body().contains("hello") && !reply.body().contains("busy"));
}

#[tokio::test]
async fn the_third_cut_stream_in_a_row_is_given_up_on() {
    let (mut session, mut puppet) = Session::with_puppet(|_| {}).await;
    for (step, is_cut) in [true, true, false, true, true, true].into_iter().enumerate() {
        assert_eq!(session.gave_up(), None, "before step {step}");
        let pending = session.ask(&turn("hi"));
        if !is_cut {
            puppet.next().await.say("hello").await;
            pending.whole().await;
            continue;
        }
        let mut reply = puppet.next().await.stream();
        reply.write(&(opening() + &delta("half"))).await;
        let mut body = pending.head().await.into_body();
        read_until(&mut body, "half").await;
        reply.break_off().await;
        assert!(body.collect().await.is_err(), "the agent must not take it for whole");
    }
    let Some(Stop::Upstream(failure)) = session.gave_up() else { panic!() };
    assert_eq!(failure.class, ErrorClass::Truncated);
}

#[tokio::test]
async fn an_upstream_that_drops_every_connection_or_says_nothing_is_given_up_on() {
    let (mut session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&turn("hi"));
    for _ in 0..4 {
        drop(puppet.next().await);
    }
    assert_eq!(pending.status().await, 502);
    assert!(
        matches!(session.gave_up(), Some(Stop::Upstream(it)) if it.class == ErrorClass::Connection)
    );

    let impatient =
        Session::with_puppet(|config| config.patience.silence = Duration::from_millis(5));
    let (mut session, _silent) = impatient.await;
    assert_eq!(session.ask(&turn("hi")).status().await, 502);
    assert!(session.gave_up().unwrap().to_string().contains("silent"));
}

#[tokio::test]
async fn a_failed_side_request_or_token_count_does_not_end_the_session() {
    let named = Session::with_puppet(|config| upstream(config).model = Some("large".into()));
    let (mut session, mut puppet) = named.await;
    for (path, model) in [("/v1/messages", "tiny"), ("/v1/messages/count_tokens", "large")] {
        let pending = session.send(session.post(path), json!({"model": model}));
        puppet.next().await.fail(403, &[], "permission_error", "not for you").await;
        assert_eq!(pending.status().await, 403);
    }
    assert_eq!(session.gave_up(), None);
    let totals = session.finish().await;
    assert_eq!((totals.last_failure, totals.notices.len()), (None, 1));
}

#[tokio::test]
async fn an_error_inside_a_reply_is_known_before_the_agent_reads_it() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&turn("hi"));
    let mut reply = puppet.next().await.stream();
    reply.write(&opening()).await;
    let mut body = pending.head().await.into_body();
    let error = json!({"type": "overloaded_error", "message": "busy"});
    reply.write(&event(&json!({"type": "error", "error": error}))).await;
    read_until(&mut body, "busy").await;
    let totals = session.gateway.snapshot();
    assert_eq!((totals.replies, totals.usage.input, totals.stop), (0, 1000, None));
    assert_eq!(totals.last_failure.unwrap().class, ErrorClass::Overloaded);
}
