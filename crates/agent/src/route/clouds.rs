//! Reaching an agent's models through Bedrock, Vertex AI or Azure.

use std::path::{Path, PathBuf};

use agentcore_grants::Environment;
use agentcore_model::{Credential, ErrorClass, ModelError, Provider, SetupError, WireApi};

use super::{text, variables};
use crate::backend::Cloud;

const SHORT_NAMES: [(&str, &str); 3] = [
    ("azure", "azure-openai-responses"),
    ("bedrock", "amazon-bedrock"),
    ("vertex", "google-vertex"),
];
const AWS_SECRETS: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// The provider that a model's prefix names.
pub(super) fn provider_named(name: &str) -> Option<&'static Provider> {
    let long = SHORT_NAMES.iter().find(|(short, _)| short.eq_ignore_ascii_case(name));
    Provider::named(long.map_or(name, |(_, id)| id)).ok()
}

impl Cloud {
    pub(super) fn is_switched_on(&self, host: &Environment) -> bool {
        let value = self.switch.and_then(|name| text(host, name));
        value.is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
    }

    /// `host` with the agent's own variables under the provider's names.
    pub(super) fn translate(&self, host: &Environment) -> Environment {
        let mut translated = host.clone();
        translated
            .extend(self.aliases.iter().filter_map(|(own, name)| Some((*name, text(host, own)?))));
        // Vertex takes such a key for Google's own models only.
        translated.remove("GOOGLE_CLOUD_API_KEY");
        translated
    }

    /// The base URL that the vendor's variable gives. `preset` is the provider's own.
    pub(super) fn base_url(
        &self,
        host: &Environment,
        preset: impl FnOnce() -> Result<String, SetupError>,
    ) -> Result<String, SetupError> {
        let Some(url) = text(host, self.url_variable) else { return preset() };
        let url = url.trim_end_matches('/');
        Ok(match self.api {
            WireApi::Vertex => {
                let preset = preset()?;
                format!("{url}{}", &preset[preset.find("/projects/").unwrap_or(preset.len())..])
            }
            WireApi::AzureResponses => {
                format!("{}/openai/v1", url.trim_end_matches("/v1").trim_end_matches("/openai"))
            }
            _ => url.to_owned(),
        })
    }
}

/// The AWS region in Bedrock's own URL.
pub(super) fn region(preset: &str) -> Option<String> {
    Some(preset.strip_prefix("https://bedrock-runtime.")?.split('.').next()?.to_owned())
}

/// Looks for AWS keys again at each request, since tools that renew temporary ones rewrite the credentials file.
pub(super) fn rereading(
    provider: &'static Provider,
    model: &str,
    host: &Environment,
) -> Credential {
    let (model, variables) = (model.to_owned(), variables(host));
    Credential::callback(move || {
        let found = provider.credential(&model, &variables);
        std::future::ready(
            found.map_err(|error| ModelError::new(ErrorClass::Auth, error.to_string())),
        )
    })
}

/// The secrets, in variables, of a credential that is no single key.
pub(super) fn secrets(api: WireApi, host: &Environment) -> Vec<String> {
    let names = AWS_SECRETS.iter().filter(|_| api == WireApi::Bedrock);
    names.filter_map(|name| text(host, name)).collect()
}

/// The file from which such a credential is read.
pub(super) fn credential_file(api: WireApi, host: &Environment) -> Option<PathBuf> {
    let (variable, usual) = match api {
        WireApi::Bedrock => ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        WireApi::Vertex => (
            "GOOGLE_APPLICATION_CREDENTIALS",
            ".config/gcloud/application_default_credentials.json",
        ),
        _ => return None,
    };
    let named = text(host, variable).map(PathBuf::from);
    named.or_else(|| Some(Path::new(host.get("HOME")?).join(usual)))?.canonicalize().ok()
}

/// The variables to name when a cloud has no credential, before its key's.
pub(super) fn usual_variables(provider: &Provider) -> &'static [&'static str] {
    match provider.endpoints[0].0 {
        WireApi::Bedrock => &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
        WireApi::Vertex => &["GOOGLE_APPLICATION_CREDENTIALS"],
        _ => &[],
    }
}
