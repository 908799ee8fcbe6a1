//! OAuth tokens for Vertex AI. The metadata server is never asked.

use std::path::PathBuf;
use std::sync::Arc;

use gcp_auth::{ConfigDefaultCredentials, CustomServiceAccount, TokenProvider};
use tokio::sync::OnceCell;

use crate::{Credential, ErrorClass, ModelError};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

impl Credential {
    /// Tokens for the service account whose key is in the JSON file at `path`.
    pub fn google_service_account(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        tokens_from(move || std::future::ready(CustomServiceAccount::from_file(&path)))
    }

    /// Tokens for the login that `gcloud auth application-default login` left in the home directory.
    pub fn google_login_from_home() -> Self {
        tokens_from(ConfigDefaultCredentials::new)
    }
}

/// Opens the source at the first request. It keeps each token until shortly before it expires.
fn tokens_from<S, F>(open: impl Fn() -> F + Send + Sync + 'static) -> Credential
where
    S: TokenProvider + 'static,
    F: Future<Output = Result<S, gcp_auth::Error>> + Send,
{
    let shared = Arc::new((open, OnceCell::new()));
    Credential::callback(move || {
        let shared = Arc::clone(&shared);
        async move {
            let (open, source) = &*shared;
            let source = source.get_or_try_init(open).await.map_err(failed)?;
            Ok(Credential::bearer(source.token(&[SCOPE]).await.map_err(failed)?.as_str()))
        }
    })
}

fn failed(error: gcp_auth::Error) -> ModelError {
    ModelError::new(
        ErrorClass::Auth,
        format!("cannot get a token from Google: {}", crate::error::causes(&error)),
    )
}
