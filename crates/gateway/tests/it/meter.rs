//! The cap, and each way around the meter.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentcore_gateway::{Config, Error, Gateway, Happening, Snapshot, SpendStore, Stop, WireApi};
use agentcore_types::{Usage, Usd};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::puppet::{closing, delta, opening};
use crate::session::{REPLY_COST, Session, config, read_head, read_until, turn, upstream};

const LISTED_MODEL: &str = "claude-sonnet-4-6";

fn cap(cents: u64) -> impl Fn(&mut Config) {
    move |config| config.limits.max_cost = Some(Usd::from_cents(cents))
}

#[tokio::test]
async fn after_the_cap_the_upstream_sees_nothing() {
    // Each request's worst case is far above the whole cap, and each still goes while it is alone.
    let (mut session, mut puppet) = Session::with_puppet(cap(5)).await;
    for _ in 0..3 {
        let pending = session.ask(&turn("hi"));
        puppet.next().await.say("again").await;
        assert_eq!(pending.status().await, 200);
    }
    assert_eq!(session.gave_up(), None, "the last reply might have been the answer");
    for path in ["/v1/messages", "/v1/messages/count_tokens"] {
        let reply = session.send(session.post(path), turn("hi")).whole().await;
        assert!(reply.status() == 400 && reply.body().contains("cost cap"), "{reply:?}");
        assert_eq!(reply.headers()["x-should-retry"], "false");
    }
    assert!(!puppet.has_unanswered());
    assert_eq!(session.gave_up(), Some(Stop::CostCap));
    let totals = session.finish().await;
    assert_eq!((totals.cost, totals.estimated), (Some(Usd::from_cents(6)), false));
    assert_eq!(totals.usage, Usage { input: 3000, output: 300, ..Usage::default() });
}

#[tokio::test]
async fn a_burst_of_requests_spends_no_more_than_a_sequence() {
    let (session, mut puppet) = Session::with_puppet(cap(5)).await;
    let burst: Vec<_> = (0..30).map(|_| session.ask(&turn("hi")).status()).collect();
    tokio::spawn(async move {
        loop {
            puppet.next().await.say("again").await;
        }
    });
    let statuses = futures::future::join_all(burst).await;
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 3);
    assert_eq!(session.finish().await.cost, Some(Usd::from_cents(6)));
}

#[tokio::test]
async fn requests_run_side_by_side_while_the_cap_covers_them() {
    let (session, mut puppet) = Session::with_puppet(cap(100)).await;
    let pending = [(); 3].map(|()| session.ask(&turn("hi")));
    for asked in [puppet.next().await, puppet.next().await, puppet.next().await] {
        asked.say("hello").await;
    }
    assert_eq!(futures::future::join_all(pending.map(|it| it.status())).await, [200; 3]);
}

#[tokio::test]
async fn the_turn_limit_counts_only_requests_that_offer_tools() {
    let (mut session, mut puppet) = Session::with_puppet(|it| it.limits.max_turns = Some(2)).await;
    let title = json!({"model": "m"});
    for body in [&title, &turn("hi"), &turn("hi"), &title] {
        let pending = session.ask(body);
        puppet.next().await.say("again").await;
        assert_eq!(pending.status().await, 200);
    }
    assert_eq!(session.ask(&turn("hi")).status().await, 400);
    assert_eq!(session.gave_up(), Some(Stop::MaxTurns));
    let totals = session.finish().await;
    assert_eq!((totals.replies, totals.turns), (4, 2));
}

#[tokio::test]
async fn hanging_up_early_is_charged_in_full_even_across_shutdown() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let (token, body) = (session.gateway.token(), turn("hi").to_string());
    let head = format!(
        "POST /v1/messages HTTP/1.1\r\nx-api-key: {token}\r\ncontent-length: {}",
        body.len()
    );
    let mut client = tokio::net::TcpStream::connect(session.address).await.unwrap();
    client.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    let mut reply = puppet.next().await.stream();
    reply.write(&opening()).await;
    read_head(&mut client).await;
    client.shutdown().await.unwrap();
    // The gateway has noticed once it closes its own side.
    let _ = client.read_to_end(&mut Vec::new()).await;

    let (totals, ()) = tokio::join!(session.finish(), async move {
        for _ in 0..100 {
            reply.write(&delta("unread")).await;
        }
        reply.write(&closing()).await;
    });
    assert_eq!((totals.cost, totals.estimated, totals.replies), (Some(REPLY_COST), false, 1));
}

#[tokio::test]
async fn a_reply_cut_by_the_upstream_or_by_shutdown_is_charged_a_flagged_estimate() {
    for is_cut_upstream in [true, false] {
        let (session, mut puppet) = Session::with_puppet(|_| {}).await;
        let pending = session.ask(&turn("hi"));
        let mut reply = puppet.next().await.stream();
        reply.write(&(opening() + &delta(&("word ".repeat(800) + "end")))).await;
        read_until(pending.head().await.body_mut(), "end").await;
        let totals = if is_cut_upstream {
            reply.break_off().await;
            session.finish().await
        } else {
            session.gateway.shutdown(Duration::ZERO).await
        };
        assert!(totals.estimated && totals.replies == 0);
        assert!(totals.usage.input == 1000 && totals.usage.output >= 1000, "{totals:?}");
        assert_eq!(totals.last_failure.is_some(), is_cut_upstream);
    }
}

#[tokio::test]
async fn a_request_still_unanswered_at_shutdown_is_charged_for_its_input() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let _pending = session.ask(&turn(&"word ".repeat(800)));
    let _asked = puppet.next().await;
    let totals = session.gateway.shutdown(Duration::ZERO).await;
    assert!(totals.estimated && totals.usage.input >= 1000, "{totals:?}");
}

