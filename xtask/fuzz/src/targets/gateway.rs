//! A session's requests, through a real gateway. The model is on loopback, and no other host is ever dialled.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentcore_gateway::{
    Config, Connection, Credential, Dialer, Gateway, HostedWeb, Outbound, Resolver, SystemText,
    Tape, TapeMode, Upstream,
};
use agentcore_grants::Network;
use agentcore_model::WireApi;
use agentcore_model::wire::route;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{block_on, first_line, json};

const MAX_OUTPUT: u64 = 2000;
const KEY: &str = "the-real-key-of-the-provider";

/// The first line is an API's name and a path, and the rest a body.
///
/// What goes upstream is JSON, within the output limit, and declares no tool that was taken away.
pub(super) fn body(input: &[u8]) {
    let (head, body) = first_line(input);
    let Some((api, path)) = api_and_path(&head) else { return };
    let sent = block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a port is free");
        let mut config = with_model(api, listener.local_addr().expect("it is bound"));
        config.shaping.hosted_web = HostedWeb::Removed;
        config.shaping.max_output_tokens = MAX_OUTPUT.try_into().ok();
        config.shaping.max_tool_result_bytes = (1 + body.len() as u64 % 90).try_into().ok();
        config.shaping.removed_tools = vec!["removed".into()];
        let (text, replaces) = ("Ours.".into(), body.len() % 2 == 0);
        config.shaping.system_text = Some(SystemText { text, replaces, only_with_tools: false });
        let sent = Mutex::new(Vec::new());
        tokio::select! {
            () = exchange(config, |token| post(path, token, body)) => {}
            () = model(listener, &sent) => {}
        }
        sent.into_inner().expect("nothing panicked")
    });
    let route = route(api, &Method::POST, path.split('?').next().unwrap_or(path));
    for body in sent.iter().map(|body| json(body)) {
        let route = route.as_ref().expect("only a model's path goes upstream");
        let (limits, tools): (&[_], _) = match route.dialect {
            WireApi::Anthropic => (&["/max_tokens"], "/tools"),
            WireApi::ChatCompletions | WireApi::Mistral => {
                (&["/max_tokens", "/max_completion_tokens"], "/tools")
            }
            WireApi::Bedrock => (&["/inferenceConfig/maxTokens"], "/toolConfig/tools"),
            WireApi::Gemini | WireApi::Vertex => {
                (&["/generationConfig/maxOutputTokens"], "/tools/0/functionDeclarations")
            }
            WireApi::PiMessages => (&["/options/maxTokens"], "/context/tools"),
            _ => (&["/max_output_tokens"], "/tools"),
        };
        if route.kind == agentcore_model::wire::RouteKind::Generate && !body.is_null() {
            let most = limits.iter().filter_map(|limit| body.pointer(limit)?.as_u64()).max();
            assert!(most.is_some_and(|most| most <= MAX_OUTPUT), "{body}");
        }
        for tool in body.pointer(tools).and_then(Value::as_array).into_iter().flatten() {
            let names = [&tool["name"], &tool["function"]["name"], &tool["toolSpec"]["name"]];
            assert!(
                names.iter().all(|name| *name != "removed") && tool["type"] != "web_search",
                "{body}"
            );
        }
    }
}

/// An API's name and a path: a route is found again from its own suffix, which never leads upwards.
pub(super) fn path(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for (api, path) in text.lines().filter_map(api_and_path) {
        for method in [Method::GET, Method::POST] {
            let Some(found) = route(api, &method, path) else { continue };
            assert!(
                !found.suffix.contains(['?', '#', ' ', '\\']) && !found.suffix.contains("/../")
            );
            assert_eq!(route(api, &method, &found.suffix).as_ref(), Some(&found));
        }
    }
}

/// Raw bytes for the proxy: only the granted name is looked up, and only its address and port are dialled.
pub(super) fn proxy(input: &[u8]) {
    let stub = Arc::new(Stub::default());
    let mut config = Config::default();
    config.network = Network::new(
        ["granted.test:443", "granted.test:80"].map(|rule| rule.parse().expect("it is valid")),
    );
    config.outbound = Outbound::default().with_resolver(stub.clone()).with_dialer(stub.clone());
    block_on(exchange(config, |_| [input, b"\r\n\r\n\0"].concat()));
    let trespasses = stub.0.lock().expect("nothing panicked");
    assert!(trespasses.is_empty(), "{trespasses:?}");
}

