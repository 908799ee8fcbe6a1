//! One pass over a directory, for what must be known before a session starts.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::error::{At, Result};
use crate::git::Git;
use crate::layout::Layout;
use crate::{Settings, disk};

/// Up to this many directories of one depth are read without starting threads.
const SERIAL_DIRECTORIES: usize = 128;

/// The repositories and the notable files below a directory, ignored or not. Links are not followed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Survey {
    /// The directories that have a `.git` or a `.jj`, the surveyed one included. Canonical and sorted.
    pub repositories: Vec<PathBuf>,
    /// The files whose names were wanted. Sorted.
    pub files: Vec<PathBuf>,
}

impl Survey {
    /// Walks `dir`, noting the files for whose name `wanted` is true. Unreadable directories are passed over.
    pub fn of(dir: &Path, wanted: impl Fn(&OsStr) -> bool + Sync) -> Result<Self> {
        let mut survey = Self::default();
        let mut level = vec![dir.canonicalize().at(dir)?];
        while !level.is_empty() {
            let read = |dir: &PathBuf| read_level(dir, &wanted);
            let found: Vec<_> = if level.len() <= SERIAL_DIRECTORIES {
                level.iter().map(read).collect()
            } else {
                level.par_iter().map(read).collect()
            };
            level.clear();
            for (part, below) in found {
                survey.repositories.extend(part.repositories);
                survey.files.extend(part.files);
                level.extend(below);
            }
        }
        survey.repositories.sort();
        survey.repositories.dedup();
        survey.files.sort();
        Ok(survey)
    }

    /// The repositories that `earlier` did not have. The host's git would obey their configuration.
    pub fn repositories_since(&self, earlier: &Self) -> Vec<PathBuf> {
        self.repositories
            .iter()
            .filter(|root| earlier.repositories.binary_search(root).is_err())
            .cloned()
            .collect()
    }
}

fn read_level(dir: &Path, wanted: &impl Fn(&OsStr) -> bool) -> (Survey, Vec<PathBuf>) {
    let (mut survey, mut below) = (Survey::default(), Vec::new());
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if is_metadata(name.as_encoded_bytes()) {
            survey.repositories.push(dir.to_owned());
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            below.push(entry.path());
        } else if wanted(&name) {
            survey.files.push(entry.path());
        }
    }
    (survey, below)
}

/// Whether a directory entry of this name belongs to git or jj.
pub(crate) fn is_metadata(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git") || name.eq_ignore_ascii_case(b".jj")
}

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
                new.insert(Git::open(&layout, settings).and_then(|git| git.read_index()).ok())
            }
        };
        let entry = index.as_ref()?.entry_by_path(relative)?;
        Some(!entry.flags.contains(gix::index::entry::Flags::INTENT_TO_ADD))
    };
    paths.iter().filter(|path| is_tracked(path) != Some(true)).cloned().collect()
}
