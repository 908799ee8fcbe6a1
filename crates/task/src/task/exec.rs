//! A plain command in a project.

use std::io;

use agentcore_agent::{self as agent, Exec, Executed, Runner};
use agentcore_grants::Scan;
use agentcore_types::{Placement, VcsLevel};

use crate::newcomers::Newcomers;
use crate::newcomers::watch::Watch;
use crate::scope::Site;
use crate::task::blocking;
use crate::{Error, Scope};

/// A command that runs under a [`Scope`]. Dropping it kills the command and all that it started.
#[derive(Debug)]
pub struct Execution {
    /// The command, for its pipes and for signals.
    pub command: agent::Execution,
    watch: Watch,
}

impl Scope {
    /// Starts any command under this scope, as an agent's shell would run it. The grants of `exec` are added.
    pub async fn exec(&self, runner: &Runner, mut exec: Exec) -> Result<Execution, Error> {
        if self.vcs == Some(VcsLevel::Write) && exec.placement != Placement::None {
            return Err(Error::CommitsWouldBeLost);
        }
        let (scope, granter) = (self.clone(), runner.clone());
        let granting = blocking(move || {
            let dir = scope.checked_dir(&exec.workdir, granter.host())?;
            let directory = granter.store().create("exec")?;
            Newcomers::of(granter.store()).admit(&dir)?;
            let site = Site::new(&dir, &granter, exec.placement, directory.path());
            let mut granted = scope.grant(exec.grants, &site)?;
            let watch = Watch::open(site.newcomers, &granted.dir, &granted.metadata)?;
            granted.variables.append(&mut exec.env);
            (exec.workdir, exec.grants, exec.env) =
                (granted.dir, granted.grants, granted.variables);
            exec.directory = Some(directory);
            Ok::<_, Error>((exec, watch))
        });
        let (exec, watch) = granting.await?;
        Ok(Execution { command: runner.exec(exec).await?, watch })
    }
}

impl Execution {
    /// Waits until the command and all that it started have ended, and remembers the repositories that it made.
    pub async fn finish(self) -> io::Result<Executed> {
        let Self { command, watch } = self;
        let executed = command.finish().await?;
        // If this fails, the next run or command does it.
        let _ = blocking(move || Scan::of(watch.dir()).map(|now| watch.close(now.vcs_metadata())))
            .await;
        Ok(executed)
    }
}