#[tokio::test]
async fn a_reply_that_is_not_streamed_is_metered() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&json!({"model": "m"}));
    let body = json!({"model": "m-1", "usage": {"input_tokens": 1000, "output_tokens": 100}});
    let headers = [("content-type", "application/json")];
    puppet.next().await.begin(200, &headers).write(&body.to_string()).await;
    pending.whole().await;
    let totals = session.gateway.snapshot();
    assert_eq!(
        (totals.cost, totals.estimated, totals.main_model()),
        (Some(REPLY_COST), false, Some("m-1"))
    );
}

#[tokio::test]
async fn requests_that_the_meter_could_not_read_do_not_go() {
    let (session, puppet) = Session::with_puppet(cap(100)).await;
    for body in [
        r#"{"model":"cheap","model":"dear"}"#,
        r#"{"model":"cheap","M\u004fDEL":"dear"}"#,
        r#"{"model":"m","background":true}"#,
        r#"{"model":["m"]}"#,
        r#"{"model":"m"} {"model":"dear"}"#,
        "model=m",
    ] {
        assert_eq!(session.send(session.post("/v1/messages"), body).status().await, 400, "{body}");
    }
    let compressed = session.post("/v1/messages").header("content-encoding", "zstd");
    assert_eq!(session.send(compressed, turn("hi")).status().await, 415);
    let socket = http::Request::get("/v1/messages").header("upgrade", "websocket");
    assert_eq!(session.send(socket, "").status().await, 426);
    assert!(!puppet.has_unanswered());
}

#[tokio::test]
async fn an_unpriced_model_is_refused_under_a_cap_and_of_unknown_cost_without_one() {
    let mut named = config(WireApi::Anthropic, "http://127.0.0.1:1");
    cap(100)(&mut named);
    (upstream(&mut named).price, upstream(&mut named).model) = (None, Some("mystery".into()));
    let error = Gateway::new(named).unwrap_err();
    assert!(matches!(error, Error::Unpriced(_)) && error.remedy().unwrap().contains("--price"));

    let (mut capped, puppet) = Session::with_puppet(|config| {
        cap(100)(config);
        upstream(config).price = None;
    })
    .await;
    assert!(capped.ask(&turn("hi")).whole().await.body().contains("--price"));
    assert_eq!(capped.gave_up(), Some(Stop::Unpriced { model: "m".into() }));
    assert!(!puppet.has_unanswered());

    let (free, mut puppet) = Session::with_puppet(|config| upstream(config).price = None).await;
    for model in ["mystery", LISTED_MODEL] {
        let pending = free.ask(&json!({"model": model}));
        puppet.next().await.say("hello").await;
        pending.whole().await;
    }
    let totals = free.finish().await;
    assert_eq!((totals.cost, totals.usage.output), (None, 200));
    assert_eq!(totals.models[1].cost, "0.0045".parse().ok());
}

#[tokio::test]
async fn a_price_given_for_one_model_does_not_buy_another() {
    let (session, mut puppet) = Session::with_puppet(|config| {
        upstream(config).model = Some("gpt-4o-mini".into());
        upstream(config).price = "0,0".parse().ok();
    })
    .await;
    for model in ["gpt-4o-mini", "gpt-4o"] {
        let pending = session.ask(&json!({"model": model}));
        puppet.next().await.say("hello").await;
        pending.whole().await;
    }
    let costs: Vec<_> = session.finish().await.models.iter().map(|spend| spend.cost).collect();
    assert_eq!(costs, [Some(Usd::ZERO), "0.0035".parse().ok()]);
}

#[derive(Debug, Default)]
struct Ledger(Mutex<Vec<Option<Usd>>>);

impl SpendStore for Ledger {
    fn store(&self, totals: &Snapshot) -> std::io::Result<()> {
        let mut entries = self.0.lock().unwrap();
        entries.push(totals.cost);
        if entries.len() == 1 { Err(std::io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

#[tokio::test]
async fn spend_is_stored_after_each_request_and_a_failure_to_store_is_told() {
    let ledger = Arc::new(Ledger::default());
    let (session, mut puppet) = Session::with_puppet(|it| it.store = Some(ledger.clone())).await;
    for count in 1..=2 {
        let pending = session.ask(&turn("hi"));
        puppet.next().await.say("hello").await;
        pending.whole().await;
        assert_eq!(ledger.0.lock().unwrap().last(), Some(&Some(Usd::from_cents(2 * count))));
    }
    assert!(session.finish().await.notices[0].contains("could not be stored"));
}

#[tokio::test]
async fn a_session_that_stops_reading_is_dropped_and_charged_in_full() {
    let start = Session::with_puppet(|config| config.patience.unread = Duration::from_millis(1));
    let (mut session, mut puppet) = start.await;
    let pending = session.ask(&turn("hi"));
    let mut reply = puppet.next().await.stream();
    reply.write(&opening()).await;
    let _never_read = pending.head().await;
    // More than the sockets between can hold.
    let comment = format!(": {}\n\n", "x".repeat(1 << 20));
    for _ in 0..48 {
        reply.write(&comment).await;
    }
    reply.write(&closing()).await;
    while session.happenings.recv().await != Some(Happening::Replied { replies: 1 }) {}
    assert_eq!(session.gateway.snapshot().cost, Some(REPLY_COST));
}

#[test]
fn a_cap_is_accepted_for_an_agents_short_name_of_a_listed_model() {
    for alias in ["sonnet", "opus[1m]"] {
        let mut config = config(WireApi::Anthropic, "http://127.0.0.1:1");
        cap(100)(&mut config);
        (upstream(&mut config).price, upstream(&mut config).model) = (None, Some(alias.into()));
        Gateway::new(config).unwrap();
    }
}
