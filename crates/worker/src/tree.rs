//! Walks a directory that an agent has written, by descriptor, so that no symbolic link is ever followed.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};

/// One file, directory or link of a walk.
pub(crate) struct Entry<'a> {
    pub(crate) parent: BorrowedFd<'a>,
    pub(crate) name: &'a OsStr,
    /// From the walk's root, which itself has the empty path.
    pub(crate) path: &'a Path,
    pub(crate) stat: Stat,
}

impl Entry<'_> {
    pub(crate) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }
}

/// Whether a walk enters the directory that it has just shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Descend {
    Yes,
    No,
}

/// Opens the directory `name` of `parent`, unless it is a link.
pub(crate) fn open_child(parent: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}

/// The first symbolic link on the way to `path`, itself included.
pub(crate) fn link_on_the_way(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|ancestor| ancestor.is_symlink()).last()
}

/// The names that make up `path`, unless it is absolute or climbs.
pub(crate) fn plain_names(path: &Path) -> Option<Vec<&OsStr>> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then(|| part.as_os_str())).collect()
}

/// Shows `visit` the root and all below it, each directory before its contents and names in order.
/// A failure comes with the path at which it happened.
pub(crate) fn walk(
    root: &Path,
    mut visit: impl FnMut(&Entry<'_>) -> io::Result<Descend>,
) -> Result<(), (PathBuf, io::Error)> {
    let mut path = PathBuf::new();
    let mut walking = || {
        let top = open_child(fs::CWD, root.as_os_str())?;
        visit(&Entry {
            parent: top.as_fd(),
            name: ".".as_ref(),
            path: &path,
            stat: fs::fstat(&top)?,
        })?;
        let mut open = vec![(names_last_first(&top)?, top)];
        while let Some((names, parent)) = open.last_mut() {
            let Some(name) = names.pop() else {
                open.pop();
                path.pop();
                continue;
            };
            path.push(&name);
            let stat = fs::statat(&*parent, &name, AtFlags::SYMLINK_NOFOLLOW)?;
            let entry = Entry { parent: OwnedFd::as_fd(parent), name: &name, path: &path, stat };
            if visit(&entry)? == Descend::Yes && entry.kind() == FileType::Directory {
                let child = open_child(&*parent, &name)?;
                open.push((names_last_first(&child)?, child));
            } else {
                path.pop();
            }
        }
        Ok(())
    };
    walking().map_err(|cause| (root.join(path), cause))
}

fn names_last_first(directory: &OwnedFd) -> io::Result<Vec<OsString>> {
    let names = Dir::read_from(directory)?
        .map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name != "." && name != "..");
    names.sort_unstable_by(|left, right| right.cmp(left));
    Ok(names)
}
