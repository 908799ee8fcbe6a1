//! Turning one set of working files into another. Nothing is written or removed through a link.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use gix::index::entry::Flags;
use gix::objs::tree::EntryKind;
use gix::validate::path::component;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

use super::convert::{Conversion, Converter};
use super::walk::{index_stat, open_dir};
use super::{Entry, Files, split};
use crate::disk;
use crate::error::{At, Error, Result};
use crate::git::Git;

/// The most files of one directory that a thread takes at a time.
const BATCH: usize = 512;

pub(crate) struct Checkout<'a> {
    pub git: &'a Git,
    pub root: &'a Path,
    pub conversion: Conversion,
}

impl Checkout<'_> {
    /// Makes the files `old` into `new`, which it returns with their new times and sizes.
    ///
    /// It touches only the paths at which they differ, whatever those now hold, so running it again
    /// finishes an interrupted run.
    pub(crate) fn switch(&self, old: &Files, new: Files) -> Result<Files> {
        let mut new = new.with_stats_of(old);
        let is_present = |entry: &&Entry| !entry.flags.contains(Flags::SKIP_WORKTREE);
        let differences = old.differences(&new);
        check_paths(differences.iter().filter_map(|difference| difference.new))?;
        let top = open_dir(CWD, self.root).at(self.root)?;
        let gone = differences.iter().filter(|difference| difference.new.is_none());
        self.remove(&top, gone.filter_map(|difference| difference.old).filter(is_present))?;

        let converter = Converter::new(self.git, self.conversion, &new)?;
        let mut wanted = old.0.iter().peekable();
        let mut changed: Vec<&mut Entry> = Vec::with_capacity(differences.len());
        for entry in new.0.iter_mut().filter(|entry| is_present(&&**entry)) {
            while wanted.next_if(|old| old.path < entry.path).is_some() {}
            if !wanted.peek().is_some_and(|old| old.path == entry.path && old.same_content(entry)) {
                changed.push(entry);
            }
        }
        let (count, root) = (changed.len(), self.root);
        let directories = changed.chunk_by_mut(|a, b| split(&a.path).0 == split(&b.path).0);
        converter.each(
            directories.flat_map(|files| files.chunks_mut(BATCH)),
            count,
            |converter, batch| {
                let parent = split(&batch[0].path).0;
                let dir = descend(&top, parent, true).at(&root.join(disk::path(parent)))?;
                let mut buffer = Vec::new();
                batch
                    .iter_mut()
                    .try_for_each(|entry| write(converter, root, &dir, entry, &mut buffer))
            },
        )?;
        Ok(new)
    }

    /// Those of `paths` whose regular file has the very bytes that checking out `files` gives it.
    ///
    /// Ids cannot tell: a blob with CRLF under `text`, say, is stored as another once it is read back.
    pub(crate) fn unedited<'p>(
        &self,
        files: &Files,
        paths: impl Iterator<Item = &'p [u8]>,
    ) -> Result<BTreeSet<&'p [u8]>> {
        let mut converter = Converter::new(self.git, self.conversion, files)?;
        let (mut unedited, mut buffer) = (BTreeSet::new(), Vec::new());
        for path in paths {
            let absolute = self.absolute(path);
            if let Some(entry) = files.get(path).filter(|entry| entry.kind != EntryKind::Commit)
                && let Some(file) = disk::open_regular(&absolute)?
            {
                let (mut written, mut found) = (Vec::new(), Vec::new());
                let blob = self.git.read(&entry.id, &mut buffer)?.data;
                converter.smudge(entry, blob, &mut written).at(&absolute)?;
                file.take(written.len() as u64 + 1).read_to_end(&mut found).at(&absolute)?;
                unedited.extend((found == written).then_some(path));
            }
        }
        Ok(unedited)
    }

    /// What `switch` would have to overwrite although `old` does not have it.
    pub(crate) fn obstacles(&self, old: &Files, new: &Files) -> Vec<PathBuf> {
        let mut obstacles = BTreeSet::new();
        for added in old.differences(new).iter().filter(|difference| difference.old.is_none()) {
            let ends = added.path.find_iter("/").chain([added.path.len()]);
            for path in ends.map(|end| added.path[..end].as_bytes()) {
                let Ok(found) = self.absolute(path).symlink_metadata() else { break };
                let is_last = path.len() == added.path.len();
                if !found.is_dir()
                    || is_last && added.new.is_some_and(|new| new.kind != EntryKind::Commit)
                {
                    if self.has_unknown(path, old) {
                        obstacles.insert(disk::path(path).to_owned());
                    }
                    break;
                }
            }
        }
        obstacles.into_iter().collect()
    }

    /// Whether anything but a directory is at or below `path` that `known` does not have.
    fn has_unknown(&self, path: &[u8], known: &Files) -> bool {
        let absolute = self.absolute(path);
        if absolute.is_symlink() || !absolute.is_dir() {
            return known.get(path).is_none();
        }
        let Ok(entries) = std::fs::read_dir(absolute) else { return true };
        entries.flatten().any(|entry| {
            self.has_unknown(&[path, entry.file_name().as_encoded_bytes()].join(&b'/'), known)
        })
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        self.root.join(disk::path(path))
    }

    fn remove<'e>(&self, top: &OwnedFd, entries: impl Iterator<Item = &'e Entry>) -> Result<()> {
        let mut emptied = BTreeSet::new();
        for entry in entries {
            let (parent, name) = split(&entry.path);
            match descend(top, parent, false).and_then(|dir| unlink(&dir, name)) {
                // A directory with something in it is a submodule or the user's own, and stays.
                Ok(())
                | Err(
                    Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NOTEMPTY | Errno::EXIST,
                ) => {}
                Err(error) => return Err(error).at(&self.absolute(&entry.path)),
            }
            emptied.extend(entry.path.find_iter("/").map(|end| &entry.path[..end]));
        }
        for (parent, name) in emptied.into_iter().rev().map(split) {
            // This fails for each directory that still holds something.
            let _ = descend(top, parent, false)
                .and_then(|dir| rustix::fs::unlinkat(dir, name, AtFlags::REMOVEDIR));
        }
        Ok(())
    }
}

