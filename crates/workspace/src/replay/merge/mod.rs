//! Merging three trees with the result, and the conflicts, of git's `ort` strategy at its defaults.
//!
//! gix has a merge too, but it measures likeness, follows directories and aligns lines in other
//! ways, and so now and then gives another tree than git's. No configuration has a say here.

mod align;
mod content;
mod directories;
mod likeness;
mod renames;
mod survey;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use gix::ObjectId;
use gix::bstr::{BString, ByteSlice};
use gix::objs::tree::{Editor, EntryKind};

use self::content::Nesting;
use self::survey::Survey;
use crate::error::{During, Result};
use crate::files::split;
use crate::git::Git;

/// Positions in each array of three. A stage in git's index is one more.
const BASE: usize = 0;
const OURS: usize = 1;
const THEIRS: usize = 2;

/// What to call our side in markers and file names.
const OUR_LABEL: &str = "HEAD";

fn opposite(side: usize) -> usize {
    OURS + THEIRS - side
}

/// A file, link or submodule entry as one tree has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Version {
    pub kind: EntryKind,
    pub id: ObjectId,
}

impl Version {
    fn is_file(self) -> bool {
        matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }

    fn is_same_type(self, other: Self) -> bool {
        self.kind == other.kind || self.is_file() && other.is_file()
    }
}

/// The base's, ours and theirs.
pub(super) type Versions = [Option<Version>; 3];

pub(super) struct Merged {
    /// With markers in the files that conflict.
    pub tree: ObjectId,
    /// A path has no versions if only its place is in doubt.
    pub conflicts: BTreeMap<BString, Versions>,
}

/// What is to be merged at one path, once renames have brought the versions together.
#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    versions: Versions,
    /// The side to take, where two of the trees had the same here.
    winner: Option<usize>,
    /// The sides disagree on whether the file belongs here.
    is_disputed: bool,
}

struct Merge<'a> {
    git: &'a Git,
    trees: [ObjectId; 3],
    /// What to call their side in markers and file names.
    label: &'a str,
    slots: BTreeMap<BString, Slot>,
    /// Files that stay where they are for want of one clear place to move them to.
    stranded: BTreeSet<BString>,
    files: BTreeMap<BString, Version>,
    conflicts: BTreeMap<BString, Versions>,
}

pub(super) fn merge(git: &Git, trees: [ObjectId; 3], label: &str) -> Result<Merged> {
    let survey = Survey::of(git, trees)?;
    let mut renames = [Vec::new(), Vec::new(), Vec::new()];
    for side in [OURS, THEIRS] {
        renames[side] = renames::find(git, &survey.sides[side])?;
    }
    let mut merge = Merge {
        git,
        trees,
        label,
        slots: survey.slots.clone(),
        stranded: BTreeSet::new(),
        files: BTreeMap::new(),
        conflicts: BTreeMap::new(),
    };
    merge.follow_directories(&survey.sides, &mut renames)?;
    merge.follow_renames(&renames)?;
    // From the back, so that what a directory keeps is known before a file of its name is placed.
    while let Some((path, slot)) = merge.slots.pop_last() {
        merge.settle(path, slot)?;
    }
    let tree = merge.write(&survey.slots)?;
    for path in merge.stranded {
        merge.conflicts.entry(path).or_default();
    }
    Ok(Merged { tree, conflicts: merge.conflicts })
}

/// The path that a file wanted, if `path` is a name that a merge with this `label` gives to make room.
pub(super) fn wanted_path<'a>(path: &'a [u8], label: &str) -> Option<&'a [u8]> {
    let name = split(path).1;
    let suffixes = [OUR_LABEL, label].map(|side| name.find(format!("~{side}")));
    let end = suffixes.into_iter().flatten().min().filter(|end| *end > 0)?;
    Some(&path[..path.len() - name.len() + end])
}

