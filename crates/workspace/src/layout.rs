//! Finding a repository's directories, without opening it.

use std::fs;
use std::path::{Path, PathBuf};

use gix::bstr::{BString, ByteSlice};

use crate::disk;
use crate::error::{At, Result};

/// Where the parts of one checkout are. Every path is canonical.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The top of the working files. A bare repository has none, and this is its git directory.
    pub root: PathBuf,
    /// Holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// Holds the objects, the references and the configuration.
    pub common_dir: PathBuf,
    /// jj's `repo` directory, if `root` is a jj workspace.
    pub jj_repo: Option<PathBuf>,
    /// The name of the jj workspace, where it is known without asking `root/.jj`.
    pub jj_workspace: Option<String>,
    /// Whether `root` has a `.git`, so that git's `HEAD` and index describe it.
    pub has_dot_git: bool,
}

impl Layout {
    /// The nearest checkout at or above the canonical `dir`.
    pub(crate) fn discover(dir: &Path) -> Result<Option<Self>> {
        dir.ancestors().find_map(|root| Self::at(root).transpose()).transpose()
    }

    /// The checkout whose top is exactly the canonical `root`.
    pub(crate) fn at(root: &Path) -> Result<Option<Self>> {
        let jj_repo = follow(&root.join(".jj/repo"), b"")?;
        let dot_git =
            follow(&root.join(".git"), b"gitdir: ")?.filter(|dir| dir.join("HEAD").is_file());
        let has_dot_git = dot_git.is_some();
        let git_dir = match (dot_git, &jj_repo) {
            (None, Some(repo)) => follow(&repo.join("store/git_target"), b"")?,
            (dot_git, _) => dot_git,
        };
        let Some(git_dir) = git_dir else { return Ok(None) };
        let common_dir =
            follow(&git_dir.join("commondir"), b"")?.unwrap_or_else(|| git_dir.clone());
        Ok(Some(Self {
            root: root.to_owned(),
            git_dir,
            common_dir,
            jj_repo,
            jj_workspace: None,
            has_dot_git,
        }))
    }

    /// The bare repository that the canonical `dir` is. A checkout whose files only look like one is none.
    pub(crate) fn bare(dir: &Path) -> Option<Self> {
        let is_bare =
            ["HEAD", "objects", "refs", "config"].iter().all(|name| dir.join(name).exists())
                && !dir.join(".git").exists()
                && !dir.join(".jj").exists();
        let (root, git_dir, common_dir) = (dir.to_owned(), dir.to_owned(), dir.to_owned());
        is_bare.then_some(Self {
            root,
            git_dir,
            common_dir,
            jj_repo: None,
            jj_workspace: None,
            has_dot_git: false,
        })
    }

    pub(crate) fn is_bare(&self) -> bool {
        !self.has_dot_git && self.jj_repo.is_none()
    }

    /// Whether only jj knows what the working files are based on.
    pub(crate) fn is_jj_only(&self) -> bool {
        !self.has_dot_git && self.jj_repo.is_some()
    }

    /// Whether changes go through jj. Without the feature, a colocated repository is treated as git's.
    pub(crate) fn uses_jj(&self) -> bool {
        self.is_jj_only() || cfg!(feature = "jj") && self.jj_repo.is_some()
    }

    /// The repository's object directory, then those that it borrows from.
    pub(crate) fn object_dirs(&self) -> Result<Vec<PathBuf>> {
        let own = self.common_dir.join("objects");
        let mut dirs = vec![own.canonicalize().at(&own)?];
        let mut next = 0;
        while let Some(dir) = dirs.get(next).cloned() {
            let listed = disk::read_regular(&dir.join("info/alternates"))?.unwrap_or_default();
            for line in listed.lines().filter(|line| !line.is_empty() && !line.starts_with(b"#")) {
                dirs.extend(
                    dir.join(disk::path(line))
                        .canonicalize()
                        .ok()
                        .filter(|found| !dirs.contains(found)),
                );
            }
            next += 1;
        }
        // These are shown to sessions, so a link or a line that names any other directory must not count.
        dirs.retain(|dir| {
            dir.ends_with("objects") || dir.join("pack").is_dir() && dir.join("info").is_dir()
        });
        Ok(dirs)
    }
}

/// The repository paths of those of `paths` that lie below `root`. Relative ones start from `dir`.
pub(crate) fn relative_to(root: &Path, dir: &Path, paths: &[PathBuf]) -> Vec<BString> {
    let relative = |path: &PathBuf| {
        let resolved = disk::resolve_parent(&dir.join(path));
        resolved.strip_prefix(root).ok().map(|relative| disk::bytes(relative).to_owned())
    };
    paths.iter().filter_map(relative).collect()
}

/// The directory that `path` is, or that the file at `path` names after `prefix`.
fn follow(path: &Path, prefix: &[u8]) -> Result<Option<PathBuf>> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(None) };
    if metadata.is_dir() {
        return path.canonicalize().map(Some).at(path);
    }
    let content = disk::read_regular(path)?.unwrap_or_default();
    let named = content.strip_prefix(prefix).and_then(|rest| rest.lines().next());
    Ok(named.and_then(|name| path.parent()?.join(disk::path(name)).canonicalize().ok()))
}

/// Whether a directory entry of this name belongs to git or jj.
pub(crate) fn is_metadata(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git") || name.eq_ignore_ascii_case(b".jj")
}
