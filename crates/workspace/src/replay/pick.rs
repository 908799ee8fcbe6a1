//! Cherry-picking in memory.

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::Kind;
use gix::objs::tree::{EntryKind, EntryRef};

use super::Range;
use super::conflict::Conflict;
use super::merge::merge;
use crate::Id;
use crate::error::Result;
use crate::files::{MAX_DEPTH, push_tree_entry};
use crate::git::Git;

/// Where picking stopped: at the end, or at a commit with conflicts.
pub(super) struct Stop {
    /// What the checkout should hold, markers included.
    pub tree: ObjectId,
    pub conflicts: Vec<Conflict>,
}

pub(super) struct Picker<'a> {
    git: &'a Git,
}

impl<'a> Picker<'a> {
    pub(super) fn new(git: &'a Git) -> Self {
        Self { git }
    }

    /// Adds to `copies` until the range is done or a commit conflicts.
    pub(super) fn run(self, range: &Range, copies: &mut Vec<Id>) -> Result<Stop> {
        let git = self.git;
        let mut ours = git.tree_of(range.tip(copies))?;
        let mut base =
            git.tree_of(range.commits[..copies.len()].last().unwrap_or(&range.old_base).0)?;
        for original in &range.commits[copies.len()..] {
            let theirs = git.tree_of(original.0)?;
            ours = match self.merge_disjoint([base, ours, theirs], 0)? {
                Some(tree) => tree,
                None => {
                    let merged = merge(git, [base, ours, theirs], &original.short())?;
                    if !merged.conflicts.is_empty() {
                        let conflicts = merged.conflicts.iter().map(Conflict::new).collect();
                        return Ok(Stop { tree: merged.tree, conflicts });
                    }
                    merged.tree
                }
            };
            copies.push(copy(git, *original, ours, range.tip(copies))?);
            base = theirs;
        }
        Ok(Stop { tree: ours, conflicts: Vec::new() })
    }

    /// Merges two sides that changed different paths, reading only the trees that both changed.
    ///
    /// A rename or a conflict always has a path that both changed, and then this gives `None`.
    fn merge_disjoint(
        &self,
        [base, ours, theirs]: [ObjectId; 3],
        depth: usize,
    ) -> Result<Option<ObjectId>> {
        if base == theirs || base == ours {
            return Ok(Some(if base == theirs { ours } else { theirs }));
        }
        let (mut a, mut b, mut c) = (Vec::new(), Vec::new(), Vec::new());
        let read = |id: ObjectId, buffer| self.git.read_tree(&id, buffer).map(|tree| tree.entries);
        let trees = [read(base, &mut a)?, read(ours, &mut b)?, read(theirs, &mut c)?];
        let mut sides = trees.each_ref().map(|entries| entries.iter().peekable());
        let mut merged = Vec::new();
        let mut added: Vec<&[u8]> = Vec::new();
        // Trees are sorted, so one pass meets each name on all three sides together.
        while let Some(first) = sides.iter_mut().filter_map(|side| side.peek().copied()).min() {
            let is_first = |entry: &&EntryRef<'_>| {
                entry.filename == first.filename && entry.mode.is_tree() == first.mode.is_tree()
            };
            let found = sides
                .each_mut()
                .map(|side| side.next_if(is_first).map(|e| (e.mode.kind(), e.oid.to_owned())));
            let chosen = match found {
                [base, ours, theirs] if base == theirs => ours,
                [base, ours, theirs] if base == ours => theirs,
                [Some((EntryKind::Tree, base)), Some((_, ours)), Some((_, theirs))]
                    if depth < MAX_DEPTH =>
                {
                    let Some(tree) = self.merge_disjoint([base, ours, theirs], depth + 1)? else {
                        return Ok(None);
                    };
                    Some((EntryKind::Tree, tree))
                }
                _ => return Ok(None),
            };
            if let Some((kind, id)) = chosen {
                added.extend(found[0].is_none().then_some(first.filename.as_bytes()));
                push_tree_entry(&mut merged, first.filename, kind, &id);
            }
        }
        // One side may have added a file and the other a directory of the same name.
        added.sort_unstable();
        if merged.is_empty() || added.windows(2).any(|pair| pair[0] == pair[1]) {
            return Ok(None);
        }
        self.git.store(Kind::Tree, &merged).map(Some)
    }
}

/// A commit with the message, author and committer of `original`, byte for byte, so that its id is reproducible.
pub(super) fn copy(git: &Git, original: Id, tree: ObjectId, parent: ObjectId) -> Result<Id> {
    let mut buffer = Vec::new();
    let raw = git.read(&original.0, &mut buffer)?.data;
    let (headers, message) = raw.split_once_str("\n\n").unwrap_or((raw, b""));
    let mut commit = format!("tree {tree}\nparent {parent}\n").into_bytes();
    // A signature would no longer be valid, and any other header is about the original.
    let is_kept = |line: &&[u8]| {
        ["author ", "committer ", "encoding "].iter().any(|name| line.starts_with_str(name))
    };
    for line in headers.split_str("\n").filter(is_kept) {
        commit.extend(line.iter().chain(b"\n"));
    }
    commit.extend(b"\n".iter().chain(message));
    git.store(Kind::Commit, &commit).map(Id)
}
