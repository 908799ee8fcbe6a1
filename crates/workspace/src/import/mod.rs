//! Taking a session's commits out of its private git directory, which is hostile.
//!
//! That directory is never opened as a repository. Its `HEAD` is read as text, its object files are
//! set aside, and only the objects that one commit needs are copied, each after a check.

mod check;
mod leftovers;
mod quarantine;

use std::path::Path;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::hashtable::HashMap;
use gix::objs::{Exists, Kind};

pub use self::leftovers::Leftovers;
use self::quarantine::Quarantine;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::git::Git;
use crate::lock::Lock;
use crate::view::Manifest;
use crate::{Id, disk};

/// The most that the new objects of one import may hold together.
const MOST_BYTES: usize = 1 << 30;

/// Why a session's commits were not imported. Its working files are still there.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// The private directory has no readable `HEAD`, or an object is missing or malformed.
    #[error("its git directory is damaged: {0}")]
    Damaged(String),
    /// A commit changes a path that was hidden from the session or outside its directory.
    #[error("commit {} changes {path:?}, which the session was not given", commit.short())]
    ForbiddenPath {
        /// The commit.
        commit: Id,
        /// The path, from the top.
        path: std::path::PathBuf,
    },
    /// The new objects hold more than 1 GiB.
    #[error("they hold more than 1 GiB")]
    TooLarge,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Rejection::Damaged(cause.to_string().replace(char::is_control, " ")).into()
}

/// A commit that has passed every check and is in the repository.
pub(crate) struct Received {
    pub tip: ObjectId,
    manifest: Manifest,
}

impl Received {
    /// Whether a branch that is at `current` holds nothing that the session did not have.
    pub(crate) fn may_replace(&self, current: Option<ObjectId>) -> bool {
        let current = current.map(Id);
        current == self.manifest.base
            || current.is_some() && [self.manifest.imported, Some(Id(self.tip))].contains(&current)
    }
}

/// Copies in the commit that the session's `HEAD` names, and has `publish` point a branch at it.
pub(crate) fn import(
    git: &Git,
    scratch: &Path,
    publish: impl FnOnce(&Received) -> Result<()>,
) -> Result<Option<Id>> {
    let path = Manifest::path(scratch);
    let manifest: Manifest =
        disk::load(&path)?.ok_or_else(|| Error::NoWritableView(scratch.to_owned()))?;
    let _turn = Lock::directory(scratch)?;
    let private = Manifest::home(scratch).join("git");
    let tip = match read_head(&private)? {
        Some(tip) if tip.kind() != git.object_hash() => {
            return Err(damaged("HEAD names an id of another length"));
        }
        Some(tip) if Some(Id(tip)) != manifest.base => tip,
        None if manifest.base.is_some() => return Err(damaged("its current branch is gone")),
        _ => return Ok(None),
    };
    let staging = git.clone().buffered();
    // The decoders are not written for hostile input, and may panic on it.
    let commits = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        copy_objects(&staging, &Quarantine::new(&private, scratch, git.object_hash())?, tip)
    }))
    .unwrap_or_else(|_| Err(damaged("an object cannot be decoded")))?;
    check_paths(&staging, &manifest, tip, &commits)?;
    staging.flush()?;
    let mut received = Received { tip, manifest };
    publish(&received)?;
    received.manifest.imported = Some(Id(tip));
    disk::save(&path, &received.manifest)?;
    Ok(Some(Id(tip)))
}

