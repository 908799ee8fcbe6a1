//! Files that one side added to a directory which the other side renamed.
//!
//! Like git, the merge moves such a file along and then asks whether that was right.

use std::collections::BTreeMap;

use gix::bstr::{BString, ByteSlice};

use super::renames::Rename;
use super::survey::{Changes, Interest, join};
use super::{Merge, OURS, THEIRS, opposite};
use crate::error::Result;
use crate::files::split;

/// For each removed directory, how many of its files went to which other.
pub(super) struct Votes(BTreeMap<BString, BTreeMap<BString, usize>>);

impl Votes {
    pub(super) fn count(changes: &Changes, renames: &[Rename]) -> Self {
        let mut votes = BTreeMap::<BString, BTreeMap<_, _>>::new();
        for rename in renames {
            let (mut from, mut to) = (split(&rename.from).0, split(&rename.to).0);
            let mut is_parent = true;
            while let Some(interest) = changes.removed_directories.get(from.as_bstr()) {
                if is_parent || *interest == Interest::Direct {
                    *votes.entry(from.into()).or_default().entry(to.into()).or_default() += 1;
                }
                // A move from `a/x` to `b/x` also speaks for one from `a` to `b`.
                if *interest == Interest::None || split(from).1 != split(to).1 {
                    break;
                }
                (from, to, is_parent) = (split(from).0, split(to).0, false);
            }
        }
        Self(votes)
    }

    /// The directories that got the most files of `dir`.
    pub(super) fn leaders(&self, dir: &[u8]) -> Vec<&BString> {
        let Some(votes) = self.0.get(dir.as_bstr()) else { return Vec::new() };
        let most = votes.values().max();
        votes.iter().filter(|(_, count)| Some(*count) == most).map(|(to, _)| to).collect()
    }
}

/// The directories above a path, nearest first, without the top.
fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.rfind_iter("/").map(|end| &path[..end])
}

impl Merge<'_> {
    /// Moves the files, and with them the ends of the `renames` that led there.
    pub(super) fn follow_directories(
        &mut self,
        sides: &[Changes; 3],
        renames: &mut [Vec<Rename>; 3],
    ) -> Result<()> {
        let mut moved = [BTreeMap::new(), BTreeMap::new(), BTreeMap::new()];
        for side in [OURS, THEIRS] {
            moved[side] =
                self.renamed_directories(&sides[side], &renames[side], &sides[opposite(side)]);
        }
        let by_both: Vec<_> =
            moved[OURS].keys().filter(|dir| moved[THEIRS].contains_key(*dir)).cloned().collect();
        for renamed in &mut moved {
            renamed.retain(|dir, _| !by_both.contains(dir));
        }
        // For each side, the files that would move to each new path, with the directory that takes them.
        let mut claims = [BTreeMap::new(), BTreeMap::new(), BTreeMap::<_, Vec<_>>::new()];
        for side in [OURS, THEIRS] {
            for path in sides[side].added.iter().map(|file| &file.path) {
                let renamed = |dir: &[u8]| moved[opposite(side)].get_key_value(dir.as_bstr());
                if let Some((from, to)) = ancestors(path).find_map(renamed) {
                    claims[side]
                        .entry(join(to, &path[from.len() + 1..]))
                        .or_default()
                        .push((path, to));
                }
            }
        }
        for side in [OURS, THEIRS] {
            let mut new_paths = BTreeMap::new();
            for (new, claimants) in &claims[side] {
                for (old, dir) in claimants {
                    if claims[opposite(side)].contains_key(*old) || moved[side].contains_key(*dir) {
                        continue;
                    } else if claimants.len() > 1
                        || sides.iter().any(|side| side.taken_whole.contains(new))
                        || self.is_taken(side, new)?
                    {
                        self.stranded.insert((*old).clone());
                        continue;
                    }
                    let version = self.slot(old).versions[side].take();
                    let slot = self.slot(new);
                    (slot.versions[side], slot.winner, slot.is_disputed) = (version, None, true);
                    new_paths.insert(*old, new);
                }
            }
            for rename in &mut renames[side] {
                if let Some(new) = new_paths.get(&rename.to) {
                    rename.to.clone_from(new);
                }
            }
        }
        Ok(())
    }

    /// Where one side's directories went. If one was split evenly, the `other` side's additions are stranded.
    fn renamed_directories(
        &mut self,
        changes: &Changes,
        renames: &[Rename],
        other: &Changes,
    ) -> BTreeMap<BString, BString> {
        let (votes, mut renamed) = (Votes::count(changes, renames), BTreeMap::new());
        let interest = |dir: &[u8]| changes.removed_directories.get(dir.as_bstr()).copied();
        for dir in votes.0.keys().filter(|dir| interest(dir) != Some(Interest::None)) {
            if let [only] = votes.leaders(dir)[..] {
                renamed.insert(dir.clone(), only.clone());
                continue;
            }
            let mut upwards = [dir.as_slice()].into_iter().chain(ancestors(dir));
            let added_to =
                upwards.find(|dir| interest(dir) == Some(Interest::Direct)).unwrap_or(dir);
            let added = other.added.iter().map(|file| &file.path);
            self.stranded.extend(added.filter(|path| split(path).0 == added_to).cloned());
        }
        renamed
    }

    /// Whether this side has something at `path`, or a file that stays where it needs a directory.
    fn is_taken(&self, side: usize, path: &[u8]) -> Result<bool> {
        for dir in ancestors(path).filter(|dir| !self.slots.contains_key(dir.as_bstr())) {
            if self.git.entry_at(self.trees[side], dir)?.is_some_and(|entry| !entry.mode.is_tree())
            {
                return Ok(true);
            }
        }
        Ok(self.git.entry_at(self.trees[side], path)?.is_some())
    }
}
