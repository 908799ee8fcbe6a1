//! A replay in a git checkout.
//!
//! Commits are picked in memory up to the next stop. The stop is recorded, and only then are files,
//! index and `HEAD` brought to it, by steps that can all be done twice.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gix::bstr::BString;
use gix::objs::tree::EntryKind;
use serde::{Deserialize, Serialize};

use super::conflict::{Conflict, is_marked};
use super::merge::wanted_path;
use super::pick::{self, Picker};
use super::{Progress, Range, Replay, ReplayError, ReplayRequest, ReplayState};
use crate::error::{Error, Result};
use crate::files::{Checkout, Conversion, Entry, Files, Untracked, Walk, same, write_index};
use crate::git::{Git, Head};
use crate::layout::relative_to;
use crate::lock::Lock;
use crate::{Id, Repo, disk, step};

#[derive(Debug)]
pub(super) struct GitReplay(pub Repo);

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    range: Range,
    copies: Vec<Id>,
    phase: Phase,
    /// What `HEAD` held at the start.
    restore: Head,
    /// The tree of the working files before this stop.
    from: Id,
    /// The tree of the working files at this stop.
    to: Id,
    conflicts: Vec<Conflict>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// Each working file is as `from` or as `to` has it.
    CheckingOut,
    Stopped,
    Aborting,
}

impl Record {
    fn state(&self) -> ReplayState {
        match self.phase {
            Phase::Stopped => self
                .range
                .outcome(&self.copies, self.conflicts.iter().map(|one| one.path.as_bytes())),
            Phase::CheckingOut | Phase::Aborting => {
                self.range.state(&self.copies, Progress::Interrupted)
            }
        }
    }
}

impl GitReplay {
    fn record_path(&self) -> PathBuf {
        self.0.layout.git_dir.join("agentcore-replay.json")
    }

    /// Waits for any other call on this checkout to end, and reads the record.
    fn begin(&self) -> Result<(Lock, Git, Option<Record>)> {
        let turn = Lock::wait(&self.record_path().with_extension("turn"))?;
        Ok((turn, self.0.open()?.buffered(), disk::load(&self.record_path())?))
    }

    fn enter(&self, record: &mut Record, phase: Phase) -> Result<()> {
        record.phase = phase;
        disk::save(&self.record_path(), record)?;
        step("replay phase recorded");
        Ok(())
    }

    fn checkout<'a>(&'a self, git: &'a Git) -> Checkout<'a> {
        Checkout { git, root: self.0.root(), conversion: Conversion::AsGit }
    }

    /// The working files at the paths of `known`.
    fn snapshot(&self, git: &Git, known: Files) -> Result<Files> {
        let listing =
            Walk::new(self.0.root(), Untracked::Note).snapshot(git, known, Conversion::AsGit)?;
        match listing.unstorable.first() {
            Some(path) => Err(Error::Unstorable(self.0.root().join(disk::path(path)))),
            None => Ok(listing.files),
        }
    }

    fn check_way(&self, git: &Git, files: &Files, wanted: &Files) -> Result<()> {
        let obstacles = self.checkout(git).obstacles(files, wanted);
        if obstacles.is_empty() { Ok(()) } else { Err(ReplayError::InTheWay(obstacles).into()) }
    }

    /// Picks up to the next stop and goes there. `files` are the working files, whose tree is `record.from`.
    fn proceed(&self, git: &Git, mut record: Record, files: &Files) -> Result<ReplayState> {
        let stop = Picker::new(git).run(&record.range, &mut record.copies)?;
        (record.to, record.conflicts) = (Id(stop.tree), stop.conflicts);
        let wanted = Files::of(git, Some(stop.tree))?;
        self.check_way(git, files, &wanted)?;
        git.flush()?;
        step("replayed objects written");
        self.enter(&mut record, Phase::CheckingOut)?;
        self.arrive(git, record, files, wanted)
    }

    fn arrive(
        &self,
        git: &Git,
        mut record: Record,
        files: &Files,
        wanted: Files,
    ) -> Result<ReplayState> {
        let head = Head::Detached(Id(record.range.tip(&record.copies)));
        self.move_checkout(git, files, wanted, &record.conflicts, &head)?;
        if record.conflicts.is_empty() {
            record.phase = Phase::Stopped;
            disk::remove(&self.record_path())?;
        } else {
            self.enter(&mut record, Phase::Stopped)?;
        }
        Ok(record.state())
    }

    fn move_checkout(
        &self,
        git: &Git,
        files: &Files,
        wanted: Files,
        conflicts: &[Conflict],
        head: &Head,
    ) -> Result<()> {
        let mut index = self.checkout(git).switch(files, wanted)?.to_index(git);
        step("files checked out");
        if !conflicts.is_empty() {
            Conflict::mark_in(conflicts, &mut index);
        }
        write_index(index, &git.index_file())?;
        step("index written");
        git.write_head(head)?;
        step("HEAD moved");
        Ok(())
    }

