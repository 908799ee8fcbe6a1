//! Images built from the environment files of container-use. Only the format is borrowed.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use agentcore_grants::{Access, Policy, Refusal, RefusalKind};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::Error;
use crate::boxed::Client;

const FILE: &str = ".container-use/environment.json";
const REPOSITORY: &str = "agentcore-container-use";
const MAX_BYTES: u64 = 1024 * 1024;

#[derive(Deserialize)]
struct Definition {
    base_image: String,
    env: Option<Vec<String>>,
    setup_commands: Option<Vec<String>>,
    install_commands: Option<Vec<String>>,
}

/// A Dockerfile.
pub(super) struct Recipe(String);

impl Recipe {
    pub(super) fn read(policy: &Policy, directory: &Path) -> Result<Self, Refusal> {
        let path = policy.working_directory().join(directory).join(FILE);
        let invalid = |cause: String| {
            Refusal::new(
                RefusalKind::Invalid,
                format!("cannot use {path:?}: {cause}"),
                "mend it, or name an image (--image IMAGE)",
            )
        };
        // The policy protects its directory, which a link could lead out of or be pointed away from.
        let is_plain = path.canonicalize().is_ok_and(|real| real == path && real.is_file());
        if !is_plain || policy.access(&path) != Access::Read {
            return Err(invalid(
                "it must be a read-only file within the grants, with no link on the way".into(),
            ));
        }
        let text = File::open(&path).and_then(|file| io::read_to_string(file.take(MAX_BYTES)));
        Self::parse(&text.map_err(|cause| invalid(cause.to_string()))?).map_err(invalid)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let definition: Definition =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|e| e.to_string())?;
        let base = &definition.base_image;
        if base.is_empty()
            || base.starts_with('-')
            || base.contains(|c: char| !c.is_ascii_graphic() || c == '\\')
        {
            return Err(format!("{base:?} is not an image's name"));
        }
        let mut lines = vec![format!("FROM {base}")];
        for entry in definition.env.iter().flatten() {
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            let (name, value) = (entry.split_once('='))
                .filter(|(name, value)| is_name(name) && !value.contains(['\n', '\r']))
                .ok_or_else(|| format!("{entry:?} is not one line of the form KEY=VALUE"))?;
            let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$");
            lines.push(format!("ENV {name}=\"{value}\""));
        }
        let commands =
            [definition.setup_commands, definition.install_commands].into_iter().flatten();
        lines.extend(
            commands.flatten().map(|line| format!("RUN {}", serde_json::json!(["sh", "-c", line]))),
        );
        Ok(Self(lines.join("\n") + "\n"))
    }

    /// The same recipe has the same tag, so its image is built once.
    pub(super) fn tag(&self) -> String {
        format!("{REPOSITORY}:{}", hex::encode(&Sha256::digest(&self.0)[..8]))
    }

    /// The build sees no file but the recipe.
    pub(super) async fn build(&self, client: &Client) -> Result<(), Error> {
        let action = "build the container-use environment";
        let context = tempfile::tempdir().map_err(|cause| Error::setup(action, cause))?;
        fs::write(context.path().join("Dockerfile"), &self.0)
            .map_err(|e| Error::setup(action, e))?;
        let tag = format!("--tag={}", self.tag());
        let arguments =
            ["build".as_ref(), "--force-rm".as_ref(), tag.as_ref(), context.path().as_os_str()];
        client.run(action, Client::LONG, arguments).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_the_dockerfile() {
        let recipe = Recipe::parse(
            r#"{"base_image": "node:22", "workdir": "/w", "secrets": ["S=op://x"], "env": ["A=$B \"c\"\\"],
                "install_commands": ["npm ci"], "setup_commands": ["a\nFROM b"]}"#,
        );
        let expected = r#"FROM node:22
ENV A="\$B \"c\"\\"
RUN ["sh","-c","a\nFROM b"]
RUN ["sh","-c","npm ci"]
"#;
        assert_eq!(recipe.unwrap().0, expected);
        for bad in [
            r#"{}"#,
            r#"{"base_image": "a\nRUN b"}"#,
            r#"{"base_image": "a", "env": ["A=1\nRUN b"]}"#,
            r#"{"base_image": "a", "env": ["A"]}"#,
        ] {
            assert!(Recipe::parse(bad).is_err(), "{bad}");
        }
    }
}
