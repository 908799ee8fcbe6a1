//! Giving a Docker Sandbox the host's Dagger engine.

use std::io;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use agentcore_grants::{DaggerEngine, Environment};
use tokio::io::{AsyncWriteExt, copy, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::task::JoinSet;

use super::HOST_ALIAS;
use super::machine::Machine;
use crate::Error;
use crate::boxed::{Client, unsupported};

/// Where Dagger's command looks for its engine.
pub(super) const VARIABLE: &str = "_EXPERIMENTAL_DAGGER_RUNNER_HOST";
const INSTALL: &str = r#"curl -fsSL https://dl.dagger.io/dagger/install.sh | sudo env BIN_DIR=/usr/local/bin DAGGER_VERSION="$0" sh"#;
const MAX_CONNECTIONS: usize = 64;
/// After a failed `accept`, which means that descriptors have run out.
const PAUSE: Duration = Duration::from_millis(50);

/// The way to an engine. Dropping it closes the relay, if there is one, and its connections.
#[derive(Debug)]
pub(super) struct Link {
    /// As the sandbox dials it.
    pub(super) address: String,
    /// The port of the host's loopback that must be open for that.
    pub(super) host_port: Option<u16>,
    _relay: JoinSet<()>,
}

impl Link {
    pub(super) fn open(engine: &DaggerEngine, host: &Environment) -> Result<Self, Error> {
        let mut tasks = JoinSet::new();
        let host_port = match engine.clone() {
            DaggerEngine::Tcp { host, port } => is_loopback(&host).then_some(port),
            DaggerEngine::Socket(path) => Some(relay(&mut tasks, move |mut near| {
                let path = path.clone();
                async move {
                    copy_bidirectional(&mut near, &mut UnixStream::connect(path).await?)
                        .await
                        .map(drop)
                }
            })?),
            DaggerEngine::Container(name) => {
                let docker = Client::find("docker", host).ok_or_else(|| {
                    unsupported(
                        format!("there is no docker on PATH to reach {engine}"),
                        "install it",
                    )
                })?;
                Some(relay(&mut tasks, move |near| {
                    through_container(docker.clone(), name.clone(), near)
                })?)
            }
            _ => {
                let cause = format!("the engine {engine} needs a newer agentcore-sandbox");
                return Err(unsupported(cause, "update that crate").into());
            }
        };
        let address = host_port
            .map_or_else(|| engine.to_string(), |port| format!("tcp://{HOST_ALIAS}:{port}"));
        Ok(Self { address, host_port, _relay: tasks })
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    address.is_ok_and(|address| address.is_loopback()) || ["localhost", HOST_ALIAS].contains(&host)
}

/// Hands each connection to a new port of the loopback to `carry`, and gives the port.
fn relay<F>(
    tasks: &mut JoinSet<()>,
    carry: impl Fn(TcpStream) -> F + Send + 'static,
) -> Result<u16, Error>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listen = || {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        io::Result::Ok((listener.local_addr()?.port(), TcpListener::from_std(listener)?))
    };
    let (port, listener) =
        listen().map_err(|cause| Error::setup("relay the Dagger engine", cause))?;
    tasks.spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((near, _)) => drop(connections.spawn(carry(near))),
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
        }
    });
    Ok(port)
}

async fn through_container(docker: Client, name: String, mut near: TcpStream) -> io::Result<()> {
    let mut dial = docker.beside(docker.program());
    dial.args(["exec", "-i", &name, "buildctl", "dial-stdio"]).kill_on_drop(true);
    let mut far =
        dial.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (Some(mut input), Some(mut output)) = (far.stdin.take(), far.stdout.take()) else {
        return Ok(());
    };
    let (mut from_near, mut to_near) = near.split();
    let outward = async move { copy(&mut from_near, &mut input).await };
    let inward = async {
        copy(&mut output, &mut to_near).await?;
        to_near.shutdown().await
    };
    tokio::try_join!(outward, inward).map(drop)
}

/// Makes sure that the machine has this release of Dagger's command.
pub(super) async fn install(machine: &Machine, version: &str) -> Result<(), Error> {
    let version = version.trim_start_matches('v');
    let action = format!("install Dagger {version} in the Docker Sandbox");
    let has_it = async || {
        let asked = ["exec", &machine.name, "dagger", "version"];
        let answer = machine.client.run(&action, Client::BRIEF, asked).await.unwrap_or_default();
        answer.split_whitespace().any(|word| word.strip_prefix('v') == Some(version))
    };
    if has_it().await {
        return Ok(());
    }
    let installation = ["exec", &machine.name, "/bin/sh", "-c", INSTALL, version];
    machine.client.run(&action, Client::LONG, installation).await?;
    if has_it().await {
        return Ok(());
    }
    let remedy = "let it reach dl.dagger.io (--allow-host dl.dagger.io), or use a template that has that release";
    Err(unsupported(format!("cannot {action}"), remedy).into())
}
