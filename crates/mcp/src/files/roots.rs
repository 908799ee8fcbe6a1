//! Opening a path without leaving the roots.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore_types::names::is_vcs_metadata;
use rustix::fs::{Mode, OFlags, open, openat};

use super::FileError;

/// The directories that may be read. Cloning it is cheap.
///
/// A symbolic link is followed only if it ends inside a root. VCS metadata is closed, because
/// its configuration can hold tokens.
#[derive(Debug, Clone)]
pub struct Roots {
    roots: Arc<[Root]>,
    hidden: Arc<Vec<PathBuf>>,
}

#[derive(Debug)]
struct Root {
    path: PathBuf,
    /// Held open, so that swapping the path for a link later changes nothing.
    directory: OwnedFd,
}

/// `NONBLOCK` keeps a named pipe from holding up the open.
const FLAGS: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY);

/// For a directory that is only passed through, which a sandbox may not let us list.
#[cfg(target_os = "linux")]
const ON_THE_WAY: OFlags = FLAGS.union(OFlags::DIRECTORY).union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const ON_THE_WAY: OFlags = FLAGS.union(OFlags::DIRECTORY);

impl Roots {
    /// Opens the roots. Relative paths start at the first.
    pub fn new(roots: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, FileError> {
        let root = |given: &Path| {
            let path = given.canonicalize().map_err(FileError::io(given))?;
            let directory = open(&path, ON_THE_WAY, Mode::empty());
            Ok(Root { directory: directory.map_err(FileError::io(given))?, path })
        };
        let roots: Arc<[Root]> =
            roots.into_iter().map(|path| root(path.as_ref())).collect::<Result<_, _>>()?;
        if roots.is_empty() {
            return Err(FileError::NoRoots);
        }
        Ok(Self { roots, hidden: Arc::default() })
    }

    /// Closes a file or directory inside a root. It need not exist yet.
    pub fn hide(mut self, path: impl AsRef<Path>) -> Self {
        let path = self.base().join(path);
        let real = path.ancestors().find_map(|ancestor| {
            Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
        });
        Arc::make_mut(&mut self.hidden).extend(real);
        self
    }

    fn base(&self) -> &Path {
        &self.roots[0].path
    }

    /// How to name the real path `path` in an answer.
    pub(super) fn shorten<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(self.base()).unwrap_or(path)
    }

    /// The root in which the real path `path` may be read, and the way from there.
    fn locate<'a>(&self, path: &'a Path) -> Option<(&Root, &'a Path)> {
        if self.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return None;
        }
        self.roots.iter().find_map(|root| {
            let inside = path.strip_prefix(&root.path).ok()?;
            (!inside.iter().any(is_vcs_metadata)).then_some((root, inside))
        })
    }

    pub(super) fn allows(&self, real_path: &Path) -> bool {
        self.locate(real_path).is_some()
    }

    /// Resolves a path from the model, and opens it.
    pub(super) fn open(&self, given: &str) -> Result<(PathBuf, File), FileError> {
        let path = self.base().join(given);
        match path.canonicalize() {
            Ok(real) if self.allows(&real) => {
                let file = self.open_real(&real).map_err(FileError::io(given))?;
                Ok((real, file))
            }
            Err(cause) if self.breaks_inside(&path) => Err(FileError::io(given)(cause)),
            _ => Err(FileError::Outside(given.into())),
        }
    }

    /// Whether the last part of `path` that exists is ours. If not, the answer must be the same as
    /// for a file that does exist out there.
    fn breaks_inside(&self, path: &Path) -> bool {
        let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
        existing.and_then(|it| it.canonicalize().ok()).is_some_and(|real| self.allows(&real))
    }

    /// Walks down from the root and follows no link, so a link put in since the check is refused.
    pub(super) fn open_real(&self, real_path: &Path) -> rustix::io::Result<File> {
        let (root, inside) = self.locate(real_path).ok_or(rustix::io::Errno::ACCESS)?;
        let mut names = inside.iter();
        let last = names.next_back().unwrap_or(OsStr::new("."));
        let mut current = None;
        for name in names {
            let from = current.as_ref().unwrap_or(&root.directory);
            current = Some(openat(from, name, ON_THE_WAY, Mode::empty())?);
        }
        let from = current.as_ref().unwrap_or(&root.directory);
        Ok(openat(from, last, FLAGS, Mode::empty())?.into())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_link_put_in_after_the_check_is_not_followed() {
        let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let roots = Roots::new([&inside]).unwrap();
        let directory = roots.base().join("d");
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("f"), "inside").unwrap();
        fs::write(outside.path().join("f"), "outside").unwrap();
        let (checked, _) = roots.open("d/f").unwrap();
        fs::remove_dir_all(&directory).unwrap();
        std::os::unix::fs::symlink(&outside, &directory).unwrap();
        assert_eq!(roots.open_real(&checked).unwrap_err(), rustix::io::Errno::NOTDIR);
    }
}
