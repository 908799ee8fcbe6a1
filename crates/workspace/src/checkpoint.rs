//! The state of a directory before and after a session that works in place.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::BString;
use gix::index::entry::Flags;
use gix::objs::FindHeader;
use gix::objs::tree::EntryKind;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::disk::{self, StoredPath};
use crate::error::{At, During, Error, Result};
use crate::files::{Checkout, Conversion, Entry, Files, Nested, Untracked, Walk, same};
use crate::git::Git;
use crate::layout::{Layout, relative_to};
use crate::lock::Lock;
use crate::{Change, ChangeKind, Diff, Id, Repo, Settings, diff};

/// A file that would have to be copied is left out if it is larger than this.
const LARGEST_FILE: u64 = 32 << 20;
/// A directory that needs more copying than this is only watched. Every session pays for its checkpoint.
const MOST_BYTES: u64 = 256 << 20;
const MOST_FILES: usize = 10_000;
const FILES_FOR_A_THREAD: usize = 1024;

/// An exact copy of a directory's files, to tell what a session changed and to undo it.
///
/// It works in a repository and in a plain directory, and writes only to its own store. Content
/// that the repository has is not copied. Ignored files are not covered.
///
/// If over 10,000 files or 256 MiB would have to be copied, none is read. Changes are then told by size and
/// time, and can only be listed.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    store: PathBuf,
    record: Record,
    settings: Settings,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    /// The top of the repository, or the plain directory. Every other path starts from it.
    root: StoredPath,
    /// The directory that is covered.
    scope: StoredPath,
    before: Id,
    after: Option<Id>,
    /// What was there and was not copied. It stays out even if the ignore rules change, or undo would delete it.
    left_out: Vec<StoredPath>,
    /// Those of `left_out` that no rule and no caller asked to leave out.
    uncovered: Vec<StoredPath>,
    /// The permission bits of files that not everyone may read, or that their owner may not write.
    permissions: Vec<(StoredPath, u32)>,
    /// For a directory that is only watched, and so has no trees: its changes as of the seal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    watched: Option<Vec<Change>>,
}

impl Checkpoint {
    /// Records `dir` in the new directory `store`, which the session must not be able to write.
    ///
    /// The paths in `hidden`, absolute or from `dir`, are neither read nor ever restored.
    pub fn take(dir: &Path, store: &Path, hidden: &[PathBuf], settings: &Settings) -> Result<Self> {
        let dir = dir.canonicalize().at(dir)?;
        let users = Repo::find(&dir, settings)?.filter(|repo| !repo.layout.is_bare());
        let root = users.as_ref().map_or(dir.as_path(), Repo::root);
        let scope = disk::bytes(dir.strip_prefix(root).unwrap_or(Path::new("")));
        // A repository that cannot be read only costs more copying.
        let users = users.as_ref().and_then(|repo| repo.open().ok());
        let store = create_store(store, users.as_ref())?;
        let git = open_store(&store, settings)?;

        let mut skip = relative_to(root, &dir, &[hidden, std::slice::from_ref(&store)].concat());
        let mut known = users.and_then(|users| users.tracked().ok()).unwrap_or_default();
        known.0.retain(|e| {
            disk::is_within(&e.path, scope)
                && !skip.iter().any(|path| disk::is_within(&e.path, path))
        });
        known.0.iter_mut().for_each(|entry| entry.flags = Flags::empty());
        let walk =
            Walk { nested: Nested::All, scope, skip: &skip, ..Walk::new(root, Untracked::Add) };
        let mut listing = walk.list(&git, known)?;
        distrust_converted(&git, &mut listing.files);
        let mut uncovered = listing.unstorable;
        let large = too_large(root, &listing.files);
        let is_watched = large.is_none();
        uncovered.extend(large.into_iter().flatten());
        let mut files = listing.files;
        files.0.retain(|entry| !uncovered.iter().any(|path| disk::is_within(&entry.path, path)));
        let before = if is_watched {
            files.0.iter_mut().for_each(|entry| entry.id = git.object_hash().null());
            git.tree_or_empty(None)?
        } else {
            files.store(&git, root, Conversion::None)?;
            files.write_tree(&git)?
        };
        // No one else reads this index, so it goes without the checksum.
        let unchecked = gix::index::write::Options { skip_hash: true, ..Default::default() };
        let mut index = gix::index::File::from_state(files.to_index(&git), git.index_file());
        index.write(unchecked).during("write the index")?;

        skip.extend(listing.left_out.into_iter().chain(uncovered.iter().cloned()));
        let stored = |paths: &[BString]| paths.iter().map(|path| StoredPath::new(path)).collect();
        let record = Record {
            root: StoredPath::new(disk::bytes(root)),
            scope: StoredPath::new(scope),
            before: Id(before),
            watched: is_watched.then(Vec::new),
            after: None,
            left_out: stored(&skip),
            uncovered: stored(&uncovered),
            permissions: files
                .0
                .iter()
                .filter_map(|e| Some((StoredPath::new(&e.path), e.permissions?)))
                .collect(),
        };
        disk::save(&record_path(&store), &record)?;
        Ok(Self { store, record, settings: settings.clone() })
    }

