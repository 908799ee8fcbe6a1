//! A directory in which a session may be making repositories.
//!
//! What it held at the start is on disk before the session runs, so that another process can tell what is new:
//! at the same time, or after this one was killed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use agentcore_grants::Scan;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::newcomers::{METADATA, Newcomers};

const VERSION: u32 = 1;
const WATCHES: &str = "watches";

/// Dropping it unclosed leaves its file to the next [`catch_up`].
#[derive(Debug)]
pub(crate) struct Watch {
    newcomers: Newcomers,
    start: Start,
    path: PathBuf,
    /// Locked while the session may run.
    _file: File,
}

#[derive(Debug, Serialize, Deserialize)]
struct Start {
    version: u32,
    #[serde(with = "crate::record::any_path")]
    dir: PathBuf,
    /// The [`key`] of each `.git` and the like that was there.
    known: BTreeSet<String>,
}

/// It changes if the repository moves, or another directory takes its place.
fn key(newcomers: &Newcomers, metadata: &Path) -> String {
    let marker = newcomers.marker(metadata).unwrap_or_default();
    format!("{} {}", marker.file_name().unwrap_or_default().display(), metadata.display())
}

impl Watch {
    /// `metadata` is what `dir` has now.
    pub(crate) fn open(
        newcomers: Newcomers,
        dir: &Path,
        metadata: &[PathBuf],
    ) -> Result<Self, Error> {
        let known = metadata.iter().map(|path| key(&newcomers, path)).collect();
        let start = Start { version: VERSION, dir: dir.to_owned(), known };
        let all = newcomers.path().join(WATCHES);
        let write = || -> io::Result<_> {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
            let mut file = tempfile::Builder::new().prefix("").rand_bytes(16).tempfile_in(&all)?;
            file.as_file().lock()?;
            file.write_all(&serde_json::to_vec(&start)?)?;
            let path = file.path().with_extension("json");
            Ok((file.persist(&path)?, path))
        };
        let (_file, path) = write().map_err(Error::at(&all))?;
        Ok(Self { newcomers, start, path, _file })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.start.dir
    }

    /// Notes what is new in `metadata`, which the directory has now that the session is over.
    pub(crate) fn close(self, metadata: &[PathBuf]) -> Result<(), Error> {
        self.start.note_new(&self.newcomers, metadata)?;
        fs::remove_file(&self.path).map_err(Error::at(&self.path))
    }
}

impl Start {
    fn note_new(&self, newcomers: &Newcomers, metadata: &[PathBuf]) -> Result<(), Error> {
        let mut new = metadata.iter().filter(|path| !self.known.contains(&key(newcomers, path)));
        new.try_for_each(|path| newcomers.note(path))
    }
}

/// Notes all that killed sessions left, and what running ones have made at or above `dir`.
pub(crate) fn catch_up(newcomers: &Newcomers, dir: &Path) -> Result<(), Error> {
    let entries = fs::read_dir(newcomers.path().join(WATCHES)).into_iter().flatten().flatten();
    for path in entries.map(|entry| entry.path()).filter(|path| path.extension().is_some()) {
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened.map_err(Error::at(&path))?,
        };
        let start: Start = serde_json::from_reader(io::BufReader::new(&file))
            .map_err(|error| Error::at(&path)(error.into()))?;
        let above = dir.ancestors().take_while(|at| at.starts_with(&start.dir));
        let metadata = above.flat_map(|at| METADATA.map(|name| at.join(name)));
        start.note_new(newcomers, &metadata.filter(|it| it.exists()).collect::<Vec<_>>())?;
        if file.try_lock().is_ok() {
            match Scan::of(&start.dir) {
                Ok(now) => start.note_new(newcomers, now.vcs_metadata())?,
                Err(_) if start.dir.exists() => continue,
                Err(_) => {}
            }
            // Its owner may have closed it meanwhile, and one that stays is only read again.
            let _ = fs::remove_file(&path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use agentcore_agent::store::Store;

    use super::*;

    #[test]
    fn a_watch_of_the_first_version_opens() {
        let sample =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/task/v1/watch.json");
        let start: Start = serde_json::from_slice(&fs::read(sample).unwrap()).unwrap();
        assert_eq!((start.version, start.known.len()), (VERSION, 1));
    }

    #[test]
    fn what_a_running_session_has_made_is_noted() {
        let scratch = tempfile::tempdir().unwrap();
        let newcomers = Newcomers::of(&Store::new(scratch.path().join("state")));
        let [old, new] = ["old/.git", "new/.git"].map(|path| scratch.path().join(path));
        fs::create_dir_all(&old).unwrap();
        let watch =
            Watch::open(newcomers.clone(), scratch.path(), std::slice::from_ref(&old)).unwrap();
        fs::create_dir_all(&new).unwrap();
        let is_noted = |metadata: PathBuf| {
            catch_up(&newcomers, metadata.parent().unwrap()).unwrap();
            newcomers.marker(&metadata).unwrap().exists()
        };
        assert_eq!([old, new].map(is_noted), [false, true]);
        assert!(watch.path.exists());
    }
}
