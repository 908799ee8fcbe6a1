//! Regions, projects and credential files of the three clouds.

use super::{SetupError, Variables, fill};
use crate::Credential;

/// The region in the model's ARN, in a variable or in the profile.
pub(super) fn aws_region(model: &str, variables: &Variables) -> String {
    let in_arn = model.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2));
    (in_arn.filter(|region| !region.is_empty()).map(str::to_owned))
        .or_else(|| variables.get("AWS_REGION"))
        .or_else(|| variables.get("AWS_DEFAULT_REGION"))
        .or_else(|| {
            ini_setting(
                &aws_file("AWS_CONFIG_FILE", "config", variables)?,
                &aws_profile(variables),
                "region",
            )
        })
        .unwrap_or_else(|| "us-east-1".to_owned())
}

fn aws_profile(variables: &Variables) -> String {
    variables.get("AWS_PROFILE").unwrap_or_else(|| "default".to_owned())
}

fn aws_file(variable: &str, name: &str, variables: &Variables) -> Option<String> {
    let path = variables
        .get(variable)
        .or_else(|| Some(format!("{}/.aws/{name}", variables.get("HOME")?)))?;
    std::fs::read_to_string(path).ok()
}

/// A setting of `profile` in one of AWS's files.
pub(crate) fn ini_setting(file: &str, profile: &str, name: &str) -> Option<String> {
    let opens_profile = |line: &str| {
        let section = line.strip_prefix('[').and_then(|rest| rest.split(']').next());
        section
            .is_some_and(|section| section.trim().trim_start_matches("profile ").trim() == profile)
    };
    let lines = file.trim_start_matches('\u{feff}').lines().map(str::trim);
    let section = lines
        .skip_while(|line| !opens_profile(line))
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    let mut settings = section.filter_map(|line| line.split_once('='));
    settings
        .find(|(key, _)| key.trim().eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim().to_owned())
}

#[cfg(feature = "aws")]
pub(super) fn aws_credential(model: &str, variables: &Variables) -> Option<Credential> {
    let region = aws_region(model, variables);
    let keys = match (variables.get("AWS_ACCESS_KEY_ID"), variables.get("AWS_SECRET_ACCESS_KEY")) {
        (Some(access_key_id), Some(secret)) => crate::AwsKeys {
            access_key_id,
            secret_access_key: secret.into(),
            session_token: variables.get("AWS_SESSION_TOKEN").map(Into::into),
            region,
        },
        _ => {
            let file = aws_file("AWS_SHARED_CREDENTIALS_FILE", "credentials", variables)?;
            crate::AwsKeys::from_profile(&file, &aws_profile(variables), region)?
        }
    };
    Some(Credential::aws(keys))
}

#[cfg(not(feature = "aws"))]
pub(super) fn aws_credential(_: &str, _: &Variables) -> Option<Credential> {
    None
}

#[cfg(feature = "gcp")]
pub(super) fn google_credential(variables: &Variables) -> Option<Credential> {
    if let Some(path) = variables.get("GOOGLE_APPLICATION_CREDENTIALS") {
        return Some(Credential::google(path));
    }
    let home = std::path::PathBuf::from(variables.get("HOME")?);
    let login = home.join(".config/gcloud/application_default_credentials.json");
    login.exists().then(|| Credential::google(login))
}

#[cfg(not(feature = "gcp"))]
pub(super) fn google_credential(_: &Variables) -> Option<Credential> {
    None
}

/// An API key names its project itself, and the location `global` has no host of its own.
pub(super) fn vertex_url(
    template: &'static str,
    variables: &Variables,
) -> Result<String, SetupError> {
    if variables.get("GOOGLE_CLOUD_API_KEY").is_some() {
        return Ok("https://aiplatform.googleapis.com/v1/publishers/google".to_owned());
    }
    Ok(fill(template, |name| variables.get(name))?.replacen("https://global-", "https://", 1))
}

/// The portal shows a resource's bare host, to which the API's path must be added.
pub(super) fn azure_url(
    template: &'static str,
    variables: &Variables,
) -> Result<String, SetupError> {
    let Some(url) = variables.get("AZURE_OPENAI_BASE_URL") else {
        return fill(template, |name| variables.get(name));
    };
    let bare = url.trim_end_matches('/').trim_end_matches("/openai");
    Ok(if bare.ends_with(".azure.com") { format!("{bare}/openai/v1") } else { url })
}
