//! The user's repository.

use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};
use crate::git::Git;
use crate::layout::Layout;
use crate::{History, Id, Settings, import};

/// A git or jj repository, and one of its checkouts. It holds nothing open, and is cheap to clone.
#[derive(Debug, Clone)]
pub struct Repo {
    pub(crate) layout: Layout,
    pub(crate) settings: Settings,
    prefix: PathBuf,
}

impl Repo {
    /// The repository that `dir` is in, or the bare repository that it is.
    pub fn discover(dir: &Path, settings: &Settings) -> Result<Self> {
        Self::find(dir, settings)?.ok_or_else(|| Error::NotARepository(dir.to_owned()))
    }

    /// As [`Repo::discover`], with `None` for a plain directory.
    pub fn find(dir: &Path, settings: &Settings) -> Result<Option<Self>> {
        let dir = dir.canonicalize().at(dir)?;
        let Some(layout) =
            Layout::bare(&dir).map_or_else(|| Layout::discover(&dir), |bare| Ok(Some(bare)))?
        else {
            return Ok(None);
        };
        let prefix = dir.strip_prefix(&layout.root).map(Path::to_owned).unwrap_or_default();
        Ok(Some(Self { layout, settings: settings.clone(), prefix }))
    }

    pub(crate) fn new(layout: Layout, settings: Settings) -> Self {
        Self { layout, settings, prefix: PathBuf::new() }
    }

    pub(crate) fn open(&self) -> Result<Git> {
        Git::open(&self.layout, &self.settings)
    }

    /// The top of the working files.
    pub fn root(&self) -> &Path {
        &self.layout.root
    }

    /// The directory that it was discovered from, relative to the top. Join it to a workspace's path
    /// to find the same directory there.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// Whether workspaces are jj workspaces here, and branches are bookmarks.
    pub fn is_jj(&self) -> bool {
        self.layout.uses_jj()
    }

    /// Opens it for reading revisions, differences and files.
    pub fn history(&self) -> Result<History> {
        Ok(History::new(self.open()?))
    }

    /// Where a branch or bookmark is.
    pub fn branch(&self, name: &str) -> Result<Option<Id>> {
        Ok(self.open()?.read_branch(name)?.map(Id))
    }

    /// Moves a branch or bookmark to `new` if it is still at `old`. `None` stands for its not existing.
    ///
    /// The current branch of any checkout is refused, since its files and index would no longer match.
    pub fn swap_branch(&self, name: &str, old: Option<Id>, new: Option<Id>) -> Result<()> {
        self.open()?.swap_branch(name, old.map(|id| id.0), new.map(|id| id.0))
    }

    /// Brings in what a session committed at level `write`, as the branch or bookmark `branch`.
    ///
    /// `scratch` is the directory that the view was built in. Call it once the session has ended.
    /// It returns the branch's new tip, or `None` if the session committed nothing. The branch must
    /// be new, or where the session started, or where the last import from `scratch` left it.
    pub fn import(&self, scratch: &Path, branch: &str) -> Result<Option<Id>> {
        let git = self.open()?;
        import::import(&git, scratch, |received| {
            let current = git.read_branch(branch)?;
            if current.is_some() && !received.may_replace(current) {
                return Err(Error::BranchMoved(branch.to_owned()));
            }
            git.swap_branch(branch, current, Some(received.tip))
        })
    }
}
