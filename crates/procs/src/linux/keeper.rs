//! The launch with no namespace. A keeper is the command's parent, adopts every orphan below it, and kills
//! them all when the command exits, the lifeline closes or the supervisor dies.
//!
//! The keeper executes no program. It is a process of its own that stays in our memory, which the kernel keeps
//! for it if we are killed. It also shares the spawner's thread-local storage, so once the spawner goes on
//! it calls only rustix, which sets no `errno`.

use std::ffi::{c_int, c_void};
use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::child::{Context, Stack, Step, checked, reap, vfork};
use super::image::{Image, close_from, reset_signals};
use super::scope::{Scope, Started, Terminal, lifeline};
use super::threads::on_spawner;
use crate::ending::signal_unreaped;
use crate::{Command, SpawnError, Tree};

const NO_STATUS: i32 = -1;
/// How soon to look again for orphans whose arrival raised no signal.
const SWEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// The memory that a running keeper uses. It must be kept until the keeper has been reaped.
#[derive(Debug)]
pub(super) struct Keeper {
    stack: Stack,
    status: Arc<AtomicI32>,
}

impl Keeper {
    /// There is none if the keeper was killed first.
    pub(super) fn command_status(&self) -> Option<ExitStatus> {
        let status = self.status.load(Ordering::Acquire);
        (status != NO_STATUS).then(|| ExitStatus::from_raw(status))
    }
}

/// What a sandbox with no namespaces does on the way to a command.
///
/// # Safety
/// The method runs in a child that shares our memory, and must not allocate, lock or panic.
pub unsafe trait Restriction: Send + 'static {
    /// Confines the command's own process, which has its standard streams. Its parent is the keeper.
    fn restrict(&self) -> Step<'_>;
}

struct Unrestricted;

// SAFETY: it does nothing.
unsafe impl Restriction for Unrestricted {
    fn restrict(&self) -> Step<'_> {
        Ok(())
    }
}

pub(crate) async fn spawn(command: Command) -> Result<Tree, SpawnError> {
    spawn_restricted(command, Unrestricted).await
}

/// Starts `command` under a keeper, which stays outside `restriction`.
pub async fn spawn_restricted(
    command: Command,
    restriction: impl Restriction,
) -> Result<Tree, SpawnError> {
    let (image, pipes) = Image::new(command)?;
    let terminal = image.terminal.map(Terminal::lend);
    let started = on_spawner(move || start(&image, &restriction)).await?;
    Ok(Tree::new(Scope::new(started, terminal), pipes))
}

/// What the keeper may use until it says that it is ready.
struct Setup<'a> {
    image: &'a Image,
    restriction: &'a dyn Restriction,
    lifeline: c_int,
    supervisor: Pid,
    status: *const AtomicI32,
    result: Step<'a, Pid>,
}

fn start(image: &Image, restriction: &dyn Restriction) -> Result<Started, SpawnError> {
    let (ours, theirs) = lifeline()?;
    let stack = Stack::new().doing("make a stack")?;
    let keeper = Keeper { stack, status: Arc::new(NO_STATUS.into()) };
    let mut setup = Setup {
        image,
        restriction,
        lifeline: theirs.as_raw_fd(),
        supervisor: process::getpid(),
        status: Arc::as_ptr(&keeper.status),
        result: Err(Errno::SRCH).doing("start the keeper"),
    };
    // SAFETY: `setup` is left alone until the keeper is ready or dead, and `keeper` lives until it is reaped.
    let pid = unsafe { keeper.stack.start(run, 0, (&raw mut setup).cast()) };
    let pid = pid.doing("start the keeper")?;
    drop(theirs);
    let _ = io::retry_on_intr(|| io::read(&ours, &mut [0]));
    let command = setup.result.inspect_err(|_| reap(pid))?;
    Started::under_keeper(pid, ours, keeper, command)
}

extern "C" fn run(setup: *mut c_void) -> c_int {
    let mut watch = {
        // SAFETY: this is `start`'s `Setup`, and the reference ends before `start` is woken.
        let setup = unsafe { &mut *setup.cast::<Setup<'_>>() };
        let watch = Watch::begin(setup);
        setup.result = watch.as_ref().map(|watch| watch.command).map_err(|failure| *failure);
        let Ok(watch) = watch else { return 1 };
        watch
    };
    let _ = io::write(lifeline_in_keeper(), &[0]);
    watch.until_the_end();
    watch.kill_everything();
    0
}

fn lifeline_in_keeper() -> BorrowedFd<'static> {
    rustix::stdio::stdin()
}

