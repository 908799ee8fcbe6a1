//! Ending a session when the host undoes one of its mounts.
//!
//! A mount sits on a directory entry. When the host saves a hidden file by renaming another over it, the kernel
//! drops the mount, and the session sees the new file. Nothing unprivileged can prevent that, so we kill the session.
//!
//! A user may have few inotify instances, so all sessions share one, and one thread.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agentcore_grants::{Refusal, RefusalKind};
use agentcore_procs::Killer;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, SocketFlags, SocketType};

use crate::process::Escort;
use crate::{Breach, Error};

static WATCHER: Mutex<Option<Watcher>> = Mutex::new(None);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Watcher {
    inotify: Arc<OwnedFd>,
    _parked: Option<(OwnedFd, OwnedFd)>,
    /// By the watch descriptor of their directory.
    names: HashMap<i32, Vec<Name>>,
}

struct Name {
    name: OsString,
    path: PathBuf,
    alarm: Arc<Mutex<Alarm>>,
}

#[derive(Debug, Default)]
struct Alarm {
    breach: Option<Breach>,
    killer: Option<Killer>,
}

impl Alarm {
    fn act(&self) {
        if let (Some(_), Some(killer)) = (&self.breach, &self.killer) {
            killer.kill();
        }
    }
}

/// One process's watch. Dropping it ends the watch.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    alarm: Arc<Mutex<Alarm>>,
    directories: BTreeSet<i32>,
}

impl Watch {
    pub(crate) fn arm(paths: &BTreeSet<PathBuf>) -> Result<Self, Error> {
        let mut watch = Self::default();
        for path in paths {
            watch.add(path.clone()).map_err(|cause| {
                let (kind, remedy) = match cause.kind() {
                    io::ErrorKind::NotFound => (RefusalKind::PolicyChanged, "start again"),
                    _ => (
                        RefusalKind::Unsupported,
                        "raise fs.inotify.max_user_instances and max_user_watches, or use a copy (--worktree)",
                    ),
                };
                Refusal::new(kind, format!("cannot watch {path:?} for changes: {cause}"), remedy)
            })?;
        }
        Ok(watch)
    }

    fn add(&mut self, path: PathBuf) -> io::Result<()> {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        let mut watcher = lock(&WATCHER);
        let watcher = match &mut *watcher {
            Some(watcher) => watcher,
            None => watcher.insert(Watcher::start()?),
        };
        let events = WatchFlags::MOVE | WatchFlags::DELETE;
        let descriptor = inotify::add_watch(&watcher.inotify, directory, events)?;
        self.directories.insert(descriptor);
        let name = Name { name: name.to_owned(), alarm: Arc::clone(&self.alarm), path };
        watcher.names.entry(descriptor).or_default().push(name);
        Ok(())
    }

    /// Says what to kill, at once if the change has already happened.
    pub(crate) fn protect(&self, killer: Killer) {
        let mut alarm = lock(&self.alarm);
        alarm.killer = Some(killer);
        alarm.act();
    }
}

impl Escort for Watch {
    fn breach(&self) -> Option<Breach> {
        lock(&self.alarm).breach.clone()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some(watcher) = &mut *lock(&WATCHER) else { return };
        for descriptor in &self.directories {
            let names = watcher.names.entry(*descriptor).or_default();
            names.retain(|name| !Arc::ptr_eq(&name.alarm, &self.alarm));
            if names.is_empty() {
                watcher.names.remove(descriptor);
                // This fails only if the directory has gone, and its watch with it.
                let _ = inotify::remove_watch(&watcher.inotify, *descriptor);
            }
        }
    }
}

impl Watcher {
    fn start() -> io::Result<Self> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC)?);
        let events = Arc::clone(&inotify);
        std::thread::Builder::new().name("sandbox-watch".into()).spawn(move || listen(&events))?;
        Ok(Self { _parked: park(&inotify).ok(), inotify, names: HashMap::new() })
    }
}

/// Whoever closes an inotify instance last waits some 10 ms for the kernel, longer than a short command takes.
/// This leaves a reference in a socket that holds itself, so that after our exit the kernel's collector of such
/// cycles is the one that waits.
fn park(inotify: &OwnedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    let (sender, holder) =
        net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let parked = [inotify.as_fd(), holder.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    control.push(net::SendAncillaryMessage::ScmRights(&parked));
    net::sendmsg(&sender, &[io::IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok((sender, holder))
}

fn listen(inotify: &OwnedFd) {
    let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
    let mut events = inotify::Reader::new(inotify, &mut buffer);
    loop {
        match events.next() {
            Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                let changed = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                raise(|directory, name| directory == event.wd() && Some(name) == changed);
            }
            Err(Errno::INTR) => {}
            // Events were lost, and any of them may have mattered.
            _ => raise(|_, _| true),
        }
    }
}

fn raise(affects: impl Fn(i32, &OsStr) -> bool) {
    for (directory, names) in lock(&WATCHER).iter().flat_map(|watcher| &watcher.names) {
        for name in names.iter().filter(|name| affects(*directory, &name.name)) {
            let mut alarm = lock(&name.alarm);
            alarm.breach.get_or_insert_with(|| Breach { path: name.path.clone() });
            alarm.act();
        }
    }
}
