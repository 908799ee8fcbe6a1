//! The client's connections, credentials and secrets.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use agentcore_model::net::Network;
use agentcore_model::scripted::{Cut, Gate, Reply, ScriptedServer};
use agentcore_model::{Client, Credential, ErrorClass, Model, Variables, WireApi};
use futures::StreamExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::*;

/// Runs `openssl` in `directory`, or skips the test.
pub(crate) fn openssl(directory: &Path, arguments: &str) -> Option<()> {
    let Some(program) = harness::tools::on_system("openssl").next() else {
        harness::skip("openssl is not installed");
        return None;
    };
    let output =
        Command::new(program).current_dir(directory).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    Some(())
}

/// Makes an authority, `ca.pem`, and its certificate for `host`, in `directory`.
pub(crate) fn certify(directory: &Path, host: &str) -> Option<()> {
    let issue =
        |rest: &str| openssl(directory, &format!("req -x509 -nodes -newkey rsa:2048 {rest}"));
    issue("-subj /CN=authority -keyout ca.key -out ca.pem")?;
    issue(&format!(
        "-subj /CN={host} -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth",
    ))
}

/// A proxy that takes every tunnel to `server`, behind TLS with the certificate in `directory`.
/// It reports the head of each `CONNECT`.
pub(crate) async fn proxy_to(
    server: &ScriptedServer,
    directory: &Path,
) -> (String, mpsc::UnboundedReceiver<String>) {
    let certificate = CertificateDer::from_pem_file(directory.join("host.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(directory.join("host.key")).unwrap();
    #[expect(deprecated, reason = "ring is the workspace's one crypto library")]
    let crypto = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, upstream) =
        (format!("http://me:pw@{}", listener.local_addr().unwrap()), server.address());
    let (report, heads) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            report.send(head).unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            if let Ok(mut secure) = tls.accept(stream).await {
                tokio::spawn(async move {
                    copy_bidirectional(&mut secure, &mut TcpStream::connect(upstream).await?).await
                });
            }
        }
    });
    (url, heads)
}

#[tokio::test]
async fn a_turn_goes_through_a_proxy_and_needs_the_private_authority() {
    let directory = tempfile::tempdir().unwrap();
    let Some(()) = certify(directory.path(), "model.invalid") else { return };
    let server = ScriptedServer::start([Reply::text("hi").forever()]);
    let (proxy, mut heads) = proxy_to(&server, directory.path()).await;
    let network = Network::default().with_proxy(&proxy, "internal.invalid").unwrap();
    let through = |network| {
        Client::custom(WireApi::Anthropic, "https://model.invalid", "m")
            .network(network)
            .build()
            .unwrap()
    };

    let client = through(
        network
            .clone()
            .with_ca_pem(&std::fs::read(directory.path().join("ca.pem")).unwrap())
            .unwrap(),
    );
    assert_eq!(client.complete(request()).await.unwrap().text(), "hi");
    let head = heads.recv().await.unwrap();
    assert!(
        head.starts_with("CONNECT model.invalid:443 ") && head.contains("Basic bWU6cHc="),
        "{head}"
    );

    let refused = through(network.clone()).complete(request()).await.unwrap_err();
    assert!(!refused.retryable && refused.message.contains("certificate"), "{refused:?}");
    for direct in ["https://a.internal.invalid", "http://localhost:1", "http://[::1]"] {
        assert!(network.proxy_for(&direct.parse().unwrap()).is_none(), "{direct}");
    }
    assert!(network.with_ca_pem(b"not a certificate").is_err());
}

#[test]
fn the_environment_gives_the_key_and_the_proxy() {
    let isolation = harness::Isolation::new()
        .env("https_proxy", "http://127.0.0.1:9")
        .env("NO_PROXY", "near.invalid");
    isolation.run(|| {
        let proxy = |url: &str| {
            Network::from_env().proxy_for(&url.parse().unwrap()).and_then(|p| p.uri.port_u16())
        };
        assert_eq!([proxy("https://far.invalid"), proxy("https://near.invalid")], [Some(9), None]);
        assert!(Client::from_env("anthropic", "m").is_ok());
        assert!(
            Client::builder("anthropic", "m").build().is_err(),
            "only from_env reads the environment"
        );
    });
}

#[tokio::test]
async fn dropping_the_stream_closes_the_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut deltas =
        Client::custom(WireApi::Anthropic, url, "m").build().unwrap().stream(request());
    let (mut connection, _) = tokio::select! {
        accepted = listener.accept() => accepted.unwrap(),
        delta = deltas.next() => panic!("{delta:?}"),
    };
    tokio::select! {
        byte = connection.read_u8() => assert_eq!(byte.unwrap(), b'P'),
        delta = deltas.next() => panic!("{delta:?}"),
    }
    drop(deltas);
    connection.read_to_end(&mut Vec::new()).await.unwrap();
}

