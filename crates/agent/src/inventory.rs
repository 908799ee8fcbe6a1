//! Which agents this host has, and whether they could run.

use std::path::PathBuf;
use std::time::Duration;

use agentcore_grants::Grants;
use agentcore_sandbox::Stdio;
use agentcore_types::Profile;
use serde::Serialize;
use tokio::io::AsyncReadExt;

use crate::backend::{Backend, Installation};
use crate::{Error, Exec, Runner};

const VERSION_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_VERSION_BYTES: u64 = 4096;

/// What is known of one agent on this host.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AgentStatus {
    /// The backend.
    pub agent: &'static str,
    /// Its program, if it is installed.
    pub program: Option<PathBuf>,
    /// The version that the program gives when it is run in a sandbox.
    pub version: Option<String>,
    /// The versions that the backend was tested with.
    pub tested_versions: &'static str,
    /// Whether the version is one of those.
    pub tested: bool,
    /// The variable from which its key would be taken.
    pub key_variable: Option<&'static str>,
    /// Why it could not run now.
    pub problem: Option<String>,
    /// What would mend that.
    pub remedy: Option<String>,
}

impl Runner {
    /// Looks for every agent, and asks each that is installed for its version, confined and without a key.
    pub async fn inventory(&self) -> Vec<AgentStatus> {
        futures::future::join_all(self.backends().map(|backend| self.status(backend))).await
    }

    async fn status(&self, backend: &dyn Backend) -> AgentStatus {
        let agent = backend.descriptor();
        let found = self.locate(backend);
        let program = found.as_ref().ok().map(|installation| installation.entry().to_owned());
        let version = match found {
            Ok(installation) => self.version(installation).await,
            Err(error) => Err(error),
        };
        let route = self.route(backend, &Profile::new(agent.name));
        let problem = version.as_ref().err().or(route.as_ref().err());
        AgentStatus {
            agent: agent.name,
            program,
            tested_versions: agent.tested_versions,
            tested: version.as_ref().is_ok_and(|version| agent.is_tested(version)),
            key_variable: route.as_ref().ok().and_then(|route| route.key_variable),
            problem: problem.map(Error::to_string),
            remedy: problem.and_then(Error::remedy),
            version: version.ok(),
        }
    }

    async fn version(&self, installation: Installation) -> Result<String, Error> {
        let directory = self.store().create("version")?;
        let workdir = directory.path().join("empty");
        crate::store::create_private_dir(&workdir)?;
        let grants = installation
            .readable
            .iter()
            .fold(Grants::new().system().env("PATH").read(&workdir), Grants::installation);
        let args = installation.args.iter().cloned().chain(["--version".into()]);
        let mut exec = Exec::new(&installation.program, args, workdir, grants);
        (exec.stdio, exec.directory) = ([Stdio::Null, Stdio::Piped, Stdio::Null], Some(directory));

        let mut execution = self.exec(exec).await?;
        let mut output = Vec::new();
        if let Some(stdout) = execution.process.stdout.take() {
            let _ = tokio::time::timeout(
                VERSION_TIMEOUT,
                stdout.take(MAX_VERSION_BYTES).read_to_end(&mut output),
            )
            .await;
        }
        execution.process.kill();
        let _ = execution.finish().await;
        first_version(&String::from_utf8_lossy(&output)).ok_or_else(|| {
            let cause =
                format!("{} gave no version in the sandbox", installation.entry().display());
            Error::invalid(cause, "if it is a wrapper script, put the real program on PATH")
        })
    }
}

/// The first semantic version in `text`.
pub(crate) fn first_version(text: &str) -> Option<String> {
    let mut words = text.split_whitespace().map(|word| {
        word.trim_matches(|c: char| !c.is_ascii_alphanumeric()).trim_start_matches('v')
    });
    words.find(|word| semver::Version::parse(word).is_ok()).map(Into::into)
}
