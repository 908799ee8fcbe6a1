//! Private, atomic files, and trees that a session may have made hard to remove.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StoreError;

pub(crate) fn create_private_dir(path: &Path) -> Result<(), StoreError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(StoreError::at(path))
}

/// Opens a file for appending, and creates it if need be.
pub(crate) fn create_private_file(path: &Path) -> Result<File, StoreError> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .map_err(StoreError::at(path))
}

/// Replaces `path` in one step, so that a reader sees the old value or the new.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), StoreError> {
    let write = || -> io::Result<()> {
        let mut json = serde_json::to_vec(value)?;
        json.push(b'\n');
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(&json)?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(StoreError::at(path))
}

/// `None` if there is no such file.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, StoreError> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map(Some)
            .map_err(StoreError::at(path)),
    }
}

/// Removes from a session's directory what only the running agent needed.
pub(crate) fn tidy(session: &Path) -> Result<(), StoreError> {
    let stderr = session.join(super::STDERR);
    if stderr.metadata().is_ok_and(|file| file.len() == 0) {
        fs::remove_file(&stderr).map_err(StoreError::at(&stderr))?;
    }
    [super::TMP, super::CONFIG].into_iter().try_for_each(|name| remove_tree(&session.join(name)))
}

/// Removes a tree, read-only directories (as Go's module cache has) included. A missing one is fine.
pub fn remove_tree(path: &Path) -> Result<(), StoreError> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock_directories(path).and_then(|()| fs::remove_dir_all(path))
        }
        other => other,
    }
    .map_err(StoreError::at(path))
}

fn unlock_directories(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        fs::set_permissions(&dir, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            // The entry's own type: a link to a directory is not followed.
            if entry.file_type()?.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    Ok(())
}
