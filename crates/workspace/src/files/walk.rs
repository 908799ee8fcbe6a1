//! Listing a directory against what is known of it, without reading a file's content.
//!
//! A session may have left anything there, so no link is followed and no `.git` is read.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use gix::ObjectId;
use gix::bstr::BString;
use gix::index::entry::Stat;
use gix::index::entry::stat::Time;
use gix::objs::tree::EntryKind;
use rayon::prelude::*;
use rustix::fs::{Access, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::ignore::Rules;
use super::{Entry, Files, MAX_DEPTH, check_component};
use crate::disk;
use crate::error::{At, Error, Result};
use crate::git::Git;
use crate::layout::is_metadata;

/// Directories found before threads are worth starting.
const SMALL_TREE: usize = 64;
/// A level that is read in parallel takes much more stack, and a session can make a tree of any depth.
const PARALLEL_DEPTH: usize = 16;

/// What to do with a path that is not known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Untracked {
    /// Add it, unless it is ignored.
    Add,
    /// Note it in [`Listing::left_out`], whatever it is.
    Note,
}

/// Which repositories inside the directory are entered, and their files listed like any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nested {
    Neither,
    /// Those that are not submodules.
    Unregistered,
    All,
}

pub(crate) struct Walk<'a> {
    pub root: &'a Path,
    pub untracked: Untracked,
    pub nested: Nested,
    /// Only this directory is looked at. Known entries outside it stay as they are.
    pub scope: &'a [u8],
    /// Paths that are not looked at. Known entries at or below them stay as they are.
    pub skip: &'a [BString],
}

#[derive(Default)]
pub(crate) struct Listing {
    /// What is there now. New entries, and those that may have changed, are stale.
    pub files: Files,
    /// The topmost ignored paths, or with [`Untracked::Note`] the topmost unknown ones.
    pub left_out: Vec<BString>,
    /// Directories with a `.git` or a `.jj`, and submodule directories that are not empty.
    pub repositories: Vec<BString>,
    /// What may not be read, or has a name that git refuses.
    pub unstorable: Vec<BString>,
    /// The permission bits that the directories below the top have.
    pub directory_modes: HashSet<u32>,
}

/// What one directory and those below it add to a listing.
#[derive(Default)]
struct Found {
    listing: Listing,
    /// Known entries that are there, by position.
    seen: Vec<(usize, Seen)>,
    /// Known entries that were not looked at.
    kept: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Seen {
    kind: EntryKind,
    stat: Stat,
    permissions: Option<u32>,
}

struct Walker<'a> {
    walk: &'a Walk<'a>,
    known: &'a [Entry],
    skip: HashSet<&'a [u8]>,
    no_id: ObjectId,
    /// Whether the file system's executable bits and links mean anything.
    trust_modes: bool,
    trust_links: bool,
    precompose: bool,
    directories_found: AtomicUsize,
}

/// A directory that is still to be read.
struct Below {
    name: CString,
    path: BString,
    known: Range<usize>,
    ignored: bool,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(root: &'a Path, untracked: Untracked) -> Self {
        Self { root, untracked, nested: Nested::Neither, scope: b"", skip: &[] }
    }

    pub(crate) fn list(&self, git: &Git, known: Files) -> Result<Listing> {
        let walker = Walker {
            walk: self,
            known: &known.0,
            skip: self.skip.iter().map(|path| path.as_slice()).collect(),
            no_id: git.object_hash().null(),
            trust_modes: git.flag("core.fileMode", true),
            trust_links: git.flag("core.symlinks", true),
            precompose: git.flag("core.precomposeUnicode", false),
            directories_found: AtomicUsize::new(0),
        };
        let top = Below {
            name: CString::default(),
            path: BString::default(),
            known: 0..known.0.len(),
            ignored: false,
        };
        let found = walker.directory(
            open_dir(CWD, self.root).at(self.root)?,
            &top,
            &Rules::global(git),
            0,
        )?;
        Ok(found.into_listing(known))
    }
}

