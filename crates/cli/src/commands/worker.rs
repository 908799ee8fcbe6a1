//! `agentcore worker`: the supervised endpoint, its install check, and the processes that it starts.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use agentcore::acp::CancellationToken;
use agentcore::grants::Environment;
use agentcore::worker::{self, Config};
use clap::{Args, Subcommand};

use crate::failure::{Failure, Outcome, failures_from};
use crate::render::{self, text::inert};
use crate::signals::StopSignals;

failures_from!(worker::Error);

#[derive(Debug, Args)]
pub(crate) struct Worker {
    /// The worker's configuration [default: /etc/agentcore/worker.toml]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// A setting over the file's, such as harness.model=ID (repeatable)
    #[arg(long, value_name = "KEY=VALUE", global = true)]
    set: Vec<String>,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Debug, Subcommand)]
enum Role {
    /// Check that exactly the configured harness is installed, with no network and no key, and print it as JSON
    Check {
        /// Accepted as for other listings; the output is always JSON
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Install one harness from npm, as the worker's Dockerfile does
    Install {
        /// The agent
        agent: String,
        /// An exact version, or `latest`
        #[arg(default_value = "latest", id = "release", value_name = "VERSION")]
        version: String,
        /// Where to put it
        #[arg(long, value_name = "DIR", default_value = worker::DEFAULT_PREFIX)]
        prefix: PathBuf,
        /// Copy Node in even if the agent does not run on it, for MCP servers that do
        #[arg(long)]
        with_node: bool,
    },
    #[command(hide = true)]
    Connection,
    #[command(hide = true)]
    Filter {
        rules: String,
        #[arg(last = true, required = true)]
        server: Vec<OsString>,
    },
}

impl Worker {
    pub(crate) async fn run(self) -> Outcome {
        let host = Environment::from_process();
        let config = || Config::load(self.config.as_deref(), &host, &self.set);
        match self.role {
            None => supervise(config()?, &host).await?,
            Some(Role::Check { .. }) => {
                let checked = worker::check(&config()?, &host).await;
                render::print_json(&checked.map_err(|error| Failure::from(error).with_status(1))?)?;
            }
            Some(Role::Install { agent, version, prefix, with_node }) => {
                render::print_json(
                    &worker::install(&agent, &version, &prefix, with_node, &host).await?,
                )?;
            }
            Some(Role::Connection) => worker::serve_connection().await?,
            Some(Role::Filter { rules, server }) => {
                let mut command = std::process::Command::new(&server[0]);
                command.args(&server[1..]);
                return Ok(super::exec::exit_code(
                    worker::filter_server(&rules, command, log).await?,
                ));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn supervise(config: Config, host: &Environment) -> Result<(), Failure> {
    let (shutdown, socket) = (shutdown_on(StopSignals::catch()?), config.socket());
    let worker = worker::Worker::start(config, host, std::env::current_exe()?).await?;
    worker.warnings().iter().for_each(|warning| log(&format!("warning: {warning}")));
    log(&format!(
        "serving {} {} on {}",
        worker.harness().agent,
        worker.harness().version,
        socket.display()
    ));
    let sealed =
        worker.run(shutdown, log).await.map_err(|error| Failure::from(error).with_status(1))?;
    log(&super::archive::describe(&sealed));
    Ok(())
}

/// A log that nobody reads any more must not stop the archive.
fn log(line: &str) {
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("worker: {}\n", inert(line)).as_bytes(),
    );
}

/// Cancelled by the first signal. Later ones change nothing, so that they cannot cut an archive short.
pub(super) fn shutdown_on(mut signals: StopSignals) -> CancellationToken {
    let shutdown = CancellationToken::new();
    let token = shutdown.clone();
    tokio::spawn(async move {
        signals.next().await;
        token.cancel();
    });
    shutdown
}
