//! One harness under one prefix: putting it there, and checking that it is the one to run.
//!
//! | Path | Holds |
//! |---|---|
//! | `release.json` | The agent and its exact version |
//! | `harness/` | Its npm package |
//! | `node/bin/node` | A Node of its own, if it needs one |
//! | `bin/` | Links to both. Sessions do not have it on their `PATH` |

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agentcore_agent::Runner;
use agentcore_agent::backend::{Backend, Installation, SearchPath};
use agentcore_agent::store::Store;
use agentcore_grants::Environment;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::{Config, Error, Harness};

/// Where an image keeps its harness.
pub const DEFAULT_PREFIX: &str = "/opt/agentcore";
const RELEASE: &str = "release.json";
const RELEASE_VERSION: u32 = 1;
/// A first start may unpack hundreds of megabytes.
const VERSION_TIMEOUT: Duration = Duration::from_secs(120);
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";
const AUTHORITIES: &str = "ca-certificates.crt";

/// What a prefix holds: its `release.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Release {
    /// The version of this file and of the prefix's layout.
    pub version: u32,
    /// The agent.
    pub agent: String,
    /// Its exact version.
    pub agent_version: String,
}

/// A harness that passed the check.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// The agent.
    pub agent: String,
    /// Its exact version.
    pub version: String,
    /// Whether this agentcore was tested with that version.
    pub tested: bool,
    /// Its program.
    pub program: PathBuf,
    /// The version of the Node that it runs on, if it needs one.
    pub node: Option<String>,
    /// The version of this agentcore.
    pub agentcore: &'static str,
    /// The settings, with the agent and the version filled in.
    pub settings: Harness,
}

impl Harness {
    pub(crate) fn prefix(&self) -> &Path {
        self.prefix.as_deref().unwrap_or(DEFAULT_PREFIX.as_ref())
    }

    /// The authorities that came with the harness, for an image that has none.
    pub(crate) fn spare_authorities(&self) -> Option<PathBuf> {
        let system_has_some = [SYSTEM_AUTHORITIES, "/etc/pki/tls", "/etc/ssl/cert.pem"]
            .iter()
            .any(|path| Path::new(path).exists());
        Some(self.prefix().join(AUTHORITIES)).filter(|file| !system_has_some && file.exists())
    }
}

/// A runner that looks in the harness's prefix first.
pub(crate) fn runner(config: &Config, host: Environment) -> Runner {
    Runner::new(Store::new(config.home().join("agentcore")), host)
        .agents_in(config.harness.prefix().join("bin"))
}

/// Checks that exactly the configured harness is installed, and that the agent's user can run it. It needs no
/// network and no credential, and changes nothing.
pub async fn check(config: &Config, host: &Environment) -> Result<Checked, Error> {
    let mut settings = config.harness.clone();
    let (runner, release) = (runner(config, host.clone()), Release::read(settings.prefix())?);
    let name = settings.agent.as_ref().or(release.as_ref().map(|release| &release.agent));
    let backend = runner.backend_for(
        name.ok_or_else(|| Error::invalid("no agent is chosen", "set harness.agent"))?,
    )?;
    let agent = backend.descriptor();
    if let Some(other) = release.as_ref().filter(|release| release.agent != agent.name) {
        return Err(Error::Installation(format!(
            "the harness is set to {}, and {} is installed",
            agent.name, other.agent
        )));
    }
    let found = runner.locate(&*backend).map_err(|error| Error::Installation(error.to_string()))?;
    let others = runner
        .backends()
        .filter(|other| other.descriptor().name != agent.name && package_of(*other).is_some());
    if let Some((other, found)) =
        others.filter_map(|other| Some((other.descriptor(), runner.locate(other).ok()?))).next()
    {
        return Err(Error::Installation(format!(
            "a second harness is installed: {}, at {}",
            other.title,
            found.entry().display()
        )));
    }
    if agent.name == "codex" && !found.program.with_file_name("codex-code-mode-host").is_file() {
        return Err(Error::Installation(
            "Codex lacks its codex-code-mode-host, without which no tool runs".into(),
        ));
    }

    let identity = config.identity()?;
    let node = match runs_on_node(&found) {
        true => Some(version_of(&Installation::standalone(&found.program), host, identity).await?),
        false => None,
    };
    let version = match package_of(&*backend) {
        Some(_) => version_of(&found, host, identity).await?,
        None => env!("CARGO_PKG_VERSION").to_owned(),
    };
    let mut pins = settings
        .pinned_version()
        .into_iter()
        .chain(release.as_ref().map(|release| release.agent_version.as_str()));
    if let Some(pinned) = pins.find(|pinned| *pinned != version) {
        return Err(Error::Installation(format!(
            "{} is at version {version}, and is pinned to {pinned}",
            agent.title
        )));
    }
    drop(pins);
    settings.tool_output_bytes = settings.profile().tool_output_bytes;
    (settings.agent, settings.version) = (Some(agent.name.to_owned()), Some(version.clone()));
    Ok(Checked {
        agent: agent.name.to_owned(),
        tested: agent.is_tested(&version),
        version,
        program: found.entry().to_owned(),
        node,
        agentcore: env!("CARGO_PKG_VERSION"),
        settings,
    })
}

