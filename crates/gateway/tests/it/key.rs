//! The key stays outside.

use agentcore_gateway::{Config, Error, Gateway, Happening, WireApi};
use http::Request;
use tokio::io::AsyncWriteExt;

use crate::puppet::{closing, delta, opening};
use crate::session::{KEY, Session, config, read_head, read_until, send_on, turn, upstream};

#[tokio::test]
async fn the_token_is_swapped_and_the_sessions_own_choices_of_account_are_dropped() {
    let (session, mut puppet) = Session::with_puppet(|config| {
        upstream(config).base_url.set_path("/tenant/");
        upstream(config).headers.insert("x-team", "ours".parse().unwrap());
    })
    .await;
    let head = session
        .post("/any/prefix/v1/messages?beta=true&fields=candidates&key=mine")
        .header("authorization", "Bearer mine")
        .header("openai-organization", "mine")
        .header("x-team", "mine")
        .header("accept-encoding", "gzip")
        .header("anthropic-beta", "kept");
    let body = r#"{ "model" : "m",  "x": 1.50 }"#;
    let pending = session.send(head, body);

    let asked = puppet.next().await;
    assert_eq!(asked.request.uri(), "/tenant/v1/messages?beta=true");
    assert_eq!(asked.request.body(), body);
    assert_eq!(asked.header("x-api-key"), Some(KEY));
    assert_eq!(asked.header("host").unwrap(), puppet.address.to_string());
    assert_eq!(asked.header("accept-encoding"), Some("identity"));
    assert_eq!(asked.header("anthropic-beta"), Some("kept"));
    let headers = format!("{:?}", asked.request.headers());
    assert!(!headers.contains("mine") && !headers.contains(session.gateway.token()), "{headers}");
    asked.say("hello").await;
    assert!(pending.whole().await.body().contains("hello"));
}

#[tokio::test]
async fn another_token_or_another_path_reaches_nothing() {
    let (mut session, puppet) = Session::with_puppet(|_| {}).await;
    let (other, _) = Session::with_puppet(|_| {}).await;
    for head in [other.post("/v1/messages"), Request::post("/v1/messages")] {
        assert_eq!(session.send(head, turn("hi")).status().await, 401);
    }
    for path in ["/v1/messages/batches", "/v1/files", "/v1/messages/../organizations", "/"] {
        assert_eq!(session.send(session.post(path), turn("hi")).status().await, 404, "{path}");
    }
    assert!(!puppet.has_unanswered());
    assert_eq!(session.happened(), []);
}

#[tokio::test]
async fn each_event_is_passed_on_before_the_next_is_written() {
    let (mut session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&turn("hi"));
    let mut reply = puppet.next().await.stream();
    reply.write(&opening()).await;
    let mut body = pending.head().await.into_body();
    for word in ["one", "two", "three"] {
        reply.write(&delta(word)).await;
        read_until(&mut body, &delta(word)).await;
    }
    assert_eq!(session.happened()[0], Happening::Activity);
    reply.write(&closing()).await;
    read_until(&mut body, "message_stop").await;
    assert_eq!(session.gateway.snapshot().replies, 1, "counted before the upstream ends the body");
}

#[tokio::test]
async fn a_key_that_the_provider_quotes_is_not_passed_on() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&turn("hi"));
    puppet.next().await.say(&format!("your key is {KEY}")).await;
    let reply = pending.whole().await;
    assert!(reply.body().contains("your key is ****"), "{reply:?}");

    let pending = session.ask(&turn("hi"));
    let message = format!("bad key {KEY}, or {}...", &KEY[..20]);
    puppet.next().await.fail(401, &[("x-echo", KEY)], "authentication_error", &message).await;
    let seen = format!("{:?} {:?}", pending.whole().await, session.finish().await);
    assert!(seen.contains("bad key ****") && !seen.contains(&KEY[8..20]), "{seen}");
}

#[tokio::test]
async fn a_redirect_is_neither_followed_nor_shown() {
    let (mut session, mut puppet) = Session::with_puppet(|_| {}).await;
    let pending = session.ask(&turn("hi"));
    let location = format!("http://{}/elsewhere", puppet.address);
    drop(puppet.next().await.begin(307, &[("location", &location)]));
    let reply = pending.whole().await;
    assert_eq!((reply.status().as_u16(), reply.headers().get("location")), (502, None));
    assert!(!puppet.has_unanswered());
    assert!(session.gave_up().unwrap().to_string().contains("redirect"));
}

#[tokio::test]
async fn an_agent_may_use_the_gateway_as_a_proxy_to_itself() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let url = format!("http://{}/v1/messages", session.address);
    let absolute = session.send(session.post(&url), turn("hi"));
    puppet.next().await.say("hello").await;
    assert_eq!(absolute.status().await, 200);

    let (status, tunnel) = session.connect(&format!("localhost:{}", session.address.port())).await;
    assert_eq!(status, 200);
    let inner = send_on(tunnel, session.post("/v1/messages"), turn("hi").to_string());
    let (reply, ()) = tokio::join!(inner, async { puppet.next().await.say("hello").await });
    assert_eq!(reply.status(), 200);
    assert_eq!(session.finish().await.replies, 2);
}

#[tokio::test]
async fn a_relayed_session_is_served_on_a_unix_socket() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("gateway");
    session
        .gateway
        .serve_unix(std::os::unix::net::UnixListener::bind(&path).unwrap(), 4180)
        .unwrap();
    let stream = tokio::net::UnixStream::connect(path).await.unwrap();
    let sent =
        send_on(stream, session.post("http://127.0.0.1:4180/v1/messages"), turn("hi").to_string());
    let (reply, ()) = tokio::join!(sent, async { puppet.next().await.say("hello").await });
    assert_eq!(reply.status(), 200);
}

#[tokio::test]
async fn a_request_past_the_limit_is_refused_before_its_body() {
    let (session, _puppet) = Session::with_puppet(|_| {}).await;
    let mut stream = tokio::net::TcpStream::connect(session.address).await.unwrap();
    stream
        .write_all(b"POST /v1/messages HTTP/1.1\r\ncontent-length: 70000000\r\n\r\n")
        .await
        .unwrap();
    assert!(read_head(&mut stream).await.starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn shutdown_closes_the_listener_and_ends_the_happenings() {
    let (Session { gateway, mut happenings, .. }, _puppet) = Session::with_puppet(|_| {}).await;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("gateway");
    gateway.serve_unix(std::os::unix::net::UnixListener::bind(&path).unwrap(), 1).unwrap();
    gateway.shutdown(std::time::Duration::ZERO).await;
    assert!(tokio::net::UnixStream::connect(path).await.is_err());
    assert_eq!(happenings.recv().await, None);
}

#[test]
fn a_configuration_that_cannot_hold_is_refused_and_none_shows_its_secrets() {
    let refused = |config| Gateway::new(config).unwrap_err();
    let with_password = config(WireApi::Anthropic, "https://me:hunter2@example.com/?sig=hunter2");
    let shown = format!("{with_password:?}");
    assert!(!shown.contains("hunter2") && !shown.contains(KEY), "{shown}");
    assert!(matches!(refused(with_password), Error::BaseUrl(_)));
    assert!(matches!(refused(config(WireApi::Anthropic, "localhost:8080")), Error::BaseUrl(_)));

    let mut no_model = Config::default();
    no_model.limits.max_cost = Some("1".parse().unwrap());
    assert!(matches!(refused(no_model), Error::NoUpstream(_)));
}
