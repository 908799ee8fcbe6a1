//! One pass over three trees, for the paths at which they differ and what each side added and deleted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use gix::ObjectId;
use gix::bstr::BString;

use super::{BASE, OURS, Slot, THEIRS, Version, Versions, opposite};
use crate::error::{Error, Result};
use crate::files::{MAX_DEPTH, MAX_ENTRIES};
use crate::git::Git;

#[derive(Default)]
pub(super) struct Survey {
    pub slots: BTreeMap<BString, Slot>,
    /// Nothing is at `BASE`.
    pub sides: [Changes; 3],
    entries: usize,
}

/// What one side did. The files are in the order in which git meets them, which decides between equal renames.
#[derive(Default)]
pub(super) struct Changes {
    pub deleted: Vec<File>,
    pub added: Vec<File>,
    pub removed_directories: HashMap<BString, Interest>,
    /// Directories that only this side touched, which git looks at last.
    postponed: Vec<Directory>,
    /// The same, if no rename of this side matters. Git then takes them whole, and moves no file to their paths.
    pub taken_whole: HashSet<BString>,
}

impl Changes {
    pub(super) fn do_renames_matter(&self) -> bool {
        self.deleted.iter().any(|file| file.matters)
    }
}

pub(super) struct File {
    pub path: BString,
    pub version: Version,
    /// Whether the merge depends on where a deleted file went.
    pub matters: bool,
}

/// Whether the merge depends on where a removed directory went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Interest {
    None,
    /// The other side added a file to a directory above it.
    Above,
    /// The other side added a file to it.
    Direct,
}

struct Directory {
    /// Empty at the top.
    path: BString,
    trees: [Option<ObjectId>; 3],
    depth: usize,
    /// It, or one above it, was removed by one side while the other added a file to it.
    is_followed: bool,
    may_postpone: bool,
}

/// What the three trees have under one name.
#[derive(Default)]
struct Name {
    files: Versions,
    trees: [Option<ObjectId>; 3],
}

impl Survey {
    pub(super) fn of(git: &Git, trees: [ObjectId; 3]) -> Result<Self> {
        let (mut survey, trees) = (Self::default(), trees.map(Some));
        let path = BString::default();
        survey.enter(
            git,
            Directory { path, trees, depth: 0, is_followed: false, may_postpone: true },
        )?;
        for side in [OURS, THEIRS] {
            let changes = &mut survey.sides[side];
            if !changes.do_renames_matter() {
                changes.taken_whole =
                    changes.postponed.iter().map(|dir| dir.path.clone()).collect();
            }
            for dir in in_git_s_order(std::mem::take(&mut changes.postponed)) {
                survey.enter(git, Directory { may_postpone: false, ..dir })?;
            }
        }
        Ok(survey)
    }

    fn enter(&mut self, git: &Git, mut dir: Directory) -> Result<()> {
        let names = dir.names(git)?;
        self.entries += names.len();
        if dir.depth > MAX_DEPTH {
            return Err(Error::too_deep(&dir.path));
        } else if self.entries > MAX_ENTRIES {
            return Err(Error::too_many_entries(dir.path.to_string()));
        }
        for side in [OURS, THEIRS] {
            if dir.trees[BASE].is_some() && dir.trees[side].is_none() {
                let is_new =
                    |files: Versions| files[BASE].is_none() && files[opposite(side)].is_some();
                let interest = match names.iter().any(|(_, name)| is_new(name.files)) {
                    true => Interest::Direct,
                    false if dir.is_followed => Interest::Above,
                    false => Interest::None,
                };
                dir.is_followed |= interest == Interest::Direct;
                self.sides[side].removed_directories.insert(dir.path.clone(), interest);
            }
        }
        for (name, Name { files, trees }) in names {
            let path = join(&dir.path, &name);
            if files.iter().any(Option::is_some) {
                self.note_file(&path, files, dir.is_followed);
            }
            let only_changed_by = [OURS, THEIRS].into_iter().find(|side| {
                trees[opposite(*side)] == trees[BASE] && files[opposite(*side)] == files[BASE]
            });
            let below = Directory { path, trees, depth: dir.depth + 1, ..dir };
            match only_changed_by {
                _ if trees == [None; 3] => {}
                Some(side) if dir.may_postpone && !dir.is_followed => {
                    self.sides[side].postponed.push(below)
                }
                _ => self.enter(git, below)?,
            }
        }
        Ok(())
    }

    fn note_file(&mut self, path: &BString, versions: Versions, is_followed: bool) {
        let agree = |a: usize, b: usize| versions[a].is_some() && versions[a] == versions[b];
        let winner = match agree(BASE, OURS) {
            true => Some(THEIRS),
            false => (agree(BASE, THEIRS) || agree(OURS, THEIRS)).then_some(OURS),
        };
        for side in [OURS, THEIRS] {
            let matters = is_followed || winner.is_none();
            let file = |version| File { path: path.clone(), version, matters };
            match (versions[BASE], versions[side]) {
                (Some(old), None) => self.sides[side].deleted.push(file(old)),
                (None, Some(new)) => self.sides[side].added.push(file(new)),
                _ => {}
            }
        }
        self.slots.insert(path.clone(), Slot { versions, winner, is_disputed: false });
    }
}

impl Directory {
    /// The names at which the trees differ. The next is always the least of those that come next in a tree.
    fn names(&self, git: &Git) -> Result<Vec<(BString, Name)>> {
        let mut buffers = [Vec::new(), Vec::new(), Vec::new()];
        let (mut names, mut queues) = (HashMap::<_, Name>::new(), Vec::new());
        for (at, buffer) in buffers.iter_mut().enumerate() {
            let Some(tree) = self.trees[at] else { continue };
            let entries = git.read_tree(&tree, buffer)?.entries;
            for entry in &entries {
                let (name, id) = (names.entry(entry.filename).or_default(), entry.oid.to_owned());
                match entry.mode.is_tree() {
                    true => name.trees[at] = Some(id),
                    false => name.files[at] = Some(Version { kind: entry.mode.kind(), id }),
                }
            }
            queues.push(entries.into_iter().map(|entry| entry.filename).peekable());
        }
        let in_order = std::iter::from_fn(|| {
            let heads = queues.iter_mut().filter_map(|queue| {
                while queue.next_if(|name| !names.contains_key(name)).is_some() {}
                queue.peek().copied()
            });
            let least = heads.min()?;
            names.remove_entry(least)
        });
        let differing = in_order.filter(|(_, Name { files, trees })| {
            *files != [files[BASE]; 3] || *trees != [trees[BASE]; 3]
        });
        Ok(differing.map(|(name, found)| (name.to_owned(), found)).collect())
    }
}

pub(super) fn join(dir: &[u8], name: &[u8]) -> BString {
    if dir.is_empty() { name.into() } else { [dir, name].join(&b'/').into() }
}

/// Git keeps postponed directories in a hash table, and takes them as they lie there.
///
/// The order shows when a file has equal copies in two of them, as it picks the one that gets the other side's edits.
fn in_git_s_order(directories: Vec<Directory>) -> impl Iterator<Item = Directory> {
    let mut buckets = 64;
    while directories.len() > buckets * 4 / 5 {
        buckets *= 4;
    }
    let fnv1 = |path: &[u8]| {
        path.iter()
            .fold(0x811c_9dc5_u32, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(*byte))
    };
    let mut numbered: Vec<_> = directories.into_iter().enumerate().collect();
    numbered.sort_by_cached_key(|(at, dir)| (fnv1(&dir.path) as usize % buckets, Reverse(*at)));
    numbered.into_iter().map(|(_, dir)| dir)
}
