//! `agentcore exec`: any command, confined as an agent's shell is.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use agentcore::agent;
use agentcore::grants::Grants;
use clap::Args;

use crate::args::{GrantArgs, PlaceArgs};
use crate::config::Config;
use crate::failure::{Failure, Outcome};
use crate::render::progress;
use crate::signals::StopSignals;

/// Set apart from the statuses that the command itself is likely to have.
const REFUSED: u8 = 125;

#[derive(Debug, Args)]
pub(crate) struct Exec {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// A profile whose grants, variables and placement to use [default: the one called `default`]
    #[arg(long, short, value_name = "NAME")]
    profile: Option<String>,
    /// The configuration file [default: ~/.config/agentcore/config.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    place: PlaceArgs,
    #[command(flatten)]
    grants: GrantArgs,
}

impl Exec {
    pub(crate) async fn run(self) -> Outcome {
        self.confine().await.map_err(|failure| failure.with_status(REFUSED))
    }

    async fn confine(mut self) -> Outcome {
        let runner = self.place.runner()?;
        let entry =
            Config::load(self.config.as_deref(), runner.host())?.entry(self.profile.as_deref())?;
        let mut exec =
            agent::Exec::new(self.command.remove(0), self.command, &self.place.dir, Grants::new());
        (exec.placement, exec.box_options) = self.place.over(&entry.profile);
        exec.grants = entry.profile.env.keys().fold(exec.grants, Grants::env);
        exec.profile_env = entry.profile.env;
        let mut signals = StopSignals::catch()?;
        let mut execution = self.grants.added_to(entry.grants).exec(&runner, exec).await?;
        loop {
            tokio::select! {
                _ = execution.command.process.wait() => break,
                signal = signals.next() => execution.command.signal(signal),
            }
        }
        let executed = execution.finish().await?;
        executed
            .denied
            .iter()
            .for_each(|denial| anstream::eprintln!("{}", progress::denied(denial)));
        match executed.breach {
            Some(breach) => Err(Failure::of(&breach, breach.remedy())),
            None => Ok(exit_code(executed.status)),
        }
    }
}

/// A process's status as a shell gives it.
pub(super) fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}
