//! Locks between processes. The kernel lets go of them when their holder dies.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::disk;
use crate::error::{At, Result};

#[derive(Debug)]
pub(crate) struct Lock {
    file: File,
    /// The file to delete on letting go.
    path: Option<PathBuf>,
}

impl Lock {
    /// Waits for a lock on a directory itself, which leaves no trace in it.
    pub(crate) fn directory(path: &Path) -> Result<Self> {
        let file = File::open(path).at(path)?;
        file.lock().at(path)?;
        Ok(Self { file, path: None })
    }

    /// Waits for the lock file `path`.
    pub(crate) fn wait(path: &Path) -> Result<Self> {
        loop {
            let file = open(path)?;
            file.lock().at(path)?;
            if let Some(lock) = Self::if_current(file, path)? {
                return Ok(lock);
            }
        }
    }

    /// Takes the lock file `path`, unless it is held.
    pub(crate) fn attempt(path: &Path) -> Result<Option<Self>> {
        loop {
            let file = open(path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                taken => taken.at(path)?,
            }
            if let Some(lock) = Self::if_current(file, path)? {
                return Ok(Some(lock));
            }
        }
    }

    /// The previous holder deletes the file, so a lock counts only on the file that has the name now.
    fn if_current(file: File, path: &Path) -> Result<Option<Self>> {
        let current = disk::optional(fs::metadata(path)).at(path)?.map(|metadata| metadata.ino());
        let is_current = current == Some(file.metadata().at(path)?.ino());
        Ok(is_current.then(|| Self { file, path: Some(path.to_owned()) }))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
        // Closing is not enough while a child that another thread is starting has a copy of the descriptor.
        let _ = self.file.unlock();
    }
}

fn open(path: &Path) -> Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}