impl Merge<'_> {
    fn slot(&mut self, path: &BString) -> &mut Slot {
        self.slots.entry(path.clone()).or_default()
    }

    /// Takes one version away from a path. A file that has followed a directory there stays.
    fn take(&mut self, path: &BString, at: usize) -> Option<Version> {
        let slot = self.slot(path);
        slot.winner = None;
        slot.versions[at].take()
    }

    fn name_of(&self, side: usize) -> &str {
        if side == OURS { OUR_LABEL } else { self.label }
    }

    /// Brings the versions of each renamed file together under its new name.
    fn follow_renames(&mut self, renames: &[Vec<renames::Rename>; 3]) -> Result<()> {
        let mut targets = BTreeMap::<&BString, [Option<&BString>; 3]>::new();
        for side in [OURS, THEIRS] {
            for rename in &renames[side] {
                targets.entry(&rename.from).or_default()[side] = Some(&rename.to);
            }
        }
        for (from, to) in targets {
            match to {
                [_, Some(ours), Some(theirs)] if ours == theirs => {
                    self.slot(ours).versions[BASE] = self.take(from, BASE);
                }
                [_, Some(ours), Some(theirs)] => self.renamed_apart([from, ours, theirs])?,
                [_, Some(to), None] => self.renamed_by(OURS, from, to)?,
                [_, None, Some(to)] => self.renamed_by(THEIRS, from, to)?,
                [_, None, None] => {}
            }
        }
        Ok(())
    }

    /// Both new names get the merged content, and all three paths conflict.
    fn renamed_apart(&mut self, paths: [&BString; 3]) -> Result<()> {
        let [base, ours, theirs] = [BASE, OURS, THEIRS].map(|at| self.slot(paths[at]).versions[at]);
        if let (Some(ours), Some(theirs)) = (ours, theirs) {
            let (merged, is_clean) = self.merge_content(
                paths[BASE],
                base,
                [ours, theirs],
                Nesting::Inner([paths[OURS], paths[THEIRS]]),
            )?;
            let is_unmergeable = !is_clean && merged == ours;
            self.slot(paths[OURS]).versions[OURS] = Some(merged);
            self.slot(paths[THEIRS]).versions[THEIRS] =
                Some(if is_unmergeable { theirs } else { merged });
        }
        paths.into_iter().for_each(|path| self.slot(path).is_disputed = true);
        Ok(())
    }

    fn renamed_by(&mut self, side: usize, from: &BString, to: &BString) -> Result<()> {
        let other = opposite(side);
        let (base, kept, mut new) = (self.take(from, BASE), self.take(from, other), *self.slot(to));
        let Some(moved) = new.versions[side] else { return Ok(()) };
        match (kept, new.versions[other]) {
            // What the other side has under the old name is a new thing, and stays there.
            (Some(kept), _) if kept.is_file() != moved.is_file() => {
                new.versions[BASE] = base;
                self.slot(from).versions[other] = Some(kept);
            }
            (Some(kept), None) => (new.versions[BASE], new.versions[other]) = (base, Some(kept)),
            // The other side has a file of the new name too, which the merged one will then meet.
            (Some(kept), Some(_)) => {
                let (sides, paths) = if side == OURS {
                    ([moved, kept], [to, from])
                } else {
                    ([kept, moved], [from, to])
                };
                let (merged, is_clean) =
                    self.merge_content(from, base, sides, Nesting::Inner(paths))?;
                new.versions[side] = Some(merged);
                // If the two new files were equal, git takes ours unseen, with markers or without an edit.
                if !is_clean || new.winner == Some(other) && merged != moved {
                    (new.winner, new.is_disputed) = (None, true);
                }
            }
            (None, None) => (new.versions[BASE], new.is_disputed) = (base, true),
            (None, Some(_)) => new.is_disputed = true,
        }
        *self.slot(to) = new;
        Ok(())
    }

    fn settle(&mut self, mut path: BString, slot: Slot) -> Result<()> {
        let Slot { mut versions, winner, is_disputed } = slot;
        // The side whose file has to make room for a directory.
        let mut displaced = None;
        if self.has_directory(&path) {
            if versions[OURS].is_none() && versions[THEIRS].is_none() {
                return Ok(());
            }
            let ours = self.git.entry_at(self.trees[OURS], &path)?;
            let side = if ours.is_some_and(|entry| entry.mode.is_tree()) { THEIRS } else { OURS };
            (path, displaced) = (self.free_name(&path, side)?, Some(side));
        }
        let is_placed = !is_disputed && displaced.is_none();
        let (result, is_clean) = match (winner, versions) {
            (Some(side), _) => (versions[side], is_placed || versions[side].is_none()),
            (_, [base, Some(ours), Some(theirs)]) if !ours.is_same_type(theirs) => {
                return self.keep_both(&path, base, [ours, theirs]);
            }
            (_, [base, Some(ours), Some(theirs)]) => {
                let (merged, is_clean) =
                    self.merge_content(&path, base, [ours, theirs], Nesting::Outer)?;
                if let Some(side) = displaced.filter(|_| is_clean) {
                    versions = Versions::default();
                    versions[side] = Some(merged);
                }
                (Some(merged), is_clean && is_placed)
            }
            (_, [_, None, None]) => (None, is_placed),
            (_, [base, ours, theirs]) => (ours.or(theirs), base.is_none() && is_placed),
        };
        if !is_clean {
            self.conflicts.insert(path.clone(), versions);
        }
        self.files.extend(result.map(|version| (path, version)));
        Ok(())
    }

    /// Two things of different types want one path. A file gives way, and otherwise both do.
    fn keep_both(
        &mut self,
        path: &BString,
        base: Option<Version>,
        [ours, theirs]: [Version; 2],
    ) -> Result<()> {
        for (side, own, other) in [(OURS, ours, theirs), (THEIRS, theirs, ours)] {
            let path = if other.is_file() { path.clone() } else { self.free_name(path, side)? };
            let mut versions = [base.filter(|base| base.is_same_type(own)), None, None];
            versions[side] = Some(own);
            self.conflicts.insert(path.clone(), versions);
            self.files.insert(path, own);
        }
        Ok(())
    }

    fn has_directory(&self, path: &[u8]) -> bool {
        let prefix = BString::from([path, b"/"].concat());
        let mut after =
            self.files.range::<BString, _>((Bound::Included(&prefix), Bound::Unbounded));
        after.next().is_some_and(|(path, _)| path.starts_with(&prefix))
    }

    /// `path` with the side's name after it, and a number if that is taken.
    fn free_name(&self, path: &[u8], side: usize) -> Result<BString> {
        let stem = [path, b"~", self.name_of(side).as_bytes()].concat();
        let (mut name, mut number) = (BString::from(stem.clone()), 0);
        while self.files.contains_key(&name)
            || self.git.entry_at(self.trees[OURS], &name)?.is_some()
            || self.git.entry_at(self.trees[THEIRS], &name)?.is_some()
        {
            name = [stem.as_slice(), format!("_{number}").as_bytes()].concat().into();
            number += 1;
        }
        Ok(name)
    }

    /// Stores our tree with the settled files in the place of those that were `surveyed`.
    fn write(&self, surveyed: &BTreeMap<BString, Slot>) -> Result<ObjectId> {
        let git = self.git;
        let top = git.read_tree(&self.trees[OURS], &mut Vec::new())?.into();
        let mut editor = Editor::new(top, git, git.object_hash());
        let ours = |path| surveyed.get(path).and_then(|slot: &Slot| slot.versions[OURS]);
        let is_gone = |path: &&BString| !self.files.contains_key(*path);
        for path in surveyed.keys().filter(is_gone).filter(|path| ours(*path).is_some()) {
            editor.remove(path.split_str("/").map(ByteSlice::as_bstr)).during("merge trees")?;
        }
        for (path, version) in self.files.iter().filter(|(path, new)| ours(*path) != Some(**new)) {
            let names = path.split_str("/").map(ByteSlice::as_bstr);
            editor.upsert(names, version.kind, version.id).during("merge trees")?;
        }
        editor.write(|tree| git.store_object(tree))
    }
}
