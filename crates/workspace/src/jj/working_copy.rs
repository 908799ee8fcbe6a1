//! Keeping jj's working-copy commit and the working files in step, as the `jj` command does.

use jj_lib::commit::Commit;
use jj_lib::gitignore::GitIgnoreFile;
use jj_lib::matchers::{Matcher, NothingMatcher};
use jj_lib::repo_path::RepoPath;
use jj_lib::working_copy::{LockedWorkingCopy, SnapshotOptions, WorkingCopy};
use pollster::FutureExt;

use super::{Jj, object_id};
use crate::ReplayError;
use crate::error::{During, Error, Result};
use crate::files::global_patterns;
use crate::git::Git;

/// jj's own default for `snapshot.max-new-file-size`.
const LARGEST_NEW_FILE: u64 = 1 << 20;

impl Jj {
    pub(super) fn working_commit(&self) -> Result<Commit> {
        let name = self.workspace_name()?;
        let id = self
            .repo
            .view()
            .get_wc_commit_id(&name)
            .ok_or_else(|| Error::NoWorkspace(name.as_str().into()))?;
        self.commit(object_id(id))
    }

    /// Records the working files in the working-copy commit, and returns it. New files count if they match `track`.
    pub(super) fn snapshot(&mut self, git: &Git, track: &dyn Matcher) -> Result<Commit> {
        let mut locked = self.lock_files()?;
        let working = self.working_commit()?;
        let ignores = GitIgnoreFile::empty().chain(
            RepoPath::root(),
            "info/exclude".as_ref(),
            &global_patterns(git),
        );
        let options = SnapshotOptions {
            base_ignores: ignores.during("read the ignore rules")?,
            progress: None,
            start_tracking_matcher: track,
            force_tracking_matcher: &NothingMatcher,
            max_new_file_size: LARGEST_NEW_FILE,
        };
        let was_current = locked.old_tree().tree_ids() == working.tree_ids();
        let (tree, _) =
            locked.snapshot(&options).block_on().during("snapshot jj's working copy")?;
        let is_recorded = tree.tree_ids() == working.tree_ids();
        let git_moved = self.layout.has_dot_git
            && git.head_commit_id()? != working.parent_ids().first().and_then(object_id);
        if git_moved || !was_current && !is_recorded {
            return Err(ReplayError::Stale.into());
        }
        if !is_recorded {
            let mut transaction = self.repo.start_transaction();
            let rewritten =
                transaction.repo_mut().rewrite_commit(&working).set_tree(tree).write().block_on();
            rewritten.during("rewrite a jj commit")?;
            self.publish(transaction, "snapshot working copy")?;
        }
        self.unlock_files(locked)?;
        self.working_commit()
    }

    /// Brings the working files, and a colocated git's `HEAD` and index, to the working-copy commit.
    pub(super) fn update_files(&mut self) -> Result<()> {
        let (mut locked, working) = (self.lock_files()?, self.working_commit()?);
        if self.layout.has_dot_git {
            let (mut transaction, name) = (self.repo.start_transaction(), self.workspace_name()?);
            let reset =
                jj_lib::git::reset_head(transaction.repo_mut(), &name, &self.layout.root, &working);
            reset.block_on().during("move git's HEAD")?;
            self.publish(transaction, "move git's HEAD")?;
        }
        locked.check_out(&working).block_on().during("update jj's working copy")?;
        self.unlock_files(locked)?;
        crate::step("files checked out");
        Ok(())
    }

    fn lock_files(&self) -> Result<Box<dyn LockedWorkingCopy>> {
        self.working_copy()?.start_mutation().block_on().during("lock jj's working copy")
    }

    fn unlock_files(&self, locked: Box<dyn LockedWorkingCopy>) -> Result<()> {
        locked
            .finish(self.repo.op_id().clone())
            .block_on()
            .map(drop)
            .during("write jj's working copy")
    }
}
