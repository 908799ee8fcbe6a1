//! Where the reviews of one project are kept, when the caller names no directory.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::prepare::sha256;
use crate::store::{self, Store};
use crate::{Change, Error};

/// So many reviews of a project are kept, however old they are.
const ALWAYS_KEPT: usize = 5;
/// Each has a copy of the project, so no more than this many are.
const MOST_KEPT: usize = 20;
const LONGEST_KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The reviews of one project.
#[derive(Debug, Clone)]
pub struct Shelf {
    dir: PathBuf,
}

impl Shelf {
    /// The shelf under `home` for the project whose top is `project`.
    pub fn new(home: &Path, project: &Path) -> Self {
        Self { dir: home.join(&sha256(&[&project.to_string_lossy()])[..16]) }
    }

    /// The directory for `change`. The same change and `reviewer`, which is any text that says who reviews it and
    /// how, give the same one, so that running a review again resumes it.
    pub fn dir_for(&self, change: &Change, reviewer: &str) -> PathBuf {
        self.dir.join(format!("{}-{}", &change.fingerprint()[..16], &sha256(&[reviewer])[..8]))
    }

    /// The project's notes.
    pub fn notes(&self) -> PathBuf {
        self.dir.join("notes.md")
    }

    /// The review that finished last.
    pub fn latest(&self) -> Option<PathBuf> {
        self.newest_first(store::FINDINGS).into_iter().next().map(|(_, dir)| dir)
    }

    /// Removes all but the newest 20 reviews, and beyond the newest 5 those older than 30 days. One in use stays.
    pub fn prune(&self) -> Result<(), Error> {
        for (place, (touched, dir)) in
            self.newest_first("").into_iter().enumerate().skip(ALWAYS_KEPT)
        {
            let is_due =
                place >= MOST_KEPT || touched.elapsed().is_ok_and(|age| age > LONGEST_KEPT);
            if is_due && let Ok(_locked) = Store::create(&dir) {
                fs::remove_dir_all(&dir).map_err(Error::at(&dir))?;
            }
        }
        Ok(())
    }

    /// The directories that have `file`, by when that was written.
    fn newest_first(&self, file: &str) -> Vec<(SystemTime, PathBuf)> {
        let dirs =
            fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let dated = |dir: PathBuf| Some((dir.join(file).metadata().ok()?.modified().ok()?, dir));
        let mut found: Vec<_> = dirs.filter(|dir| dir.is_dir()).filter_map(dated).collect();
        found.sort_by_key(|(time, _)| Reverse(*time));
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_spares_the_newest_those_in_use_and_the_notes() {
        let home = tempfile::tempdir().unwrap();
        let shelf = Shelf::new(home.path(), Path::new("/srv/shop"));
        let mut stores: Vec<_> = (0..8)
            .map(|number| Store::create(&shelf.dir.join(number.to_string())).unwrap())
            .collect();
        for (days, store) in (40..).zip(&stores) {
            let then = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
            fs::File::open(store.dir()).unwrap().set_modified(then).unwrap();
        }
        fs::write(shelf.notes(), "").unwrap();
        stores.drain(..7);
        shelf.prune().unwrap();
        let left: Vec<_> =
            (0..8).filter(|number| shelf.dir.join(number.to_string()).exists()).collect();
        assert_eq!((left, shelf.notes().exists()), (vec![0, 1, 2, 3, 4, 7], true));
    }
}
