//! A replay in a jj workspace.
//!
//! jj keeps conflicts in commits, so all copies are made at once. They are known by their change
//! ids, which are recorded before the operation that makes them visible.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use jj_lib::backend::{ChangeId, CopyId, FileId, MergedTreeValueExt as _, TreeValue};
use jj_lib::commit::Commit;
use jj_lib::matchers::{
    EverythingMatcher, FilesMatcher, NothingMatcher, PrefixMatcher, UnionMatcher,
};
use jj_lib::merge::Merge;
use jj_lib::merged_tree::MergedTree;
use jj_lib::merged_tree_builder::MergedTreeBuilder;
use jj_lib::object_id::ObjectId as _;
use jj_lib::repo::Repo as _;
use jj_lib::repo_path::RepoPathBuf;
use pollster::FutureExt;
use serde::{Deserialize, Serialize};

use super::{Jj, commit_id, object_id, repo_dir};
use crate::error::{At, During, Result};
use crate::git::Git;
use crate::layout::relative_to;
use crate::replay::{Range, has_markers};
use crate::{Id, Progress, Replay, ReplayError, ReplayRequest, ReplayState, Repo, disk, step};

#[derive(Debug)]
struct JjReplay(Repo);

pub(crate) fn replay(repo: &Repo) -> Result<Box<dyn Replay>> {
    Ok(Box::new(JjReplay(repo.clone())))
}

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    range: Range,
    /// The change ids of the copies, oldest first.
    changes: Vec<String>,
    phase: Phase,
    /// The working copy's change at the start.
    restore: String,
    /// Its parents, since jj drops an empty change on leaving it. The root commit is `None`.
    restore_parents: Vec<Option<Id>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// The copies may not be visible yet.
    Copying,
    /// The working files may not have followed the working-copy commit yet.
    CheckingOut,
    Stopped,
    Aborting,
}

impl Jj {
    pub(super) fn replay_record(&self) -> Result<PathBuf> {
        let name = crate::workspace::digest(self.workspace_name()?.as_str().as_bytes());
        Ok(repo_dir(&self.layout)?.join(format!("agentcore-replay-{name}.json")))
    }

    fn enter(&self, record: &mut Record, phase: Phase) -> Result<()> {
        record.phase = phase;
        disk::save(&self.replay_record()?, record)?;
        step("replay phase recorded");
        Ok(())
    }

    /// The visible commits of a change.
    fn visible(&self, change: &str) -> Result<Vec<Commit>> {
        let Some(change) = ChangeId::try_from_hex(change) else { return Ok(Vec::new()) };
        let targets = self.repo.resolve_change_id(&change).block_on().during("find a jj change")?;
        let ids = targets.and_then(|targets| targets.into_visible()).unwrap_or_default();
        ids.iter().map(|id| self.commit(object_id(id))).collect()
    }

    /// The copies as they are now, unless one has been abandoned or has diverged.
    fn copies(&self, record: &Record) -> Result<Option<Vec<Commit>>> {
        let only = |change: &String| {
            Ok(<[Commit; 1]>::try_from(self.visible(change)?).ok().map(|[commit]| commit))
        };
        record.changes.iter().map(only).collect()
    }

    fn replay_state(&self, record: &Record) -> Result<ReplayState> {
        let copies = self.copies(record)?;
        let ids: Vec<_> =
            copies.iter().flatten().filter_map(|copy| object_id(copy.id()).map(Id)).collect();
        Ok(match copies.filter(|_| record.phase == Phase::Stopped) {
            Some(copies) => {
                let conflicted = copies.iter().find(|copy| copy.has_conflict());
                record.range.outcome(
                    &ids,
                    conflicted.map(|copy| conflicts(&copy.tree())).unwrap_or_default().into_iter(),
                )
            }
            None => record.range.state(&ids, Progress::Interrupted),
        })
    }

    fn make_copies(&mut self, record: &mut Record) -> Result<()> {
        let originals: Vec<_> =
            record.range.commits.iter().rev().map(|commit| commit_id(commit.0)).collect();
        let mut transaction = self.repo.start_transaction();
        let repo = transaction.repo_mut();
        for commit in [record.range.head, record.range.onto] {
            repo.index_commits(&[self.commit(Some(commit.0))?])
                .block_on()
                .during("add a commit to jj")?;
        }
        let onto = [commit_id(record.range.onto.0)];
        let made =
            jj_lib::rewrite::duplicate_commits(repo, &originals, &Default::default(), &onto, &[])
                .block_on();
        let made = made.during("copy commits")?.duplicated_commits;
        record.changes =
            originals.iter().rev().filter_map(|id| Some(made.get(id)?.change_id().hex())).collect();
        self.enter(record, Phase::Copying)?;
        self.publish(transaction, "replay")
    }

