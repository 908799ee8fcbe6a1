//! Our hold on a tree: waiting for it, signalling it and cleaning up after it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::net::{self, AddressFamily, SendFlags, Shutdown, SocketFlags, SocketType};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use rustix::termios;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;

use super::child::reap;
use super::keeper::Keeper;
use super::threads::{REAPER, on_spawner};
use crate::SpawnError;
use crate::ending::{Ending, signal_unreaped};

/// A connected pair of sockets: ours, and the anchor's. When ours closes, the anchor ends the tree.
/// A pipe would not do, since it can be opened again through `/proc`.
pub(super) fn lifeline() -> Result<(OwnedFd, OwnedFd), SpawnError> {
    net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)
        .map_err(|errno| SpawnError::setup("make a lifeline", errno))
}

/// The process whose end means that the tree is gone.
#[derive(Debug)]
pub(crate) struct Anchor {
    pidfd: OwnedFd,
    lifeline: OwnedFd,
    /// Held while a command that is our own child is reaped or signalled, so that its id cannot be recycled in between.
    reaped: Mutex<bool>,
    /// Without one, the anchor is the first process of a PID namespace.
    keeper: Option<Keeper>,
}

impl Anchor {
    /// Takes charge of a child. On failure it is ended and reaped, after `command` if that is our child too.
    fn new(
        pid: Pid,
        lifeline: OwnedFd,
        keeper: Option<Keeper>,
        command: Option<Pid>,
    ) -> Result<(Self, Option<OwnedFd>), SpawnError> {
        let open = |pid| process::pidfd_open(pid, PidfdFlags::empty());
        match open(pid).and_then(|pidfd| Ok((pidfd, command.map(open).transpose()?))) {
            Ok((pidfd, command)) => {
                Ok((Self { pidfd, lifeline, reaped: Mutex::new(false), keeper }, command))
            }
            Err(errno) => {
                let _ = net::shutdown(&lifeline, Shutdown::Write);
                command.into_iter().chain([pid]).for_each(reap);
                Err(SpawnError::setup("watch the new process", errno))
            }
        }
    }

    fn reaped(&self) -> MutexGuard<'_, bool> {
        self.reaped.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the command or the anchor. After either, there is no command left to signal.
    async fn exit_of(&self, pidfd: BorrowedFd<'_>) -> io::Result<ExitStatus> {
        // SAFETY: a borrowed descriptor stays open, and the same, for as long as it is held.
        let watched = unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) }?;
        let status = watched.async_io(Interest::READABLE, |pidfd| {
            let mut reaped = self.reaped();
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
            let status = process::waitid(WaitId::PidFd(*pidfd), options)?;
            *reaped |= status.is_some();
            status.ok_or(io::ErrorKind::WouldBlock.into())
        });
        let status = status.await?;
        let code = status.exit_status().map(|code| code << 8);
        Ok(ExitStatus::from_raw(code.or(status.terminating_signal()).unwrap_or_default()))
    }

    pub(crate) fn kill(&self) {
        // Either call fails only once the anchor has gone.
        let _ = match self.keeper {
            Some(_) => net::shutdown(&self.lifeline, Shutdown::Write),
            None => process::pidfd_send_signal(&self.pidfd, Signal::KILL),
        };
    }
}

/// A tree that has started, and that nobody waits for yet. Dropping it ends the tree.
#[derive(Debug)]
pub(super) struct Started {
    anchor: Arc<Anchor>,
    command: Pid,
    /// Where the command is our own child, and not the keeper's.
    command_pidfd: Option<OwnedFd>,
    gone: bool,
}

impl Started {
    pub(super) fn under_keeper(
        pid: Pid,
        lifeline: OwnedFd,
        keeper: Keeper,
        command: Pid,
    ) -> Result<Self, SpawnError> {
        let (anchor, command_pidfd) = Anchor::new(pid, lifeline, Some(keeper), None)?;
        Ok(Self { anchor: anchor.into(), command, command_pidfd, gone: false })
    }

    pub(super) fn in_namespace(
        init: Pid,
        lifeline: OwnedFd,
        command: Pid,
    ) -> Result<Self, SpawnError> {
        let (anchor, command_pidfd) = Anchor::new(init, lifeline, None, Some(command))?;
        Ok(Self { anchor: anchor.into(), command, command_pidfd, gone: false })
    }

    /// A namespace's first process cannot finish exiting until the command has been reaped, hence the order.
    async fn finish(mut self) -> io::Result<ExitStatus> {
        let mut status = None;
        if let Some(pidfd) = &self.command_pidfd {
            status = Some(self.anchor.exit_of(pidfd.as_fd()).await?);
            self.anchor.kill();
        }
        let anchor_status = self.anchor.exit_of(self.anchor.pidfd.as_fd()).await?;
        self.gone = true;
        let kept = self.anchor.keeper.as_ref().and_then(Keeper::command_status);
        Ok(status.or(kept).unwrap_or(anchor_status))
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.gone {
            return;
        }
        self.anchor.kill();
        *self.anchor.reaped() = true;
        let (anchor, command) = (Arc::clone(&self.anchor), self.command_pidfd.take());
        let submitted = REAPER.submit(move || {
            for pidfd in command.iter().chain([&anchor.pidfd]) {
                let _ = process::waitid(WaitId::PidFd(pidfd.as_fd()), WaitIdOptions::EXITED);
            }
        });
        if submitted.is_err() {
            // A keeper may still be running on the stack that the anchor owns.
            std::mem::forget(Arc::clone(&self.anchor));
        }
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
    /// Waits for the tree in a task, so that it is cleaned up whether or not its owner is looking.
    pub(super) fn new(started: Started, terminal: Option<Terminal>) -> Self {
        let (anchor, command) = (Arc::clone(&started.anchor), started.command);
        let (done, ending) = Ending::new();
        let leads_group = terminal.is_none();
        Handle::current().spawn(async move {
            let status = started.finish().await;
            if let Some(terminal) = terminal {
                terminal.take_back().await;
            }
            let _ = done.send(status);
        });
        Self { anchor, command, leads_group, ending }
    }

    pub(crate) fn id(&self) -> u32 {
        self.command.as_raw_nonzero().get().unsigned_abs()
    }

    pub(crate) fn anchor(&self) -> Weak<Anchor> {
        Arc::downgrade(&self.anchor)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        if self.anchor.keeper.is_some() {
            // Only the command's parent can know that its id has not been recycled.
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            let _ = net::send(&self.anchor.lifeline, &[signal.as_raw() as u8], flags);
        } else if let reaped = self.anchor.reaped()
            && !*reaped
        {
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

/// A terminal that a command shares with us.
pub(super) struct Terminal {
    fd: BorrowedFd<'static>,
    was_ours: bool,
}

impl Terminal {
    pub(super) fn lend(fd: BorrowedFd<'static>) -> Self {
        Self { fd, was_ours: termios::tcgetpgrp(fd) == Ok(process::getpgrp()) }
    }

    /// An interactive shell makes itself the foreground job. If it was killed, or could not name our group
    /// from its namespace, the terminal is left with a group that no longer exists.
    async fn take_back(self) {
        let foreground = termios::tcgetpgrp(self.fd);
        if self.was_ours && foreground.is_ok_and(|g| process::test_kill_process_group(g).is_err()) {
            // The spawner blocks SIGTTOU, which would otherwise stop us.
            let _ = on_spawner(move || Ok(termios::tcsetpgrp(self.fd, process::getpgrp()))).await;
        }
    }
}
