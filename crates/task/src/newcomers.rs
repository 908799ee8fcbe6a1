//! Repositories that appeared where a session could write, and so may be that session's work.
//!
//! A `.git` says which objects the next session is shown, and which `.env` files are no secret.

pub(crate) mod watch;

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use agentcore_agent::store::Store;
use agentcore_workspace::{self as workspace, Repo, Settings};

use crate::Error;

pub(crate) const METADATA: [&str; 2] = [".git", ".jj"];

/// An empty file in the store for each `.git` or `.jj` that a session was free to create.
#[derive(Debug, Clone)]
pub(crate) struct Newcomers(PathBuf);

impl Newcomers {
    pub(crate) fn of(store: &Store) -> Self {
        Self(store.root().join("unversioned"))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Checks `dir`, and notes the metadata that it lacks. It comes before the session, so that a crash cannot skip it.
    pub(crate) fn admit(&self, dir: &Path) -> Result<(), Error> {
        self.check(dir)?;
        let paths = METADATA.iter().map(|name| dir.join(name));
        paths.filter(|path| !path.exists()).try_for_each(|path| self.note(&path))
    }

    pub(crate) fn note(&self, metadata: &Path) -> Result<(), Error> {
        let Some(marker) = self.marker(metadata).filter(|marker| !marker.exists()) else {
            return Ok(());
        };
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        made.and_then(|()| File::create(&marker)).map(drop).map_err(Error::at(&marker))
    }

    /// Refuses `dir` if its repository is a newcomer that leads to another's files.
    pub(crate) fn check(&self, dir: &Path) -> Result<(), Error> {
        watch::catch_up(self, dir)?;
        let Some(repo) = Repo::find(dir, &Settings::isolated())? else { return Ok(()) };
        let is_bare = METADATA.iter().all(|name| !repo.root().join(name).exists());
        for name in METADATA {
            let path = repo.root().join(name);
            let Some(marker) = self.marker(&path).filter(|marker| marker.exists()) else {
                continue;
            };
            let path = if is_bare { repo.root().to_owned() } else { path };
            if path.exists() && !workspace::is_self_contained(&path) {
                return Err(Error::PlantedRepository { path, marker });
            }
        }
        Ok(())
    }

    /// Those of the `.env` files below `dir` that a session must not see.
    ///
    /// Being in the index clears a file only in the user's own repository. In one that a session may have made,
    /// the index must have the file's very content.
    pub(crate) fn secrets(&self, dir: &Path, env_files: &[PathBuf]) -> Vec<PathBuf> {
        let is_doubtful = |file: &PathBuf| {
            let found = file.ancestors().skip(1).flat_map(|at| METADATA.map(|name| at.join(name)));
            found.filter(|path| path.exists()).any(|path| {
                path.parent().is_some_and(|root| !dir.starts_with(root))
                    || self.marker(&path).is_some_and(|marker| marker.exists())
            })
        };
        let (doubtful, own): (Vec<_>, Vec<_>) = env_files.iter().cloned().partition(is_doubtful);
        let settings = Settings::isolated();
        let mut secrets = workspace::untracked(&own, &settings);
        secrets.extend(workspace::untracked_or_edited(&doubtful, &settings));
        secrets.sort();
        secrets
    }

    /// It is named for the directory itself, which may be moved, and whose path another may get.
    pub(crate) fn marker(&self, metadata: &Path) -> Option<PathBuf> {
        let dir = metadata.parent()?.metadata().ok()?;
        let born = dir.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let (born, name) = (born.unwrap_or_default().as_nanos(), metadata.file_name()?.display());
        Some(self.0.join(format!("{:x}-{born:x}{name}", dir.ino())))
    }
}
