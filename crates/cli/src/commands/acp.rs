//! `agentcore acp`: an agent for an editor.

use std::path::PathBuf;
use std::process::ExitCode;

use agentcore::acp::{RpcError, Server};
use agentcore::worker::{Permissions, Served, Socket};
use clap::Args;

use crate::args::SessionArgs;
use crate::failure::Outcome;
use crate::signals::StopSignals;

// These flags of `run` are refused with a reason, so the help does not offer them.
#[derive(Debug, Args)]
#[command(mut_arg("resume", |arg| arg.hide(true)), mut_arg("check", |arg| arg.hide(true)))]
pub(crate) struct Acp {
    /// Listen on this Unix socket, in place of standard input and output
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Begin sessions in the mode `auto`, where the grants alone decide and the client is not asked
    #[arg(long)]
    auto: bool,
    #[command(flatten)]
    session: SessionArgs,
}

impl Acp {
    pub(crate) async fn run(self) -> Outcome {
        let Self { socket, auto, session } = self;
        let runner = session.place.runner()?;
        // A wrong flag is reported here, with its remedy, and not to the client.
        session.clone().task(String::new(), &runner)?;
        let mut served = Served::new(runner.clone(), move || {
            session
                .clone()
                .task(String::new(), &runner)
                .map_err(|failure| RpcError::internal(failure.cause()))
        })?;
        if auto {
            served = served.permissions(Permissions::Auto)?;
        }
        let shutdown = super::worker::shutdown_on(StopSignals::catch()?);
        match socket {
            Some(path) => Socket::bind(&path, None).await?.serve(served, shutdown).await?,
            None => Server::new(served).shutdown_on(shutdown).serve_stdio().await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
