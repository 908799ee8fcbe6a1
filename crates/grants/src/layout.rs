//! A session's file system, worked out from the granted paths.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use agentcore_types::{Placement, VcsLevel};
use serde::{Serialize, Serializer};

use crate::grants::{PathGrant, Place};
use crate::mount::rebase;
use crate::{Access, Grants, Link, Mount, Origin, Refusal, Scan, resolve, vcs};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Layout {
    /// By target, which puts a directory before all that is in it.
    #[serde(serialize_with = "values")]
    pub(crate) mounts: BTreeMap<PathBuf, Mount>,
    pub(crate) home_mounts: Vec<Mount>,
    pub(crate) links: BTreeSet<Link>,
    /// Sockets and named pipes that the scans found.
    #[serde(skip)]
    pub(crate) endpoints: BTreeSet<PathBuf>,
}

fn values<S: Serializer>(mounts: &BTreeMap<PathBuf, Mount>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(mounts.values())
}

impl Layout {
    pub(crate) fn new(
        grants: &Grants,
        placement: Placement,
        vcs: VcsLevel,
    ) -> Result<Self, Refusal> {
        let mut layout = Self::default();
        let root = grants.root.as_ref().map(|root| resolve::granted("root", root, &mut Vec::new()));
        let root = root.transpose()?.map(|(root, _)| root);
        let (presets, named): (Vec<_>, Vec<_>) = (grants.paths.iter())
            .partition(|grant| grant.origin.is_preset() && grant.place == Place::Same);
        for grant in named {
            if grant.origin != Origin::VcsView || vcs != VcsLevel::None {
                layout.add(grant, root.as_deref(), vcs)?;
            }
        }
        for grant in presets {
            // A box brings its own system.
            let boxed = matches!(placement, Placement::Container | Placement::Sbx);
            if !(boxed && grant.origin == Origin::System) {
                layout.add_preset(&grant.source, grant.origin)?;
            }
        }
        Ok(layout)
    }

