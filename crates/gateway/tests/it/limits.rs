//! Requests past the limits of size and nesting.

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::hosts::Stub;
use crate::session::{Session, read_head, turn};

#[tokio::test]
async fn a_head_that_is_too_long_or_has_too_many_headers_is_refused() {
    let (session, _puppet) = Session::with_puppet(|_| {}).await;
    let start = "POST /v1/messages HTTP/1.1\r\n";
    let long = format!("a: {}", "x".repeat((128 << 10) - start.len() - 3));
    for headers in [long, "a: b\r\n".repeat(101) + "\r\n"] {
        let mut stream = TcpStream::connect(session.address).await.unwrap();
        stream.write_all(format!("{start}{headers}").as_bytes()).await.unwrap();
        assert!(read_head(&mut stream).await.starts_with("HTTP/1.1 431"));
    }
}

#[tokio::test]
async fn a_long_model_name_or_tools_nested_too_deeply_are_refused() {
    let (session, _puppet) = Session::with_puppet(|_| {}).await;
    let nested =
        (0..3).fold(json!([{}]), |tools, _| json!([{"type": "namespace", "tools": tools}]));
    for (field, value) in [("model", json!("m".repeat(2049))), ("tools", nested)] {
        let mut request = turn("hi");
        request[field] = value;
        let answer = session.ask(&request).whole().await;
        assert!(answer.status() == 400 && answer.body().contains(field), "{answer:?}");
    }
}

#[tokio::test]
async fn other_json_passes_at_any_depth() {
    let (session, mut puppet) = Session::with_puppet(|_| {}).await;
    let deep = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    let body = turn("DEEP").to_string().replace("\"DEEP\"", &deep);
    let asked = session.send(session.post("/v1/messages"), body);
    puppet.next().await.say("hello").await;
    assert_eq!(asked.status().await, 200);
}

#[tokio::test]
async fn only_so_many_denials_are_kept() {
    let (session, _) = Stub::behind(Default::default(), &[]);
    for number in 0..260 {
        assert_eq!(session.connect(&format!("host-{number}.test:443")).await.0, 403);
    }
    assert_eq!(session.finish().await.denials.len(), 256);
}