    /// The tracked working files, if they settle every conflict.
    fn resolution(
        &self,
        git: &Git,
        record: &Record,
        label: &str,
        accept: &[BString],
    ) -> Result<Files> {
        let paths =
            || record.conflicts.iter().map(|conflict| -> &[u8] { conflict.path.as_bytes() });
        let (left, index) = (Files::of(git, Some(record.to.0))?, git.tracked()?);
        let open: Vec<_> =
            record.conflicts.iter().filter(|conflict| !conflict.is_staged(&index)).collect();
        let blank =
            |path: &[u8]| Entry::new(path.into(), EntryKind::Blob, git.object_hash().null());
        let reopened = open.iter().map(|conflict| conflict.path.as_bytes());
        let mut known = Files(
            reopened.map(|path| left.get(path).cloned().unwrap_or_else(|| blank(path))).collect(),
        );
        known.0.extend(index.0.into_iter().chain(accept.iter().map(|path| blank(path))));
        // A file that is put where one had to make room belongs to the resolution.
        known.0.extend(paths().filter_map(|path| wanted_path(path, label)).map(blank));
        known.sort();
        let files = self.snapshot(git, known)?;

        // A path that the merge left empty, such as the source of two renames, matters only if it is all there is.
        let any_present = paths().any(|path| left.get(path).is_some());
        let same_kind = |path: &&[u8]| {
            left.get(path).zip(files.get(path)).is_some_and(|(old, new)| old.kind == new.kind)
        };
        let unedited = self.checkout(git).unedited(&left, paths().filter(same_kind))?;
        let mut unresolved = BTreeSet::new();
        for path in paths() {
            let was = left.get(path);
            for place in [path].into_iter().chain(wanted_path(path, label)) {
                if is_marked(git, label, was, files.get(place))? {
                    unresolved.insert(place);
                }
            }
            // As the merge left it, it is one side's version and says nothing of the other's.
            let is_untouched = same(was, files.get(path)) || unedited.contains(path);
            let is_open =
                open.binary_search_by(|conflict| conflict.path.as_bytes().cmp(path.into())).is_ok();
            if is_untouched && is_open && (was.is_some() || !any_present) {
                unresolved.insert(path);
            }
        }
        unresolved.retain(|path| !accept.iter().any(|accepted| accepted == path));
        if !unresolved.is_empty() {
            let state = record.range.outcome(&record.copies, unresolved.into_iter());
            return Err(ReplayError::Unresolved(Box::new(state)).into());
        }
        Ok(files)
    }
}

impl Replay for GitReplay {
    fn start(&self, request: &ReplayRequest) -> Result<ReplayState> {
        let (_turn, git, record) = self.begin()?;
        if let Some(record) = record {
            return Err(ReplayError::UnderWay(Box::new(record.state())).into());
        }
        let range = Range::resolve(&git, request)?;
        let from = Id(git.tree_or_empty(git.head_commit_id()?)?);
        let (committed, index) = (Files::of(&git, Some(from.0))?, git.tracked()?);
        let changed_in = |files| -> Vec<_> {
            committed
                .differences(files)
                .iter()
                .map(|file| disk::path(file.path).to_owned())
                .collect()
        };
        let staged = changed_in(&index);
        let files = self.snapshot(&git, index.clone())?;
        let changed = if staged.is_empty() { changed_in(&files) } else { staged };
        if !changed.is_empty() {
            return Err(ReplayError::Uncommitted(changed).into());
        }
        let (restore, phase) = (git.read_head()?, Phase::CheckingOut);
        self.proceed(
            &git,
            Record {
                range,
                copies: Vec::new(),
                phase,
                restore,
                from,
                to: from,
                conflicts: Vec::new(),
            },
            &files,
        )
    }

    fn status(&self) -> Result<Option<ReplayState>> {
        Ok(disk::load::<Record>(&self.record_path())?.map(|record| record.state()))
    }

    fn resume(&self, accept: &[PathBuf]) -> Result<ReplayState> {
        let (_turn, git, record) = self.begin()?;
        let mut record = record.ok_or(ReplayError::NoReplay)?;
        match record.phase {
            Phase::Aborting => return Err(ReplayError::Aborting.into()),
            Phase::CheckingOut => {
                let (from, to) =
                    (Files::of(&git, Some(record.from.0))?, Files::of(&git, Some(record.to.0))?);
                return self.arrive(&git, record, &from.with_stats_of(&git.tracked()?), to);
            }
            Phase::Stopped => {}
        }
        // A resolution that the user has committed by hand is taken from the files like any other.
        let tip = record.range.tip(&record.copies);
        let Head::Detached(Id(head)) = git.read_head()? else {
            return Err(ReplayError::Moved.into());
        };
        if head != tip && !git.read_commit(&head, &mut Vec::new())?.parents().eq([tip]) {
            return Err(ReplayError::Moved.into());
        }
        let original = *record.range.commits.get(record.copies.len()).ok_or(ReplayError::Moved)?;
        let accept = relative_to(self.0.root(), self.0.root(), accept);
        let files = self.resolution(&git, &record, &original.short(), &accept)?;
        record.from = Id(files.write_tree(&git)?);
        record.copies.push(pick::copy(&git, original, record.from.0, tip)?);
        self.proceed(&git, record, &files)
    }

    fn abort(&self) -> Result<()> {
        let (_turn, git, record) = self.begin()?;
        let mut record = record.ok_or(ReplayError::NoReplay)?;
        let mut known = git.tracked()?;
        known.0.extend(Files::of(&git, Some(record.to.0))?.0);
        if record.phase != Phase::Stopped {
            known.0.extend(Files::of(&git, Some(record.from.0))?.0);
        }
        known.sort();
        let files = Walk::new(self.0.root(), Untracked::Note).list(&git, known)?.files;
        let commit = match &record.restore {
            Head::Branch(name) => git.read_ref(name)?,
            Head::Detached(commit) => Some(commit.0),
        };
        let wanted = Files::of(&git, commit)?;
        // An abort that was cut short has checked already, and would now find its own files in the way.
        if record.phase != Phase::Aborting {
            self.check_way(&git, &files, &wanted)?;
        }
        self.enter(&mut record, Phase::Aborting)?;
        self.move_checkout(&git, &files, wanted, &[], &record.restore)?;
        disk::remove(&self.record_path())
    }
}
