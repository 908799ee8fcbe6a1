//! Writes a backend's generated files into directories that an earlier session may have written.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use crate::store::{self, StoreError};

/// Writes `root/relative`, replacing whatever is in the way rather than following it: a resumed home can hold
/// links to the user's files. No process of a session runs in `root` meanwhile.
pub(crate) fn write(root: &Path, relative: &Path, contents: &str) -> Result<(), StoreError> {
    let path = make_room(root, relative)?;
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(contents.as_bytes())).map_err(StoreError::at(&path))
}

/// Makes `root/relative` a link to `target`, with the same care.
pub(crate) fn link(root: &Path, relative: &Path, target: &Path) -> Result<(), StoreError> {
    let path = make_room(root, relative)?;
    std::os::unix::fs::symlink(target, &path).map_err(StoreError::at(&path))
}

fn make_room(root: &Path, relative: &Path) -> Result<PathBuf, StoreError> {
    let path = root.join(relative);
    if !relative.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(StoreError::Io {
            path,
            cause: io::Error::other("a generated file needs a plain relative path"),
        });
    }
    let mut dir = root.to_owned();
    for part in relative.parent().into_iter().flatten() {
        dir.push(part);
        if !dir.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            clear(&dir)?;
            DirBuilder::new().mode(0o700).create(&dir).map_err(StoreError::at(&dir))?;
        }
    }
    clear(&path)?;
    Ok(path)
}

fn clear(path: &Path) -> Result<(), StoreError> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => store::remove_tree(path),
        Ok(_) => fs::remove_file(path).map_err(StoreError::at(path)),
        Err(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_that_a_session_left_are_replaced_and_not_followed() {
        let (home, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(outside.path().join("config"), "the user's").unwrap();
        symlink(outside.path(), home.path().join(".agent")).unwrap();
        symlink(outside.path().join("config"), home.path().join("config")).unwrap();
        for relative in [".agent/config", "config"] {
            write(home.path(), relative.as_ref(), "ours").unwrap();
            assert_eq!(fs::read_to_string(home.path().join(relative)).unwrap(), "ours");
        }
        assert_eq!(fs::read_to_string(outside.path().join("config")).unwrap(), "the user's");
        assert!(write(home.path(), "../escape".as_ref(), "").is_err());
    }
}
