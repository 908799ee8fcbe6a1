//! Running one command in a container of its own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore_grants::{BoxOptions, Policy};
use agentcore_procs::{Command, SpawnError, Tree};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::engine::LABEL;
use super::{Container, binds, listen, protocol};
use crate::boxed::{Client, Janitor, fresh_name, unsupported};
use crate::linux::{self, watch::Watch};
use crate::{Abilities, Error, Process};

const ACTION: &str = "start the container";
const REMOVE: &str = r#"exec "$0" rm --force --volumes "$1""#;
/// Enough for any build, and too few for a fork bomb to take the host down.
const DEFAULT_PIDS: u32 = 4096;
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

impl Container {
    pub(crate) async fn spawn(&self, policy: &Policy, command: Command) -> Result<Process, Error> {
        let failed = |cause| Error::setup(ACTION, cause);
        // Armed first, so that no change falls between the mounts and the watch.
        let watch = Watch::arm(&self.plan.watched)?;
        linux::make_private_nodes(&self.plan)?;
        let (name, orders) = (fresh_name(), self.orders(policy, &command)?);
        let control = UnixListener::from_std(listen(self.stage.path(), &name)?).map_err(failed)?;
        let arguments = self.arguments(policy.box_options(), &command, &name)?;
        let program = command.get_program().to_string_lossy().into_owned();
        // The engine's complaints go where the command's would.
        let complaints = command.stderr_file().and_then(|file| file.try_clone().ok());

        let client = &self.engine.client;
        let janitor = Janitor::hire(client, REMOVE, &[name.as_ref()])?;
        let mut tree = client.in_place_of(command, arguments).spawn().await?;
        let greeting = tokio::select! {
            biased;
            greeting = tokio::time::timeout(Client::BRIEF * 5, greet(&control, &orders)) => {
                greeting.unwrap_or_else(|late| Err(late.into())).map_err(failed)
            }
            status = tree.wait() => Err(match status {
                Ok(status) => client.failure(ACTION, status, &last_words(&mut tree, complaints).await),
                Err(cause) => failed(cause),
            }),
        };
        // It goes with the stage otherwise.
        let _ = std::fs::remove_file(self.stage.path().join(&name));
        let lifeline =
            match greeting.and_then(|(line, stream)| judge(&line, program).map(|()| stream)) {
                Ok(lifeline) => lifeline,
                Err(error) => {
                    tree.kill();
                    let _ = tree.wait().await;
                    janitor.finish().await;
                    return Err(error);
                }
            };
        watch.protect(tree.killer());
        let stage = Arc::clone(&self.stage);
        Ok(Process::new(tree, Some(Box::new(watch))).followed_by(async move {
            drop(lifeline);
            janitor.finish().await;
            drop(stage);
        }))
    }

    fn arguments(
        &self,
        options: &BoxOptions,
        command: &Command,
        name: &str,
    ) -> Result<Vec<OsString>, Error> {
        let mut arguments = self.engine.run_arguments();
        arguments.extend([
            "--interactive".to_owned(),
            format!("--name={name}"),
            format!("--label={LABEL}={}", binds::plain(self.stage.path())?),
            format!(
                "--workdir={}",
                binds::plain(command.get_current_dir().unwrap_or("/".as_ref()))?
            ),
            format!("--pids-limit={}", options.pids.unwrap_or(DEFAULT_PIDS)),
        ]);
        // With a terminal the engine merges the two outputs, which only does no harm if they lead to the same place.
        if command.open_streams().filter(IsTerminal::is_terminal).count() == 3 {
            arguments.push("--tty".into());
        }
        arguments.extend(options.cpus.map(|cpus| format!("--cpus={cpus}")));
        if let Some(memory) = &options.memory {
            arguments.extend([format!("--memory={memory}"), format!("--memory-swap={memory}")]);
        }
        if self.ports.iter().any(|port| *port < 1024) {
            arguments.push("--sysctl=net.ipv4.ip_unprivileged_port_start=0".into());
        }
        arguments.extend(self.binds.arguments()?);
        arguments
            .push(binds::read_only(&self.stage.path().join(name), protocol::CONTROL.as_ref())?);
        arguments.push(self.image.id.clone());
        Ok(arguments.into_iter().map(Into::into).collect())
    }

