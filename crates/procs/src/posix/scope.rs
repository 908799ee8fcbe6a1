//! A command, and beside it a keeper: a shell that kills the command's family when its lifeline closes.
#![expect(unsafe_code, reason = "the standard library has no safe way to start a session")]

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::process::{Pid, Resource, Signal, WaitId, WaitIdOptions};

use crate::command::{DEFAULT_PATH, Pipes};
use crate::ending::{Ending, signal_unreaped};
use crate::{Command, SpawnError};

const KEEPER: &str = include_str!("keeper.sh");
/// macOS reports no limit where a process may in fact open fewer files than this.
const MOST_DESCRIPTORS: u64 = 256 * 1024;

#[derive(Debug)]
pub(crate) struct Anchor {
    lifeline: UnixStream,
    /// Held while the command is reaped or signalled, so that its id cannot be recycled in between.
    reaped: Mutex<bool>,
}

impl Anchor {
    pub(crate) fn kill(&self) {
        // This fails only once the keeper has gone.
        let _ = self.lifeline.shutdown(Shutdown::Write);
    }

    fn reaped(&self) -> MutexGuard<'_, bool> {
        self.reaped.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The command stays unreaped until the keeper is done with its id.
    fn finish(&self, mut command: Child, mut keeper: Child) -> io::Result<ExitStatus> {
        let (pid, exited) = (Pid::from_child(&command), WaitIdOptions::EXITED);
        let waited = rustix::io::retry_on_intr(|| {
            rustix::process::waitid(WaitId::Pid(pid), exited | WaitIdOptions::NOWAIT)
        });
        self.kill();
        let kept = keeper.wait();
        let mut reaped = self.reaped();
        *reaped = true;
        let status = command.wait();
        waited?;
        kept.and(status)
    }
}

#[derive(Debug)]
pub(crate) struct Scope {
    anchor: Arc<Anchor>,
    command: Pid,
    leads_group: bool,
    ending: Ending,
}

impl Scope {
    pub(crate) fn start(mut command: Command) -> Result<(Self, Pipes), SpawnError> {
        let leads_group = command.shared_terminal().is_none();
        let (streams, pipes) = command.take_streams()?;
        let (lifeline, mut keeper) =
            start_keeper().map_err(|cause| SpawnError::setup("start the keeper", cause))?;
        let anchor = Arc::new(Anchor { lifeline, reaped: Mutex::new(false) });
        let child = start_command(&command, streams, leads_group).inspect_err(|_| {
            anchor.kill();
            let _ = keeper.wait();
        })?;

        let (done, ending) = Ending::new();
        let command = Pid::from_child(&child);
        let scope = Self { anchor: Arc::clone(&anchor), command, leads_group, ending };
        let told = writeln!(&anchor.lifeline, "{}", child.id());
        let waiting = std::thread::Builder::new()
            .name("procs-waiter".into())
            .spawn(move || drop(done.send(anchor.finish(child, keeper))));
        told.and(waiting).map_err(|cause| {
            scope.signal(Signal::KILL);
            SpawnError::setup("watch the new process", cause)
        })?;
        Ok((scope, pipes))
    }

    pub(crate) fn id(&self) -> u32 {
        self.command.as_raw_nonzero().get().unsigned_abs()
    }

    pub(crate) fn anchor(&self) -> Weak<Anchor> {
        Arc::downgrade(&self.anchor)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let reaped = self.anchor.reaped();
        if !*reaped {
            signal_unreaped(self.command, self.leads_group, signal);
        }
    }

    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.ending.wait().await
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.anchor.kill();
    }
}

fn start_keeper() -> io::Result<(UnixStream, Child)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut keeper = process::Command::new("/bin/sh");
    keeper.args(["-c", KEEPER, "tree-keeper"]).current_dir("/");
    keeper.env_clear().env("PATH", "/usr/bin:/bin");
    keeper.stdin(OwnedFd::from(theirs)).stdout(process::Stdio::null());
    keeper.stderr(process::Stdio::null());
    Ok((ours, detached(&mut keeper, true).spawn()?))
}

