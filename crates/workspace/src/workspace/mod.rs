//! Places for a session to work, and the providers that hand them out.

mod directory;
mod linked;
mod spares;
mod worktree;
mod worktrees;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::directory::InPlace;
pub use self::worktrees::Worktrees;
use crate::diff::lossy;
use crate::error::{Error, Result};
use crate::{Change, Diff, Id, Replay, Repo};

/// Hands out workspaces by name. Every call blocks, and is safe beside the same calls in other processes.
pub trait Provider: Debug + Send + Sync {
    /// Makes a workspace. It lasts until it is released, which any process may do.
    fn acquire(&self, request: &Acquire) -> Result<Box<dyn Workspace>>;

    /// A workspace that was acquired earlier.
    fn open(&self, name: &str) -> Result<Box<dyn Workspace>>;

    /// The workspaces that have not been released, by name.
    fn list(&self) -> Result<Vec<Info>>;

    /// Releases the workspace of this name.
    fn release(&self, name: &str) -> Result<Released> {
        self.open(name)?.release()
    }

    /// Releases what a crash left behind, and frees what is kept for reuse.
    fn prune(&self) -> Result<Vec<Released>>;
}

/// A directory that a session works in. Nothing here reads metadata that the session could write.
pub trait Workspace: Debug + Send + Sync {
    /// Its name, directory and branch.
    fn info(&self) -> &Info;

    /// The repository with this workspace as its checkout, for a view or a replay.
    fn repo(&self) -> Option<&Repo>;

    /// What differs between its files and those that it started with, committed or not.
    fn changes(&self) -> Result<Vec<Change>>;

    /// The same with a patch.
    fn diff(&self) -> Result<Diff>;

    /// Commits its files on its branch. With nothing new to commit it returns `None`.
    fn commit(&self, message: &str) -> Result<Option<Id>>;

    /// Moves its branch to what a session committed at level `write`, as [`Repo::import`] does.
    /// Its files stay as they are, so a [`Workspace::commit`] after this takes the rest.
    fn import(&self, scratch: &Path) -> Result<Option<Id>>;

    /// Replays commits with this workspace as the checkout.
    fn replay(&self) -> Result<Box<dyn Replay>> {
        self.repo().ok_or_else(|| Error::NotARepository(self.info().path.clone()))?.replay()
    }

    /// Removes the `.git` or `.jj` from its directory, for a session that could not be kept from writing there.
    /// Everything here goes on working; git and jj themselves no longer do in that directory.
    fn remove_metadata(&self) -> Result<()> {
        Ok(())
    }

    /// Gives it up. Work that no branch has is saved first, and the result says where.
    fn release(self: Box<Self>) -> Result<Released>;
}

/// What to acquire.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Acquire {
    /// Up to 100 letters, digits, `-`, `_` and single dots, starting with a letter or digit.
    pub name: String,
    /// The revision to start from. Without one, the branch if it exists, else the user's own commit.
    pub from: Option<String>,
    /// The branch or bookmark that commits go on. Without one, none moves.
    pub branch: Option<String>,
    /// Whether to start with the user's uncommitted edits.
    pub carry_edits: bool,
    /// Paths whose uncommitted content must not be carried or copied, absolute or from the top.
    pub hidden: Vec<PathBuf>,
    /// Whether pruning may release it once the acquired handle is gone.
    pub temporary: bool,
}

impl Acquire {
    /// A lasting workspace at the user's own commit, on no branch.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            from: None,
            branch: None,
            carry_edits: false,
            hidden: Vec::new(),
            temporary: false,
        }
    }

    /// Starts from this revision.
    pub fn from(mut self, revision: impl Into<String>) -> Self {
        self.from = Some(revision.into());
        self
    }

    /// Commits on this branch or bookmark, which is created if need be.
    pub fn branch(mut self, branch: impl Into<String>) -> Self {
        self.branch = Some(branch.into());
        self
    }

    /// Starts with the user's uncommitted edits and untracked files, as a commit of their own.
    pub fn carry_edits(mut self) -> Self {
        self.carry_edits = true;
        self
    }

    /// Leaves the uncommitted content of these paths behind.
    pub fn hidden(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.hidden.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Ties it to the returned handle. While that lives, only it can release the workspace;
    /// once it is dropped or its process dies, [`Provider::prune`] does.
    pub fn temporary(mut self) -> Self {
        self.temporary = true;
        self
    }
}

/// The facts about a workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// Its name.
    pub name: String,
    /// Its directory.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The branch or bookmark that its commits go on.
    pub branch: Option<String>,
    /// The commit that it started at, carried edits included.
    pub start: Option<Id>,
    /// Whether `start` is a commit of the user's uncommitted edits.
    pub carried_edits: bool,
}

impl Info {
    /// A workspace that has no branch and no history.
    pub fn new(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self {
            name: name.into(),
            path: path.into(),
            branch: None,
            start: None,
            carried_edits: false,
        }
    }
}

/// Where a released workspace's work is now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Released {
    /// The workspace's name.
    pub name: String,
    /// Its branch or bookmark. One that was made for it and never moved is deleted, and not named here.
    pub branch: Option<String>,
    /// The commit that holds what no branch had.
    pub saved: Option<Saved>,
    /// Where its directory was moved to, if it held what no commit can: a repository of its own, or unreadable files.
    pub kept: Option<PathBuf>,
}

impl Released {
    /// A release that had nothing to save.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// Work that was saved on release.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Saved {
    /// The full name of the git reference, or the name of the jj bookmark.
    pub reference: String,
    /// The commit.
    pub commit: Id,
}

/// A name becomes part of file names and references.
fn check_name(name: &str) -> Result<()> {
    let fits = name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && !name.contains("..")
        && !name.ends_with('.')
        && !name.ends_with(".lock");
    let rule = "it takes up to 100 letters, digits, `-`, `_` and inner dots, and starts with a letter or digit";
    if fits {
        Ok(())
    } else {
        Err(Error::Invalid { what: "workspace name", value: name.to_owned(), rule })
    }
}

/// The names in a directory, sorted. One that does not exist has none.
fn names_in(dir: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// Ten digits that stand for `bytes` in a file name.
pub(crate) fn digest(bytes: &[u8]) -> String {
    let id = gix::objs::compute_hash(gix::hash::Kind::Sha256, gix::objs::Kind::Blob, bytes);
    id.expect("only SHA-1 can refuse its input").to_hex_with_len(10).to_string()
}

/// The directory under `home` for all that belongs to the repository or directory at `owner`.
fn home_for(home: &Path, owner: &Path) -> Result<PathBuf> {
    let home = home.join(digest(crate::disk::bytes(owner)));
    crate::disk::private_dir(&home.join("locks"))?;
    crate::error::At::at(home.canonicalize(), &home)
}