    /// All that the first process is told.
    fn orders(&self, policy: &Policy, command: &Command) -> Result<Vec<u8>, Error> {
        let mut orders = Vec::new();
        let mut add = |tag: u8, parts: &[&[u8]]| {
            let bytes = parts.concat();
            orders.push(tag);
            orders.extend((bytes.len() as u32).to_le_bytes());
            orders.extend(bytes);
        };
        for word in [command.get_program()].into_iter().chain(command.get_args()) {
            add(protocol::ARGUMENT, &[word.as_bytes()]);
        }
        let mut variables: BTreeMap<&OsStr, &OsStr> =
            self.image.variables().map(|(name, value)| (name.as_ref(), value.as_ref())).collect();
        let images = variables.remove(OsStr::new("PATH")).unwrap_or(USUAL_PATH.as_ref());
        variables.extend(command.get_envs());
        let path = search_path(images, variables.get(OsStr::new("PATH")).copied(), |dir| {
            policy.reads(dir)
        });
        variables.insert("PATH".as_ref(), &path);
        for (name, value) in variables {
            add(protocol::VARIABLE, &[name.as_bytes(), b"=", value.as_bytes()]);
        }
        for port in &self.ports {
            add(protocol::PORT, &[port.to_string().as_bytes()]);
        }
        for identity in self.binds.identities()? {
            add(protocol::IDENTITY, &[identity.as_bytes()]);
        }
        let BoxOptions { cpus, memory, pids, .. } = policy.box_options();
        let limits =
            [("cpus", cpus.is_some()), ("memory", memory.is_some()), ("pids", pids.is_some())];
        for (name, _) in limits.into_iter().filter(|(_, is_set)| *is_set) {
            add(protocol::LIMIT, &[name.as_bytes()]);
        }
        if Abilities::assumed().guards_sockets() {
            add(protocol::GUARD_SOCKETS, &[]);
            for target in self.binds.writable_targets() {
                add(protocol::WRITABLE, &[target.as_os_str().as_bytes()]);
            }
        }
        add(protocol::FILTER, &[&linux::seccomp_program()]);
        add(protocol::GO, &[]);
        Ok(orders)
    }
}

/// The given directories that are mounted, then the image's, then the rest.
fn search_path(
    images: &OsStr,
    given: Option<&OsStr>,
    is_mounted: impl Fn(&Path) -> bool,
) -> OsString {
    let given = given.into_iter().flat_map(std::env::split_paths);
    let (mounted, rest): (Vec<PathBuf>, Vec<PathBuf>) = given.partition(|dir| is_mounted(dir));
    let all = mounted.into_iter().chain(std::env::split_paths(images)).chain(rest);
    all.map(PathBuf::into_os_string).collect::<Vec<_>>().join(":".as_ref())
}

/// Gives the first process its orders, and returns its answer and the connection.
async fn greet(control: &UnixListener, orders: &[u8]) -> io::Result<(String, UnixStream)> {
    let (mut stream, _) = control.accept().await?;
    stream.write_all(orders).await?;
    let mut answer = String::new();
    BufReader::new(&mut stream).read_line(&mut answer).await?;
    Ok((answer, stream))
}

fn judge(answer: &str, program: String) -> Result<(), Error> {
    let answer = answer.trim_end();
    Err(match answer.split_once(' ').unwrap_or((answer, "")) {
        (protocol::STARTED, _) => return Ok(()),
        (protocol::NOT_RUN, number) => {
            let cause = io::Error::from_raw_os_error(number.parse().unwrap_or_default());
            if cause.kind() != io::ErrorKind::NotFound {
                return Err(SpawnError::Program { program, cause }.into());
            }
            unsupported(
                format!("the container has no {program:?}, or lacks its interpreter or C library"),
                "install it in the image, or choose an image that can run the host's (--image IMAGE)",
            )
            .into()
        }
        (protocol::REPLACED, path) => binds::replaced(path.as_ref()).into(),
        (protocol::UNLIMITED, limit) => unsupported(
            format!("the container engine does not enforce the limit `{limit}` here"),
            "delegate that controller of cgroup v2 to this user, or leave the limit out",
        )
        .into(),
        (protocol::UNGUARDED, cause) => unsupported(
            format!("the container cannot use this kernel's Landlock to guard sockets: {cause}"),
            format!(
                "allow the landlock calls in the engine's seccomp profile, or set {}=8 to leave sockets in read-only paths open",
                Abilities::MAX_LANDLOCK_VARIABLE
            ),
        )
        .into(),
        (protocol::FAILED, cause) => Error::setup(ACTION, io::Error::other(cause)),
        _ => Error::setup(ACTION, io::Error::other("its first process ended with no answer")),
    })
}

/// What the engine wrote to standard error, if that can be read back.
async fn last_words(client: &mut Tree, file: Option<std::fs::File>) -> Vec<u8> {
    let mut said = Vec::new();
    if let Some(pipe) = &mut client.stderr {
        let _ = pipe.read_to_end(&mut said).await;
    }
    let file = file.filter(|file| file.metadata().is_ok_and(|found| found.is_file()));
    let reopened =
        file.and_then(|file| std::fs::read(format!("/proc/self/fd/{}", file.as_raw_fd())).ok());
    reopened.unwrap_or(said)
}
