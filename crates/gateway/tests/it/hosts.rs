//! The allowlist. Names and addresses here exist only in the stub.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use agentcore_gateway::{Config, Connection, Dialer, Happening, Resolver, WireApi};
use agentcore_grants::Network;
use agentcore_types::DenialReason::{self, ModelHost, NotGranted, PrivateAddress};
use futures::future::BoxFuture;
use http::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};

use crate::puppet::Puppet;
use crate::session::{Session, config, read_head};

/// A resolver and a dialer that open no socket, and log each call.
#[derive(Debug, Default)]
pub(crate) struct Stub {
    log: Mutex<Vec<String>>,
    far_ends: Mutex<Vec<DuplexStream>>,
}

impl Resolver for Stub {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let mut log = self.log.lock().unwrap();
        let addresses: &[&str] = match name {
            "shifty.test" if log.iter().any(|entry| entry == name) => &["10.0.0.1"],
            "inner.test" | "alias.test" => &["10.0.0.1"],
            "mixed.test" => &["127.0.0.1", "93.184.216.34"],
            "mapped.test" => &["::ffff:10.0.0.1"],
            "localhost" => &["127.0.0.1"],
            "outside.test" => return Box::pin(async { Err(io::ErrorKind::NotFound.into()) }),
            _ => &["93.184.216.34"],
        };
        log.push(name.to_owned());
        Box::pin(async move { Ok(addresses.iter().map(|it| it.parse().unwrap()).collect()) })
    }
}

impl Dialer for Stub {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Connection>>> {
        self.log.lock().unwrap().push(format!("dial {address}"));
        let (near, far) = tokio::io::duplex(4096);
        self.far_ends.lock().unwrap().push(far);
        Box::pin(async { Ok(Box::new(near) as _) })
    }
}

impl Stub {
    pub(crate) fn behind(mut config: Config, rules: &[&str]) -> (Session, Arc<Self>) {
        let stub = Arc::new(Self::default());
        config.network = Network::new(rules.iter().map(|rule| rule.parse().unwrap()));
        config.outbound = config.outbound.with_resolver(stub.clone()).with_dialer(stub.clone());
        (Session::start(config), stub)
    }

    pub(crate) fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }
}

fn denials(session: &Session) -> Vec<(DenialReason, String)> {
    session.gateway.snapshot().denials.into_iter().map(|it| (it.reason, it.allow_with)).collect()
}

#[tokio::test]
async fn a_granted_host_gets_a_tunnel_that_survives_a_half_close() {
    let (session, stub) = Stub::behind(Config::default(), &["good.test:443"]);
    let (status, mut near) = session.connect("GOOD.test.:443").await;
    assert_eq!(status, 200);
    assert_eq!(stub.log(), ["good.test", "dial 93.184.216.34:443"]);
    let mut far = stub.far_ends.lock().unwrap().remove(0);
    near.write_all(b"ping").await.unwrap();
    near.shutdown().await.unwrap();
    let mut heard = String::new();
    far.read_to_string(&mut heard).await.unwrap();
    far.write_all(b"pong").await.unwrap();
    near.read_exact(&mut [0; 4]).await.unwrap();
    assert_eq!(heard, "ping");

    session.finish().await;
    assert_eq!(near.read(&mut [0]).await.unwrap(), 0, "shutdown closes tunnels");
}

#[tokio::test]
async fn a_denied_name_is_not_resolved_and_is_reported_once_with_its_flag() {
    let (mut session, stub) = Stub::behind(Config::default(), &["good.test:443"]);
    for target in ["bad.test:443", "bad.test:443", "good.test:22", "localhost:5432", "[fd00::1]:80"]
    {
        assert_eq!(session.connect(target).await.0, 403, "{target}");
    }
    let reply = session.send(Request::get("http://plain.test/x"), "").whole().await;
    assert!(reply.status() == 403 && reply.body().contains("--allow-host plain.test:80"));
    for target in ["good.test", "$(reboot);x:443"] {
        assert_eq!(session.connect(target).await.0, 400, "{target}");
    }
    assert_eq!(stub.log(), [""; 0]);
    let flags = [
        "--allow-host bad.test:443",
        "--allow-host good.test:22",
        "--host-port 5432",
        "--allow-host '[fd00::1]:80'",
        "--allow-host plain.test:80",
    ];
    assert_eq!(denials(&session), flags.map(|flag| (NotGranted, flag.to_owned())));
    let happened = session.happened();
    assert!(happened.len() == 5 && happened.iter().all(|it| matches!(it, Happening::Denied(_))));
}

