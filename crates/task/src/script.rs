//! The commands that prepare a task's directory and check its result, confined as the agent is.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentcore_agent::{Exec, Executed, Request, Runner};
use agentcore_grants::{BoxOptions, Environment};
use agentcore_sandbox::Stdio;
use agentcore_types::{Check, Denial, Profile, duration};

use crate::toolchains::Registries;
use crate::{Error, Registry, Scope};

/// How much of a script's output a report and a repair turn get.
const TAIL_BYTES: u64 = 8 * 1024;

/// A shell command that runs with the session's grants and private home, and without the model.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Script {
    /// What `sh -c` is given.
    pub command: String,
    /// Paths, variables, hosts, registries and ports that it gets beyond the session's.
    pub extra: Scope,
    /// How long it may take. Without a value, as long as the session may.
    pub timeout: Option<Duration>,
}

/// What came of a script.
pub(crate) struct Ran {
    pub(crate) check: Check,
    pub(crate) denied: Vec<Denial>,
}

impl<T: Into<String>> From<T> for Script {
    fn from(command: T) -> Self {
        Self { command: command.into(), extra: Scope::default(), timeout: None }
    }
}

impl Script {
    /// Makes it ready to run in the place of `request`'s agent.
    pub(crate) fn confine(&self, request: &Request, host: &Environment) -> Confined {
        let mut variables = request.env.clone();
        let grants =
            self.extra.add_named(request.grants.clone(), &mut variables, &request.workdir, host);
        let mut exec = Exec::new("/bin/sh", ["-c", &self.command], &request.workdir, grants);
        (exec.env, exec.placement) = (variables, request.profile.placement);
        exec.profile_env = request.profile.env.clone();
        exec.box_options = BoxOptions::of(&request.profile);
        // A check runs the agent's own code.
        exec.withheld = request.fallbacks.iter().chain([&request.profile]).cloned().collect();
        let named = self
            .extra
            .env
            .iter()
            .filter_map(|name| Some((name.clone(), host.get(name)?.to_str()?.into())));
        exec.env.extend(named);
        let timeout = self.timeout.or(request.profile.timeout).unwrap_or(Profile::DEFAULT_TIMEOUT);
        Confined {
            command: self.command.clone(),
            exec,
            timeout,
            registries: self.extra.allow_registries.clone(),
        }
    }
}

pub(crate) struct Confined {
    command: String,
    exec: Exec,
    timeout: Duration,
    registries: Vec<Registry>,
}

impl Confined {
    /// Runs it with its output in the new file `log`. Dropping the future kills it.
    pub(crate) async fn run(
        self,
        runner: &Runner,
        home: PathBuf,
        log: &Path,
    ) -> Result<Ran, Error> {
        let Self { command, mut exec, timeout, registries } = self;
        exec.grants =
            Registries::resolve(&registries, runner.host())?.open(exec.grants, &mut exec.env);
        let output = File::options().create_new(true).append(true).open(log);
        let (stdout, stderr) =
            output.and_then(|file| Ok((file.try_clone()?, file))).map_err(Error::at(log))?;
        exec.stdio = [Stdio::Null, Stdio::File(stdout), Stdio::File(stderr)];
        exec.home = Some(home);

        let mut execution = runner.exec(exec).await?;
        let timed_out = tokio::time::timeout(timeout, execution.process.wait()).await.is_err();
        if timed_out {
            execution.process.kill();
        }
        let executed = execution.finish().await.map_err(Error::at(log))?;
        let failure = match timed_out {
            true => Some(format!("timed out after {}", duration::format(timeout))),
            false => failure(&executed),
        };
        let output = tail(log).map_err(Error::at(log))?;
        Ok(Ran { check: Check { command, failure, output }, denied: executed.denied })
    }
}

fn failure(executed: &Executed) -> Option<String> {
    match (&executed.breach, executed.status.code()) {
        (Some(breach), _) => Some(format!("was stopped: {breach}")),
        (None, Some(0)) => None,
        (None, Some(code)) => Some(format!("exited with status {code}")),
        (None, None) => Some(format!("was killed by signal {}", executed.status.signal()?)),
    }
}

fn tail(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    let skipped = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).replace('\0', "");
    Ok(if skipped == 0 { text } else { format!("[{skipped} earlier bytes are left out]\n{text}") })
}
