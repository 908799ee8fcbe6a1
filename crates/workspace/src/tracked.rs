//! Which files version control tracks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::git::Git;
use crate::layout::Layout;
use crate::{Settings, disk};

/// Those of the absolute `paths` that the repository nearest to each does not track.
///
/// A path outside any repository, or in one that cannot be read, is untracked. jj tracks every new
/// file by itself, so there a path counts as tracked only if the working copy's parent has it.
pub fn untracked(paths: &[PathBuf], settings: &Settings) -> Vec<PathBuf> {
    let mut indexes = HashMap::new();
    let mut is_tracked = |path: &Path| {
        let path = disk::resolve_parent(path);
        let layout = Layout::discover(path.parent()?).ok()??;
        let relative = disk::bytes(path.strip_prefix(&layout.root).ok()?);
        let index = match indexes.entry(layout.root.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Git::open(&layout, settings).and_then(|git| tracked_index(&git)).ok())
            }
        };
        let entry = index.as_ref()?.entry_by_path(relative)?;
        Some(!entry.flags.contains(gix::index::entry::Flags::INTENT_TO_ADD))
    };
    paths.iter().filter(|path| is_tracked(path) != Some(true)).cloned().collect()
}

fn tracked_index(git: &Git) -> Result<gix::index::State> {
    Ok(if git.layout.has_dot_git {
        git.read_index(&git.index_file())?.into()
    } else {
        git.tracked()?.to_index(git)
    })
}
