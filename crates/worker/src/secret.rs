//! Where a credential comes from. Only this is ever stored, never the value.

use std::fmt;
use std::path::PathBuf;

use agentcore_grants::Environment;
use serde::{Deserialize, Serialize};

/// Where a credential comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SecretSource {
    /// A variable of the supervisor.
    Variable(String),
    /// A file that the supervisor can read.
    File(PathBuf),
}

impl SecretSource {
    /// The credential without the white space around it, or why there is none.
    pub(crate) fn read(&self, host: &Environment) -> Result<String, String> {
        let text = match self {
            Self::Variable(name) => host
                .get(name)
                .ok_or_else(|| format!("{self} is not set"))?
                .to_string_lossy()
                .into_owned(),
            Self::File(path) => agentcore_types::text::read_file(path)
                .map_err(|error| format!("{self} cannot be read: {error}"))?,
        };
        match text.trim() {
            "" => Err(format!("{self} is empty")),
            value => Ok(value.to_owned()),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "the variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
        }
    }
}
