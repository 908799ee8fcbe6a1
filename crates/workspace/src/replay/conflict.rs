//! A conflicted path: what git's index should say of it, and when it counts as resolved.

use std::collections::BTreeSet;

use gix::bstr::BString;
use gix::index::entry::{Flags, Mode};
use gix::objs::tree::EntryKind;
use serde::{Deserialize, Serialize};

use super::merge::Versions;
use super::{has_markers, markers};
use crate::Id;
use crate::disk::StoredPath;
use crate::error::Result;
use crate::files::{Entry, Files};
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

/// Whether `now` has markers: long ones, or short ones like those in `left`, which the merge wrote.
///
/// Attributes can make markers as short as a quotation's `>`, so a short length counts only where
/// the merge closed a conflict with it, which its `label` shows.
pub(super) fn is_marked(
    git: &Git,
    label: &str,
    left: Option<&Entry>,
    now: Option<&Entry>,
) -> Result<bool> {
    let read = |entry: Option<&Entry>| -> Result<_> {
        let Some(file) = entry.filter(|entry| entry.kind != EntryKind::Commit) else {
            return Ok(Vec::new());
        };
        Ok(git.read(&file.id, &mut Vec::new())?.data.to_vec())
    };
    let (left, now) = (read(left)?, read(now)?);
    let written: BTreeSet<_> = markers(&left)
        .filter_map(|(length, name)| name.starts_with(label.as_bytes()).then_some(length))
        .collect();
    Ok(has_markers(&now) || markers(&now).any(|(length, _)| written.contains(&length)))
}
