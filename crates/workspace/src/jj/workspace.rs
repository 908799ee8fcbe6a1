//! Adding, moving and forgetting the jj workspaces that we make.

use gix::ObjectId;
use jj_lib::commit::Commit;
use jj_lib::local_working_copy::LocalWorkingCopy;
use jj_lib::repo::Repo as _;
use jj_lib::working_copy::WorkingCopy;
use jj_lib::workspace_store::{SimpleWorkspaceStore, WorkspaceStore};
use pollster::FutureExt;

use super::{Jj, object_id, repo_dir};
use crate::disk;
use crate::error::{During, Error, Result};
use crate::git::Git;

/// The commit that the working files are based on.
///
/// That is the working-copy commit's parent as of the operation that last wrote the files. If the
/// commit has been rewritten elsewhere since, the files have not followed it.
pub(crate) fn parent(git: &Git) -> Result<Option<ObjectId>> {
    let jj = Jj::read(git)?;
    let name = jj.workspace_name()?;
    let when_written = || {
        let operation = jj
            .repo
            .loader()
            .load_operation(jj.working_copy().ok()?.operation_id())
            .block_on()
            .ok()?;
        operation.view().block_on().ok()?.get_wc_commit_id(&name).cloned()
    };
    let Some(commit) = when_written().or_else(|| jj.repo.view().get_wc_commit_id(&name).cloned())
    else {
        return Err(Error::NoWorkspace(name.as_str().to_owned()));
    };
    Ok(jj.commit(object_id(&commit))?.parent_ids().first().and_then(object_id))
}

/// Makes a jj workspace of the directory, which holds the files of `start`.
pub(crate) fn attach(git: &Git, start: Option<ObjectId>) -> Result<()> {
    let mut jj = Jj::write(git)?;
    let (name, start) = (jj.workspace_name()?, jj.commit(start)?);
    if start.has_conflict() {
        let rule = "it has unresolved conflicts";
        return Err(Error::Invalid { what: "start", value: start.id().to_string(), rule });
    }
    jj.workspace_store()?.add(&name, &git.layout.root).during("add a jj workspace")?;
    let mut transaction = jj.repo.start_transaction();
    transaction.repo_mut().add_head(&start).block_on().during("add a commit to jj")?;
    let working =
        transaction.repo_mut().check_out(name, &start).block_on().during("add a jj workspace")?;
    jj.publish(transaction, "add workspace")?;
    jj.write_state(&working)
}

/// Puts the working copy on `new`, and moves the bookmark there from `old`. No working file changes.
pub(crate) fn advance(
    git: &Git,
    bookmark: Option<&str>,
    old: Option<ObjectId>,
    new: ObjectId,
) -> Result<()> {
    let mut jj = Jj::write(git)?;
    let (name, commit) = (jj.workspace_name()?, jj.commit(Some(new))?);
    let mut transaction = jj.repo.start_transaction();
    let repo = transaction.repo_mut();
    repo.add_head(&commit).block_on().during("add a commit to jj")?;
    if let Some(bookmark) = bookmark {
        // Commits made with jj itself leave the bookmark behind, and it may catch up.
        let current = jj.bookmark(git, bookmark)?;
        let is_behind = |(current, old)| {
            git.common_ancestor(current, old).is_ok_and(|found| found == Some(current))
        };
        let from = if current.is_none() || current.zip(old).is_some_and(is_behind) {
            current
        } else {
            old
        };
        jj.move_bookmark(git, repo, bookmark, from, Some(new))?;
    }
    // What jj snapshotted of the files is superseded by the commit, unless it was given a description or a child.
    let previous =
        jj.repo.view().get_wc_commit_id(&name).map(|id| jj.commit(object_id(id))).transpose()?;
    let is_superseded = |previous: &Commit| {
        previous.description().is_empty()
            && previous.tree_ids() == commit.tree_ids()
            && jj.repo.view().heads().contains(previous.id())
            && jj.repo.view().local_bookmarks_for_commit(previous.id()).next().is_none()
    };
    let working = repo.check_out(name, &commit).block_on().during("move jj's working copy")?;
    if let Some(previous) = previous.filter(is_superseded) {
        repo.record_abandoned_commit(&previous);
    }
    jj.publish(transaction, "commit workspace")?;
    jj.write_state(&working)
}

/// Forgets the workspace, as `jj workspace forget` does.
pub(crate) fn detach(git: &Git) -> Result<()> {
    let mut jj = Jj::write(git)?;
    let name = jj.workspace_name()?;
    if jj.repo.view().get_wc_commit_id(&name).is_some() {
        let mut transaction = jj.repo.start_transaction();
        transaction
            .repo_mut()
            .remove_workspace(&name)
            .block_on()
            .during("forget a jj workspace")?;
        jj.publish(transaction, "forget workspace")?;
    }
    disk::remove(&jj.replay_record()?)?;
    jj.workspace_store()?.forget(&[&name]).during("forget a jj workspace")
}

impl Jj {
    fn workspace_store(&self) -> Result<SimpleWorkspaceStore> {
        SimpleWorkspaceStore::load(repo_dir(&self.layout)?).during("read jj's workspaces")
    }

    /// Writes `.jj` afresh, whatever a session made of it, for files that are based on `working`.
    fn write_state(&self, working: &Commit) -> Result<()> {
        let (dot_jj, state) = (self.layout.root.join(".jj"), self.state_dir());
        disk::remove(&dot_jj)?;
        disk::private_dir(&state)?;
        disk::write(&dot_jj.join("repo"), disk::bytes(repo_dir(&self.layout)?))?;
        disk::write(&state.join("type"), LocalWorkingCopy::name())?;
        let (store, root, operation) =
            (self.repo.store().clone(), self.layout.root.clone(), self.repo.op_id());
        let copy = LocalWorkingCopy::init(
            store,
            root,
            state,
            operation.clone(),
            self.workspace_name()?,
            self.repo.settings(),
        );
        let mut locked = copy
            .during("write jj's working copy")?
            .start_mutation()
            .block_on()
            .during("lock jj's working copy")?;
        locked.reset(working).block_on().during("write jj's working copy")?;
        locked.finish(operation.clone()).block_on().map(drop).during("write jj's working copy")
    }
}