fn write(
    converter: &mut Converter,
    root: &Path,
    dir: &OwnedFd,
    entry: &mut Entry,
    buffer: &mut Vec<u8>,
) -> Result<()> {
    let name = split(&entry.path).1;
    let blob = if entry.kind == EntryKind::Commit {
        &[]
    } else {
        converter.git.read(&entry.id, buffer)?.data
    };
    let mut create = || -> std::io::Result<_> {
        match entry.kind {
            EntryKind::Commit | EntryKind::Tree if open_dir(dir, name).is_ok() => return Ok(None),
            EntryKind::Commit | EntryKind::Tree => {
                replacing(dir, name, || {
                    rustix::fs::mkdirat(dir, name, Mode::from_raw_mode(0o777))
                })?;
                return Ok(None);
            }
            EntryKind::Link if converter.git.flag("core.symlinks", true) => {
                replacing(dir, name, || rustix::fs::symlinkat(blob, dir, name))?;
                return Ok(Some(rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?));
            }
            _ => {}
        }
        let usual = if entry.kind == EntryKind::BlobExecutable { 0o777 } else { 0o666 };
        let mode = Mode::from_raw_mode(entry.permissions.unwrap_or(usual) as _);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file =
            File::from(replacing(dir, name, || rustix::fs::openat(dir, name, flags, mode))?);
        match entry.kind {
            EntryKind::Link => file.write_all(blob)?,
            _ => converter.smudge(entry, blob, &mut file)?,
        }
        Ok(Some(rustix::fs::fstat(&file)?))
    };
    match create() {
        Ok(status) => entry.stat = status.as_ref().map(index_stat).unwrap_or_default(),
        Err(error) => return Err(error).at(&root.join(disk::path(&entry.path))),
    }
    Ok(())
}

/// Opens a directory below `top`, one real directory at a time.
fn descend(top: &OwnedFd, path: &[u8], create: bool) -> Result<OwnedFd, Errno> {
    let mut dir = None;
    for name in path.split_str("/").filter(|name| !name.is_empty()) {
        let parent = dir.as_ref().unwrap_or(top).as_fd();
        dir = Some(match open_dir(parent, name) {
            Err(Errno::NOENT) if create => {
                match rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => open_dir(parent, name)?,
                    Err(error) => return Err(error),
                }
            }
            opened => opened?,
        });
    }
    dir.map_or_else(|| open_dir(top, "."), Ok)
}

/// Runs `create`, and if the name is taken, once more after freeing it.
fn replacing<T>(
    dir: &OwnedFd,
    name: &[u8],
    create: impl Fn() -> Result<T, Errno>,
) -> Result<T, Errno> {
    match create() {
        Err(Errno::EXIST) => unlink(dir, name).and_then(|()| create()),
        created => created,
    }
}

/// Removes a file, a link, or a directory that holds nothing but directories.
fn unlink(dir: &OwnedFd, name: &[u8]) -> Result<(), Errno> {
    let Ok(inner) = open_dir(dir, name) else {
        return rustix::fs::unlinkat(dir, name, AtFlags::empty());
    };
    for entry in rustix::fs::Dir::read_from(&inner)?.flatten() {
        let name = entry.file_name().to_bytes();
        if entry.file_type().is_dir() && name != b"." && name != b".." {
            unlink(&inner, name)?;
        } else if !entry.file_type().is_dir() {
            return Err(Errno::NOTEMPTY);
        }
    }
    rustix::fs::unlinkat(dir, name, AtFlags::REMOVEDIR)
}

/// Neighbours share their directory, which is checked once.
fn check_paths<'e>(entries: impl Iterator<Item = &'e Entry>) -> Result<()> {
    let mut checked = None;
    for entry in entries {
        let (dir, name) = entry.path.rsplit_once_str("/").unzip();
        if dir.is_none() || dir != checked {
            if entry.path.split_str("/").next().is_some_and(|top| top.eq_ignore_ascii_case(b".jj"))
            {
                return Err(refused_name(&entry.path));
            }
            let mut above = dir.into_iter().flat_map(|dir| dir.split_str("/"));
            above.try_for_each(|name| check_component(name, EntryKind::Tree))?;
            checked = dir;
        }
        check_component(name.unwrap_or(&entry.path), entry.kind)?;
    }
    Ok(())
}

/// Refuses the names that git does: `..`, `.git` in any spelling that a file system accepts, and a linked `.gitmodules`.
pub(crate) fn check_component(name: &[u8], kind: EntryKind) -> Result<()> {
    let options =
        component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let mode = (kind == EntryKind::Link).then_some(component::Mode::Symlink);
    component(name.into(), mode, options).map(drop).map_err(|_| refused_name(name))
}

fn refused_name(name: &[u8]) -> Error {
    let rule = "it would lead out of the directory or into version control's own files";
    Error::Invalid { what: "file name", value: name.to_str_lossy().into_owned(), rule }
}
