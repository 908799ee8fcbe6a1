//! How a backend wants its agent started.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

/// Arguments, variables and generated files. The runner adds the program, `HOME`, `TMPDIR` and the proxy.
///
/// Other processes can read arguments: keep tokens and the caller's text in variables and files.
#[derive(Debug, Default)]
pub struct Launch {
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<String, OsString>,
    pub(crate) files: Vec<(Place, PathBuf, String)>,
}

/// Where a generated file goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// In [`Turn::config`](super::Turn::config), which the session can read but not change.
    Config,
    /// In [`Turn::home`](super::Turn::home), for agents that look nowhere else. The session can change it.
    Home,
}

impl Launch {
    /// Adds an argument.
    pub fn arg(&mut self, arg: impl Into<OsString>) -> &mut Self {
        self.args.push(arg.into());
        self
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, over any of that name that the session was granted.
    pub fn env(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Writes a file at a path relative to `place` before the agent starts.
    pub fn file(
        &mut self,
        place: Place,
        path: impl Into<PathBuf>,
        contents: impl Into<String>,
    ) -> &mut Self {
        self.files.push((place, path.into(), contents.into()));
        self
    }
}

/// An option that an agent cannot honour.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{what}")]
#[non_exhaustive]
pub struct Unsupported {
    /// The option, as in "the effort `minimal`".
    pub what: String,
    /// What to do instead.
    pub remedy: String,
}

impl Unsupported {
    /// Refuses `what`, advising `remedy`.
    pub fn new(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { what: what.into(), remedy: remedy.into() }
    }
}
