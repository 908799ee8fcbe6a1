//! An open git repository from which everything that could start a program has been removed.

mod objects;
mod pack;
mod references;

use std::ops::Deref;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::open::{Options, Permissions};
use gix::sec::{Permission, Trust};

use self::objects::Buffer;
pub(crate) use self::objects::NewCommit;
pub(crate) use self::pack::PackWriter;
pub(crate) use self::references::{Head, branch_ref};
use crate::error::{During, Error, Result, Unsupported};
use crate::files::{Conversion, Files};
use crate::layout::Layout;
use crate::{Identity, Settings, disk, jj};

/// Many processes may work on one repository, so they wait longer for each other than git would.
const OVERRIDES: [&str; 3] =
    ["core.filesRefLockTimeout=10000", "core.packedRefsTimeout=10000", "core.useReplaceRefs=false"];

/// A repository, opened for one operation so that it never works from a stale list of packs.
#[derive(Clone)]
pub(crate) struct Git {
    repo: gix::Repository,
    pub layout: Layout,
    pub settings: Settings,
    /// New objects that are not on disk yet, shared by every clone.
    buffer: Option<Buffer>,
    /// The objects, through a handle that does not list the packs again each time that it misses one.
    listed: gix::OdbHandle,
}

impl Deref for Git {
    type Target = gix::Repository;

    fn deref(&self) -> &gix::Repository {
        &self.repo
    }
}

impl Git {
    pub(crate) fn open(layout: &Layout, settings: &Settings) -> Result<Self> {
        if layout.common_dir.join("reftable").is_dir() {
            return Err(Unsupported::Reftable.into());
        }
        let mut repo = gix::open_opts(&layout.git_dir, open_options(settings))
            .during("open the repository")?;
        remove_drivers(&mut repo, &settings.filters)?;
        let mut listed = repo.objects.clone();
        listed.refresh_never();
        Ok(Self { repo, layout: layout.clone(), settings: settings.clone(), buffer: None, listed })
    }

    /// The commit that the working files started from: git's `HEAD`, or the parent of jj's working copy.
    pub(crate) fn base(&self) -> Result<Option<ObjectId>> {
        if self.layout.is_jj_only() { jj::parent(self) } else { self.head_commit_id() }
    }

    /// The files that version control tracks here, with what it knows of their times and sizes.
    pub(crate) fn tracked(&self) -> Result<Files> {
        if self.layout.has_dot_git {
            Files::read(self, &self.index_file())
        } else {
            Files::of(self, self.base()?)
        }
    }

    pub(crate) fn index_file(&self) -> PathBuf {
        self.layout.git_dir.join("index")
    }

    /// An index, which is empty if there is no such file.
    pub(crate) fn read_index(&self, path: &Path) -> Result<gix::index::File> {
        gix::index::File::at_or_default(path, self.object_hash(), true, Default::default())
            .during("read the index")
    }

    pub(crate) fn conversion(&self) -> Conversion {
        if self.layout.is_jj_only() { Conversion::None } else { Conversion::AsGit }
    }

    pub(crate) fn flag(&self, key: &str, default: bool) -> bool {
        self.config_snapshot().boolean(key).unwrap_or(default)
    }

    /// The configured `author` or `committer`.
    pub(crate) fn configured_identity(&self, role: &str) -> Option<Identity> {
        let config = self.config_snapshot();
        let get = |key| {
            [role, "user"]
                .iter()
                .find_map(|section| config.string(format!("{section}.{key}").as_str()))
        };
        Identity::new(get("name")?.to_string(), get("email")?.to_string()).ok()
    }

    /// The caller's identity, else the configured one, else ours.
    pub(crate) fn identity(&self) -> Identity {
        self.settings
            .identity
            .clone()
            .or_else(|| self.configured_identity("committer"))
            .unwrap_or_default()
    }

    /// The commit that a revision names. In a jj repository it may be a revset.
    pub(crate) fn resolve(&self, revision: &str) -> Result<ObjectId> {
        if self.layout.uses_jj()
            && let Some(commit) = jj::resolve(self, revision)?
        {
            return Ok(commit);
        }
        self.peel(revision, gix::objs::Kind::Commit)
    }

    /// The object of this kind that a revision in git's notation leads to.
    pub(crate) fn peel(&self, revision: &str, kind: gix::objs::Kind) -> Result<ObjectId> {
        let object = self
            .rev_parse_single(revision)
            .ok()
            .and_then(|id| id.object().ok()?.peel_to_kind(kind).ok());
        let unknown =
            || Error::UnknownRevision { revision: revision.to_owned(), shallow: self.is_shallow() };
        object.map(|object| object.id).ok_or_else(unknown)
    }

    /// The best common ancestor, if the history that is here has one.
    pub(crate) fn common_ancestor(
        &self,
        one: ObjectId,
        other: ObjectId,
    ) -> Result<Option<ObjectId>> {
        match self.merge_base(one, other) {
            Err(gix::repository::merge_base::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.during("find the merge base")?.detach())),
        }
    }
}

/// Makes a bare repository with nothing in it, for the owner alone.
pub(crate) fn create_bare(dir: &Path, hash: gix::hash::Kind) -> Result<()> {
    ["objects/info", "objects/pack", "refs", "info"]
        .iter()
        .try_for_each(|name| disk::private_dir(&dir.join(name)))?;
    disk::write(&dir.join("HEAD"), "ref: refs/heads/main\n")?;
    disk::write(&dir.join("config"), format_config(hash) + "\tbare = true\n")
}

/// The start of a configuration file for this kind of id. It ends inside the section `core`.
pub(crate) fn format_config(hash: gix::hash::Kind) -> String {
    match hash {
        gix::hash::Kind::Sha1 => "[core]\n\trepositoryformatversion = 0\n".to_owned(),
        other => format!(
            "[extensions]\n\tobjectformat = {other}\n[core]\n\trepositoryformatversion = 1\n"
        ),
    }
}

pub(crate) fn open_options(settings: &Settings) -> Options {
    let mut permissions = Permissions::isolated();
    if settings.user_config {
        permissions.config = gix::open::permissions::Config { env: false, ..Default::default() };
        permissions.attributes = Default::default();
        permissions.env.home = Permission::Allow;
        permissions.env.xdg_config_home = Permission::Allow;
    }
    Options::isolated()
        .permissions(permissions)
        .with(Trust::Full)
        .open_path_as_is(true)
        .config_overrides(OVERRIDES)
}

/// Drops the sections that name filter, diff and merge programs, but for the filters in `allowed`.
fn remove_drivers(repo: &mut gix::Repository, allowed: &[String]) -> Result<()> {
    let mut drivers = Vec::new();
    for kind in ["filter", "diff", "merge"] {
        for (section, id) in
            repo.config_snapshot().sections_and_ids_by_name(kind).into_iter().flatten()
        {
            let Some(name) = section.header().subsection_name() else { continue };
            if kind != "filter" || !allowed.iter().any(|filter| name == filter) {
                drivers.push(id);
            }
        }
    }
    if !drivers.is_empty() {
        let mut config = repo.config_snapshot_mut();
        for id in drivers {
            config.remove_section_by_id(id);
        }
        config.commit().during("read the configuration")?;
    }
    Ok(())
}
