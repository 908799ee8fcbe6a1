//! What a session committed beside its `HEAD`, which an import does not bring in.

use std::fs;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use super::read_head;
use crate::view::Manifest;
use crate::{Id, disk};

/// Branches and a stash that only a session's private git directory has.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leftovers {
    /// That directory. The session wrote its configuration.
    pub git_dir: PathBuf,
    /// Their full names, sorted.
    pub references: Vec<String>,
}

impl Leftovers {
    /// Those of the writable view in `scratch`, if there are any. References that the session packed are not seen.
    pub fn of(scratch: &Path) -> Option<Self> {
        let manifest: Manifest = disk::load(&Manifest::path(scratch)).ok()??;
        let git_dir = Manifest::home(scratch).join("git");
        let safe = [manifest.base, manifest.imported, read_head(&git_dir).ok().flatten().map(Id)];
        let safe: Vec<_> = safe.iter().flatten().map(Id::to_string).collect();
        // A view starts with every branch packed, so a loose one is the session's.
        let mut pending = vec![git_dir.join("refs/heads"), git_dir.join("refs/stash")];
        pending.retain(|_| !git_dir.join("refs").is_symlink());
        let mut references = Vec::new();
        while let Some(path) = pending.pop() {
            if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                pending.extend(entries.map(|entry| entry.path()));
            } else if let Ok(Some(target)) = disk::read_regular(&path)
                && !safe.iter().any(|id| id.as_bytes() == target.trim())
            {
                references.push(path.strip_prefix(&git_dir).ok()?.to_string_lossy().into_owned());
            }
        }
        references.sort();
        (!references.is_empty()).then_some(Self { git_dir, references })
    }
}