/// The commit of the private `HEAD`, or `None` if its branch has none.
fn read_head(private: &Path) -> Result<Option<ObjectId>> {
    let read = |name: &[u8]| {
        let path = private.join(disk::path(name));
        let is_direct =
            disk::resolve_parent(&path) == disk::resolve_parent(private).join(disk::path(name));
        if is_direct { disk::read_regular(&path) } else { Ok(None) }
    };
    let parse = |hex: &[u8]| {
        ObjectId::from_hex(hex.trim()).map_err(|_| damaged("HEAD does not lead to a commit"))
    };
    let head = read(b"HEAD")?.ok_or_else(|| damaged("HEAD is gone"))?;
    let Some(name) = head.trim().strip_prefix(b"ref: ") else { return parse(&head).map(Some) };
    if !name.starts_with(b"refs/") || gix::validate::reference::name(name.into()).is_err() {
        return Err(damaged("HEAD does not name a branch"));
    }
    if let Some(loose) = read(name)? {
        return parse(&loose).map(Some);
    }
    let packed = read(b"packed-refs")?.unwrap_or_default();
    let mut lines = packed.lines().filter_map(|line| line.split_once_str(" "));
    lines.find(|(_, listed)| *listed == name).map(|(hex, _)| parse(hex)).transpose()
}

/// Buffers every object that `tip` needs and the repository lacks. Returns the commits among them.
fn copy_objects(staging: &Git, quarantine: &Quarantine, tip: ObjectId) -> Result<Vec<ObjectId>> {
    let (mut pending, mut kinds) = (vec![(tip, Kind::Commit)], HashMap::default());
    let (mut commits, mut buffer, mut bytes) = (Vec::new(), Vec::new(), 0);
    while let Some((id, kind)) = pending.pop() {
        let earlier = kinds.insert(id, kind);
        let found = match earlier {
            Some(earlier) => earlier,
            None if staging.objects.exists(&id) => staging.find_header(id).map_err(damaged)?.kind(),
            None => {
                let object = quarantine.read(&id, &mut buffer)?;
                bytes += object.data.len();
                if bytes > MOST_BYTES {
                    return Err(Rejection::TooLarge.into());
                }
                if staging.store(object.kind, object.data)? != id {
                    return Err(damaged(format_args!(
                        "{id} does not have the content that its name says"
                    )));
                }
                pending.extend(
                    check::links(&object)
                        .map_err(|cause| damaged(format_args!("{id}: {cause}")))?,
                );
                commits.extend((kind == Kind::Commit).then_some(id));
                object.kind
            }
        };
        if found != kind {
            return Err(damaged(format_args!("{id} is a {found}, not a {kind}")));
        }
    }
    Ok(commits)
}

/// What the session could not see must be at the tip as it was at the start, and no commit may bring a new version of it.
fn check_paths(git: &Git, manifest: &Manifest, tip: ObjectId, commits: &[ObjectId]) -> Result<()> {
    let scope = manifest.scope.as_bytes();
    if scope.is_empty() && manifest.hidden.is_empty() {
        // Listing the tip refuses a tree that is too deep or too large to be checked out.
        return Files::of(git, Some(tip)).map(drop);
    }
    let forbidden_files = |commit| {
        let mut files = Files::of(git, commit)?;
        files.0.retain(|entry| {
            !disk::is_within(&entry.path, scope)
                || manifest
                    .hidden
                    .iter()
                    .any(|hidden| disk::is_within(&entry.path, hidden.as_bytes()))
        });
        Ok::<_, Error>(files)
    };
    let base = forbidden_files(manifest.base.map(|base| base.0))?;
    for &commit in std::iter::once(&tip).chain(commits.iter().filter(|commit| **commit != tip)) {
        let files = forbidden_files(Some(commit))?;
        let mut changed = base.differences(&files);
        if commit != tip && !changed.is_empty() {
            for parent in git.read_commit(&commit, &mut Vec::new())?.parents() {
                let inherited = forbidden_files(Some(parent))?;
                changed.retain(|file| !crate::files::same(inherited.get(file.path), file.new));
            }
        }
        if let Some(file) = changed.first() {
            return Err(Rejection::ForbiddenPath {
                commit: Id(commit),
                path: disk::path(file.path).to_owned(),
            }
            .into());
        }
    }
    Ok(())
}
