//! The Landlock rules for a set of paths.
//!
//! A rule reaches all that is below its directory, and no rule denies. So a readable directory with something hidden
//! in it is allowed entry by entry.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::Path;

use agentcore_grants::Access;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io;

use crate::Error;
use crate::hosted::Paths;
use crate::linux::launch::landlock::Ruleset;

/// Terminals other than the session's are not among them: it gets the far end of its own from the broker.
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];

pub(super) fn ruleset(paths: &Paths) -> Result<Ruleset, Error> {
    let ruleset = Ruleset::offline().map_err(|e| Error::setup("create a Landlock ruleset", e))?;
    // A grant of `/` must not bring the host's devices.
    let hidden: BTreeSet<_> = paths.with(Access::Hidden).chain([Path::new("/dev")]).collect();
    let rules = Rules {
        ruleset: &ruleset,
        inodes: hidden.iter().filter_map(|path| Some(path.metadata().ok()?.ino())).collect(),
        hidden,
    };
    for (path, place) in paths.iter().filter(|(_, place)| place.access != Access::Hidden) {
        let is_same = |opened: &OwnedFd| {
            let found = rustix::fs::fstat(opened).map(|found| (found.st_dev, found.st_ino));
            place.identity.is_none_or(|checked| found == Ok(checked))
        };
        let opened =
            open(path).ok().filter(is_same).ok_or_else(|| Error::replaced(format!("{path:?}")))?;
        match place.access {
            Access::Write => ruleset.allow_writing(opened.as_fd()),
            _ => rules.allow_reading(path, &opened),
        }
        .map_err(|errno| Error::setup(format!("allow {path:?}"), errno))?;
    }

    let provide = |path: &str, allow: fn(&Ruleset, _: &OwnedFd) -> io::Result<()>| {
        // What the host lacks, the session lacks too.
        let opened = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let allowed = opened.map_or(Ok(()), |opened| allow(&ruleset, &opened));
        allowed.map_err(|errno| Error::setup(format!("allow {path:?}"), errno))
    };
    // A rule cannot name the directories of processes that do not exist yet.
    provide("/proc", |ruleset, opened| ruleset.allow_reading(opened.as_fd()))?;
    for device in DEVICES {
        provide(device, |ruleset, opened| ruleset.allow_writing(opened.as_fd()))?;
    }
    Ok(ruleset)
}

fn open(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

struct Rules<'a> {
    ruleset: &'a Ruleset,
    hidden: BTreeSet<&'a Path>,
    /// A rule belongs to an inode, so one for a hard link would open the hidden file too.
    inodes: HashSet<u64>,
}

impl Rules<'_> {
    fn allow_reading(&self, path: &Path, opened: &OwnedFd) -> io::Result<()> {
        // All that is inside a path sorts straight after it.
        let next = self.hidden.range::<Path, _>((Excluded(path), Unbounded)).next();
        if !next.is_some_and(|hidden| hidden.starts_with(path)) {
            return self.ruleset.allow_reading(opened.as_fd());
        }
        self.ruleset.allow_listing(opened.as_fd())?;
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_link = || entry.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1);
            if self.hidden.contains(&*path) || self.inodes.contains(&entry.ino()) && is_link() {
                continue;
            }
            // A symbolic link does not open, and needs no rule of its own.
            if let Ok(opened) = open(&path) {
                self.allow_reading(&path, &opened)?;
            }
        }
        Ok(())
    }
}
