//! What package managers download. Each task has a cache of its own, so none can plant code in another's.
//!
//! A set-up that starts from a commit and an empty home leaves a copy of its cache as a *seed*. Only the same set-up at
//! the same commit starts from that, and it runs the very code that wrote the seed. No agent ever reaches one.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agentcore_agent::store::{self, Store};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::Error;

/// The directory, in a task's, that has its cache.
pub(crate) const CACHE: &str = "cache";
/// The directory, in the store, that has the seeds.
const SEEDS: &str = "caches";
/// Each is a whole set of dependencies, and one of an older commit is seldom used again.
const MOST_SEEDS: usize = 8;

/// The place of the seed for one set-up.
#[derive(Debug, Clone)]
pub(crate) struct Seed {
    store: Store,
    path: PathBuf,
    cache: PathBuf,
}

impl Seed {
    /// For the task in `directory`. `inputs` must tell apart any two set-ups that could run different code.
    pub(crate) fn new(store: &Store, directory: &Path, inputs: &str) -> Self {
        let path = store.root().join(SEEDS).join(hex::encode(&Sha256::digest(inputs)[..16]));
        Self { store: store.clone(), path, cache: directory.join(CACHE) }
    }

    /// Fills the task's cache from the seed, if there is one.
    pub(crate) fn sow(&self) -> Result<(), Error> {
        let Ok(seed) = File::open(&self.path) else { return Ok(()) };
        let copying = || {
            seed.lock_shared()?;
            // It may have been pruned before the lock was had.
            if self.path.exists() {
                seed.set_modified(SystemTime::now())?;
                copy_into(&self.path, &self.cache)?;
            }
            seed.unlock()
        };
        copying().map_err(Error::at(&self.path))
    }

    /// Keeps a copy of the task's cache, unless there is one. Call it before the agent starts.
    pub(crate) fn keep(&self) -> Result<(), Error> {
        if self.path.exists() || !self.cache.exists() {
            return Ok(());
        }
        // It is made in the task's directory, so that a crash leaves no half of a seed.
        let staged = self.cache.with_extension("seed");
        let keeping = || {
            create_dir(&self.store.root().join(SEEDS))?;
            copy_into(&self.cache, &staged)?;
            // Another task may have been quicker.
            fs::rename(&staged, &self.path)
                .or_else(|error| if self.path.exists() { Ok(()) } else { Err(error) })
        };
        let kept = keeping().map_err(Error::at(&self.path));
        store::remove_tree(&staged)?;
        kept?;
        prune_caches(&self.store, Timestamp::MIN)
    }
}

/// Removes the set-ups' downloads that were last used before `cutoff`, and all but the newest 8. One that is being
/// read stays. It blocks.
pub fn prune_caches(store: &Store, cutoff: Timestamp) -> Result<(), Error> {
    let entries = fs::read_dir(store.root().join(SEEDS)).into_iter().flatten().flatten();
    let dated = |entry: fs::DirEntry| {
        let used = Timestamp::try_from(entry.metadata().ok()?.modified().ok()?).ok()?;
        Some((used, entry.path()))
    };
    let mut seeds: Vec<_> = entries.filter_map(dated).collect();
    seeds.sort_by(|left, right| right.cmp(left));
    for (place, (used, path)) in seeds.into_iter().enumerate() {
        if (place >= MOST_SEEDS || used < cutoff)
            && let Ok(seed) = File::open(&path)
            && seed.try_lock().is_ok()
        {
            // Under another name, what a crash leaves of it is never taken for a seed.
            let doomed = path.with_extension("old");
            if doomed != path {
                store::remove_tree(&doomed)?;
                fs::rename(&path, &doomed).map_err(Error::at(&path))?;
            }
            store::remove_tree(&doomed)?;
        }
    }
    Ok(())
}

fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Links are copied as links. A file system that can share blocks between files does.
fn copy_into(from: &Path, to: &Path) -> io::Result<()> {
    let mut pending = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = pending.pop() {
        create_dir(&to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (source, target) = (entry.path(), to.join(entry.file_name()));
            match entry.file_type()? {
                kind if kind.is_dir() => pending.push((source, target)),
                kind if kind.is_file() => _ = fs::copy(source, target)?,
                kind if kind.is_symlink() => {
                    std::os::unix::fs::symlink(fs::read_link(source)?, target)?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_seeds_stay_and_one_that_is_being_read() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        create_dir(&dir.path().join(CACHE).join("npm")).unwrap();
        let seeds = Vec::from_iter((0..10).map(|n| Seed::new(&store, dir.path(), &n.to_string())));
        seeds.iter().for_each(|seed| seed.keep().unwrap());
        let left = || Vec::from_iter(seeds.iter().filter(|seed| seed.path.join("npm").exists()));
        assert_eq!(left().len(), MOST_SEEDS);

        let read = File::open(&left()[0].path).unwrap();
        read.lock_shared().unwrap();
        prune_caches(&store, Timestamp::MAX).unwrap();
        assert_eq!((left().len(), dir.path().join(SEEDS).read_dir().unwrap().count()), (1, 1));
    }
}
