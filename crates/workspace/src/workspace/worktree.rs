//! One git worktree or jj workspace, from its making to its release.

use std::fs;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::worktrees::{Phase, Record, Worktrees};
use super::{Info, Released, Saved, Workspace, digest, linked};
use crate::error::{At, Error, Result};
use crate::files::{Conversion, Files, Listing, Nested, Untracked, Walk};
use crate::git::Git;
use crate::layout::Layout;
use crate::lock::Lock;
use crate::{Change, Diff, Id, ReplayError, Repo, diff, disk, import, jj};

#[derive(Debug)]
pub(super) struct Worktree {
    provider: Worktrees,
    record: Record,
    info: Info,
    /// Built from the record, never from the `.git` or `.jj` in the directory.
    repo: Repo,
    /// What git or jj calls it. Two homes can use one name in one repository, so it has a suffix.
    registered_as: String,
    pub hold: Option<Lock>,
}

impl Worktree {
    pub(super) fn new(provider: &Worktrees, record: Record) -> Self {
        let path = provider.path(&record.name);
        let registered_as = format!("{}-{}", record.name, &digest(disk::bytes(&path))[..6]);
        let users = &provider.repo.layout;
        let common_dir = users.common_dir.clone();
        let layout = Layout {
            root: path.clone(),
            git_dir: if record.jj {
                common_dir.clone()
            } else {
                common_dir.join("worktrees").join(&registered_as)
            },
            common_dir,
            jj_repo: users.jj_repo.clone().filter(|_| record.jj),
            jj_workspace: record.jj.then(|| registered_as.clone()),
            has_dot_git: !record.jj,
        };
        let (branch, start, carried_edits) =
            (record.branch.clone(), record.start, record.carried_edits);
        let info = Info { name: record.name.clone(), path, branch, start, carried_edits };
        let repo = Repo::new(layout, provider.repo.settings.clone());
        Self { provider: provider.clone(), record, info, repo, registered_as, hold: None }
    }

    fn start(&self) -> Option<ObjectId> {
        self.record.start.map(|start| start.0)
    }

    fn enter(&mut self, phase: Phase) -> Result<()> {
        self.record.phase = phase;
        disk::save(&self.provider.record_path(&self.record.name), &self.record)?;
        crate::step("workspace phase recorded");
        Ok(())
    }

    pub(super) fn make(&mut self, users: &Git) -> Result<()> {
        self.enter(Phase::Making)?;
        if let Some(branch) = self.record.branch.as_ref().filter(|_| self.record.own_branch) {
            let created = users.swap_branch(branch, None, self.start());
            // If another process made it first, it is not ours to delete.
            self.record.own_branch = created.is_ok();
            created?;
            crate::step("branch created");
        }
        let conversion = if self.record.jj { Conversion::None } else { Conversion::AsGit };
        let files = self.provider.pool(users)?.check_out(
            users,
            &self.info.path,
            self.start(),
            conversion,
        )?;
        let pristine = self.provider.pristine_path(&self.record.name);
        files.write(users, &pristine)?;
        crate::step("files checked out");
        match self.record.jj {
            true => jj::attach(&self.repo.open()?, self.start())?,
            false => linked::attach(
                &self.repo.layout,
                self.record.branch.as_deref(),
                self.start(),
                &pristine,
            )?,
        }
        crate::step("workspace registered");
        self.enter(Phase::Ready)
    }

    /// Waits for the workspace's turn, and checks that it is still the one that this handle was made for.
    fn turn(&self) -> Result<Lock> {
        let turn = self.provider.turn(&self.record.name)?;
        match self.provider.record(&self.record.name)? {
            Some(record) if record.phase == Phase::Ready && record.made == self.record.made => {
                Ok(turn)
            }
            _ => Err(Error::NoWorkspace(self.record.name.clone())),
        }
    }

    fn snapshot(&self, git: &Git) -> Result<Listing> {
        let mut known = git.tracked()?;
        if self.record.jj {
            known = known
                .with_stats_of(&Files::read(git, &self.provider.pristine_path(&self.record.name))?);
        }
        let walk =
            Walk { nested: Nested::Unregistered, ..Walk::new(&self.info.path, Untracked::Add) };
        walk.snapshot(git, known, git.conversion())
    }

    /// Gives `compare` the tree that it started with and that of its files now.
    fn compare<T>(&self, compare: fn(&Git, ObjectId, ObjectId) -> Result<T>) -> Result<T> {
        let _turn = self.turn()?;
        let git = self.repo.open()?.buffered();
        compare(
            &git,
            git.tree_or_empty(self.start())?,
            self.snapshot(&git)?.files.write_tree(&git)?,
        )
    }

    /// Moves the workspace, and its branch, from the commit `old` to `new`. No file changes.
    fn advance(
        &self,
        git: &Git,
        old: Option<ObjectId>,
        new: ObjectId,
        known: &Files,
    ) -> Result<()> {
        match self.record.jj {
            true => jj::advance(git, self.record.branch.as_deref(), old, new),
            false => linked::advance(git, old, new, known),
        }
    }