impl Walker<'_> {
    fn directory(
        &self,
        fd: OwnedFd,
        dir: &Below,
        rules: &Rules<'_>,
        depth: usize,
    ) -> Result<Found> {
        if depth > MAX_DEPTH {
            return Err(Error::too_deep(&dir.path));
        }
        let at = |path: &[u8]| self.walk.root.join(disk::path(path));
        let mut reader = Dir::new(fd).at(&at(&dir.path))?;
        let names: Vec<_> = reader.by_ref().collect::<Result<_, _>>().at(&at(&dir.path))?;
        let fd = reader.fd().at(&at(&dir.path))?;
        let has = |wanted: fn(&[u8]) -> bool| {
            names.iter().any(|entry| wanted(entry.file_name().to_bytes()))
        };
        let adding = self.walk.untracked == Untracked::Add;
        let mut found = Found::default();
        if adding && depth > 0 && has(is_metadata) {
            found.listing.repositories.push(dir.path.clone());
            if self.walk.nested == Nested::Neither && dir.known.is_empty() {
                return Ok(found);
            }
        }
        let has_rules = adding && has(|name| name == b".gitignore");
        let own_rules =
            has_rules.then(|| rules.with_file(self.walk.root, &dir.path)).transpose()?;
        let rules = own_rules.as_ref().unwrap_or(rules);

        let mut path = if depth == 0 { Vec::new() } else { [dir.path.as_slice(), b"/"].concat() };
        let (prefix, mut below) = (path.len(), Vec::new());
        for name in names
            .iter()
            .map(|entry| entry.file_name())
            .filter(|name| *name != c"." && *name != c"..")
        {
            path.truncate(prefix);
            match name.to_str() {
                Ok(text) if self.precompose => {
                    path.extend(gix::utils::str::precompose(text.into()).bytes())
                }
                _ => path.extend_from_slice(name.to_bytes()),
            }
            match self.entry(fd, name, &path, dir, rules, &mut found) {
                Ok(next) => below.extend(next),
                Err(Errno::NOENT) => {}
                Err(Errno::ACCESS) => self.give_up(&path, dir, &mut found),
                Err(error) => return Err(error).at(&at(&path)),
            }
        }
        let enter = |next: &Below| match open_dir(fd, &next.name) {
            Ok(fd) => self.directory(fd, next, rules, depth + 1),
            Err(Errno::NOENT) => Ok(Found::default()),
            Err(Errno::ACCESS) => {
                let mut found = Found::default();
                self.give_up(&next.path, dir, &mut found);
                Ok(found)
            }
            Err(error) => Err(error).at(&at(&next.path)),
        };
        let so_far = self.directories_found.fetch_add(below.len(), Ordering::Relaxed) + below.len();
        if so_far > SMALL_TREE && depth < PARALLEL_DEPTH {
            let parts = below.par_iter().map(enter).collect::<Result<Vec<_>>>()?;
            parts.into_iter().for_each(|part| found.absorb(part));
        } else {
            for next in &below {
                found.absorb(enter(next)?);
            }
        }
        Ok(found)
    }

    /// Notes one name of a directory, and returns it if it must be entered.
    fn entry(
        &self,
        fd: BorrowedFd<'_>,
        name: &CStr,
        path: &[u8],
        dir: &Below,
        rules: &Rules<'_>,
        found: &mut Found,
    ) -> Result<Option<Below>, Errno> {
        let scope = self.walk.scope;
        if self.skip.contains(path)
            || !(disk::is_within(path, scope) || disk::is_within(scope, path))
        {
            self.keep(path, dir, found);
            return Ok(None);
        }
        let position = self.position(path, dir);
        let known = position.map(|at| &self.known[at]);
        let status = rustix::fs::statat(fd, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let file_type = FileType::from_raw_mode(status.st_mode);
        let is_dir = file_type == FileType::Directory;
        let adding = self.walk.untracked == Untracked::Add;
        let inside = if is_dir { self.inside(path, dir) } else { 0..0 };
        let submodule = position.filter(|at| is_dir && self.known[*at].kind == EntryKind::Commit);
        let is_known =
            if is_dir { !inside.is_empty() || submodule.is_some() } else { known.is_some() };
        if adding && !is_known && is_metadata(name.to_bytes()) {
            return Ok(None);
        }
        let ignored =
            adding && (is_dir || !is_known) && (dir.ignored || rules.ignores(path, is_dir));
        let is_special =
            !matches!(file_type, FileType::Directory | FileType::RegularFile | FileType::Symlink);
        if is_special || !is_known && (ignored || !adding) && !disk::is_within(scope, path) {
            found.listing.left_out.push(path.into());
            return Ok(None);
        }
        if let Some(at) = submodule.filter(|_| self.walk.nested != Nested::All) {
            found.kept.push(at..at + 1);
            if adding {
                if Dir::new(open_dir(fd, name)?)?.nth(2).is_some() {
                    found.listing.repositories.push(path.into());
                }
                return Ok(None);
            }
        }
        let seen = self.seen(&status, known);
        let unchanged = known.is_some_and(|known| known.stat == seen.stat);
        if !is_known && check_component(name.to_bytes(), seen.kind).is_err() {
            return Err(Errno::ACCESS);
        } else if is_dir {
            found.listing.directory_modes.insert(permission_bits(&status));
            // The scope is listed even if it lies in an ignored directory.
            let ignored = ignored && !disk::is_within(scope, path);
            return Ok(Some(Below {
                name: name.to_owned(),
                path: path.into(),
                known: inside,
                ignored,
            }));
        } else if !unchanged && file_type == FileType::RegularFile {
            rustix::fs::accessat(fd, name, Access::READ_OK, AtFlags::EACCESS)?;
        }
        match position {
            Some(at) => found.seen.push((at, seen)),
            None => found.listing.files.0.push(seen.onto(Entry::new(
                path.into(),
                seen.kind,
                self.no_id,
            ))),
        }
        Ok(None)
    }

    fn seen(&self, status: &rustix::fs::Stat, known: Option<&Entry>) -> Seen {
        let bits = permission_bits(status) & 0o777;
        let kind = match (FileType::from_raw_mode(status.st_mode), known.map(|known| known.kind)) {
            (FileType::Symlink, _) => EntryKind::Link,
            (_, Some(EntryKind::Link)) if !self.trust_links => EntryKind::Link,
            (_, Some(EntryKind::BlobExecutable)) if !self.trust_modes => EntryKind::BlobExecutable,
            _ if self.trust_modes && bits & 0o100 != 0 => EntryKind::BlobExecutable,
            _ => EntryKind::Blob,
        };
        Seen {
            kind,
            stat: index_stat(status),
            permissions: (bits & 0o644 != 0o644).then_some(bits),
        }
    }

    fn position(&self, path: &[u8], dir: &Below) -> Option<usize> {
        let found =
            self.known[dir.known.clone()].binary_search_by(|entry| entry.path.as_slice().cmp(path));
        found.ok().map(|at| dir.known.start + at)
    }

    /// The known entries below the directory `path`.
    fn inside(&self, path: &[u8], dir: &Below) -> Range<usize> {
        let prefix = [path, b"/"].concat();
        let start = dir.known.start
            + self.known[dir.known.clone()].partition_point(|entry| entry.path < prefix);
        start
            ..start
                + self.known[start..dir.known.end]
                    .partition_point(|entry| entry.path.starts_with(&prefix))
    }

    fn keep(&self, path: &[u8], dir: &Below, found: &mut Found) {
        found.kept.extend(self.position(path, dir).map(|at| at..at + 1));
        found.kept.push(self.inside(path, dir));
    }

    fn give_up(&self, path: &[u8], dir: &Below, found: &mut Found) {
        self.keep(path, dir, found);
        found.listing.unstorable.push(path.into());
    }
}