#[tokio::test]
async fn silence_is_a_retryable_error() {
    for place in [Cut::BeforeHeaders, Cut::Midway] {
        let server = ScriptedServer::start([Reply::text("never").hold_at(place, &Gate::new())]);
        let client = Client::custom(WireApi::Anthropic, server.url(), "m")
            .idle_timeout(Duration::from_millis(50));
        let error = client.build().unwrap().complete(request()).await.unwrap_err();
        assert_eq!((error.class, error.retryable), (ErrorClass::Connection, true));
    }
}

#[tokio::test]
async fn a_base_url_is_not_extended_twice_and_keeps_its_query() {
    let server = ScriptedServer::start([Reply::text("hi").forever()]);
    for (api, base, sent) in [
        (WireApi::Anthropic, "/v1/", "/v1/messages"),
        (WireApi::Anthropic, "/x/v1/messages", "/x/v1/messages"),
        (
            WireApi::AzureResponses,
            "/openai/v1?api-version=preview",
            "/openai/v1/responses?api-version=preview",
        ),
        (WireApi::Gemini, "/v1beta?a=b", "/v1beta/models/m:streamGenerateContent?a=b&alt=sse"),
    ] {
        Client::custom(api, server.url() + base, "m")
            .build()
            .unwrap()
            .complete(request())
            .await
            .unwrap();
        assert_eq!(server.requests().pop().unwrap().uri, sent);
    }
}

#[tokio::test]
async fn no_secret_shows_in_errors_or_debug_output() {
    let server = ScriptedServer::start([
        Reply::status(401, format!("wrong key {KEY}")),
        Reply::text("a").then_error(401, format!("revoked key {KEY}")),
        Reply::empty().cut(Cut::BeforeHeaders),
    ]);
    let builder = Client::custom(WireApi::Anthropic, format!("{}?k={KEY}", server.url()), "m")
        .api_key(KEY)
        .header("x", KEY);
    let mut shown =
        format!("{builder:?} {:?} {:?}", Credential::key(KEY), Variables::default().with("K", KEY));
    let client = builder.build().unwrap();
    for _ in 0..3 {
        shown += &format!("{client:?} {:?}", client.complete(request()).await.unwrap_err());
    }
    assert!(!shown.contains(KEY), "{shown}");
}

#[tokio::test]
async fn a_callback_is_asked_for_each_request_and_a_callers_header_wins() {
    let server = ScriptedServer::start([Reply::text("hi").forever()]);
    let count = AtomicU32::new(0);
    let fresh = Credential::callback(move || {
        std::future::ready(Ok(Credential::bearer(
            count.fetch_add(1, Ordering::Relaxed).to_string(),
        )))
    });
    let builder =
        || Client::custom(WireApi::Anthropic, server.url(), "m").credential(fresh.clone());
    let (plain, insistent) = (
        builder().build().unwrap(),
        builder().header("Authorization", "Bearer mine").build().unwrap(),
    );
    for client in [&plain, &plain, &insistent] {
        client.complete(request()).await.unwrap();
    }
    assert_eq!(
        server.requests().iter().map(|r| r.key().unwrap()).collect::<Vec<_>>(),
        ["0", "1", "mine"]
    );
}

#[tokio::test]
async fn bedrock_signs_with_a_profile_unless_it_has_a_bearer_token() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        "[default]\naws_access_key_id = AKIDDUMMY\naws_secret_access_key = dummy\n",
    )
    .unwrap();
    let server = ScriptedServer::start([Reply::text("hi").forever()]);
    let profile =
        Variables::default().with("AWS_SHARED_CREDENTIALS_FILE", file.path().to_str().unwrap());
    for (variables, start) in [
        (profile.clone(), "AWS4-HMAC-SHA256 Credential=AKIDDUMMY/"),
        (profile.with("AWS_BEARER_TOKEN_BEDROCK", "token"), "Bearer token"),
    ] {
        let client =
            Client::builder("amazon-bedrock", "m").base_url(server.url()).variables(variables);
        client.build().unwrap().complete(request()).await.unwrap();
        assert!(
            server.requests().pop().unwrap().header("authorization").unwrap().starts_with(start)
        );
    }
}

#[tokio::test]
async fn a_malformed_proxy_variable_is_not_passed_over() {
    let isolation = harness::Isolation::new().env("HTTPS_PROXY", "http://bad host");
    let body = async {
        let client = Client::custom(WireApi::Anthropic, "https://model.invalid", "m")
            .network(Network::from_env());
        let error = client.build().unwrap().complete(request()).await.unwrap_err();
        assert_eq!(
            (&*error.message, error.retryable),
            ("HTTPS_PROXY is not the URL of a proxy", false)
        );
    };
    isolation.run_async(body).await;
}

#[tokio::test]
async fn a_bare_400_is_an_overflow_only_where_the_provider_means_that() {
    let server = ScriptedServer::start([Reply::raw(400, "text/plain", "").forever()]);
    for (provider, class) in
        [("cerebras", ErrorClass::ContextOverflow), ("groq", ErrorClass::InvalidRequest)]
    {
        let client =
            Client::builder(provider, "m").base_url(server.url()).api_key(KEY).build().unwrap();
        assert_eq!(client.complete(request()).await.unwrap_err().class, class);
    }
}
