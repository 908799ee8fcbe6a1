//! An open git repository from which everything that could start a program has been removed.

use std::ops::Deref;

use gix::ObjectId;
use gix::open::{Options, Permissions};
use gix::sec::{Permission, Trust};

use crate::Settings;
use crate::error::{During, Result, Unsupported};
use crate::layout::Layout;

/// A repository, opened for one operation so that it never works from a stale list of packs.
#[derive(Clone)]
pub(crate) struct Git {
    repo: gix::Repository,
    pub layout: Layout,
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
        let mut permissions = Permissions::isolated();
        if settings.user_config {
            permissions.config =
                gix::open::permissions::Config { env: false, ..Default::default() };
            permissions.attributes = Default::default();
            permissions.env.home = Permission::Allow;
            permissions.env.xdg_config_home = Permission::Allow;
        }
        let options =
            Options::isolated().permissions(permissions).with(Trust::Full).open_path_as_is(true);
        let mut repo = gix::open_opts(&layout.git_dir, options).during("open the repository")?;
        remove_drivers(&mut repo, &settings.filters)?;
        Ok(Self { repo, layout: layout.clone() })
    }

    /// The commit that git's `HEAD` names, if there is one yet.
    pub(crate) fn head_commit_id(&self) -> Result<Option<ObjectId>> {
        let mut head = self.repo.head().during("read HEAD")?;
        Ok(head.try_peel_to_id().during("read HEAD")?.map(gix::Id::detach))
    }

    /// The checkout's index, which is empty if there is no such file.
    pub(crate) fn read_index(&self) -> Result<gix::index::File> {
        let path = self.layout.git_dir.join("index");
        gix::index::File::at_or_default(path, self.object_hash(), true, Default::default())
            .during("read the index")
    }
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
