//! A conflicted path: what git's index should say of it, and when it counts as resolved.

use gix::bstr::BString;
use gix::index::entry::{Flags, Mode};
use serde::{Deserialize, Serialize};

use super::has_markers;
use super::merge::Versions;
use crate::Id;
use crate::disk::StoredPath;
use crate::error::Result;
use crate::files::{Entry, Files, same};
use crate::git::Git;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Conflict {
    pub path: StoredPath,
    /// The versions that git's merge tools offer.
    stages: Vec<Stage>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stage {
    /// 1 is the base, 2 the new base's side and 3 the replayed commit's.
    stage: u32,
    mode: u32,
    id: Id,
}

impl Conflict {
    pub(super) fn new((path, versions): (&BString, &Versions)) -> Self {
        let stages = (1..).zip(versions).filter_map(|(stage, version)| {
            version.map(|version| Stage { stage, mode: version.kind as u32, id: Id(version.id) })
        });
        Self { path: StoredPath::new(path), stages: stages.collect() }
    }

    /// Puts the stages of each conflict in the place of its path's merged entry.
    pub(super) fn mark_in(conflicts: &[Self], index: &mut gix::index::State) {
        let staged = |path: &[u8]| {
            let found =
                conflicts.binary_search_by(|conflict| conflict.path.as_bytes().cmp(path.into()));
            found.is_ok_and(|at| !conflicts[at].stages.is_empty())
        };
        index.remove_entries(|_, path, _| staged(path));
        for conflict in conflicts {
            for version in &conflict.stages {
                let (flags, mode) = (
                    Flags::from_bits_retain(version.stage << 12),
                    Mode::from_bits_retain(version.mode),
                );
                index.dangerously_push_entry(
                    Default::default(),
                    version.id.0,
                    flags,
                    mode,
                    conflict.path.as_bytes(),
                );
            }
        }
        index.sort_entries();
    }

    /// Whether the user has settled it in git's index, with `git add` or `git rm`.
    pub(super) fn is_staged(&self, index: &Files) -> bool {
        !self.stages.is_empty()
            && index.get(self.path.as_bytes()).is_none_or(|entry| entry.flags.stage_raw() == 0)
    }
}

/// What has become of a conflicted file.
pub(super) enum Verdict {
    Marked,
    /// It is as the merge left it, which is one side's version and says nothing of the other's.
    Untouched,
    Resolved,
}

pub(super) fn judge(git: &Git, left: Option<&Entry>, now: Option<&Entry>) -> Result<Verdict> {
    let file = now.filter(|entry| entry.kind != gix::objs::tree::EntryKind::Commit);
    Ok(match file {
        Some(file) if has_markers(git.read(&file.id, &mut Vec::new())?.data) => Verdict::Marked,
        _ if same(left, now) => Verdict::Untouched,
        _ => Verdict::Resolved,
    })
}