/// A recording, moved to another directory and replayed: it is refused or answers.
pub(super) fn tape(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, input).expect("it can be written");
    let mut config = with_model(WireApi::Anthropic, (Ipv4Addr::LOCALHOST, 0).into());
    let (path, workspace) = (file.path().into(), Some("/else/\"where\"".into()));
    config.tape = Some(Tape { mode: TapeMode::Replay, path, workspace });
    let body = br#"{"model":"m","stream":true,"messages":[{"role":"user","content":"Session"}]}"#;
    if Gateway::new(config.clone()).is_ok() {
        block_on(exchange(config, |token| post("/v1/messages", token, body)));
    }
}

fn api_and_path(line: &str) -> Option<(WireApi, &str)> {
    let (api, path) = line.split_once(' ')?;
    let is_plain =
        path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#');
    Some((api.parse().ok()?, is_plain.then_some(path)?))
}

fn with_model(api: WireApi, address: SocketAddr) -> Config {
    let url = format!("http://{address}").parse().expect("it is a URL");
    let mut config = Config::default();
    config.upstream = Some(Upstream::new(api, url, Credential::key(KEY)));
    config.patience.backoff.attempts = 1;
    config
}

fn post(path: &str, token: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let headers = format!("x-api-key: {token}\r\nconnection: close\r\ncontent-length: {length}");
    [format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes(), body].concat()
}

/// Sends one connection's bytes to a new gateway, and waits for the start of an answer, or for the end.
async fn exchange(config: Config, request: impl FnOnce(&str) -> Vec<u8>) {
    let (gateway, _happenings) = Gateway::new(config).expect("the configuration is valid");
    let address = gateway.serve_loopback().expect("a port is free");
    let mut stream = TcpStream::connect(address).await.expect("the gateway listens");
    // So that many thousands of connections do not use up the ports.
    stream.set_zero_linger().expect("it is a socket");
    if stream.write_all(&request(gateway.token())).await.is_ok() {
        let _ = stream.read(&mut [0; 64]).await;
    }
    gateway.shutdown(Duration::ZERO).await;
}

/// Keeps each body, and refuses it. It never ends.
async fn model(listener: TcpListener, sent: &Mutex<Vec<Bytes>>) {
    let answer = |request: Request<Incoming>| async move {
        let body = request.into_body().collect().await.expect("the body is whole").to_bytes();
        sent.lock().expect("nothing panicked").push(body);
        let mut response = Response::new(Full::new(Bytes::new()));
        *response.status_mut() = http::StatusCode::BAD_REQUEST;
        Ok::<_, Infallible>(response)
    };
    loop {
        let (stream, _) = listener.accept().await.expect("a connection can be taken");
        stream.set_zero_linger().expect("it is a socket");
        let server = hyper::server::conn::http1::Builder::new();
        let _ =
            server.serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)).await;
    }
}

/// Stands in for the network, and notes what should not have been asked of it.
#[derive(Debug, Default)]
struct Stub(Mutex<Vec<String>>);

/// Public, so that the gateway takes it. Only the stub is ever given it.
const GRANTED: IpAddr = IpAddr::V4(Ipv4Addr::new(93, 184, 215, 14));

impl Stub {
    fn note_unless(&self, is_granted: bool, what: impl ToString) {
        self.0.lock().expect("nothing panicked").extend((!is_granted).then(|| what.to_string()));
    }
}

impl Resolver for Stub {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        self.note_unless(name.trim_end_matches('.').eq_ignore_ascii_case("granted.test"), name);
        async { Ok(vec![GRANTED]) }.boxed()
    }
}

impl Dialer for Stub {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Connection>>> {
        self.note_unless(address.ip() == GRANTED && matches!(address.port(), 80 | 443), address);
        async { Ok(Box::new(tokio::io::duplex(1).0) as _) }.boxed()
    }
}
