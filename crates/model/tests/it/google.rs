//! Google's tokens, from a token service on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use agentcore_model::net::Network;
use agentcore_model::scripted::{Reply, ScriptedServer};
use agentcore_model::{Client, ErrorClass, Variables, WireApi};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::client::{certify, openssl, proxy_to};
use crate::support::request;

/// The scripted server answers only on a model's paths.
const ENDPOINT: &str = "https://tokens.invalid/responses";

fn token(secret: &str, seconds: u32) -> Reply {
    let answer = json!({"access_token": secret, "expires_in": seconds});
    Reply::raw(200, "application/json", answer.to_string())
}

fn login(endpoint: &str) -> Value {
    json!({
        "type": "authorized_user", "token_uri": endpoint,
        "client_id": "id", "client_secret": "dummy", "refresh_token": "1//dummy&a=b",
    })
}

fn client(vertex: &ScriptedServer, file: &Value, network: Network) -> Client {
    fs::write("google.json", file.to_string()).unwrap();
    let variables = Variables::default().with("GOOGLE_APPLICATION_CREDENTIALS", "google.json");
    let builder = Client::builder("google-vertex", "m").base_url(vertex.base_url(WireApi::Vertex));
    builder.variables(variables).network(network).build().unwrap()
}

fn last_form(issuer: &ScriptedServer) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(&issuer.requests().pop().unwrap().body).into_owned().collect()
}

#[tokio::test]
async fn a_service_account_renews_its_token_through_the_proxy_and_the_private_authority() {
    harness::isolated_async(async {
        let here = Path::new(".");
        let Some(()) = certify(here, "tokens.invalid") else { return };
        openssl(here, "genpkey -algorithm RSA -out account.key");
        let account = json!({
            "type": "service_account", "token_uri": ENDPOINT, "client_email": "test@example.invalid",
            "private_key": fs::read_to_string("account.key").unwrap(),
        });
        let issuer = ScriptedServer::start([token("brief", 30), token("lasting", 3600)]);
        let vertex = ScriptedServer::start([Reply::text("hi").forever()]);
        let (proxy, mut heads) = proxy_to(&issuer, here).await;
        let network = Network::default().with_proxy(&proxy, "").unwrap();

        let untrusting = client(&vertex, &account, network.clone());
        let refused = untrusting.complete(request()).await.unwrap_err();
        assert!(!refused.retryable && refused.message.contains("certificate"), "{refused:?}");

        let network = network.with_ca_pem(&fs::read("ca.pem").unwrap()).unwrap();
        let client = client(&vertex, &account, network);
        for _ in 0..3 {
            client.complete(request()).await.unwrap();
        }
        let requests = vertex.requests();
        let keys: Vec<_> = requests.iter().map(|sent| sent.key().unwrap()).collect();
        assert_eq!(keys, ["brief", "lasting", "lasting"]);
        assert!(heads.recv().await.unwrap().starts_with("CONNECT tokens.invalid:443 "));

        let form = last_form(&issuer);
        assert_eq!(form["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
        let (signed, signature) = form["assertion"].rsplit_once('.').unwrap();
        fs::write("signed", signed).unwrap();
        fs::write("signature", URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
        openssl(here, "dgst -sha256 -prverify account.key -signature signature signed");
        let claims = URL_SAFE_NO_PAD.decode(signed.split_once('.').unwrap().1).unwrap();
        let claims: Value = serde_json::from_slice(&claims).unwrap();
        assert_eq!([&claims["iss"], &claims["aud"]], ["test@example.invalid", ENDPOINT]);
    })
    .await;
}

#[tokio::test]
async fn a_login_outlasts_an_outage_and_a_revoked_one_says_so() {
    harness::isolated_async(async {
        let revoked = r#"{"error": "invalid_grant", "error_description": "Revoked."}"#;
        let issuer = ScriptedServer::start([
            Reply::raw(503, "text/plain", ""),
            token("brief", 30),
            Reply::raw(400, "application/json", revoked),
        ]);
        let vertex = ScriptedServer::start([Reply::text("hi")]).require_key("brief");
        let client = client(&vertex, &login(&(issuer.url() + "/responses")), Network::default());
        assert!(client.complete(request()).await.unwrap_err().retryable);
        assert_eq!(client.complete(request()).await.unwrap().text(), "hi");
        assert_eq!(last_form(&issuer)["refresh_token"], "1//dummy&a=b");
        let error = client.complete(request()).await.unwrap_err();
        assert_eq!(error.class, ErrorClass::Auth);
        assert!(error.message.ends_with("400: invalid_grant: Revoked."), "{error}");
    })
    .await;
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_refused_with_the_cause() {
    harness::isolated_async(async {
        let vertex = ScriptedServer::start([Reply::text("never")]);
        let account = json!({"token_uri": ENDPOINT, "client_email": "a", "private_key": "dummy"});
        for (file, cause) in [
            (login("http://tokens.invalid/"), "not an https URL"),
            (json!({"type": "external_account"}), "external_account"),
            (json!({"type": "authorized_user"}), "no client_id"),
            (account, "not an RSA key"),
        ] {
            let client = client(&vertex, &file, Network::default());
            let message = client.complete(request()).await.unwrap_err().message;
            assert!(message.contains(cause) && !message.contains("dummy"), "{message}");
        }
    })
    .await;
}