struct Watch {
    command: Pid,
    leads_group: bool,
    running: bool,
    supervisor: OwnedFd,
    child_signals: OwnedFd,
    status: &'static AtomicI32,
}

impl Watch {
    fn begin<'a>(setup: &Setup<'a>) -> Step<'a, Self> {
        let (image, keeper) = (setup.image, process::getpid());
        reset_signals();
        // Under our own name it would die with us at a `killall`.
        rustix::thread::set_name(c"tree-keeper").doing("name the keeper")?;
        process::set_child_subreaper(Some(keeper)).doing("adopt orphans")?;
        let mut command = None;
        // SAFETY: the body makes only system calls.
        let started = unsafe {
            vfork(0, &mut command, &mut || {
                process::set_parent_process_death_signal(Some(Signal::KILL))
                    .doing("tie the command to its keeper")?;
                image.attach()?;
                setup.restriction.restrict()?;
                image.execute()
            })
        };
        started.inspect_err(|_| command.into_iter().for_each(reap))?;
        let command = command.ok_or(Errno::SRCH).doing("start a process")?;

        // Out of our job, so that a signal to the whole group leaves it to clean up.
        process::setsid().doing("detach the keeper")?;
        // SAFETY: the keeper's table is a copy of ours, made while this was open.
        let lifeline = unsafe { BorrowedFd::borrow_raw(setup.lifeline) };
        rustix::stdio::dup2_stdin(lifeline).doing("keep the lifeline")?;
        close_from(1)?;
        // SAFETY: all zeroes is a valid signal set, and the new descriptor has no other owner.
        let child_signals = unsafe {
            let mut set = mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGCHLD);
            let fd = checked(libc::signalfd(-1, &set, libc::SFD_NONBLOCK));
            OwnedFd::from_raw_fd(fd.doing("watch for exits")?)
        };
        // A forked child of ours can hold the lifeline open, so we are watched directly too.
        let supervisor = process::pidfd_open(setup.supervisor, PidfdFlags::empty());
        Ok(Self {
            command,
            leads_group: image.terminal.is_none(),
            running: true,
            supervisor: supervisor.doing("watch the supervisor")?,
            child_signals,
            // SAFETY: the `Keeper` that owns it outlives this process.
            status: unsafe { &*setup.status },
        })
    }

    /// Passes signals on until the command exits or its owner lets go.
    fn until_the_end(&mut self) {
        while self.reap_exited() && self.running {
            let fds = [lifeline_in_keeper(), self.supervisor.as_fd(), self.child_signals.as_fd()];
            let mut polled = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let _ = poll(&mut polled, None);
            let [asked, orphaned, _] = polled.map(|fd| !fd.revents().is_empty());
            let mut signal = [0];
            if orphaned || asked && io::read(lifeline_in_keeper(), &mut signal) != Ok(1) {
                return;
            }
            if let Some(signal) = Signal::from_named_raw(signal[0].into()) {
                signal_unreaped(self.command, self.leads_group, signal);
            }
        }
    }

    /// Killing a child makes its children ours, so this goes on until there are none, or none that we may kill.
    fn kill_everything(&mut self) {
        if self.running {
            signal_unreaped(self.command, self.leads_group, Signal::KILL);
        }
        while self.reap_exited() && (kill_children() || self.running && self.may_signal_command()) {
            let _ = poll(&mut [PollFd::new(&self.child_signals, PollFlags::IN)], Some(&SWEEP));
        }
    }

    fn may_signal_command(&self) -> bool {
        process::test_kill_process(self.command).is_ok()
    }

    /// Returns whether any child is left.
    fn reap_exited(&mut self) -> bool {
        let _ = io::read(&self.child_signals, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if self.running && pid == self.command => {
                    self.status.store(status.as_raw(), Ordering::Release);
                    self.running = false;
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

/// Returns whether any could be signalled. A child's id cannot be recycled until we reap it.
fn kill_children() -> bool {
    let list = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let Ok(list) = list else { return false };
    let (mut buffer, mut number, mut killed) = ([0; 1024], 0, false);
    while let Ok(length @ 1..) = io::read(&list, &mut buffer) {
        for byte in buffer.iter().take(length) {
            if byte.is_ascii_digit() {
                number = number * 10 + i32::from(byte - b'0');
            } else if let Some(child) = Pid::from_raw(mem::take(&mut number)) {
                // A group that the child leads goes at once, however fast its members fork.
                let _ = process::kill_process_group(child, Signal::KILL);
                killed |= process::kill_process(child, Signal::KILL).is_ok();
            }
        }
    }
    killed
}
