//! Reading a repository without changing it.

use std::fmt;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use crate::error::{At, During, Error, Result};
use crate::files::{Checkout, Conversion, Files, Listing, Untracked, Walk};
use crate::git::Git;
use crate::layout::relative_to;
use crate::{Change, Diff, Id, PassedOver, ToSign, diff, disk, passed_over};

/// Where [`History::default_base`] looks, in this order.
const USUAL_BASES: [&str; 7] =
    ["origin/HEAD", "origin/main", "origin/master", "origin/trunk", "main", "master", "trunk"];

/// A repository that is open for reading. Nothing done through it changes the repository.
///
/// Wherever it takes a `version`, that is the id of a commit, of a tree, or from [`History::working_copy`].
pub struct History {
    pub(crate) git: Git,
}

/// One commit of a range.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// Its id.
    pub id: Id,
    /// Its author's name.
    pub author: String,
    /// Its whole message.
    pub message: String,
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("History").field(&self.git.layout.root).finish()
    }
}

impl History {
    pub(crate) fn new(git: Git) -> Self {
        Self { git: git.buffered() }
    }

    /// The commit that a revision names. In a jj repository it may be a revset with one member.
    pub fn resolve(&self, revision: &str) -> Result<Id> {
        self.git.resolve(revision).map(Id)
    }

    /// The commit below the working files: git's `HEAD` or jj's `@-`. A new repository has none.
    pub fn head(&self) -> Result<Option<Id>> {
        Ok(self.git.base()?.map(Id))
    }

    /// The name of the branch that work is usually merged into, if there is one.
    pub fn default_base(&self) -> Option<&'static str> {
        USUAL_BASES.into_iter().find(|name| self.git.resolve(name).is_ok())
    }

    /// The best common ancestor of two commits.
    pub fn merge_base(&self, one: Id, other: Id) -> Result<Id> {
        let lacking =
            || if self.git.is_shallow() { Error::TooShallow } else { Error::Unrelated(one, other) };
        self.git.common_ancestor(one.0, other.0)?.map(Id).ok_or_else(lacking)
    }

    /// The commits that `head` has and `base` has not, oldest first.
    pub fn commits(&self, base: Id, head: Id) -> Result<Vec<Commit>> {
        let (mut commits, mut buffer) = (Vec::new(), Vec::new());
        for found in
            self.git.rev_walk([head.0]).with_hidden([base.0]).all().during("walk the history")?
        {
            let id = found.during("walk the history")?.id;
            let commit = self.git.read_commit(&id, &mut buffer)?;
            let author = commit.author().during("read a commit")?.name.to_string();
            commits.push(Commit {
                id: Id(id),
                author,
                message: commit.message.to_str_lossy().into_owned(),
            });
        }
        commits.reverse();
        Ok(commits)
    }

    /// The request for signed copies of the commits in `base..head`, which must have no merge.
    pub fn to_sign(&self, base: Id, head: Id) -> Result<Vec<ToSign>> {
        let (mut copies, mut buffer, mut id) = (Vec::new(), Vec::new(), head);
        while id != base {
            let commit = self.git.read_commit(&id.0, &mut buffer)?;
            let [parent] = commit.parents().collect::<Vec<_>>()[..] else {
                let rule = "it must lead back to the base without a merge";
                return Err(Error::Invalid { what: "head", value: head.to_string(), rule });
            };
            let copy = ToSign::new(id.to_string(), commit.message.to_str_lossy());
            id = Id(parent);
            copies.push(if id == base {
                copy.parent(base.to_string())
            } else {
                copy.follows_previous()
            });
        }
        copies.reverse();
        Ok(copies)
    }

    /// The working files as a version: staged, unstaged and untracked ones, less those that are ignored.
    ///
    /// The paths in `except`, absolute or from the top, count as unchanged. The id is that of a tree
    /// which exists only in this `History`.
    pub fn working_copy(&self, except: &[PathBuf]) -> Result<Id> {
        working_copy(&self.git, except).map(Id)
    }

    /// The same version, and the uncommitted work that it cannot hold. For that, submodules are read too.
    pub fn working_copy_and_rest(&self, except: &[PathBuf]) -> Result<(Id, Vec<PassedOver>)> {
        let listing = working_files(&self.git, except)?;
        Ok((
            Id(listing.files.write_tree(&self.git)?),
            passed_over::find(&self.git, &listing, except),
        ))
    }

    /// The files that differ between two versions.
    pub fn changes(&self, old: Id, new: Id) -> Result<Vec<Change>> {
        diff::changes(&self.git, old.0, new.0)
    }

    /// The same with a patch.
    pub fn diff(&self, old: Id, new: Id) -> Result<Diff> {
        diff::diff(&self.git, old.0, new.0)
    }

    /// The version with no files, to compare a first commit with.
    pub fn nothing(&self) -> Id {
        Id(self.git.object_hash().empty_tree())
    }

    /// The content of a regular file, named from the top. A link or a directory gives `None`.
    pub fn file(&self, version: Id, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        let entry = self
            .git
            .entry_at(version.0, disk::bytes(path.as_ref()))?
            .filter(|entry| entry.mode.is_blob());
        entry.map(|entry| Ok(self.git.read(&entry.oid, &mut Vec::new())?.data.to_vec())).transpose()
    }

    /// Writes a version's files, exactly as they are stored, into an empty or new directory.
    ///
    /// Links are written as links and never followed. A submodule becomes an empty directory.
    pub fn export(&self, version: Id, dir: &Path) -> Result<()> {
        std::fs::create_dir_all(dir).at(dir)?;
        if std::fs::read_dir(dir).at(dir)?.next().is_some() {
            return Err(std::io::ErrorKind::DirectoryNotEmpty).at(dir);
        }
        let checkout = Checkout {
            git: &self.git,
            root: &dir.canonicalize().at(dir)?,
            conversion: Conversion::None,
        };
        checkout.switch(&Files::default(), Files::of(&self.git, Some(version.0))?).map(drop)
    }
}

/// Stores the user's working files, and returns their tree.
pub(crate) fn working_copy(git: &Git, except: &[PathBuf]) -> Result<gix::ObjectId> {
    working_files(git, except)?.files.write_tree(git)
}

pub(crate) fn working_files(git: &Git, except: &[PathBuf]) -> Result<Listing> {
    if git.layout.is_bare() {
        return Ok(Listing { files: Files::of(git, git.base()?)?, ..Listing::default() });
    }
    let root = &git.layout.root;
    let skip = relative_to(root, root, except);
    let mut listing = Walk { skip: &skip, ..Walk::new(root, Untracked::Add) }.snapshot(
        git,
        git.tracked()?,
        git.conversion(),
    )?;
    let files = &mut listing.files;
    if !skip.is_empty() {
        // The index may have staged edits to them.
        let is_skipped = |path: &[u8]| skip.iter().any(|skipped| disk::is_within(path, skipped));
        files.0.retain(|entry| !is_skipped(&entry.path));
        files.0.extend(
            Files::of(git, git.base()?)?.0.into_iter().filter(|entry| is_skipped(&entry.path)),
        );
        files.sort();
    }
    Ok(listing)
}