    /// The innermost mount that holds `path`.
    pub(crate) fn covering(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|ancestor| self.mounts.get(ancestor))
    }

    pub(crate) fn access(&self, path: &Path) -> Access {
        self.covering(path).map_or(Access::Hidden, Mount::access)
    }

    /// The host's path for what the session sees at `path`.
    pub(crate) fn host_path(&self, path: &Path) -> Option<PathBuf> {
        self.covering(path).filter(|mount| mount.access != Access::Hidden)?.host_path(path)
    }

    fn add(
        &mut self,
        grant: &PathGrant,
        root: Option<&Path>,
        vcs: VcsLevel,
    ) -> Result<(), Refusal> {
        let mut links = Vec::new();
        let role = if grant.access == Access::Hidden { "path to hide" } else { "path" };
        let (source, metadata) = resolve::granted(role, &grant.source, &mut links)?;
        let mut mount = Mount::new(source, &metadata, grant.access, grant.origin);
        if grant.origin == Origin::VcsView && vcs == VcsLevel::Read {
            mount.access = mount.access.min(Access::Read);
        }
        let visible = grant.access != Access::Hidden;
        if let Some(root) = root.filter(|_| visible && grant.origin == Origin::Granted)
            && !mount.source.starts_with(root)
        {
            return Err(Refusal::not_granted(
                format!("{:?} is outside the root {root:?}", mount.source),
                "grant only paths inside the root, or widen it",
            ));
        }
        match &grant.place {
            Place::Same => self.links.extend(links.into_iter().filter(|_| visible)),
            Place::At(target) if visible => {
                resolve::require_normal("target", target)?;
                let real = resolve::through(target, |path| fs::read_link(path).ok());
                mount.target = real.unwrap_or_else(|| target.clone());
            }
            Place::InHome(target) if visible && is_plain_relative(target) => {
                mount.target = target.components().collect();
                self.home_mounts.push(mount);
                self.home_mounts.sort_by(|a, b| a.target.cmp(&b.target));
                return Ok(());
            }
            Place::At(target) | Place::InHome(target) => {
                return Err(Refusal::invalid(
                    format!("{:?} cannot be bound at {target:?}", grant.source),
                    "bind it to read or write; a target in the home is a relative path free of `..`",
                ));
            }
        }
        self.insert(mount)
    }

    fn insert(&mut self, mount: Mount) -> Result<(), Refusal> {
        match self.mounts.entry(mount.target.clone()) {
            Entry::Vacant(entry) => drop(entry.insert(mount)),
            Entry::Occupied(mut entry) => {
                let other = entry.get_mut();
                if other.source != mount.source && mount.access.min(other.access) != Access::Hidden
                {
                    return Err(Refusal::invalid(
                        format!(
                            "both {:?} and {:?} are mounted at {:?}",
                            other.source, mount.source, mount.target
                        ),
                        "remove one of the two grants",
                    ));
                }
                if mount.access < other.access {
                    *other = mount;
                }
            }
        }
        Ok(())
    }

    /// Adds a readable path, unless a mount already decides it. Returns its real path.
    pub(crate) fn add_preset(&mut self, path: &Path, origin: Origin) -> Result<PathBuf, Refusal> {
        let mut links = Vec::new();
        let (real, metadata) = match resolve::granted("installation", path, &mut links) {
            Err(_) if origin == Origin::System => return Ok(path.to_owned()),
            resolved => resolved?,
        };
        self.links.extend(links);
        if self.covering(&real).is_none() {
            self.insert(Mount::new(real.clone(), &metadata, Access::Read, origin))?;
        }
        Ok(real)
    }

    /// Hides something that was found on the host, unless it has gone since or a mount is exactly there.
    fn hide_found(&mut self, path: &Path, origin: Origin) {
        if let Ok((real, metadata)) = resolve::existing(path, &mut Vec::new()) {
            let mount = Mount::new(real.clone(), &metadata, Access::Hidden, origin);
            self.mounts.entry(real).or_insert(mount);
        }
    }

    pub(crate) fn hide(&mut self, path: &Path) -> Result<(), Refusal> {
        let (real, metadata) = resolve::granted("path to hide", path, &mut Vec::new())?;
        self.insert(Mount::new(real, &metadata, Access::Hidden, Origin::Granted))
    }

    /// Makes a path read-only, if it is writable.
    pub(crate) fn protect(&mut self, path: &Path) -> Result<(), Refusal> {
        let path: PathBuf = path.components().collect();
        let (real, metadata) = resolve::granted("path", &path, &mut Vec::new())?;
        match self.access(&real) {
            Access::Write => {
                self.insert(Mount::new(real, &metadata, Access::Read, Origin::Granted))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn visible(&self) -> impl Iterator<Item = &Mount> {
        self.mounts.values().chain(&self.home_mounts).filter(|m| m.access != Access::Hidden)
    }

    /// Scans that cover every directory that the caller named: the given ones, and new ones for the rest.
    pub(crate) fn scans(&self, given: &[Arc<Scan>]) -> Result<Vec<Arc<Scan>>, Refusal> {
        let mut scans = given.to_vec();
        for mount in self.visible().filter(|m| m.origin == Origin::Granted && m.is_directory()) {
            let reaches = |scan: &Arc<Scan>| {
                mount.source.starts_with(scan.root())
                    && !scan.unreadable.iter().any(|closed| mount.source.starts_with(closed))
            };
            if !scans.iter().any(reaches) {
                scans.push(Scan::of(&mount.source)?.into());
            }
        }
        Ok(scans)
    }

    /// Hides all metadata that no view replaces, and whatever could not be searched for it.
    pub(crate) fn hide_metadata(&mut self, scans: &[Arc<Scan>]) -> Result<(), Refusal> {
        let installed = self.visible().filter(|mount| mount.origin == Origin::Installation);
        let mut found: Vec<_> = installed.flat_map(|m| vcs::metadata_at_top(&m.source)).collect();
        for scan in scans {
            found.extend_from_slice(scan.vcs_metadata());
            scan.unreadable.iter().for_each(|path| self.hide_found(path, Origin::Unreadable));
            self.endpoints.extend(scan.endpoints.iter().cloned());
        }
        let pointed_to: Vec<_> = found.iter().flat_map(|path| vcs::behind_gitfile(path)).collect();
        found.extend(pointed_to);
        let real: BTreeSet<_> = found.iter().filter_map(|p| fs::canonicalize(p).ok()).collect();

        for mount in self.visible() {
            let inside = vcs::is_in_metadata(&mount.source)
                || mount.source.ancestors().any(|ancestor| real.contains(ancestor));
            let is_object_store = mount.origin == Origin::VcsView
                && mount.access == Access::Read
                && mount.source.ends_with("objects");
            if inside && !is_object_store {
                return Err(Refusal::not_granted(
                    format!(
                        "{:?} is part of a repository's own metadata, which no session gets",
                        mount.source
                    ),
                    "grant the work tree, and a VCS level (--vcs read) for a private view of its history",
                ));
            }
        }
        real.iter().for_each(|path| self.hide_found(path, Origin::VcsMetadata));
        Ok(())
    }

    pub(crate) fn hide_programs(&mut self, search_path: Option<&OsStr>) -> Result<(), Refusal> {
        for program in vcs::programs(search_path) {
            if self.visible().any(|mount| mount.source.starts_with(&program)) {
                return Err(Refusal::not_granted(
                    format!("{program:?} is mounted, and is a version control program"),
                    "remove that grant, or grant version control (--vcs read)",
                ));
            }
            self.hide_found(&program, Origin::VcsProgram);
        }
        Ok(())
    }

    /// Checks each relocated mount, and hides at its target what is hidden in its source.
    pub(crate) fn settle_relocations(&mut self) -> Result<(), Refusal> {
        let (mut masks, mut home_masks) = (Vec::new(), Vec::new());
        for mount in self.visible().filter(|mount| mount.is_relocated()) {
            let in_source = self.mounts.range(mount.source.clone()..).map(|(_, inner)| inner);
            for inner in in_source.take_while(|inner| inner.target.starts_with(&mount.source)) {
                let target = rebase(&inner.target, &mount.source, &mount.target);
                let withheld = inner.access == Access::Hidden
                    || inner.origin == Origin::VcsView && vcs::is_in_metadata(&inner.target);
                if let Some(target) = target.filter(|_| withheld && inner.target != mount.target) {
                    let masks = if target.is_absolute() { &mut masks } else { &mut home_masks };
                    masks.push(Mount { target, access: Access::Hidden, ..inner.clone() });
                }
            }
            self.require_mount_point(mount)?;
        }
        for mask in masks {
            self.mounts.entry(mask.target.clone()).or_insert(mask);
        }
        self.home_mounts.extend(home_masks);
        self.home_mounts.sort_by(|a, b| a.target.cmp(&b.target));
        self.home_mounts.dedup();
        Ok(())
    }

    /// Making a mount point inside a granted directory would leave litter there.
    fn require_mount_point(&self, mount: &Mount) -> Result<(), Refusal> {
        let outer = mount.target.parent().and_then(|parent| self.host_path(parent));
        let Some(point) = outer.zip(mount.target.file_name()).map(|(dir, name)| dir.join(name))
        else {
            return Ok(());
        };
        if fs::symlink_metadata(point).is_ok_and(|found| found.is_dir() == mount.is_directory()) {
            return Ok(());
        }
        let kind = if mount.is_directory() { "directory" } else { "file" };
        Err(Refusal::invalid(
            format!("there is no {kind} at {:?} to mount {:?} over", mount.target, mount.source),
            "create it, or choose a target outside the other mounts",
        ))
    }
}

fn is_plain_relative(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|c| matches!(c, Component::Normal(_)))
}
