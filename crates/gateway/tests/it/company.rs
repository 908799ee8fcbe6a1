//! A forward proxy and a private certificate authority.

use std::net::SocketAddr;
use std::sync::Arc;

use agentcore_gateway::{Config, Error, Outbound, WireApi};
use agentcore_model::Credential;
use agentcore_model::net::Network;
use http::Request;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::hosts::Stub;
use crate::puppet::Puppet;
use crate::session::{KEY, Session, config, read_head, send_on, turn, upstream};

/// A proxy that wants a password, and leads every request to `destination`. It yields each request's head.
async fn proxy(destination: SocketAddr) -> (Outbound, SocketAddr, mpsc::UnboundedReceiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (log, heads) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let head = read_head(&mut near).await;
            assert!(head.contains("Basic bWU6cHc="), "{head}");
            let mut far = TcpStream::connect(destination).await.unwrap();
            if head.starts_with("CONNECT") {
                near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            } else {
                far.write_all(head.as_bytes()).await.unwrap();
            }
            let _ = log.send(head);
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let network = Network::default().with_proxy(&format!("http://me:pw@{address}"), "direct.test");
    (network.unwrap().into(), address, heads)
}

/// A puppet that serves `model.test` with a certificate from the fixtures' authority.
#[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
async fn private_model() -> Puppet {
    let certificate =
        CertificateDer::from_pem_file(harness::fixture("gateway/model.test.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(harness::fixture("gateway/model.test.key")).unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(
        tls.with_single_cert(vec![certificate], key).unwrap(),
    ));
    Puppet::start_behind(move |stream| {
        let accept = tls.accept(stream);
        async { accept.await.ok() }
    })
    .await
}

#[tokio::test]
async fn the_model_is_reached_through_the_proxy_only_if_its_authority_is_trusted() {
    let mut model = private_model().await;
    let (outbound, proxy_address, mut heads) = proxy(model.address).await;
    let mut config = config(WireApi::Anthropic, "https://model.test");
    config.outbound = outbound.clone();

    let mut untrusting = Session::start(config.clone());
    assert_eq!(untrusting.ask(&turn("hi")).status().await, 502);
    assert!(untrusting.gave_up().unwrap().to_string().contains("certificate"));
    assert!(!model.has_unanswered());

    config.outbound = outbound.with_ca_file(&harness::fixture("gateway/authority.pem")).unwrap();
    let (session, _) = Stub::behind(config, &["127.0.0.1"]);
    let pending = session.ask(&turn("hi"));
    let asked = model.next().await;
    assert_eq!(asked.header("x-api-key"), Some(KEY));
    asked.say("hello").await;
    assert_eq!(pending.status().await, 200);
    assert!(heads.recv().await.unwrap().starts_with("CONNECT model.test:443 "));
    let (status, _) = session.connect(&proxy_address.to_string()).await;
    assert_eq!(status, 403, "the proxy would lead round the meter");
}

#[tokio::test]
async fn googles_token_is_fetched_through_the_proxy_and_the_private_authority() {
    harness::isolated_async(async {
        let login = r#"{"type": "authorized_user", "token_uri": "https://model.test/token",
            "client_id": "id", "client_secret": "dummy", "refresh_token": "dummy"}"#;
        std::fs::write("login.json", login).unwrap();
        let mut server = private_model().await;
        let (outbound, _, _heads) = proxy(server.address).await;
        let mut config = config(WireApi::Anthropic, "https://model.test");
        config.outbound =
            outbound.with_ca_file(&harness::fixture("gateway/authority.pem")).unwrap();
        upstream(&mut config).credential = Credential::google("login.json");

        let session = Session::start(config);
        let answer = async {
            let asked = server.next().await;
            assert_eq!(asked.request.uri(), "/token");
            asked.begin(200, &[]).write(r#"{"access_token": "minted", "expires_in": 3600}"#).await;
            let asked = server.next().await;
            assert_eq!(asked.header("authorization"), Some("Bearer minted"));
            asked.say("hello").await;
            std::future::pending().await
        };
        tokio::select! {
            status = session.ask(&turn("hi")).status() => assert_eq!(status, 200),
            () = answer => {}
        }
    })
    .await;
}

#[tokio::test]
async fn granted_hosts_go_through_the_proxy_unless_no_proxy_names_them() {
    let mut server = Puppet::start().await;
    let mut config = Config::default();
    let (outbound, _, mut heads) = proxy(server.address).await;
    config.outbound = outbound;
    let (session, stub) = Stub::behind(config, &["*.test"]);

    let (status, tunnel) = session.connect("outside.test:443").await;
    assert_eq!(status, 200);
    assert!(heads.recv().await.unwrap().starts_with("CONNECT outside.test:443 "));
    let sent = send_on(tunnel, Request::get("/"), String::new());
    let (reply, ()) = tokio::join!(sent, async { drop(server.next().await.begin(204, &[])) });
    assert_eq!(reply.status(), 204);

    for target in ["inner.test:443", "mixed.test:443", "other.example:443"] {
        assert_eq!(session.connect(target).await.0, 403, "{target}");
    }
    assert_eq!(session.connect("direct.test:443").await.0, 200);
    assert_eq!(stub.log().last().unwrap(), "dial 93.184.216.34:443");
    assert!(heads.is_empty());
}

#[tokio::test]
async fn a_plain_request_is_given_to_the_proxy_as_a_whole_url() {
    let mut proxy = Puppet::start().await;
    let url = format!("http://me:pw@{}", proxy.address);
    let mut config = Config::default();
    config.outbound = Outbound::from(Network::default().with_proxy(&url, "").unwrap())
        .with_resolver(Arc::new(Stub::default()));
    config.network = agentcore_grants::Network::new(["outside.test".parse().unwrap()]);
    let session = Session::start(config);
    let _pending = session.send(Request::get("http://outside.test/a"), "");
    let asked = proxy.next().await;
    assert_eq!(asked.request.uri(), "http://outside.test/a");
    assert_eq!(asked.header("proxy-authorization"), Some("Basic bWU6cHc="));
}

#[test]
fn a_ca_file_without_certificates_is_refused() {
    for name in ["gateway/model.test.key", "gateway/absent.pem"] {
        let error = Outbound::default().with_ca_file(&harness::fixture(name)).unwrap_err();
        assert!(matches!(error, Error::CaFile { .. }) && error.to_string().contains(name));
    }
}
