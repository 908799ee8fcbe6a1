//! The provider of git worktrees and jj workspaces.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::spares::Spares;
use super::worktree::Worktree;
use super::{Acquire, Info, Provider, Released, Workspace, check_name, home_for, names_in};
use crate::error::{Error, Result};
use crate::git::Git;
use crate::lock::Lock;
use crate::{Id, Repo, disk, history};

const DEFAULT_SPARES: usize = 8;

/// Hands out checkouts of one repository: jj workspaces if it is a jj repository, else git worktrees.
///
/// The real `git` and `jj` list them as their own. A released checkout is kept as a spare, and the
/// next workspace rewrites only the files in it that differ.
#[derive(Debug, Clone)]
pub struct Worktrees {
    pub(super) repo: Repo,
    pub(super) home: PathBuf,
    most_spares: usize,
}

/// What is known of a workspace. It is written before anything is made, and deleted last.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub name: String,
    /// Nanoseconds since 1970, which tell this workspace from an earlier one of its name.
    pub made: u64,
    pub phase: Phase,
    pub jj: bool,
    pub branch: Option<String>,
    /// Whether the branch was made for this workspace.
    pub own_branch: bool,
    pub start: Option<Id>,
    pub carried_edits: bool,
    pub temporary: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// It has not been handed out, so it holds no work.
    Making,
    Ready,
    /// Its work has been saved.
    Releasing,
}

impl Worktrees {
    /// A provider that keeps its workspaces and records under `home`, which several repositories may share.
    pub fn new(repo: &Repo, home: &Path) -> Result<Self> {
        let home = home_for(home, &repo.layout.common_dir)?;
        ["work", "records"].iter().try_for_each(|name| disk::private_dir(&home.join(name)))?;
        Ok(Self { repo: repo.clone(), home, most_spares: DEFAULT_SPARES })
    }

    /// How many released checkouts to keep for reuse. The default is 8.
    pub fn spares(mut self, most: usize) -> Self {
        self.most_spares = most;
        self
    }

    pub(super) fn pool(&self, git: &Git) -> Result<Spares> {
        Spares::new(git, &self.home, self.most_spares)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.home.join("work").join(name)
    }

    pub(super) fn record_path(&self, name: &str) -> PathBuf {
        self.home.join("records").join(format!("{name}.json"))
    }

    /// The index of the files as they were first checked out.
    pub(super) fn pristine_path(&self, name: &str) -> PathBuf {
        self.home.join("records").join(format!("{name}.index"))
    }

    /// Waits until nothing else is changing the workspace.
    pub(super) fn turn(&self, name: &str) -> Result<Lock> {
        Lock::wait(&self.home.join("locks").join(format!("{name}.turn")))
    }

    /// Takes the lock that a temporary workspace's handle holds.
    pub(super) fn hold(&self, name: &str) -> Result<Lock> {
        let hold = Lock::attempt(&self.home.join("locks").join(format!("{name}.hold")))?;
        hold.ok_or_else(|| Error::WorkspaceBusy(name.to_owned()))
    }

    pub(super) fn record(&self, name: &str) -> Result<Option<Record>> {
        disk::load(&self.record_path(name))
    }

    fn names(&self) -> Vec<String> {
        let files = names_in(&self.home.join("records"));
        files.iter().filter_map(|file| file.strip_suffix(".json")).map(str::to_owned).collect()
    }

