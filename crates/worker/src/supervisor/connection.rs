//! The process that serves one connection, as the agent's user.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use agentcore_acp::{CancellationToken, Server};
use agentcore_types::Placement;

use super::brief::{Brief, Job};
use crate::{Error, Served};

/// Does the work of `agentcore worker connection`, which only a [`Worker`](crate::Worker) starts. Its standard
/// input brings the settings and then ends to ask for shutdown; its standard output is the client's socket.
pub async fn serve_connection() -> Result<(), Error> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(Error::at("standard input"))?;
    let (job, brief): (Job, Brief) = serde_json::from_str(&line)
        .map_err(|_| Error::invalid("this command is a worker's own", "run `agentcore worker`"))?;
    if brief.config.sandbox == Placement::None {
        keep_memory_private()?;
    }
    let (workspace, brief) = (brief.config.workspace.clone(), Arc::new(brief));
    if job == Job::Rehearse {
        let verdict = rehearse(brief).await.map_err(|error| (error.to_string(), error.remedy()));
        let told = serde_json::to_writer(io::stdout(), &verdict)
            .map_err(io::Error::from)
            .and_then(|()| io::stdout().flush());
        return told.map_err(Error::at("standard output"));
    }

    let shutdown = CancellationToken::new();
    let lifeline = shutdown.clone().drop_guard();
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(drop);
        drop(lifeline);
    });
    let server = Server::new(
        served(brief)?.only_in(workspace.canonicalize().map_err(Error::at(&workspace))?),
    );
    let serving = async {
        let client = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
        client.set_nonblocking(true)?;
        let (input, output) = tokio::net::UnixStream::from_std(client)?.into_split();
        server.shutdown_on(shutdown).serve(input, output).await
    };
    serving.await.map_err(Error::at("the client's socket"))
}

fn served(brief: Arc<Brief>) -> Result<Served, Error> {
    let permissions = brief.config.permissions;
    Served::new(brief.runner(), move || Ok(brief.task()?))?.permissions(permissions)
}

async fn rehearse(brief: Arc<Brief>) -> Result<(), Error> {
    if brief.is_demoted && !rustix::process::getgroups().is_ok_and(|groups| groups.is_empty()) {
        return Err(Error::invalid(
            "the supplementary groups could not be dropped",
            "give the worker the capability SETGID",
        ));
    }
    if let Some(program) =
        brief.config.references.iter().find(|program| File::open(program).is_ok())
    {
        let cause = format!("the agent's user can read the reference {}", program.display());
        return Err(Error::invalid(cause, "make it, or its directory, readable only by root"));
    }
    brief.task()?.check(&brief.runner()).await?;
    served(brief).map(drop)
}

/// With no sandbox the agent is a process of this same user, and this process holds the model's key. The key has
/// come through a pipe, while no agent was running.
fn keep_memory_private() -> Result<(), Error> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .map_err(|error| {
            Error::invalid(
                format!("the key cannot be kept from the agent: {error}"),
                "use the sandbox `os`",
            )
        })?;
    Ok(())
}