    /// Opens the checkpoint that was taken in `store`.
    pub fn open(store: &Path, settings: &Settings) -> Result<Self> {
        let record = disk::load(&record_path(store))?
            .ok_or_else(|| Error::NoCheckpoint(store.to_owned()))?;
        Ok(Self { store: store.canonicalize().at(store)?, record, settings: settings.clone() })
    }

    /// The directory that the paths of changes start from: the repository's top, or the plain directory.
    pub fn root(&self) -> &Path {
        disk::path(self.record.root.as_bytes())
    }

    /// The files that it does not cover because they are too large or cannot be read.
    pub fn uncovered(&self) -> Vec<PathBuf> {
        self.record.uncovered.iter().map(|path| disk::path(path.as_bytes()).to_owned()).collect()
    }

    /// Whether it has the files' content. If not, it can list changes and nothing more.
    pub fn is_copy(&self) -> bool {
        self.record.watched.is_none()
    }

    /// Records the directory as the session left it, and returns what changed. Edits after this are the user's,
    /// and a second call changes nothing.
    pub fn seal(&mut self) -> Result<Vec<Change>> {
        if self.is_sealed() {
            return self.changes();
        }
        let git = open_store(&self.store, &self.settings)?;
        let mut record = self.record.clone();
        if self.is_copy() {
            record.after = Some(Id(self.current(&git)?));
        } else {
            (record.after, record.watched) = (Some(record.before), Some(self.touched(&git)?));
        }
        disk::save(&record_path(&self.store), &record)?;
        self.record = record;
        // The index grows with the project, and nothing reads it from here on.
        let _ = std::fs::remove_file(git.index_file());
        self.changes_in(&git)
    }

    /// Whether [`Checkpoint::seal`] has been called.
    pub fn is_sealed(&self) -> bool {
        self.record.after.is_some()
    }

    /// What changed up to the seal, or up to now if there is none.
    pub fn changes(&self) -> Result<Vec<Change>> {
        self.changes_in(&open_store(&self.store, &self.settings)?)
    }

    fn changes_in(&self, git: &Git) -> Result<Vec<Change>> {
        match &self.record.watched {
            Some(sealed) if self.is_sealed() => Ok(sealed.clone()),
            Some(_) => self.touched(git),
            None => match self.after(git)? {
                after if after == self.record.before.0 => Ok(Vec::new()),
                after => diff::changes(git, self.record.before.0, after),
            },
        }
    }

    /// The same with a patch.
    pub fn diff(&self) -> Result<Diff> {
        let git = self.git()?;
        diff::diff(&git, self.record.before.0, self.after(&git)?)
    }