    /// Takes a workspace in any phase to its end. The caller has its turn.
    pub(super) fn finish(&mut self) -> Result<Released> {
        let users = self.provider.repo.open()?;
        let (name, path) = (self.record.name.clone(), self.info.path.clone());
        let mut released = Released::new(&name);
        let mut ignored = None;
        if self.record.phase == Phase::Ready {
            match self.save_work(&users, &mut released)? {
                Some(listing)
                    if listing.repositories.is_empty() && listing.unstorable.is_empty() =>
                {
                    ignored = Some(listing.left_out);
                }
                _ if path.symlink_metadata().is_ok() => {
                    released.kept = Some(self.keep_directory()?)
                }
                _ => {}
            }
            self.enter(Phase::Releasing)?;
        }
        match self.record.jj {
            true => jj::detach(&self.repo.open()?)?,
            false => linked::detach(&self.repo.layout)?,
        }
        crate::step("workspace unregistered");
        released.branch = self.settle_branch(&users)?;
        let pristine = self.provider.pristine_path(&name);
        if let Some(ignored) = ignored {
            self.provider.pool(&users)?.keep(&path, &pristine, &ignored)?;
        }
        [path, pristine, self.provider.record_path(&name)]
            .iter()
            .try_for_each(|path| disk::remove(path))?;
        Ok(released)
    }

    /// Saves the files and commits that no branch has. Returns the listing if the files could be read.
    fn save_work(&self, users: &Git, released: &mut Released) -> Result<Option<Listing>> {
        // Without its metadata, which `git worktree remove` deletes, there is nothing to compare the files with.
        let Ok((head, git)) = self.repo.open().and_then(|git| Ok((git.base()?, git))) else {
            return Ok(None);
        };
        let listing = self.snapshot(&git).ok();
        let tree = listing.as_ref().map(|listing| listing.files.write_tree(&git)).transpose()?;
        let is_on_branch = match self.record.jj {
            true => jj::is_visible(&git, head)?,
            false => git.head_name().is_ok_and(|name| name.is_some()),
        };
        let unsaved = match tree {
            Some(tree) if tree != git.tree_or_empty(head)? => Some(git.commit_tree(
                tree,
                head,
                &format!("Unsaved work of the workspace {}", self.record.name),
            )?),
            _ => head.filter(|_| head != self.start() && !is_on_branch),
        };
        if let Some(commit) = unsaved {
            let name = format!("agentcore/saved/{}-{}", self.record.name, Id(commit).short());
            let reference = if self.record.jj { name } else { format!("refs/{name}") };
            match self.record.jj {
                true => {
                    users.swap_branch(&reference, users.read_branch(&reference)?, Some(commit))?
                }
                false => git.swap_ref(&reference, git.read_ref(&reference)?, Some(commit))?,
            }
            crate::step("work saved");
            released.saved = Some(Saved { reference, commit: Id(commit) });
        }
        Ok(listing)
    }

    fn keep_directory(&self) -> Result<PathBuf> {
        let all = self.provider.kept_dir();
        disk::private_dir(&all)?;
        let unique = tempfile::Builder::new()
            .prefix(&format!("{}-", self.registered_as))
            .tempdir_in(&all)
            .at(&all)?;
        let kept = unique.keep().join(&self.record.name);
        fs::rename(&self.info.path, &kept).at(&self.info.path)?;
        if !kept.is_symlink() && !self.record.jj && kept.join(".git").is_file() {
            disk::remove(&kept.join(".git"))?;
        }
        Ok(kept)
    }

    /// Deletes a branch that was made for nothing. Returns the branch if it stays.
    fn settle_branch(&self, users: &Git) -> Result<Option<String>> {
        let Some(branch) = &self.record.branch else { return Ok(None) };
        let tip = users.read_branch(branch)?;
        let unused = self.record.own_branch && tip == self.start();
        let deleted = unused && users.swap_branch(branch, tip, None).is_ok();
        Ok((tip.is_some() && !deleted).then(|| branch.clone()))
    }
}

impl Workspace for Worktree {
    fn info(&self) -> &Info {
        &self.info
    }

    fn repo(&self) -> Option<&Repo> {
        Some(&self.repo)
    }

    fn changes(&self) -> Result<Vec<Change>> {
        self.compare(diff::changes)
    }

    fn diff(&self) -> Result<Diff> {
        self.compare(diff::diff)
    }

    fn commit(&self, message: &str) -> Result<Option<Id>> {
        let _turn = self.turn()?;
        if let Some(state) = self.replay()?.status()? {
            return Err(ReplayError::UnderWay(Box::new(state)).into());
        }
        let git = self.repo.open()?;
        let (head, listing) = (git.base()?, self.snapshot(&git)?);
        if let Some(path) = listing.unstorable.first() {
            return Err(Error::Unstorable(self.info.path.join(disk::path(path))));
        }
        let tree = listing.files.write_tree(&git)?;
        if tree == git.tree_or_empty(head)? {
            return Ok(None);
        }
        let commit = git.commit_tree(tree, head, message)?;
        self.advance(&git, head, commit, &listing.files)?;
        Ok(Some(Id(commit)))
    }

    fn import(&self, scratch: &Path) -> Result<Option<Id>> {
        let _turn = self.turn()?;
        let git = self.repo.open()?;
        import::import(&git, scratch, |received| {
            let head = git.base()?;
            if !received.may_replace(head) {
                return Err(Error::BranchMoved(
                    self.record.branch.clone().unwrap_or_else(|| "HEAD".into()),
                ));
            }
            self.advance(&git, head, received.tip, &git.tracked()?)
        })
    }

    fn remove_metadata(&self) -> Result<()> {
        let _turn = self.turn()?;
        if !self.record.jj {
            // `git worktree prune` would otherwise take it for a deleted one.
            disk::write(&self.repo.layout.git_dir.join("locked"), "a session works in it\n")?;
        }
        [".git", ".jj"].iter().try_for_each(|name| disk::remove(&self.info.path.join(name)))
    }

    fn release(mut self: Box<Self>) -> Result<Released> {
        let _turn = self.turn()?;
        let _hold = self.hold.take().map_or_else(|| self.provider.hold(&self.record.name), Ok)?;
        self.finish()
    }
}
