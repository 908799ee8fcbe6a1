//! Starting a stdio server, and resolving an entry's references.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};

use super::{Client, ClientError};

/// What a stdio server gets without asking. Anything else must be named in its entry.
const INHERITED: [&str; 15] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "USER",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// The variables that an entry may refer to, and the directory that its server starts in.
#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    directory: Option<PathBuf>,
}

/// Values may be secrets, so only names are shown.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Environment").field(&self.variables.keys()).finish()
    }
}

impl Environment {
    /// Exactly these variables.
    pub fn new(
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { variables: variables.collect(), directory: None }
    }

    /// This process's variables, less any that are not UTF-8.
    pub fn from_process() -> Self {
        let variables = std::env::vars_os();
        Self::new(variables.filter_map(|(k, v)| k.into_string().ok().zip(v.into_string().ok())))
    }

    /// Sets the directory that stdio servers start in.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    pub(super) fn get(&self, name: &str) -> Result<&str, ClientError> {
        let value = self.variables.get(name).map(String::as_str);
        value.ok_or_else(|| ClientError::MissingVariable(name.to_owned()))
    }

    /// Replaces each `${NAME}`. What is put in is not expanded again.
    pub(super) fn expand(&self, mut template: &str) -> Result<String, ClientError> {
        let mut text = String::new();
        while let Some((before, rest)) = template.split_once("${")
            && let Some((name, after)) = rest.split_once('}')
        {
            text.extend([before, self.get(name)?]);
            template = after;
        }
        Ok(text + template)
    }

    pub(super) fn command(
        &self,
        program: &str,
        args: &[String],
        set: &BTreeMap<String, String>,
        passed: &[String],
    ) -> Result<Command, ClientError> {
        let mut command = Command::new(program);
        command.args(args).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| self.variables.get_key_value(*name)));
        for name in passed {
            command.env(name, self.get(name)?);
        }
        for (name, template) in set {
            command.env(name, self.expand(template)?);
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        Ok(command)
    }
}

impl Client {
    /// Starts `command` as a stdio server. If it fails, the error has the last of its standard error.
    pub async fn spawn(mut command: Command) -> Result<Self, ClientError> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().map_err(|error| {
            ClientError::Connect(format!("{:?}: {error}", command.as_std().get_program()))
        })?;
        let streams = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((answers, requests), stderr) = streams.expect("all three streams are piped");
        let tail = tokio::spawn(tail(stderr));
        match Self::over_bytes(answers, requests).await {
            Ok(client) => Ok(Self { child: Some(child), ..client }),
            Err(error) => Err(match tokio::time::timeout(Duration::from_secs(2), tail).await {
                Ok(Ok(said)) if !said.is_empty() => {
                    ClientError::Connect(format!("it said: {said}"))
                }
                _ => error,
            }),
        }
    }
}

/// Drains `stderr`, so that the server never blocks on it, and keeps the end.
async fn tail(mut stderr: ChildStderr) -> String {
    const KEPT: usize = 2048;
    let mut kept = Vec::with_capacity(4 * KEPT);
    while stderr.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT));
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