    /// Puts back every file that the session changed, and returns their paths.
    ///
    /// If one of them has been edited since the seal, nothing is touched. Files that are back
    /// already are passed over, so an interrupted undo can be run again.
    pub fn undo(&self) -> Result<Vec<PathBuf>> {
        let _turn = Lock::directory(&self.store)?;
        let git = self.git()?;
        let after = Files::of(&git, Some(self.record.after.ok_or(Error::NotSealed)?.0))?;
        let before = Files::of(&git, Some(self.record.before.0))?;
        let changed = before.differences(&after);
        let watched =
            Files(changed.iter().filter_map(|file| file.new.or(file.old)).cloned().collect());
        let listing =
            Walk::new(self.root(), Untracked::Note).snapshot(&git, watched, Conversion::None)?;
        let now = listing.files;

        let permissions: HashMap<_, _> =
            self.record.permissions.iter().map(|(p, bits)| (p.as_bytes(), *bits)).collect();
        let original = |old: &Entry| Entry {
            permissions: permissions.get(old.path.as_ref() as &gix::bstr::BStr).copied(),
            ..old.clone()
        };
        let wanted = Files(changed.iter().filter_map(|file| file.old).map(original).collect());
        let checkout = Checkout { git: &git, root: self.root(), conversion: Conversion::None };
        let is_edited = |path, old, new| !same(now.get(path), new) && !same(now.get(path), old);
        let edited = changed.iter().filter(|file| is_edited(file.path, file.old, file.new));
        let mut edited: Vec<_> = edited.map(|file| disk::path(file.path).to_owned()).collect();
        edited.extend(checkout.obstacles(&now, &wanted));
        edited.extend(listing.unstorable.iter().map(|path| disk::path(path).to_owned()));
        if !edited.is_empty() {
            edited.sort();
            edited.dedup();
            return Err(Error::EditedSince(edited));
        }
        let restored =
            now.differences(&wanted).iter().map(|file| disk::path(file.path).to_owned()).collect();
        checkout.switch(&now, wanted)?;
        Ok(restored)
    }

    /// Commits the files that changed, as they are now, on a branch or bookmark of the repository.
    ///
    /// The commit goes on top of the branch, or of the checkout's own commit if the branch is new.
    /// The user's index, current branch and other edits stay as they are. With nothing to commit it returns `None`.
    pub fn commit(&self, branch: &str, message: &str) -> Result<Option<Id>> {
        let store = self.git()?;
        let (before, after) = (
            Files::of(&store, Some(self.record.before.0))?,
            Files::of(&store, Some(self.after(&store)?))?,
        );
        let git = Repo::discover(self.root(), &self.settings)?.open()?;
        let tip = git.read_branch(branch)?;
        let parent = if tip.is_some() { tip } else { git.base()? };
        let mut files = Files::of(&git, parent)?;
        let in_submodule = |path| {
            parents(path).any(|dir| files.get(dir).is_some_and(|e| e.kind == EntryKind::Commit))
        };
        let changed: Vec<_> = before
            .differences(&after)
            .into_iter()
            .filter(|file| !in_submodule(file.path))
            .collect();
        let with_old_id = |new: &Entry| Entry {
            id: files.get(&new.path).unwrap_or(new).id,
            stale: true,
            ..new.clone()
        };
        let written = Files(changed.iter().filter_map(|file| file.new).map(with_old_id).collect());
        // A path cannot be both a file and a directory.
        let dirs: std::collections::HashSet<_> =
            written.0.iter().flat_map(|entry| parents(&entry.path)).collect();
        files.0.retain(|entry| {
            changed.binary_search_by(|file| file.path.cmp(entry.path.as_ref())).is_err()
                && !dirs.contains(entry.path.as_slice())
                && parents(&entry.path).all(|dir| written.get(dir).is_none())
        });
        files.0.extend(written.0.iter().cloned());
        files.sort();
        files.store(&git, self.root(), git.conversion())?;
        let tree = files.write_tree(&git)?;
        if tree == git.tree_or_empty(parent)? {
            return Ok(None);
        }
        let commit = git.commit_tree(tree, parent, message)?;
        git.swap_branch(branch, tip, Some(commit))?;
        Ok(Some(Id(commit)))
    }

    fn git(&self) -> Result<Git> {
        if !self.is_copy() {
            return Err(Error::TooLarge(self.root().to_owned()));
        }
        open_store(&self.store, &self.settings)
    }

