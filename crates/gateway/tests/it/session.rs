//! A gateway, with the session's side of it.

use std::net::SocketAddr;
use std::time::Duration;

use agentcore_gateway::{
    Config, Connection, Credential, Gateway, Happening, Happenings, Snapshot, Stop, Upstream,
    WireApi,
};
use agentcore_types::Usd;
use bytes::Bytes;
use http::request::Builder;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::puppet::Puppet;

pub(crate) const KEY: &str = "sk-test-7Hq2LmX9vB4nR8tW1zK5";
/// What one whole reply of a [`Puppet`] costs at the price in [`config`].
pub(crate) const REPLY_COST: Usd = Usd::from_cents(2);

/// A priced upstream with a key, and next to no wait between attempts.
pub(crate) fn config(api: WireApi, base_url: &str) -> Config {
    let mut upstream = Upstream::new(api, base_url.parse().unwrap(), Credential::key(KEY));
    upstream.price = Some("10,100".parse().unwrap());
    let mut config = Config::default();
    config.upstream = Some(upstream);
    config.patience.backoff.initial = Duration::from_millis(1);
    config
}

pub(crate) fn upstream(config: &mut Config) -> &mut Upstream {
    config.upstream.as_mut().unwrap()
}

/// A Messages request that offers a tool.
pub(crate) fn turn(text: &str) -> Value {
    let messages = json!([{"role": "user", "content": text}]);
    json!({"model": "m", "max_tokens": 1000, "stream": true, "messages": messages, "tools": [{"name": "Bash"}]})
}

pub(crate) struct Session {
    pub(crate) gateway: Gateway,
    pub(crate) happenings: Happenings,
    pub(crate) address: SocketAddr,
}

/// A request on its way.
pub(crate) struct Pending(JoinHandle<Response<Incoming>>);

impl Session {
    pub(crate) fn start(config: Config) -> Self {
        let (gateway, happenings) = Gateway::new(config).unwrap();
        Self { address: gateway.serve_loopback().unwrap(), gateway, happenings }
    }

    /// A session whose model is a puppet that speaks Messages.
    pub(crate) async fn with_puppet(adjust: impl FnOnce(&mut Config)) -> (Self, Puppet) {
        let puppet = Puppet::start().await;
        let mut config = config(WireApi::Anthropic, &format!("http://{}", puppet.address));
        adjust(&mut config);
        (Self::start(config), puppet)
    }

    pub(crate) fn post(&self, path: &str) -> Builder {
        Request::post(path).header("x-api-key", self.gateway.token())
    }

    pub(crate) fn send(&self, head: Builder, body: impl ToString) -> Pending {
        let (address, body) = (self.address, body.to_string());
        Pending(tokio::spawn(async move {
            send_on(TcpStream::connect(address).await.unwrap(), head, body).await
        }))
    }

    pub(crate) fn ask(&self, body: &Value) -> Pending {
        self.send(self.post("/v1/messages"), body)
    }

    /// Sends `CONNECT`, and gives the status with the connection.
    pub(crate) async fn connect(&self, target: &str) -> (u16, TcpStream) {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(format!("CONNECT {target} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
        (read_head(&mut stream).await[9..12].parse().unwrap(), stream)
    }

    /// The happenings that have not been read yet.
    pub(crate) fn happened(&mut self) -> Vec<Happening> {
        std::iter::from_fn(|| self.happenings.try_recv()).collect()
    }

    pub(crate) fn gave_up(&mut self) -> Option<Stop> {
        self.happened().into_iter().find_map(|happening| match happening {
            Happening::GaveUp(stop) => Some(stop),
            _ => None,
        })
    }

    pub(crate) async fn finish(self) -> Snapshot {
        self.gateway.shutdown(Duration::from_secs(60)).await
    }
}

impl Pending {
    pub(crate) async fn head(self) -> Response<Incoming> {
        self.0.await.unwrap()
    }

    pub(crate) async fn whole(self) -> Response<String> {
        let (head, body) = self.head().await.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        Response::from_parts(head, String::from_utf8_lossy(&body).into_owned())
    }

    pub(crate) async fn status(self) -> u16 {
        self.whole().await.status().as_u16()
    }
}

pub(crate) async fn send_on(
    stream: impl Connection,
    head: Builder,
    body: String,
) -> Response<Incoming> {
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    sender.send_request(head.body(Full::new(Bytes::from(body))).unwrap()).await.unwrap()
}

/// Reads up to the blank line, and no further.
pub(crate) async fn read_head(stream: &mut impl Connection) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(head).unwrap()
}

/// Reads a streamed body until it has shown `text`.
pub(crate) async fn read_until(body: &mut Incoming, text: &str) {
    let mut seen = String::new();
    while !seen.contains(text) {
        let chunk = body.frame().await.unwrap().unwrap().into_data().unwrap();
        seen.push_str(str::from_utf8(&chunk).unwrap());
    }
}