impl Seen {
    fn onto(self, entry: Entry) -> Entry {
        let stale = entry.stat != self.stat || entry.kind != self.kind;
        Entry { kind: self.kind, stat: self.stat, permissions: self.permissions, stale, ..entry }
    }
}

impl Found {
    fn absorb(&mut self, part: Self) {
        self.seen.extend(part.seen);
        self.kept.extend(part.kept);
        self.listing.files.0.extend(part.listing.files.0);
        self.listing.left_out.extend(part.listing.left_out);
        self.listing.repositories.extend(part.listing.repositories);
        self.listing.unstorable.extend(part.listing.unstorable);
        self.listing.directory_modes.extend(part.listing.directory_modes);
    }

    fn into_listing(mut self, known: Files) -> Listing {
        let (mut seen, mut kept) = (vec![None; known.0.len()], vec![false; known.0.len()]);
        self.seen.iter().for_each(|(at, status)| seen[*at] = Some(status));
        self.kept.into_iter().for_each(|range| kept[range].fill(true));
        let present = known.0.into_iter().enumerate().filter_map(|(at, entry)| match seen[at] {
            _ if kept[at] || entry.is_frozen() => Some(entry),
            Some(status) => Some(status.onto(entry)),
            None => None,
        });
        let added = std::mem::replace(&mut self.listing.files.0, present.collect());
        if !added.is_empty() {
            self.listing.files.0.extend(added);
            self.listing.files.sort();
        }
        self.listing
    }
}

fn permission_bits(status: &rustix::fs::Stat) -> u32 {
    u32::from(status.st_mode as u16) & 0o7777
}

pub(super) fn open_dir(parent: impl AsFd, name: impl rustix::path::Arg) -> Result<OwnedFd, Errno> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty())
}

/// The fields that git's index holds, cut to its 32 bits.
pub(super) fn index_stat(status: &rustix::fs::Stat) -> Stat {
    Stat {
        mtime: Time { secs: status.st_mtime as u32, nsecs: status.st_mtime_nsec as u32 },
        ctime: Time { secs: status.st_ctime as u32, nsecs: status.st_ctime_nsec as u32 },
        dev: status.st_dev as u32,
        ino: status.st_ino as u32,
        uid: status.st_uid,
        gid: status.st_gid,
        size: status.st_size as u32,
    }
}