/// Installs `agent` from npm into `prefix`, with the `npm` and `node` on the host's `PATH`.
///
/// `version` is exact or `latest`, which is resolved here and never again. Node is copied in if the agent runs on
/// it, or with `keep_node`.
pub async fn install(
    agent: &str,
    version: &str,
    prefix: &Path,
    keep_node: bool,
    host: &Environment,
) -> Result<Release, Error> {
    let wanted = Harness { version: Some(version.to_owned()), ..Harness::default() };
    wanted.validate().map_err(|cause| Error::invalid(cause, "name one release"))?;
    let prefix = std::path::absolute(prefix).map_err(Error::at(prefix))?;
    if let Some(present) = Release::read(&prefix)? {
        let cause = format!(
            "{} already holds {} {}",
            prefix.display(),
            present.agent,
            present.agent_version
        );
        return Err(Error::invalid(cause, "install into a new directory"));
    }
    let runner = Runner::new(Store::new(&prefix), host.clone()).agents_in(prefix.join("bin"));
    let backend = runner.backend_for(agent)?;
    let agent = backend.descriptor();
    fs::create_dir_all(prefix.join("bin")).map_err(Error::at(&prefix))?;

    let (mut agent_version, mut needs_node) = (env!("CARGO_PKG_VERSION").to_owned(), keep_node);
    if let Some(package) = package_of(&*backend) {
        npm_install(
            &format!("{package}@{}", wanted.pinned_version().unwrap_or("latest")),
            &prefix.join("harness"),
            host,
        )
        .await?;
        link(
            &prefix,
            agent.executable,
            &format!("harness/node_modules/.bin/{}", agent.executable),
        )?;
        let found = runner.locate(&*backend)?;
        agent_version = version_of(&found, host, None).await?;
        needs_node |= runs_on_node(&found);
    }
    if needs_node {
        let node = SearchPath::new(host.get("PATH").unwrap_or_default()).find("node");
        let node =
            node.ok_or_else(|| Error::invalid("there is no node on PATH", "install Node"))?;
        let copying = fs::create_dir_all(prefix.join("node/bin"))
            .and_then(|()| fs::copy(&node, prefix.join("node/bin/node")));
        copying.map_err(Error::at(&node))?;
        link(&prefix, "node", "node/bin/node")?;
    }
    if Path::new(SYSTEM_AUTHORITIES).exists() {
        fs::copy(SYSTEM_AUTHORITIES, prefix.join(AUTHORITIES))
            .map_err(Error::at(SYSTEM_AUTHORITIES))?;
    }
    let release = Release { version: RELEASE_VERSION, agent: agent.name.to_owned(), agent_version };
    release.write(&prefix).map_err(Error::at(prefix.join(RELEASE)))?;
    Ok(release)
}

