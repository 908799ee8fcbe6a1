//! Changes to a file's mode, owner, times and extended attributes, which Landlock does not judge.

use std::ffi::c_long;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, CWD, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{self, Errno};

use super::Bounds;
use super::call::{Call, LastLink, Reply};
use crate::linux::launch::seccomp::SYS_FCHMODAT2;

const LARGEST_ATTRIBUTE: u64 = 64 * 1024;

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
enum Subject {
    Descriptor,
    Path(LastLink),
    /// A directory and a path from it, with the position of the flags if there are any.
    At(Option<usize>),
}

/// What the arguments after those say.
#[derive(Clone, Copy)]
enum Change {
    Mode,
    Owner,
    /// Two times, each as seconds and this fraction of one, if any.
    Times(Option<Fraction>),
    SetAttribute,
    RemoveAttribute,
}

#[derive(Clone, Copy)]
enum Fraction {
    #[cfg(target_arch = "x86_64")]
    Microseconds = 1000,
    Nanoseconds = 1,
}

const FOLLOW: Subject = Subject::Path(LastLink::Follow);
const KEEP: Subject = Subject::Path(LastLink::Keep);
const CALLS: &[(c_long, Subject, Change)] = &[
    (libc::SYS_fchmod, Subject::Descriptor, Change::Mode),
    (libc::SYS_fchmodat, Subject::At(None), Change::Mode),
    (SYS_FCHMODAT2, Subject::At(Some(3)), Change::Mode),
    (libc::SYS_fchown, Subject::Descriptor, Change::Owner),
    (libc::SYS_fchownat, Subject::At(Some(4)), Change::Owner),
    (libc::SYS_utimensat, Subject::At(Some(3)), Change::Times(Some(Fraction::Nanoseconds))),
    (libc::SYS_setxattr, FOLLOW, Change::SetAttribute),
    (libc::SYS_lsetxattr, KEEP, Change::SetAttribute),
    (libc::SYS_fsetxattr, Subject::Descriptor, Change::SetAttribute),
    (libc::SYS_removexattr, FOLLOW, Change::RemoveAttribute),
    (libc::SYS_lremovexattr, KEEP, Change::RemoveAttribute),
    (libc::SYS_fremovexattr, Subject::Descriptor, Change::RemoveAttribute),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, FOLLOW, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, FOLLOW, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, KEEP, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, FOLLOW, Change::Times(None)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, FOLLOW, Change::Times(Some(Fraction::Microseconds))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Subject::At(None), Change::Times(Some(Fraction::Microseconds))),
];

pub(crate) fn calls() -> impl Iterator<Item = c_long> {
    CALLS.iter().map(|(number, ..)| *number)
}

pub(super) fn change(call: &Call, bounds: &Bounds) -> io::Result<Reply> {
    let known = CALLS.iter().find(|(number, ..)| *number == call.number());
    let &(_, subject, change) = known.ok_or(Errno::NOSYS)?;
    let file = subject.find(call, change)?;
    // This path ends at the file itself, even where that is a symbolic link.
    let path = bounds.path_if_writable(&file).ok_or(Errno::PERM)?;
    let first = if matches!(subject, Subject::At(_)) { 2 } else { 1 };
    match change {
        Change::Mode => fs::chmod(path, Mode::from_raw_mode(call.argument(first) as u32)),
        Change::Owner => {
            let id = |position| Some(call.argument(position) as u32).filter(|id| *id != u32::MAX);
            fs::chown(path, id(first).map(Uid::from_raw), id(first + 1).map(Gid::from_raw))
        }
        Change::Times(fraction) => {
            fs::utimensat(CWD, path, &times(call, first, fraction)?, AtFlags::empty())
        }
        Change::SetAttribute if call.argument(3) > LARGEST_ATTRIBUTE => Err(Errno::TOOBIG),
        Change::SetAttribute => {
            let (name, value) = (call.text(1)?, call.bytes(2, call.argument(3) as usize)?);
            fs::setxattr(path, name, &value, XattrFlags::from_bits_retain(call.argument(4) as u32))
        }
        Change::RemoveAttribute => fs::removexattr(path, call.text(1)?),
    }
    .map(|()| Reply::Done)
}

impl Subject {
    fn find(self, call: &Call, change: Change) -> io::Result<OwnedFd> {
        let flags = match self {
            Self::Descriptor => return call.descriptor(call.integer(0)),
            Self::Path(last) => return call.find(libc::AT_FDCWD, &call.text(0)?, last),
            // That is how `futimens` asks.
            Self::At(_) if call.argument(1) == 0 && matches!(change, Change::Times(_)) => {
                return call.descriptor(call.integer(0));
            }
            Self::At(flags) => flags.map_or(0, |position| call.integer(position)),
        };
        let (directory, path) = (call.integer(0), call.text(1)?);
        match (
            path.is_empty() && flags & libc::AT_EMPTY_PATH != 0,
            flags & libc::AT_SYMLINK_NOFOLLOW,
        ) {
            (true, _) => call.start(directory),
            (false, 0) => call.find(directory, &path, LastLink::Follow),
            (false, _) => call.find(directory, &path, LastLink::Keep),
        }
    }
}

fn times(call: &Call, position: usize, fraction: Option<Fraction>) -> io::Result<Timestamps> {
    if call.argument(position) == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let words_each = if fraction.is_some() { 2 } else { 1 };
    let bytes = call.bytes(position, 2 * words_each * size_of::<i64>())?;
    let word = |index: usize| i64::from_ne_bytes(bytes.as_chunks().0[index]);
    let time = |first| Timespec {
        tv_sec: word(first),
        tv_nsec: fraction.map_or(0, |unit| word(first + 1).saturating_mul(unit as i64)),
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(words_each) })
}
