use std::time::Duration;

use agentcore_loop::model::{ErrorClass, ModelError};
use agentcore_loop::{CancellationToken, End};
use serde_json::json;

use crate::fake::*;

#[tokio::test(start_paused = true)]
async fn failures_panics_and_silence_are_retried_by_default_and_leave_no_trace() {
    let ran = Log::default();
    let half_a_call = [calls(&[("1", "t", r#"{"a":"#)]), fail(ErrorClass::Truncated)].concat();
    let model = Fake::new([half_a_call, vec![Step::Panic], vec![Step::Hang], say("ok")]);
    let agent = model.agent().tool(echo("t", &ran)).build().await.unwrap();
    let (result, events) = observe(agent.prompt("hi")).await;

    assert_eq!(texts(&result.state.messages), ["hi", "ok"]);
    assert!(ran.all().is_empty());
    assert_eq!(named(&events, "message_end").len(), 5);
    let starts = named(&events, "auto_retry_start");
    assert_eq!(starts.len(), 3);
    for (start, (attempt, full)) in starts.iter().zip([(2, 500), (3, 1000), (4, 2000)]) {
        assert_eq!((&start["attempt"], &start["max_attempts"]), (&json!(attempt), &json!(4)));
        assert!((full * 3 / 4..=full).contains(&start["delay_ms"].as_u64().unwrap()));
    }
    let end = json!({ "turn": 1, "type": "auto_retry_end", "success": true });
    assert_eq!(named(&events, "auto_retry_end"), [end]);
}

#[tokio::test(start_paused = true)]
async fn the_servers_delay_is_obeyed_until_the_attempts_run_out() {
    let limited =
        ModelError::new(ErrorClass::RateLimited, "slow").with_retry_after(Duration::from_secs(20));
    let model = Fake::new(vec![vec![Step::Fail(limited)]; 9]);
    let started = tokio::time::Instant::now();
    let (result, events) = observe(model.agent().build().await.unwrap().prompt("hi")).await;
    assert_eq!(
        (result.end, model.requests().len(), started.elapsed().as_secs()),
        (End::Error, 4, 60)
    );
    assert_eq!(named(&events, "auto_retry_end")[0]["success"], false);
}

#[tokio::test(start_paused = true)]
async fn permanent_errors_are_not_retried_unless_the_predicate_says_so() {
    let script = || Fake::new([fail(ErrorClass::InvalidRequest), say("ok")]).agent();
    let (result, events) = observe(script().build().await.unwrap().prompt("hi")).await;
    assert!(result.end == End::Error && named(&events, "auto_retry_end").is_empty());
    assert_eq!(
        script().retry_if(|_| true).build().await.unwrap().prompt("hi").await.end,
        End::Stop
    );
}

#[tokio::test(start_paused = true)]
async fn the_wait_can_be_cancelled() {
    let (model, token) = (Fake::new([fail(ErrorClass::Server)]), CancellationToken::new());
    let agent = model.agent().build().await.unwrap();
    let started = tokio::time::Instant::now();
    let mut stream = agent.prompt("hi").cancel_on(&token).stream();
    until(&mut stream, "auto_retry_start").await;
    token.cancel();
    assert_eq!((stream.result().await.end, model.requests().len()), (End::Aborted, 1));
    assert_eq!(started.elapsed(), Duration::ZERO);
}