impl Release {
    /// What `prefix` holds, if a harness was installed there.
    pub fn read(prefix: &Path) -> Result<Option<Self>, Error> {
        let path = prefix.join(RELEASE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Error::at(&path))?,
        };
        match serde_json::from_slice(&bytes) {
            Ok(release @ Self { version: RELEASE_VERSION, .. }) => Ok(Some(release)),
            _ => Err(Error::Installation(format!(
                "{} was not written by this version of agentcore",
                path.display()
            ))),
        }
    }

    fn write(&self, prefix: &Path) -> std::io::Result<()> {
        let file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o644))
            .tempfile_in(prefix)?;
        serde_json::to_writer_pretty(&file, self)?;
        file.persist(prefix.join(RELEASE))?;
        Ok(())
    }
}

/// The npm package of an agent. Ours has none.
fn package_of(backend: &dyn Backend) -> Option<&'static str> {
    backend.descriptor().install.strip_prefix("npm install -g ")
}

fn runs_on_node(found: &Installation) -> bool {
    found.program.ends_with("node") || found.program.ends_with("nodejs")
}

async fn npm_install(package: &str, directory: &Path, host: &Environment) -> Result<(), Error> {
    let mut npm = Command::new("npm");
    npm.args([
        "install",
        "--save-exact",
        "--no-audit",
        "--no-fund",
        "--no-update-notifier",
        "--prefix",
    ])
    .arg(directory)
    .arg(package);
    let output = npm
        .env_clear()
        .envs(host.iter())
        .stdin(Stdio::null())
        .output()
        .await
        .map_err(Error::at("npm"))?;
    if output.status.success() {
        return Ok(());
    }
    let cause = format!(
        "npm could not install {package}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Err(Error::invalid(cause, "check the version, and that the registry can be reached"))
}

fn link(prefix: &Path, name: &str, target: &str) -> Result<(), Error> {
    let path = prefix.join("bin").join(name);
    symlink(Path::new("..").join(target), &path).map_err(Error::at(&path))
}

/// What a program answers to `--version`, as the agent's user and in a home that is then removed.
async fn version_of(
    found: &Installation,
    host: &Environment,
    identity: Option<(u32, u32)>,
) -> Result<String, Error> {
    let failed = |cause: String| {
        Error::Installation(format!("{} does not run: {cause}", found.entry().display()))
    };
    let home = tempfile::tempdir().map_err(Error::at(std::env::temp_dir()))?;
    let mut command = Command::new(&found.program);
    command
        .args(&found.args)
        .arg("--version")
        .current_dir(home.path())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
        .env_clear()
        .env("HOME", home.path())
        .env("TMPDIR", home.path())
        .envs(host.get("PATH").map(|path| ("PATH", path)));
    if let Some((uid, gid)) = identity {
        chown(home.path(), Some(uid), Some(gid)).map_err(Error::at(home.path()))?;
        command.uid(uid).gid(gid);
    }
    let output = tokio::time::timeout(VERSION_TIMEOUT, command.output()).await;
    let output = output
        .map_err(|_| failed("it gave no version in two minutes".into()))?
        .map_err(|error| failed(error.to_string()))?;
    let version =
        first_version(&String::from_utf8_lossy(&output.stdout)).filter(|_| output.status.success());
    version.ok_or_else(|| {
        failed(format!(
            "it gave no version ({}) {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ))
    })
}

fn first_version(output: &str) -> Option<String> {
    let words = output.lines().next()?.split_whitespace();
    let mut bare = words.map(|word| word.trim_start_matches('v').trim_end_matches(['.', ',']));
    bare.find(|word| semver::Version::parse(word).is_ok()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_version_is_the_first_on_the_first_line() {
        let outputs = [
            "2.1.3 (Claude Code)",
            "codex-cli 0.1.0-alpha.2",
            "GitHub Copilot CLI 1.0.102.\n2.0.0 is out",
            "v22.19.0",
            "usage\n1.2.3",
        ];
        let expected =
            [Some("2.1.3"), Some("0.1.0-alpha.2"), Some("1.0.102"), Some("22.19.0"), None];
        assert_eq!(
            outputs.map(super::first_version),
            expected.map(|version| version.map(str::to_owned))
        );
    }
}
