//! The directory of our own files for one box.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Error;

/// A private directory inside the session's. It is locked while this lives, which tells a live box from an orphan.
#[derive(Debug)]
pub(crate) struct Stage {
    directory: TempDir,
    lock: File,
}

impl Stage {
    pub(crate) const PREFIX: &str = "box-";

    pub(crate) fn new(owner: &Path) -> Result<Self, Error> {
        let make = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix(Self::PREFIX).permissions(fs::Permissions::from_mode(0o700));
            let directory = builder.tempdir_in(owner.canonicalize()?)?;
            let lock = File::open(&directory)?;
            lock.lock()?;
            io::Result::Ok(Self { directory, lock })
        };
        make().map_err(|cause| Error::setup(format!("make a directory in {owner:?}"), cause))
    }

    /// Whether a live process has the stage at `path`.
    pub(crate) fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|dir| matches!(dir.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Leaves its removal to someone else.
    pub(crate) fn keep(&mut self) {
        self.directory.disable_cleanup(true);
    }

    pub(crate) fn directory(&self, name: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let path = self.path().join(name);
        fs::create_dir_all(&path)
            .map_err(|cause| Error::setup(format!("create {path:?}"), cause))?;
        Ok(path)
    }

    pub(crate) fn file(
        &self,
        name: impl AsRef<Path>,
        mode: u32,
        contents: &[u8],
    ) -> Result<PathBuf, Error> {
        let path = self.path().join(name);
        let file = File::options().write(true).create_new(true).mode(mode).open(&path);
        file.and_then(|mut file| file.write_all(contents))
            .map_err(|cause| Error::setup(format!("create {path:?}"), cause))?;
        Ok(path)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // A child that another thread is starting may share the descriptor for a moment, so closing is not enough.
        let _ = self.lock.unlock();
    }
}
