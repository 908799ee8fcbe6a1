//! Which files version control tracks.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use crate::contained::has_plain_files;
use crate::error::Result;
use crate::git::Git;
use crate::layout::Layout;
use crate::{Settings, disk};

/// What it takes for a file to count as tracked.
#[derive(Clone, Copy, PartialEq)]
enum Proof {
    Name,
    Content,
}

/// Those of the absolute `paths` that the repository nearest to each does not track.
///
/// A path outside any repository, or in one that cannot be read, is untracked. jj tracks every new
/// file by itself, so there a path counts as tracked only if the working copy's parent has it.
pub fn untracked(paths: &[PathBuf], settings: &Settings) -> Vec<PathBuf> {
    without(Proof::Name, paths, settings)
}

/// As [`untracked`], for repositories that a session may have made: a file counts as tracked only if the index has
/// its very content, which a session that was not shown the file cannot have put there.
pub fn untracked_or_edited(paths: &[PathBuf], settings: &Settings) -> Vec<PathBuf> {
    without(Proof::Content, paths, settings)
}

fn without(proof: Proof, paths: &[PathBuf], settings: &Settings) -> Vec<PathBuf> {
    let mut indexes = HashMap::new();
    let mut is_tracked = |path: &Path| {
        let path = disk::resolve_parent(path);
        let layout = Layout::discover(path.parent()?).ok()??;
        let relative = disk::bytes(path.strip_prefix(&layout.root).ok()?);
        let index = match indexes.entry(layout.root.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) if proof == Proof::Content && !has_plain_files(&layout) => {
                new.insert(None)
            }
            Entry::Vacant(new) => {
                new.insert(Git::open(&layout, settings).and_then(|git| tracked_index(&git)).ok())
            }
        };
        let entry = index.as_ref()?.entry_by_path(relative)?;
        if proof == Proof::Content {
            let content = disk::read_regular(&path).ok()??;
            let id = gix::objs::compute_hash(entry.id.kind(), gix::objs::Kind::Blob, &content);
            return Some(id.ok()? == entry.id);
        }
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