    /// Puts the working copy on the first copy that conflicts, or else on the last.
    fn go_to_stop(&mut self, mut record: Record) -> Result<ReplayState> {
        self.enter(&mut record, Phase::CheckingOut)?;
        let copies = self.copies(&record)?.ok_or(ReplayError::Moved)?;
        let stop = match copies.iter().find(|copy| copy.has_conflict()).or(copies.last()) {
            Some(copy) => copy.clone(),
            None => self.commit(Some(record.range.onto.0))?,
        };
        // After a crash it may be there already, with a resolution that was not squashed yet.
        if self.working_commit()?.parent_ids() != [stop.id().clone()] {
            let mut transaction = self.repo.start_transaction();
            let moved = transaction.repo_mut().check_out(self.workspace_name()?, &stop).block_on();
            moved.during("move jj's working copy")?;
            self.publish(transaction, "go to a replayed commit")?;
        }
        self.update_files()?;
        record.phase = Phase::Stopped;
        let state = self.replay_state(&record)?;
        match state.candidate() {
            Some(_) => disk::remove(&self.replay_record()?)?,
            None => self.enter(&mut record, Phase::Stopped)?,
        }
        Ok(state)
    }

    /// `tree` with the files that have replaced jj's descriptions of conflicts, which its snapshots pass over.
    fn with_placed_files(&self, git: &Git, tree: MergedTree) -> Result<MergedTree> {
        let mut builder = MergedTreeBuilder::new(tree.clone());
        for (path, value) in tree.conflicts() {
            // Only a conflict with a directory, link or submodule is described.
            if value.during("read a jj conflict")?.to_file_merge().is_some() {
                continue;
            }
            let absolute = self.layout.root.join(path.as_internal_file_string());
            let Some(mut file) = disk::open_regular(&absolute)? else { continue };
            let mut content = Vec::new();
            file.read_to_end(&mut content).at(&absolute)?;
            if !content.starts_with(b"Conflict:\n") {
                let placed = TreeValue::File {
                    id: FileId::from_bytes(git.store(gix::objs::Kind::Blob, &content)?.as_bytes()),
                    executable: file.metadata().at(&absolute)?.permissions().mode() & 0o100 != 0,
                    copy_id: CopyId::placeholder(),
                };
                builder.set_or_remove(path, Merge::normal(placed));
            }
        }
        builder.write_tree().block_on().during("write a jj tree")
    }

    /// Moves the working copy's changes into the copy below it.
    fn squash(&mut self, git: &Git, record: &mut Record, accept: &[PathBuf]) -> Result<()> {
        let root = self.layout.root.clone();
        let accept = relative_to(&root, &root, accept);
        let tracked = accept
            .iter()
            .filter_map(|path| RepoPathBuf::from_internal_string(path.to_string()).ok());
        // jj shows a directory that conflicts with a file as one file, so all that is put there is new to it.
        let below = self.working_commit()?.parent_ids().first().and_then(object_id);
        let disputed =
            PrefixMatcher::new(self.commit(below)?.tree().conflicts().map(|(path, _)| path));
        let working =
            self.snapshot(git, &UnionMatcher::new(FilesMatcher::new(tracked), disputed))?;
        let copies = self.copies(record)?.ok_or(ReplayError::Moved)?;
        let copy = copies
            .iter()
            .find(|copy| working.parent_ids() == [copy.id().clone()])
            .ok_or(ReplayError::Moved)?;
        let tree = self.with_placed_files(git, working.tree())?;
        // jj takes markers that it can no longer parse for the file's resolved text.
        let mut unresolved = conflicts(&tree);
        for path in conflicts(&copy.tree())
            .into_iter()
            .filter(|path| !accept.iter().any(|accepted| accepted == path))
        {
            let is_marked =
                disk::read_regular(&root.join(&path))?.is_some_and(|content| has_markers(&content));
            unresolved.extend(is_marked.then_some(path));
        }
        if !unresolved.is_empty() {
            unresolved.sort();
            unresolved.dedup();
            let conflicts = unresolved.into_iter().map(PathBuf::from).collect();
            let state = ReplayState {
                progress: Progress::Conflicted { conflicts },
                ..self.replay_state(record)?
            };
            return Err(ReplayError::Unresolved(Box::new(state)).into());
        }
        let mut transaction = self.repo.start_transaction();
        let rewritten =
            transaction.repo_mut().rewrite_commit(copy).set_tree(tree.clone()).write().block_on();
        let parent = vec![rewritten.during("rewrite a jj commit")?.id().clone()];
        // Rebasing the working copy would apply the resolution a second time.
        let emptied = transaction
            .repo_mut()
            .rewrite_commit(&working)
            .set_parents(parent)
            .set_tree(tree)
            .write()
            .block_on();
        emptied.during("rewrite a jj commit")?;
        self.enter(record, Phase::CheckingOut)?;
        self.publish(transaction, "resolve a replayed commit")
    }