    /// Decides where a new workspace starts. Only objects are written.
    fn plan(&self, git: &Git, request: &Acquire) -> Result<Record> {
        let tip =
            request.branch.as_deref().map(|branch| git.read_branch(branch)).transpose()?.flatten();
        if let Some(branch) = &request.branch {
            git.check_not_checked_out(branch)?;
            if tip.is_some() && (request.from.is_some() || request.carry_edits) {
                return Err(Error::BranchExists(branch.clone()));
            }
        }
        let base = match &request.from {
            Some(revision) => Some(git.resolve(revision)?),
            None if tip.is_some() => tip,
            None => git.base()?,
        };
        let mut start = base;
        if request.carry_edits {
            if base != git.base()? {
                let (value, rule) = (
                    request.from.clone().unwrap_or_default(),
                    "edits are carried only onto the commit that they were made on",
                );
                return Err(Error::Invalid { what: "start", value, rule });
            }
            let tree = history::working_copy(git, &request.hidden)?;
            if tree != git.tree_or_empty(base)? {
                start = Some(git.commit_tree(tree, base, "Carry over uncommitted edits")?);
            }
        }
        let jj = git.layout.uses_jj();
        // Git cannot be detached at no commit.
        let needed = (start.is_none() && !jj).then(|| format!("agentcore/{}", request.name));
        Ok(Record {
            name: request.name.clone(),
            made: std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64),
            phase: Phase::Making,
            jj,
            branch: request.branch.clone().or(needed),
            own_branch: tip.is_none(),
            start: start.map(Id),
            carried_edits: start != base,
            temporary: request.temporary,
        })
    }

    /// The directories that releases [moved aside](Released::kept). They have work that no commit holds, so only
    /// those that the user has emptied or taken away are cleared up.
    pub fn kept(&self) -> Vec<PathBuf> {
        let children = |dir: &Path| {
            let entries = dir.read_dir().into_iter().flatten().flatten();
            Vec::from_iter(entries.map(|entry| entry.path()))
        };
        let mut kept = Vec::new();
        for holder in children(&self.kept_dir()) {
            kept.extend(children(&holder).into_iter().filter(|dir| fs::remove_dir(dir).is_err()));
            // A release makes this a moment before it moves a directory in.
            let changed = holder.metadata().and_then(|found| found.modified()).ok();
            if changed.is_some_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() > 60)) {
                let _ = fs::remove_dir(&holder);
            }
        }
        kept.sort();
        kept
    }

    pub(super) fn kept_dir(&self) -> PathBuf {
        self.home.join("kept")
    }
}

impl Provider for Worktrees {
    fn acquire(&self, request: &Acquire) -> Result<Box<dyn Workspace>> {
        let name = &request.name;
        check_name(name)?;
        let _turn = self.turn(name)?;
        match self.record(name)? {
            Some(record) if record.phase != Phase::Ready => {
                drop(Worktree::new(self, record).finish()?)
            }
            None if self.path(name).symlink_metadata().is_err() => {}
            _ => return Err(Error::WorkspaceExists(name.clone())),
        }
        let git = self.repo.open()?;
        let mut worktree = Worktree::new(self, self.plan(&git, request)?);
        worktree.hold = request.temporary.then(|| self.hold(name)).transpose()?;
        if let Err(error) = worktree.make(&git) {
            // If this fails too, the record stays for `prune`.
            let _ = worktree.finish();
            return Err(error);
        }
        Ok(Box::new(worktree))
    }

    fn open(&self, name: &str) -> Result<Box<dyn Workspace>> {
        check_name(name)?;
        let record = self.record(name)?.filter(|record| record.phase == Phase::Ready);
        Ok(Box::new(Worktree::new(
            self,
            record.ok_or_else(|| Error::NoWorkspace(name.to_owned()))?,
        )))
    }

    fn list(&self) -> Result<Vec<Info>> {
        let records =
            self.names().iter().map(|name| self.record(name)).collect::<Result<Vec<_>>>()?;
        let ready = records.into_iter().flatten().filter(|record| record.phase == Phase::Ready);
        Ok(ready.map(|record| Worktree::new(self, record).info().clone()).collect())
    }

    fn prune(&self) -> Result<Vec<Released>> {
        let mut released = Vec::new();
        for name in self.names() {
            let _turn = self.turn(&name)?;
            let (Some(record), Ok(_hold)) = (self.record(&name)?, self.hold(&name)) else {
                continue;
            };
            if record.phase != Phase::Ready || record.temporary || !self.path(&name).exists() {
                released.push(Worktree::new(self, record).finish()?);
            }
        }
        self.pool(&self.repo.open()?)?.clear()?;
        Ok(released)
    }
}
