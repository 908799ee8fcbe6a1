//! Uncommitted work that a version of the working files cannot hold.

use std::path::PathBuf;

use gix::objs::tree::EntryKind;

use crate::contained::has_plain_files;
use crate::error::Result;
use crate::files::{Entry, Listing};
use crate::git::Git;
use crate::layout::Layout;
use crate::{disk, history};

/// A path whose content [`History::working_copy`](crate::History::working_copy) leaves out.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassedOver {
    /// From the top.
    pub path: PathBuf,
    /// Why.
    pub reason: PassedOverReason,
}

/// Why a path is not in the version of the working files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PassedOverReason {
    /// It is a repository of its own, and neither tracked nor ignored.
    Repository,
    /// It is a submodule with other files, or at another commit, than the index records.
    ChangedSubmodule,
    /// It may not be read, has a name that git refuses, or is a submodule that cannot be opened.
    Unreadable,
}

/// What `listing` leaves out, sorted by path. `except` is absolute or from the top.
pub(crate) fn find(git: &Git, listing: &Listing, except: &[PathBuf]) -> Vec<PassedOver> {
    let except: Vec<_> = except.iter().map(|path| git.layout.root.join(path)).collect();
    let repositories = listing.repositories.iter().filter_map(|path| {
        let reason = match listing.files.get(path).filter(|it| it.kind == EntryKind::Commit) {
            Some(submodule) => judge_submodule(git, submodule, &except)
                .unwrap_or(Some(PassedOverReason::Unreadable))?,
            // A directory with tracked files is read like any other, whatever else it holds.
            None if listing.files.has_below(path) => return None,
            None => PassedOverReason::Repository,
        };
        Some((path, reason))
    });
    let unreadable = listing.unstorable.iter().map(|path| (path, PassedOverReason::Unreadable));
    let mut found: Vec<_> = repositories
        .chain(unreadable)
        .map(|(path, reason)| PassedOver { path: disk::path(path).to_owned(), reason })
        .collect();
    found.sort_by(|a, b| a.path.cmp(&b.path));
    found
}

/// A session may have written the submodule's metadata, so none of its filters is run.
fn judge_submodule(
    git: &Git,
    entry: &Entry,
    except: &[PathBuf],
) -> Result<Option<PassedOverReason>> {
    let Some(layout) = Layout::at(&git.layout.root.join(disk::path(&entry.path)))? else {
        return Ok(Some(PassedOverReason::ChangedSubmodule));
    };
    if !has_plain_files(&layout) {
        return Ok(Some(PassedOverReason::Unreadable));
    }
    let mut settings = git.settings.clone();
    settings.filters.clear();
    let inner = Git::open(&layout, &settings)?.buffered();
    if inner.base()? == Some(entry.id) {
        let listing = history::working_files(&inner, except)?;
        if listing.files.write_tree(&inner)? == inner.tree_of(entry.id)?
            && find(&inner, &listing, except).is_empty()
        {
            return Ok(None);
        }
    }
    Ok(Some(PassedOverReason::ChangedSubmodule))
}