    fn after(&self, git: &Git) -> Result<ObjectId> {
        self.record.after.map_or_else(|| self.current(git), |after| Ok(after.0))
    }

    fn current(&self, git: &Git) -> Result<ObjectId> {
        let mut files = self.list(git, Files::read(git, &git.index_file())?)?;
        files.store(git, self.root(), Conversion::None)?;
        files.write_tree(git)
    }

    /// The files that have come or gone, or whose size or times have changed.
    fn touched(&self, git: &Git) -> Result<Vec<Change>> {
        // As written: `Files::read` forgets the times of files that are as young as the index.
        let index = git.read_index(&git.index_file())?;
        let mut before = Files::read(git, &git.index_file())?;
        before.0.iter_mut().zip(index.entries()).for_each(|(file, entry)| file.stat = entry.stat);
        let now = self.list(git, before.clone())?;
        let changes = before.differences(&now).into_iter().map(|file| Change {
            path: disk::path(file.path).to_owned(),
            kind: match (file.old, file.new) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
        });
        Ok(changes.collect())
    }

    fn list(&self, git: &Git, known: Files) -> Result<Files> {
        let skip: Vec<BString> =
            self.record.left_out.iter().map(|path| path.as_bytes().to_owned()).collect();
        let scope = self.record.scope.as_bytes();
        let walk = Walk {
            nested: Nested::All,
            scope,
            skip: &skip,
            ..Walk::new(self.root(), Untracked::Add)
        };
        Ok(walk.list(git, known)?.files)
    }
}

fn record_path(store: &Path) -> PathBuf {
    store.join("checkpoint.json")
}

/// The directories above a path, outermost first.
fn parents(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(end, _)| &path[..end])
}

/// Makes a bare repository that borrows the user's objects and ignores what theirs does.
fn create_store(store: &Path, users: Option<&Git>) -> Result<PathBuf> {
    if record_path(store).exists() {
        return Err(std::io::ErrorKind::AlreadyExists).at(&record_path(store));
    }
    crate::git::create_bare(
        store,
        users.map_or(gix::hash::Kind::Sha1, |users| users.object_hash()),
    )?;
    if let Some(users) = users {
        let common = &users.layout.common_dir;
        disk::write(&store.join("objects/info/alternates"), disk::bytes(&common.join("objects")))?;
        disk::write(&store.join("info/exclude"), crate::files::global_patterns(users))?;
    }
    store.canonicalize().at(store)
}

fn open_store(store: &Path, settings: &Settings) -> Result<Git> {
    Git::open(&Layout::bare(store).ok_or_else(|| Error::NoCheckpoint(store.to_owned()))?, settings)
}

/// Marks the files whose blob is not their exact content, as after a change of line endings or a filter.
fn distrust_converted(git: &Git, files: &mut Files) {
    let compare_sizes = |git: &mut Git, entries: &mut [Entry]| {
        for entry in entries.iter_mut().filter(|entry| !entry.stale) {
            let size = git.try_header(&entry.id).ok().flatten().map(|header| header.size);
            entry.stale = size != Some(entry.stat.size.into());
        }
    };
    if files.0.len() <= FILES_FOR_A_THREAD {
        compare_sizes(&mut git.clone(), &mut files.0);
    } else {
        files.0.par_chunks_mut(FILES_FOR_A_THREAD).for_each_with(git.clone(), compare_sizes);
    }
}

/// The stale files that are too large to copy, or `None` if the rest together are.
fn too_large(root: &Path, files: &Files) -> Option<Vec<BString>> {
    let (mut large, mut bytes, mut count) = (Vec::new(), 0, 0);
    for entry in files.0.iter().filter(|entry| entry.stale) {
        match root
            .join(disk::path(&entry.path))
            .symlink_metadata()
            .map_or(0, |metadata| metadata.len())
        {
            size if size > LARGEST_FILE => large.push(entry.path.clone()),
            size => (bytes, count) = (bytes + size, count + 1),
        }
        if bytes > MOST_BYTES || count > MOST_FILES {
            return None;
        }
    }
    Some(large)
}