#[tokio::test]
async fn only_an_address_that_was_checked_is_dialled() {
    let (session, stub) = Stub::behind(Config::default(), &["*.test"]);
    for (name, status) in
        [("inner", 403), ("mapped", 403), ("mixed", 200), ("shifty", 200), ("shifty", 403)]
    {
        assert_eq!(session.connect(&format!("{name}.test:443")).await.0, status, "{name}");
    }
    let dialled: Vec<_> = stub.log().into_iter().filter(|it| it.starts_with("dial")).collect();
    assert_eq!(dialled, ["dial 93.184.216.34:443"; 2]);
    assert_eq!(denials(&session)[0], (PrivateAddress, "--allow-host 10.0.0.1:443".into()));

    let (session, _) = Stub::behind(Config::default(), &["inner.test", "10.0.0.1:443"]);
    assert_eq!(session.connect("inner.test:443").await.0, 200, "the flag that was named works");
}

#[tokio::test]
async fn no_grant_opens_the_models_own_host() {
    let everything = ["*", "10.0.0.0/8", "127.0.0.0/8", "0.0.0.0"];
    for (base_url, targets) in [
        ("https://model.test", &["model.test:443", "MODEL.test.:443"][..]),
        ("http://inner.test:8080", &["alias.test:8080", "10.0.0.1:8080", "mapped.test:8080"]),
        ("http://localhost:8080", &["127.0.0.2:8080", "0.0.0.0:8080"]),
    ] {
        let (session, stub) = Stub::behind(config(WireApi::Anthropic, base_url), &everything);
        for target in targets {
            assert_eq!(session.connect(target).await.0, 403, "{target}");
        }
        assert!(denials(&session).iter().all(|denial| *denial == (ModelHost, String::new())));
        assert!(!stub.log().iter().any(|entry| entry.starts_with("dial")));
        assert_eq!(session.connect("good.test:443").await.0, 200);
    }
}

#[tokio::test]
async fn a_plain_request_goes_to_the_host_that_was_checked() {
    let mut server = Puppet::start().await;
    let mut config = Config::default();
    config.network = Network::new([server.address.to_string().parse().unwrap()]);
    let session = Session::start(config);
    let head = Request::put(format!("http://{}/a?b", server.address))
        .header("host", "other.test")
        .header("proxy-authorization", "Basic eA==");
    let pending = session.send(head, "upload");
    let asked = server.next().await;
    assert_eq!(
        (asked.request.uri().to_string(), &asked.request.body()[..]),
        ("/a?b".into(), &b"upload"[..])
    );
    assert_eq!(asked.header("host").unwrap(), server.address.to_string());
    assert_eq!(asked.header("proxy-authorization"), None);
    asked.begin(201, &[]).write("stored").await;
    assert_eq!(pending.whole().await.body(), "stored");
    assert_eq!(session.send(session.post("/v1/messages"), "{}").status().await, 404);
}

fn forwarded(session: &Session, host_port: u16) -> SocketAddr {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    session.gateway.forward(listener, host_port).unwrap();
    address
}

#[tokio::test]
async fn a_host_port_is_plain_tcp_unless_it_is_the_models() {
    let (session, puppet) = Session::with_puppet(|_| {}).await;
    let service = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let inside = forwarded(&session, service.local_addr().unwrap().port());
    let mut client = TcpStream::connect(inside).await.unwrap();
    service.accept().await.unwrap().0.write_all(b"the server speaks first\r\n\r\n").await.unwrap();
    assert!(read_head(&mut client).await.starts_with("the server"));

    let mut client = TcpStream::connect(forwarded(&session, puppet.address.port())).await.unwrap();
    assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(denials(&session), [(ModelHost, String::new())]);
}