fn start_command(
    command: &Command,
    streams: [Option<OwnedFd>; 3],
    new_session: bool,
) -> Result<Child, SpawnError> {
    let [stdin, stdout, stderr] =
        streams.map(|stream| stream.map_or_else(process::Stdio::inherit, Into::into));
    let mut launch = process::Command::new(&command.program);
    launch.args(&command.args).env_clear().env("PATH", DEFAULT_PATH).envs(&command.env);
    launch.stdin(stdin).stdout(stdout).stderr(stderr);
    if let Some(directory) = &command.directory {
        // The standard library would report this as if the program were missing.
        directory.metadata().map_err(|e| SpawnError::setup(&format!("enter {directory:?}"), e))?;
        launch.current_dir(directory);
    }
    let program = command.program.to_string_lossy().into_owned();
    detached(&mut launch, new_session)
        .spawn()
        .map_err(|cause| SpawnError::Program { program, cause })
}

/// Keeps our descriptors from the child. macOS cannot open a pipe or socket as close-on-exec in one step,
/// so another thread may be holding one that is not marked yet.
fn detached(command: &mut process::Command, new_session: bool) -> &mut process::Command {
    let limit = rustix::process::getrlimit(Resource::Nofile).current;
    let limit = limit.unwrap_or(MOST_DESCRIPTORS).min(MOST_DESCRIPTORS) as i32;
    // SAFETY: the closure makes only system calls, which take no pointer.
    unsafe {
        command.pre_exec(move || {
            for descriptor in 3..limit {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            if new_session {
                rustix::process::setsid()?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::time::Duration;

    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::posix::table;
    use crate::{PipeReader, Stdio};

    /// Starts a script, and waits for its first byte.
    async fn ready(script: &str) -> (Scope, PipeReader) {
        let command = Command::new("sh").args(["-c", script]).stdout(Stdio::Piped);
        let (scope, pipes) = Scope::start(command).unwrap();
        let mut output = pipes.stdout.unwrap();
        output.read_u8().await.unwrap();
        (scope, output)
    }

    /// Each descendant holds the pipe, so its end shows that none is left.
    async fn assert_ends(mut output: PipeReader) {
        let mut rest = Vec::new();
        let end = tokio::time::timeout(Duration::from_secs(60), output.read_to_end(&mut rest));
        end.await.expect("a process survived").unwrap();
    }

    #[tokio::test]
    async fn the_group_ends_with_the_command_whose_status_is_kept() {
        let (mut scope, output) = ready("(sleep 120 &); echo; exit 7").await;
        assert_eq!(scope.wait().await.unwrap().code(), Some(7));
        assert_ends(output).await;
    }

    #[tokio::test]
    async fn a_kill_or_a_drop_reaches_a_child_in_a_group_of_its_own() {
        let script = "exec bash -c 'set -m; (echo; exec sleep 120) & wait'";
        let (mut scope, output) = ready(script).await;
        scope.anchor().upgrade().unwrap().kill();
        assert_eq!(scope.wait().await.unwrap().signal(), Some(libc::SIGKILL));
        assert_ends(output).await;

        let (scope, output) = ready(script).await;
        drop(scope);
        assert_ends(output).await;
    }

    #[tokio::test]
    async fn a_signal_reaches_the_command_that_the_table_knows() {
        let (mut scope, _output) = ready("echo; exec sleep 120").await;
        let pid = Pid::from_raw(scope.id() as i32).unwrap();
        let born = table::birth(pid).unwrap();
        table::signal_if(pid, Signal::KILL, || false).unwrap();
        assert_eq!(table::birth(pid), Some(born));
        assert!(table::mentioning(b"PATH=").unwrap().contains(&scope.id()));

        scope.signal(Signal::TERM);
        assert_eq!(scope.wait().await.unwrap().signal(), Some(libc::SIGTERM));
        assert_eq!(table::birth(pid), None);
    }
}
