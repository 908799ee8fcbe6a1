//! What a session sees in place of the user's git directory.

mod private_dir;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agentcore_types::VcsLevel;
use gix::bstr::BString;
use serde::{Deserialize, Serialize};

use self::private_dir::PrivateDir;
use crate::contained::has_plain_files;
use crate::disk::{self, StoredPath};
use crate::error::{At, Result, Unsupported};
use crate::git::Git;
use crate::layout::{Layout, relative_to};
use crate::{Id, Identity, Repo, Settings};

/// What a sandbox must do to show a session its repositories, as plain data.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// What to mount, in this order, after the working directory.
    pub mounts: Vec<Mount>,
    /// Metadata that must be out of reach. Each path exists.
    pub hidden: Vec<PathBuf>,
    /// Variables that the session's git needs, where there is no `.git` to mount over.
    pub env: Vec<(String, PathBuf)>,
    /// The top of the repository that the directory is in, if it is in one.
    pub root: Option<PathBuf>,
}

/// A file or directory of the host, and where the session finds it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    /// The path on the host.
    pub source: PathBuf,
    /// The path in the session.
    pub target: PathBuf,
    /// Whether the session may write to it.
    pub access: Access,
}

/// Whether a [`Mount`] can be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// It can only be read.
    ReadOnly,
    /// It can be read and written.
    Writable,
}

/// How the session's git comes to the private directory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attach {
    /// It is mounted over `.git`.
    #[default]
    Mounts,
    /// Through `GIT_DIR`, for a sandbox that cannot move paths. Every mount's target is its source,
    /// the real `.git` is hidden but for the objects, and nested repositories are hidden.
    Environment,
}

/// Asks for a [`View`] of the repositories at, above and below a directory.
#[derive(Debug, Clone)]
pub struct ViewRequest {
    dir: PathBuf,
    level: VcsLevel,
    hidden: Vec<PathBuf>,
    identity: Identity,
    attach: Attach,
    repositories: Vec<PathBuf>,
    top: Option<Layout>,
}

/// What the host must remember of a writable view. It lies beside the private directory, out of the session's reach.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The commit that the session started from.
    pub base: Option<Id>,
    /// The directory that the session works in, from the repository's top.
    pub scope: StoredPath,
    pub hidden: Vec<StoredPath>,
    /// The commit that was last imported.
    pub imported: Option<Id>,
}

impl Manifest {
    pub(crate) fn path(scratch: &Path) -> PathBuf {
        scratch.join("view.json")
    }

    /// The directory of the outermost repository's view, which is the only one that can be writable.
    pub(crate) fn home(scratch: &Path) -> PathBuf {
        scratch.join("top")
    }
}

impl ViewRequest {
    /// A view for a session that works in `dir`. At level `none` it only lists the metadata to hide.
    pub fn new(dir: impl Into<PathBuf>, level: VcsLevel) -> Self {
        let (identity, attach) = Default::default();
        Self {
            dir: dir.into(),
            level,
            hidden: Vec::new(),
            identity,
            attach,
            repositories: Vec::new(),
            top: None,
        }
    }

    /// The paths that the sandbox will hide, absolute or from the directory. Git will see no change in them.
    pub fn hidden(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.hidden.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Whose name the session's commits carry at level `write`.
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identity = identity;
        self
    }

    /// How the private directory is put in place.
    pub fn attach(mut self, attach: Attach) -> Self {
        self.attach = attach;
        self
    }

    /// The directories below the working directory that have a `.git` or a `.jj`.
    ///
    /// The directory is not searched for them. One that is not named here is neither shown nor hidden.
    pub fn repositories(mut self, roots: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.repositories.extend(roots.into_iter().map(Into::into));
        self
    }

    /// Names the repository that the directory is in, so that a `.git` which a session could write is not followed.
    pub fn repo(mut self, repo: &Repo) -> Self {
        self.top = Some(repo.layout.clone());
        self
    }

