//! OAuth tokens for Vertex AI. The metadata server is never asked.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::uri::Scheme;
use http::{HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Kind;
use crate::net::{self, Network};
use crate::{Credential, ErrorClass, ModelError};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const USUAL_ENDPOINT: &str = "https://oauth2.googleapis.com/token";
/// The longest that Google accepts.
const ASSERTION_SECONDS: i64 = 3600;
/// A token is replaced this long before it expires.
const MARGIN: Duration = Duration::from_secs(120);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 64 * 1024;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl Credential {
    /// Tokens for the JSON file at `path`: a service account's key, or the login that
    /// `gcloud auth application-default login` leaves. The file is read for each new token.
    pub fn google(path: impl Into<PathBuf>) -> Self {
        let tokens = Tokens { path: path.into(), latest: Mutex::default() };
        Self(Kind::Google(Arc::new(tokens), Network::default()))
    }
}

pub(super) struct Tokens {
    path: PathBuf,
    /// Locked during a renewal, so that requests at the same time share one.
    latest: Mutex<Option<Token>>,
}

struct Token {
    secret: SecretString,
    /// By the wall clock, which goes on while the machine sleeps.
    renew_at: SystemTime,
}

impl Tokens {
    pub(super) async fn current(&self, network: &Network) -> Result<SecretString, ModelError> {
        let mut latest = self.latest.lock().await;
        if let Some(token) = latest.as_ref().filter(|token| SystemTime::now() < token.renew_at) {
            return Ok(token.secret.clone());
        }
        let request = token_request(&self.path)
            .map_err(|cause| failed(ErrorClass::Auth, format!("{:?}: {cause}", self.path)))?;
        let token = tokio::time::timeout(TIMEOUT, exchange(request, network)).await;
        let token = token.map_err(|_| failed(ErrorClass::Connection, "no answer came"))??;
        Ok(latest.insert(token).secret.clone())
    }
}

/// An error repeats nothing of the file but its type.
fn token_request(path: &Path) -> Result<Request<Full<Bytes>>, String> {
    let file = agentcore_types::text::read_file(path).map_err(|cause| cause.to_string())?;
    let file: Value =
        serde_json::from_str(&file).map_err(|cause| format!("it is not JSON: {cause}"))?;
    let field = |name: &str| file[name].as_str().ok_or_else(|| format!("it has no {name}"));
    let endpoint = field("token_uri").unwrap_or(USUAL_ENDPOINT);
    // This also rules out the metadata servers, which speak only plain HTTP.
    let is_private = |uri: &Uri| uri.scheme() == Some(&Scheme::HTTPS) || net::is_loopback(uri);
    let uri =
        endpoint.parse().ok().filter(is_private).ok_or("its token_uri is not an https URL")?;
    let body = match field("type").unwrap_or("service_account") {
        "service_account" => form(&[
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
            ("assertion", &assertion(field("client_email")?, field("private_key")?, endpoint)?),
        ]),
        "authorized_user" => form(&[
            ("grant_type", "refresh_token"),
            ("client_id", field("client_id")?),
            ("client_secret", field("client_secret")?),
            ("refresh_token", field("refresh_token")?),
        ]),
        other => {
            return Err(format!("its type is {other:?}, not service_account or authorized_user"));
        }
    };
    let mut request = Request::new(Full::from(body));
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, uri);
    let content_type = HeaderValue::from_static("application/x-www-form-urlencoded");
    request.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(request)
}

fn form(fields: &[(&str, &str)]) -> String {
    let escaped = |value| utf8_percent_encode(value, ESCAPED);
    let pairs: Vec<_> =
        fields.iter().map(|&(name, value)| format!("{name}={}", escaped(value))).collect();
    pairs.join("&")
}

/// The signed JSON Web Token by which a service account asks for a token (RFC 7523).
fn assertion(account: &str, key: &str, endpoint: &str) -> Result<String, String> {
    let now = Timestamp::now().as_second();
    let header = json!({"alg": "RS256", "typ": "JWT"});
    let claims = json!({
        "iss": account, "scope": SCOPE, "aud": endpoint, "iat": now, "exp": now + ASSERTION_SECONDS,
    });
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signer = (PrivateKeyDer::from_pem_slice(key.as_bytes()).ok())
        .and_then(|key| net::crypto().key_provider.load_private_key(key).ok())
        .and_then(|key| key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256]))
        .ok_or("its private_key is not an RSA key in PEM")?;
    let signature = signer.sign(signed.as_bytes()).map_err(|cause| cause.to_string())?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

async fn exchange(request: Request<Full<Bytes>>, network: &Network) -> Result<Token, ModelError> {
    let asked_at = SystemTime::now();
    let response = network.http_client().request(request).await.map_err(|error| ModelError {
        retryable: error.retryable,
        ..failed(error.class, &error.message)
    })?;
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
    let body = body.map_err(|cause| failed(ErrorClass::Connection, cause))?.to_bytes();
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    if !status.is_success() {
        let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let class = if is_passing { ErrorClass::Connection } else { ErrorClass::Auth };
        let said = ["error", "error_description"].iter().filter_map(|name| answer[name].as_str());
        let said: Vec<_> = [status.as_str()].into_iter().chain(said).collect();
        return Err(failed(class, said.join(": ")));
    }
    let secret = answer["access_token"].as_str();
    let secret = secret.ok_or_else(|| failed(ErrorClass::Auth, "the answer has none"))?;
    let lifetime = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or_default());
    let renew_at = asked_at.checked_add(lifetime.saturating_sub(MARGIN)).unwrap_or(asked_at);
    Ok(Token { secret: secret.into(), renew_at })
}

fn failed(class: ErrorClass, cause: impl Display) -> ModelError {
    ModelError::new(class, format!("cannot get a token from Google: {cause}"))
}
