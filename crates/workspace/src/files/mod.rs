//! A flat list of files, and its three other forms: a tree, an index and a directory.

mod checkout;
mod convert;
mod ignore;
mod snapshot;
mod walk;

use std::cmp::Ordering;
use std::io::Write;
use std::path::Path;

use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};
use gix::index::entry::{Flags, Stat};
use gix::lock::acquire::Fail;
use gix::objs::tree::EntryKind;
use sha1::{Digest, Sha1};

pub(crate) use self::checkout::{Checkout, check_component};
pub(crate) use self::convert::Conversion;
pub(crate) use self::ignore::global_patterns;
pub(crate) use self::walk::{Listing, Nested, Untracked, Walk};
use crate::error::{At, During, Error, Result, Unsupported};
use crate::git::Git;

/// Directories nested deeper than this are refused, which bounds every recursion over them.
pub(crate) const MAX_DEPTH: usize = 256;

/// A few small trees that name each other many times over can stand for billions of files.
pub(crate) const MAX_ENTRIES: usize = 5_000_000;

/// The most that an entry of the index takes beside its path.
const INDEX_ENTRY_BYTES: usize = 84;

/// A file, link or submodule entry.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub path: BString,
    pub kind: EntryKind,
    pub id: ObjectId,
    /// What the working file looked like when it had this content.
    pub stat: Stat,
    pub flags: Flags,
    /// The working file may no longer have this content.
    pub stale: bool,
    /// Its permission bits, where they are narrower than a checkout would make them.
    pub permissions: Option<u32>,
}

impl Entry {
    pub(crate) fn new(path: BString, kind: EntryKind, id: ObjectId) -> Self {
        Self {
            path,
            kind,
            id,
            stat: Stat::default(),
            flags: Flags::empty(),
            stale: false,
            permissions: None,
        }
    }

    pub(crate) fn same_content(&self, other: &Self) -> bool {
        self.id == other.id && self.kind == other.kind && !self.stale && !other.stale
    }

    /// Whether git has been told not to look at the working file.
    fn is_frozen(&self) -> bool {
        self.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
    }

    fn is_attributes(&self) -> bool {
        split(&self.path).1 == b".gitattributes"
            && matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }
}

/// Entries in the order of their paths' bytes, which is also the order of trees and of the index.
#[derive(Debug, Clone, Default)]
pub(crate) struct Files(pub Vec<Entry>);

impl Files {
    /// The files of a commit or tree. Those of no commit are none.
    pub(crate) fn of(git: &Git, treeish: Option<ObjectId>) -> Result<Self> {
        let mut files = Self::default();
        if let Some(id) = treeish {
            let mut budget = MAX_ENTRIES;
            files.add_tree(git, git.tree_of(id)?, b"", 0, &mut budget)?;
            if !files.0.is_sorted_by(|a, b| a.path < b.path) {
                files.sort();
            }
        }
        Ok(files)
    }