    /// Builds the private directories under `scratch`, which must not itself be granted to the session.
    ///
    /// Nested repositories are read-only at both levels. Building at level `write` again in the same
    /// `scratch` keeps the session's commits, so a resumed session goes on where it stopped.
    pub fn build(&self, scratch: &Path, settings: &Settings) -> Result<View> {
        let dir = self.dir.canonicalize().at(&self.dir)?;
        let nested: BTreeSet<_> = self
            .repositories
            .iter()
            .filter_map(|root| dir.join(root).canonicalize().ok())
            .collect();
        let known = self.top.clone().filter(|top| dir.starts_with(&top.root));
        let top = if known.is_some() { known } else { Layout::discover(&dir)? };
        let mut view = View { root: top.as_ref().map(|top| top.root.clone()), ..View::default() };
        if self.level == VcsLevel::None {
            view.root.clone().iter().chain(&nested).for_each(|root| view.hide_metadata(root));
            return Ok(view.tidy());
        }
        disk::private_dir(scratch)?;
        let scratch = scratch.canonicalize().at(scratch)?;
        let mut trusted = vec![dir.clone()];
        if let Some(top) = &top {
            self.show_top(&mut view, top, &dir, &scratch, settings)?;
            trusted.push(top.common_dir.clone());
            trusted.extend(top.object_dirs()?);
        }
        let masked: Vec<_> =
            self.hidden.iter().map(|path| disk::resolve_parent(&dir.join(path))).collect();
        let is_shown = |root: &&PathBuf| !masked.iter().any(|path| root.starts_with(path));
        let below = nested
            .iter()
            .filter(|root| top.as_ref().is_none_or(|top| top.root != **root))
            .filter(is_shown);
        for (number, root) in below.enumerate() {
            let home = scratch.join(format!("nested-{number}"));
            if !matches!(
                self.show_nested(&mut view, root, &dir, &home, &trusted, settings),
                Ok(true)
            ) {
                view.hide_metadata(root);
            }
        }
        Ok(view.tidy())
    }

    fn show_top(
        &self,
        view: &mut View,
        top: &Layout,
        dir: &Path,
        scratch: &Path,
        settings: &Settings,
    ) -> Result<()> {
        let writable = self.level == VcsLevel::Write;
        if !top.has_dot_git && !cfg!(feature = "jj") {
            view.hide_metadata(&top.root);
            return if writable { Err(Unsupported::Jj.into()) } else { Ok(()) };
        }
        let git = Git::open(top, settings)?;
        let hidden = relative_to(&top.root, dir, &self.hidden);
        let scope: BString =
            relative_to(&top.root, dir, &[dir.to_owned()]).pop().unwrap_or_default();
        let earlier = disk::load::<Manifest>(&Manifest::path(scratch))?;
        // A directory that a session has written to is never written by the host, and never discarded.
        let home = if earlier.is_some() && !writable {
            scratch.join("top-read")
        } else {
            Manifest::home(scratch)
        };
        let private = PrivateDir::new(&git, home, self.attach)?;
        if earlier.is_none() || !writable {
            private.write(&scope, &hidden, writable.then_some(&self.identity))?;
        }
        if writable {
            let (base, imported) = match earlier {
                Some(earlier) => (earlier.base, earlier.imported),
                None => (git.base()?.map(Id), None),
            };
            let hidden = hidden.iter().map(|path| StoredPath::new(path)).collect();
            disk::save(
                &Manifest::path(scratch),
                &Manifest { base, scope: StoredPath::new(&scope), hidden, imported },
            )?;
        }
        private.attach(view, dir, if writable { Access::Writable } else { Access::ReadOnly });
        Ok(())
    }

    /// Shows a nested repository, unless it reaches outside `trusted`: an earlier session may have planted it.
    fn show_nested(
        &self,
        view: &mut View,
        root: &Path,
        dir: &Path,
        home: &Path,
        trusted: &[PathBuf],
        settings: &Settings,
    ) -> Result<bool> {
        let Some(layout) = Layout::at(root)? else { return Ok(false) };
        let is_trusted = |path: &PathBuf| trusted.iter().any(|place| path.starts_with(place));
        let contained = layout
            .object_dirs()?
            .iter()
            .chain([&layout.git_dir, &layout.common_dir])
            .all(is_trusted);
        if !contained
            || !layout.has_dot_git
            || self.attach == Attach::Environment
            || !has_plain_files(&layout)
        {
            return Ok(false);
        }
        let git = Git::open(&layout, &Settings { user_config: false, ..settings.clone() })?;
        let private = PrivateDir::new(&git, home.to_owned(), self.attach)?;
        private.write(b"", &relative_to(root, dir, &self.hidden), None)?;
        private.attach(view, dir, Access::ReadOnly);
        Ok(true)
    }
}

impl View {
    fn hide_metadata(&mut self, root: &Path) {
        self.hidden.extend(
            [".git", ".jj"].map(|name| root.join(name)).into_iter().filter(|path| path.exists()),
        );
    }

    fn tidy(mut self) -> Self {
        self.hidden.sort();
        self.hidden.dedup_by(|path, kept| path.starts_with(kept));
        // What lies in a `.git` that has been mounted over is gone already.
        self.hidden.retain(|path| {
            !self.mounts.iter().any(|m| m.source != m.target && path.starts_with(&m.target))
        });
        self
    }
}
