//! The launch into a PID namespace, where the kernel ends the tree with its first process.
//!
//! That process is the system's `cat`, reading the lifeline, so no binary of ours is needed and nothing of our
//! memory or environment is in the namespace. It and the command are both our own children.

use std::ffi::CStr;
use std::os::fd::OwnedFd;
use std::ptr;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::child::{Context, Step, checked, last_errno, reap, run_in_child, vfork};
use super::image::{Image, close_from};
use super::scope::{Scope, Started, Terminal, lifeline};
use super::threads::on_spawner;
use crate::{Command, SpawnError, Tree};

const CATS: [&CStr; 3] = [c"/bin/cat", c"/usr/bin/cat", c"/run/current-system/sw/bin/cat"];

/// What a sandbox does on the way to a command.
///
/// # Safety
/// Both methods run in children that share our memory, and must not allocate, lock or panic.
pub unsafe trait Confinement: Send + 'static {
    /// Enters a user namespace with all capabilities, and any others that the whole tree shares.
    fn join(&self) -> Step<'_>;

    /// Confines the command's own process, which has its standard streams and new PID, mount and IPC namespaces.
    fn confine(&self) -> Step<'_>;
}

/// Starts `command` under `confinement`. Its program and directory are sought after that has been applied.
pub async fn spawn_confined(
    command: Command,
    confinement: impl Confinement,
) -> Result<Tree, SpawnError> {
    let (image, pipes) = Image::new(command)?;
    let terminal = image.terminal.map(Terminal::lend);
    let started = on_spawner(move || start(&image, &confinement)).await?;
    Ok(Tree::new(Scope::new(started, terminal), pipes))
}

fn start(image: &Image, confinement: &impl Confinement) -> Result<Started, SpawnError> {
    let (ours, theirs) = lifeline()?;
    let (mut init, mut command) = (None, None);
    // SAFETY: this is the spawner, and each body makes only system calls.
    let result = unsafe {
        run_in_child(0, &mut || {
            confinement.join()?;
            checked(libc::unshare(libc::CLONE_NEWPID)).doing("create a PID namespace")?;
            vfork(libc::CLONE_PARENT, &mut init, &mut || become_init(&theirs))?;
            let flags = libc::CLONE_PARENT | libc::CLONE_NEWNS | libc::CLONE_NEWIPC;
            vfork(flags, &mut command, &mut || {
                image.attach()?;
                confinement.confine()?;
                image.execute()
            })
        })
    };
    if let (Ok(()), Some(init), Some(command)) = (&result, init, command) {
        return Started::in_namespace(init, ours, command);
    }
    for child in [command, init].into_iter().flatten() {
        let _ = process::kill_process(child, Signal::KILL);
        reap(child);
    }
    Err(result.err().map_or_else(|| SpawnError::setup("start a process", Errno::SRCH), Into::into))
}

fn become_init(lifeline: &OwnedFd) -> Step<'static> {
    const ACTION: &str = "prepare the namespace's first process";
    // A forked child of ours can hold the lifeline open, and this signal covers that.
    process::set_parent_process_death_signal(Some(Signal::KILL)).doing(ACTION)?;
    process::setsid().doing(ACTION)?;
    process::chdir(c"/").doing(ACTION)?;

    // It still sees the host's files. The kernel lets a process inspect only those with no more capabilities
    // than its own, so one that is of no use here keeps the command out, apart from any other guard.
    let harmless = CapabilitySet::WAKE_ALARM;
    let held = thread::capabilities(None).doing(ACTION)?;
    thread::set_capabilities(None, CapabilitySets { inheritable: harmless, ..held })
        .doing(ACTION)?;
    thread::configure_capability_in_ambient_set(harmless, true).doing(ACTION)?;

    rustix::stdio::dup2_stdin(lifeline).doing(ACTION)?;
    close_from(1)?;
    let null = rustix::fs::open(c"/dev/null", OFlags::WRONLY, Mode::empty()).doing(ACTION)?;
    rustix::stdio::dup2_stderr(&null).doing(ACTION)?;
    // SAFETY: ignoring SIGCHLD runs no code, and makes the kernel reap orphans. The arrays end with null.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        for cat in CATS {
            libc::execve(
                cat.as_ptr(),
                [cat.as_ptr(), ptr::null()].as_ptr(),
                [ptr::null()].as_ptr(),
            );
        }
    }
    Err(last_errno()).doing("execute /bin/cat as the namespace's first process")
}
