//! Any command, in the enclosure that an agent gets, less the model.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use agentcore_grants::{Ask, BoxOptions, Grants};
use agentcore_sandbox::{Process, Signal, Stdio};
use agentcore_types::{Denial, Placement, Profile};

use crate::enclosure::{self, Enclosure};
use crate::store::SessionDir;
use crate::{Error, Runner, runner};

/// A command to run under grants, with a private home that is removed afterwards.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exec {
    /// The program, which is sought on the session's `PATH`.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Where it starts.
    pub workdir: PathBuf,
    /// All that it may reach.
    pub grants: Grants,
    /// Variables to set. Each must be granted.
    pub env: BTreeMap<String, String>,
    /// A profile's variables, which are set under those. `$NAME` in a value stands for a granted variable of the host.
    pub profile_env: BTreeMap<String, String>,
    /// What enforces the grants.
    pub placement: Placement,
    /// What its container or Docker Sandbox is made of.
    pub box_options: BoxOptions,
    /// Its standard input, output and error. At first they are this process's own.
    pub stdio: [Stdio; 3],
    /// The directory for its home and temporary files, if the caller has made one already.
    pub directory: Option<SessionDir>,
    /// A session's private home to use and keep, in place of a new one.
    pub home: Option<PathBuf>,
    /// Profiles whose models' credentials are kept from it, as from their agents, however wide its grants.
    pub withheld: Vec<Profile>,
}

impl Exec {
    /// Runs `program` with `args` in `workdir`.
    pub fn new(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
        workdir: impl Into<PathBuf>,
        grants: Grants,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            workdir: workdir.into(),
            grants,
            env: BTreeMap::new(),
            profile_env: BTreeMap::new(),
            placement: Placement::default(),
            box_options: BoxOptions::default(),
            stdio: [Stdio::Inherit, Stdio::Inherit, Stdio::Inherit],
            directory: None,
            home: None,
            withheld: Vec::new(),
        }
    }
}

/// A running command. Dropping it kills the command and all that it started.
#[derive(Debug)]
pub struct Execution {
    /// The process, with the pipes that were asked for.
    pub process: Process,
    enclosure: Enclosure,
    _directory: SessionDir,
}

/// How a command ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Executed {
    /// Its exit status.
    pub status: ExitStatus,
    /// The connections that were refused, each once.
    pub denied: Vec<Denial>,
    /// Why the sandbox itself killed it, if it did.
    pub breach: Option<agentcore_sandbox::Breach>,
}

impl Runner {
    /// Starts a command. It leaves no record.
    pub async fn exec(&self, exec: Exec) -> Result<Execution, Error> {
        let Exec {
            program,
            args,
            workdir,
            grants,
            env,
            profile_env,
            placement,
            box_options,
            stdio: [stdin, stdout, stderr],
            directory,
            home,
            withheld,
        } = exec;
        let runner = self.clone();
        let (directory, home, policy) = runner::blocking(move || {
            let directory = directory.map_or_else(|| runner.store().create("exec"), Ok)?;
            let home = home.map_or_else(|| directory.home(), Ok)?;
            let mut ask = Ask::new(workdir).placement(placement);
            ask.box_options = box_options;
            ask.variables = env.iter().collect();
            ask.profile_variables = profile_env.iter().collect();
            let route =
                |profile: &Profile| runner.route(&*runner.backend_for(&profile.agent)?, profile);
            let routes: Vec<_> = withheld.iter().flat_map(route).collect();
            let host = runner
                .host()
                .iter()
                .filter(|(_, value)| !routes.iter().any(|it| it.key_is_in(value)));
            let policy = enclosure::verify(&runner, &grants, ask, &host.collect())?;
            let policy =
                routes.iter().try_fold(policy, |policy, it| it.hide_credential_file(policy))?;
            Ok::<_, Error>((directory, home, policy))
        })
        .await?;
        let config = enclosure::gateway_config(self, &policy);
        let setup = enclosure::setup(self, directory.path(), directory.path(), &home)?;
        let (enclosure, entrance) = Enclosure::open(policy, setup, config, 0).await?;
        let command =
            entrance.command(program).args(args).stdin(stdin).stdout(stdout).stderr(stderr);
        Ok(Execution { process: entrance.spawn(command).await?, enclosure, _directory: directory })
    }
}

impl Execution {
    /// Passes a signal on to the command.
    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Waits until the command and all that it started have ended, and cleans up.
    pub async fn finish(mut self) -> io::Result<Executed> {
        let status = self.process.wait().await?;
        let (traffic, _) = self.enclosure.close(Duration::ZERO).await;
        Ok(Executed { status, denied: traffic.denials, breach: self.process.breach() })
    }
}