    fn add_tree(
        &mut self,
        git: &Git,
        tree: ObjectId,
        prefix: &[u8],
        depth: usize,
        budget: &mut usize,
    ) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::too_deep(prefix));
        }
        for entry in git.read_tree(&tree, &mut Vec::new())?.entries {
            *budget =
                budget.checked_sub(1).ok_or_else(|| Error::too_many_entries(tree.to_string()))?;
            // A name with a slash would be taken for a path, and escape the check of its components.
            if entry.filename.contains(&b'/') {
                check_component(entry.filename, entry.mode.kind())?;
            }
            let mut path = [prefix, entry.filename].concat();
            if entry.mode.is_tree() {
                path.push(b'/');
                self.add_tree(git, entry.oid.to_owned(), &path, depth + 1, budget)?;
            } else {
                self.0.push(Entry::new(path.into(), entry.mode.kind(), entry.oid.to_owned()));
            }
        }
        Ok(())
    }

    /// The entries of an index file. An unmerged path appears once, stale, with its stage in its flags.
    pub(crate) fn read(git: &Git, index: &Path) -> Result<Self> {
        let index = git.read_index(index)?;
        let written = index.timestamp();
        let written = (written.unix_seconds() as u32, written.nanoseconds());
        let mut entries = Vec::with_capacity(index.entries().len());
        for entry in index.entries() {
            let mode = entry.mode.to_tree_entry_mode().filter(|mode| !mode.is_tree());
            let kind = mode.ok_or(Unsupported::SparseIndex)?.kind();
            // A file changed in the tick in which the index was written can change again unnoticed.
            let racy = [entry.stat.mtime, entry.stat.ctime]
                .iter()
                .any(|time| (time.secs, time.nsecs) >= written);
            let stat = if racy || entry.stage_raw() != 0 { Stat::default() } else { entry.stat };
            entries.push(Entry {
                stat,
                flags: entry.flags,
                ..Entry::new(entry.path(&index).into(), kind, entry.id)
            });
        }
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(Self(entries))
    }

    pub(crate) fn to_index(&self, git: &Git) -> gix::index::State {
        let mut index = gix::index::State::new(git.object_hash());
        for entry in &self.0 {
            let mut flags = entry.flags & (Flags::SKIP_WORKTREE | Flags::ASSUME_VALID);
            flags.set(Flags::EXTENDED, flags.contains(Flags::SKIP_WORKTREE));
            let mode = gix::objs::tree::EntryMode::from(entry.kind).into();
            index.dangerously_push_entry(entry.stat, entry.id, flags, mode, entry.path.as_ref());
        }
        index
    }

    pub(crate) fn write(&self, git: &Git, index: &Path) -> Result<()> {
        write_index(self.to_index(git), index)
    }

    /// Stores the trees, and returns the top one.
    pub(crate) fn write_tree(&self, git: &Git) -> Result<ObjectId> {
        write_subtree(git, &self.0, 0)
    }

    pub(crate) fn get(&self, path: &[u8]) -> Option<&Entry> {
        self.0.binary_search_by(|entry| entry.path.as_slice().cmp(path)).ok().map(|at| &self.0[at])
    }

    pub(crate) fn has_below(&self, dir: &[u8]) -> bool {
        let prefix = [dir, b"/"].concat();
        let first = self.0.get(self.0.partition_point(|entry| entry.path < prefix));
        first.is_some_and(|entry| entry.path.starts_with(&prefix))
    }

    /// Restores the order. Of two entries with one path, the earlier stays.
    pub(crate) fn sort(&mut self) {
        self.0.sort_by(|a, b| a.path.cmp(&b.path));
        self.0.dedup_by(|a, b| a.path == b.path);
    }

    /// Takes over what `known` says of the working files that have the same content.
    pub(crate) fn with_stats_of(mut self, known: &Self) -> Self {
        let mut known = known.0.iter().peekable();
        for entry in &mut self.0 {
            while known.next_if(|old| old.path < entry.path).is_some() {}
            if let Some(old) = known.peek().filter(|old| old.path == entry.path) {
                entry.flags = old.flags;
                if old.same_content(entry) {
                    entry.stat = old.stat;
                }
            }
        }
        self
    }

    /// The old and new entry of each path at which `new` differs from this.
    pub(crate) fn differences<'a>(&'a self, new: &'a Self) -> Vec<Difference<'a>> {
        let (mut olds, mut news) = (self.0.iter().peekable(), new.0.iter().peekable());
        let mut differences = Vec::new();
        loop {
            let (path, order) = match (olds.peek(), news.peek()) {
                (Some(old), Some(new)) if old.path <= new.path => {
                    (&old.path, old.path.cmp(&new.path))
                }
                (Some(old), None) => (&old.path, Ordering::Less),
                (_, Some(new)) => (&new.path, Ordering::Greater),
                (None, None) => return differences,
            };
            let (old, new) = (olds.next_if(|_| order.is_le()), news.next_if(|_| order.is_ge()));
            if !same(old, new) {
                differences.push(Difference { path: path.as_ref(), old, new });
            }
        }
    }
}

pub(crate) struct Difference<'a> {
    pub path: &'a BStr,
    pub old: Option<&'a Entry>,
    pub new: Option<&'a Entry>,
}

/// Whether both are absent, or both have the same content.
pub(crate) fn same(a: Option<&Entry>, b: Option<&Entry>) -> bool {
    a.zip(b).map_or(a.is_none() && b.is_none(), |(a, b)| a.same_content(b))
}

pub(crate) fn write_index(index: gix::index::State, path: &Path) -> Result<()> {
    const ACTION: &str = "write the index";
    let mut bytes =
        Vec::with_capacity(index.entries().len() * INDEX_ENTRY_BYTES + index.path_backing().len());
    index.write_to(&mut bytes, Default::default()).during(ACTION)?;
    // The checksum names no object, so it does without gix's search for collisions, which is several times slower.
    let checksum = match index.object_hash() {
        gix::hash::Kind::Sha1 => ObjectId::from_bytes_or_panic(&Sha1::digest(&bytes)),
        other => {
            let mut hasher = gix::hash::hasher(other);
            hasher.update(&bytes);
            hasher.try_finalize().during(ACTION)?
        }
    };
    let mut lock = gix::lock::File::acquire_to_update_resource(path, Fail::Immediately, None)
        .during(ACTION)?;
    lock.write_all(&bytes).and_then(|()| lock.write_all(checksum.as_bytes())).at(path)?;
    lock.commit().map(drop).map_err(|failed| failed.error).at(path)
}

/// A path's directory, which is empty at the top, and its name.
pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

/// Writes the tree of `entries`, whose paths all start with the same `skip` bytes.
fn write_subtree(git: &Git, mut entries: &[Entry], skip: usize) -> Result<ObjectId> {
    let mut tree = Vec::new();
    while let Some(first) = entries.first() {
        let (name, kind, id, count) = match first.path[skip..].find_byte(b'/') {
            None => (&first.path[skip..], first.kind, first.id, 1),
            Some(length) => {
                let prefix = &first.path[..=skip + length];
                let count = entries.partition_point(|entry| entry.path.starts_with(prefix));
                let id = write_subtree(git, &entries[..count], prefix.len())?;
                (&prefix[skip..skip + length], EntryKind::Tree, id, count)
            }
        };
        push_tree_entry(&mut tree, name, kind, &id);
        entries = &entries[count..];
    }
    git.store(gix::objs::Kind::Tree, &tree)
}

pub(crate) fn push_tree_entry(tree: &mut Vec<u8>, name: &[u8], kind: EntryKind, id: &gix::oid) {
    for part in [kind.as_octal_str().as_bytes(), b" ", name, b"\0", id.as_bytes()] {
        tree.extend_from_slice(part);
    }
}
