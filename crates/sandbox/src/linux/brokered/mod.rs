//! The placement `os` on a Linux host that gives no user namespaces.
//!
//! Landlock holds the contents of files. A second seccomp filter denies what only a namespace would make harmless,
//! and hands the calls that need judgement to a [`broker`] in the supervisor. A keeper ends the tree.
#![expect(unsafe_code, reason = "no library wraps seccomp's notifications")]

mod broker;
mod filter;
mod rules;

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use agentcore_grants::Policy;
use agentcore_procs::Command;
use agentcore_procs::linux::{Context, Restriction, Step, spawn_restricted};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use self::broker::Bounds;
use super::launch::landlock::Ruleset;
use super::launch::seccomp::{Filter, Situation};
use super::launch::{bpf, drop_privileges};
use crate::hosted::Paths;
use crate::{Error, Process, Setup};

/// Why the broker could not do its work on this host, if it could not.
pub(super) fn obstacle() -> Option<String> {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if scope.trim().parse().is_ok_and(|scope: u8| scope > 1) {
        return Some("kernel.yama.ptrace_scope is above 1".into());
    }
    let borrowed = process::pidfd_open(process::getpid(), PidfdFlags::empty())
        .and_then(|own| process::pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty()));
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = rustix::fs::openat2(CWD, c"/", flags, Mode::empty(), ResolveFlags::empty());
    [("pidfd_getfd", borrowed), ("openat2", opened)]
        .into_iter()
        .find_map(|(call, result)| Some(format!("{call} fails: {}", result.err()?)))
}

#[derive(Debug)]
pub(crate) struct Brokered {
    paths: Paths,
    bounds: Arc<Bounds>,
}

impl Brokered {
    /// `ports` are those of the host's loopback that the session may dial.
    pub(crate) fn prepare(policy: &Policy, setup: &Setup, ports: Vec<u16>) -> Self {
        let paths = Paths::new(policy, setup);
        Self { bounds: Bounds::new(paths.writable(), ports).into(), paths }
    }

    pub(crate) async fn spawn(&self, command: Command) -> Result<Process, Error> {
        self.paths.link_into_home()?;
        let ruleset = rules::ruleset(&self.paths)?;
        command.open_streams().for_each(|stream| ruleset.allow_reopening(stream));
        let (ours, channel) =
            net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)
                .map_err(|errno| Error::setup("make a channel to the broker", errno))?;
        let root = process::geteuid().is_root();
        let launch = Launch {
            common: Filter::new(&Situation { root, group_is_exposed: false }),
            brokering: filter::program(ruleset.scopes_signals()),
            ruleset,
            channel,
        };
        let tree = spawn_restricted(command, launch).await?;
        let failed = |cause| Error::setup("start the broker", cause);
        let (listener, keeper) = receive(&ours).map_err(|errno| failed(errno.into()))?;
        broker::start(listener, keeper, Arc::clone(&self.bounds)).map_err(failed)?;
        Ok(Process::new(tree, None))
    }
}

/// All that one launch needs, ready for use in a child.
struct Launch {
    ruleset: Ruleset,
    common: Filter,
    brokering: Vec<libc::sock_filter>,
    /// Carries the filter's listener and the keeper's id to the supervisor.
    channel: OwnedFd,
}

// SAFETY: the method only makes system calls on what was prepared.
unsafe impl Restriction for Launch {
    fn restrict(&self) -> Step<'_> {
        drop_privileges().doing("drop privileges")?;
        self.ruleset.enforce().doing("apply Landlock")?;
        self.common.install().doing("apply the seccomp filter")?;
        // Once the broker has taken a call up, a signal must not restart it.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let listener = bpf::install(&self.brokering, flags).doing("apply the broker's filter")?;
        // SAFETY: with that flag the call returns a new descriptor.
        let listener = [unsafe { OwnedFd::from_raw_fd(listener as i32) }];
        let listener = listener.each_ref().map(AsFd::as_fd);

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(net::SendAncillaryMessage::ScmRights(&listener));
        let keeper = Pid::as_raw(process::getppid()).to_ne_bytes();
        net::sendmsg(&self.channel, &[IoSlice::new(&keeper)], &mut control, SendFlags::NOSIGNAL)
            .map(drop)
            .doing("reach the broker")
    }
}

fn receive(channel: &OwnedFd) -> io::Result<(OwnedFd, Pid)> {
    let (mut keeper, flags) = ([0; 4], RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(channel, &mut [IoSliceMut::new(&mut keeper)], &mut control, flags)?;
    let listener = control.drain().find_map(|message| match message {
        net::RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    listener.zip(Pid::from_raw(i32::from_ne_bytes(keeper))).ok_or(Errno::MFILE)
}
