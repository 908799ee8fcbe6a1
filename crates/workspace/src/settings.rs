//! What the caller decides once: whose configuration counts, and which filters may run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// How repositories are opened.
///
/// Hooks, monitors, editors, pagers, and diff and merge drivers are never run, whatever any
/// configuration says. Variables such as `GIT_DIR` and `GIT_AUTHOR_NAME` are never obeyed.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub(crate) user_config: bool,
    pub(crate) default_ignore_file: Option<PathBuf>,
    pub(crate) filters: Vec<String>,
    pub(crate) identity: Option<Identity>,
}

impl Settings {
    /// Only the repository's own configuration counts.
    pub fn isolated() -> Self {
        Self::default()
    }

    /// The system's and the user's git configuration count too, found through the environment.
    pub fn from_env() -> Self {
        let default_ignore_file =
            gix::path::env::xdg_config("ignore", &mut |name| std::env::var_os(name));
        Self { user_config: true, default_ignore_file, ..Self::default() }
    }

    /// Whose name the commits made here carry. Without one it is the configured user's, else the default.
    /// Signed commits always carry the configured one.
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identity = Some(identity);
        self
    }

    /// Lets the configured filter of this name, such as `lfs`, run on the host.
    pub fn allow_filter(mut self, name: impl Into<String>) -> Self {
        self.filters.push(name.into());
        self
    }
}

/// The name and address on a commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    name: String,
    email: String,
}

impl Identity {
    /// Checks that both parts fit in a commit header.
    pub fn new(name: impl Into<String>, email: impl Into<String>) -> Result<Self> {
        let (name, email) = (name.into(), email.into());
        for part in [&name, &email] {
            if part.trim().is_empty()
                || part.contains(|c: char| c.is_control() || matches!(c, '<' | '>'))
            {
                let rule = "it must not be blank or hold angle brackets or control characters";
                return Err(Error::Invalid { what: "name or address", value: part.clone(), rule });
            }
        }
        Ok(Self { name, email })
    }

    pub(crate) fn now(&self) -> gix::actor::Signature {
        let time = gix::date::Time::now_local_or_utc();
        gix::actor::Signature {
            name: self.name.trim().into(),
            email: self.email.trim().into(),
            time,
        }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The e-mail address.
    pub fn email(&self) -> &str {
        &self.email
    }
}

/// `agentcore <agentcore@localhost>`.
impl Default for Identity {
    fn default() -> Self {
        Self { name: "agentcore".into(), email: "agentcore@localhost".into() }
    }
}
