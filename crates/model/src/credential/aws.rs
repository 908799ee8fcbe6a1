//! Signing requests to Bedrock with AWS Signature Version 4.

use std::fmt::Display;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::{ErrorClass, ModelError};

/// An AWS access key and the region that it signs for.
#[derive(Debug, Clone)]
pub struct AwsKeys {
    /// The key's identifier.
    pub access_key_id: String,
    /// The key's secret.
    pub secret_access_key: SecretString,
    /// The token that comes with a temporary key.
    pub session_token: Option<SecretString>,
    /// The region, such as `us-east-1`.
    pub region: String,
}

impl AwsKeys {
    /// Signs a request to Bedrock as of `time`. Its address must be absolute, and neither its
    /// headers nor `body` may change afterwards.
    pub fn sign<B>(
        &self,
        request: &mut http::Request<B>,
        body: &[u8],
        time: SystemTime,
    ) -> Result<(), ModelError> {
        let token = self.session_token.as_ref().map(|token| token.expose_secret().to_owned());
        let secret = self.secret_access_key.expose_secret();
        let identity =
            Credentials::new(&self.access_key_id, secret, token, None, "agentcore").into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name("bedrock")
            .time(time)
            .settings(SigningSettings::default())
            .build()
            .map_err(unsigned)?;
        let headers = request
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let (method, uri) = (request.method().as_str(), request.uri().to_string());
        let signable = SignableRequest::new(method, uri, headers, SignableBody::Bytes(body))
            .map_err(unsigned)?;
        let (instructions, _) = sign(signable, &parameters.into()).map_err(unsigned)?.into_parts();
        for header in instructions.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value()).map_err(unsigned)?;
            value.set_sensitive(true);
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }

    /// The keys of `profile` in the text of a shared credentials file.
    pub(crate) fn from_profile(file: &str, profile: &str, region: String) -> Option<Self> {
        let setting = |name| crate::provider::ini_setting(file, profile, name);
        Some(Self {
            access_key_id: setting("aws_access_key_id")?,
            secret_access_key: setting("aws_secret_access_key")?.into(),
            session_token: setting("aws_session_token").map(Into::into),
            region,
        })
    }
}

fn unsigned(cause: impl Display) -> ModelError {
    ModelError::new(ErrorClass::Auth, format!("cannot sign the request for AWS: {cause}"))
}