    fn discard_copies(&mut self, record: &Record) -> Result<()> {
        let copies = record
            .changes
            .iter()
            .map(|change| self.visible(change))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let (name, working) = (self.workspace_name()?, self.working_commit()?);
        let mut transaction = self.repo.start_transaction();
        let repo = transaction.repo_mut();
        let restore = match self.visible(&record.restore)?.pop() {
            Some(restore) => restore,
            None => {
                let parents =
                    record.restore_parents.iter().map(|parent| self.commit(parent.map(|id| id.0)));
                let parents = parents.collect::<Result<Vec<_>>>()?;
                let tree = jj_lib::rewrite::merge_commit_trees(repo, &parents)
                    .block_on()
                    .during("merge jj trees")?;
                let ids = parents.iter().map(|parent| parent.id().clone()).collect();
                repo.new_commit(ids, tree).write().block_on().during("write a jj commit")?
            }
        };
        repo.edit(name, &restore).block_on().during("move jj's working copy")?;
        let is_on_a_copy = copies.iter().any(|copy| working.parent_ids().contains(copy.id()));
        copies
            .iter()
            .chain(is_on_a_copy.then_some(&working))
            .for_each(|commit| repo.record_abandoned_commit(commit));
        self.publish(transaction, "abort replay")
    }
}

fn conflicts(tree: &MergedTree) -> Vec<String> {
    let mut paths: Vec<_> = tree.conflicts().map(|(path, _)| path.into_internal_string()).collect();
    paths.sort();
    paths
}

impl JjReplay {
    fn begin(&self) -> Result<(Git, Jj, Option<Record>)> {
        let git = self.0.open()?;
        let jj = Jj::write(&git)?;
        let record = disk::load(&jj.replay_record()?)?;
        Ok((git, jj, record))
    }
}

impl Replay for JjReplay {
    fn start(&self, request: &ReplayRequest) -> Result<ReplayState> {
        let (git, mut jj, record) = self.begin()?;
        if let Some(record) = record {
            return Err(ReplayError::UnderWay(Box::new(jj.replay_state(&record)?)).into());
        }
        let working = jj.snapshot(&git, &EverythingMatcher)?;
        let mut record = Record {
            range: Range::resolve(&git, request)?,
            changes: Vec::new(),
            phase: Phase::Copying,
            restore: working.change_id().hex(),
            restore_parents: working
                .parent_ids()
                .iter()
                .map(|parent| object_id(parent).map(Id))
                .collect(),
        };
        jj.make_copies(&mut record)?;
        jj.go_to_stop(record)
    }

    fn status(&self) -> Result<Option<ReplayState>> {
        let jj = Jj::read(&self.0.open()?)?;
        disk::load(&jj.replay_record()?)?.map(|record| jj.replay_state(&record)).transpose()
    }

    fn resume(&self, accept: &[PathBuf]) -> Result<ReplayState> {
        let (git, mut jj, record) = self.begin()?;
        let mut record = record.ok_or(ReplayError::NoReplay)?;
        match record.phase {
            Phase::Aborting => return Err(ReplayError::Aborting.into()),
            Phase::Copying if jj.copies(&record)?.is_none() => jj.make_copies(&mut record)?,
            Phase::Stopped => jj.squash(&git, &mut record, accept)?,
            Phase::Copying | Phase::CheckingOut => {}
        }
        jj.go_to_stop(record)
    }

    fn abort(&self) -> Result<()> {
        let (git, mut jj, record) = self.begin()?;
        let mut record: Record = record.ok_or(ReplayError::NoReplay)?;
        if record.phase == Phase::Stopped {
            // The files that were edited must be known to jj, or it would not put them back.
            jj.snapshot(&git, &NothingMatcher)?;
        }
        jj.enter(&mut record, Phase::Aborting)?;
        jj.discard_copies(&record)?;
        jj.update_files()?;
        disk::remove(&jj.replay_record()?)
    }
}
