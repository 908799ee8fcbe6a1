//! What differs between two trees.

mod patch;

use std::convert::Infallible;
use std::ops::ControlFlow;

pub(crate) use agentcore_types::lossy_path as lossy;
pub use agentcore_types::{Change, ChangeKind};
use gix::ObjectId;
use gix::bstr::{BStr, BString};
use gix::diff::tree_with_rewrites::ChangeRef;
use gix::objs::TreeRefIter;
use gix::objs::tree::{EntryKind, EntryMode};

pub(crate) use self::patch::is_binary;
use crate::disk;
use crate::error::{During, Result};
use crate::files::Files;
use crate::git::Git;

/// With more pairs of a deleted and an added file than this, only exact renames are found.
const RENAME_PAIRS: usize = 40_000;

/// The changed files, and a patch in git's format. Binary files are named in it, without their content.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diff {
    /// The files, sorted by path.
    pub changes: Vec<Change>,
    /// The patch. It holds the files' own bytes, which need not be UTF-8.
    pub patch: Vec<u8>,
}

struct Side {
    path: BString,
    kind: EntryKind,
    id: ObjectId,
}

/// One file before and after. At least one side is there.
struct Pair {
    old: Option<Side>,
    new: Option<Side>,
    /// In percent, for a rename.
    similarity: u32,
}

impl Pair {
    fn old_path(&self) -> &BStr {
        self.old.as_ref().or(self.new.as_ref()).map_or("".into(), |side| side.path.as_ref())
    }

    fn new_path(&self) -> &BStr {
        self.new.as_ref().map_or(self.old_path(), |side| side.path.as_ref())
    }

    fn change(&self) -> Change {
        let kind = match (&self.old, &self.new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ if self.old_path() == self.new_path() => ChangeKind::Modified,
            _ => ChangeKind::Renamed { from: disk::path(self.old_path()).to_owned() },
        };
        Change { path: disk::path(self.new_path()).to_owned(), kind }
    }
}

pub(crate) fn changes(git: &Git, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
    Ok(pairs(git, old, new)?.iter().map(Pair::change).collect())
}

pub(crate) fn diff(git: &Git, old: ObjectId, new: ObjectId) -> Result<Diff> {
    let mut diff = Diff::default();
    for pair in pairs(git, old, new)? {
        diff.changes.push(pair.change());
        patch::write(git, pair, &mut diff.patch)?;
    }
    Ok(diff)
}

/// What gix needs to compare files. The repository's `.gitattributes` have no say, so none can hide a change.
fn similarity_cache(git: &Git) -> Result<gix::diff::blob::Platform> {
    let attributes = Files::default().attributes(git)?;
    gix::diff::resource_cache(
        git,
        gix::diff::blob::pipeline::Mode::ToGit,
        attributes,
        Default::default(),
    )
    .during("compare files")
}

fn pairs(git: &Git, old: ObjectId, new: ObjectId) -> Result<Vec<Pair>> {
    let (mut old_buffer, mut new_buffer, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
    let old =
        TreeRefIter::from_bytes(git.read(&git.tree_of(old)?, &mut old_buffer)?.data, old.kind());
    let new =
        TreeRefIter::from_bytes(git.read(&git.tree_of(new)?, &mut new_buffer)?.data, new.kind());
    let collect = |change: ChangeRef<'_>| {
        pairs.extend(Some(pair(change)).filter(|pair| pair.old.is_some() || pair.new.is_some()));
        Ok::<_, Infallible>(ControlFlow::Continue(()))
    };
    let options = gix::diff::tree_with_rewrites::Options {
        location: Some(gix::diff::tree::recorder::Location::Path),
        rewrites: Some(gix::diff::Rewrites { limit: RENAME_PAIRS, ..Default::default() }),
    };
    gix::diff::tree_with_rewrites(
        old,
        new,
        &mut similarity_cache(git)?,
        &mut Default::default(),
        git,
        collect,
        options,
    )
    .during("compare trees")?;
    pairs.sort_by(|a, b| a.new_path().cmp(b.new_path()));
    Ok(pairs)
}

fn pair(change: ChangeRef<'_>) -> Pair {
    let side = |path: &BStr, mode: EntryMode, id| {
        mode.is_no_tree().then(|| Side { path: path.into(), kind: mode.kind(), id })
    };
    let (old, new, similarity) = match change {
        ChangeRef::Addition { location, entry_mode, id, .. } => {
            (None, side(location, entry_mode, id), None)
        }
        ChangeRef::Deletion { location, entry_mode, id, .. } => {
            (side(location, entry_mode, id), None, None)
        }
        ChangeRef::Modification { location, previous_entry_mode, previous_id, entry_mode, id } => {
            (side(location, previous_entry_mode, previous_id), side(location, entry_mode, id), None)
        }
        ChangeRef::Rewrite {
            source_location,
            source_entry_mode,
            source_id,
            location,
            entry_mode,
            id,
            diff,
            ..
        } => {
            let similarity =
                diff.filter(|_| source_id != id).map(|stats| (stats.similarity * 100.0) as u32);
            (
                side(source_location, source_entry_mode, source_id),
                side(location, entry_mode, id),
                similarity,
            )
        }
    };
    Pair { old, new, similarity: similarity.map_or(100, |percent| percent.min(99)) }
}
