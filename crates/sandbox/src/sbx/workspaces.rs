//! The host's directories that a machine mounts, each at its own path.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agentcore_grants::{Access, Policy, Refusal};

use crate::Setup;
use crate::boxed::unsupported;

#[derive(Debug, Clone, Default)]
pub(super) struct Workspaces(BTreeMap<PathBuf, Access>);

impl Workspaces {
    pub(super) fn of(policy: &Policy, setup: &Setup) -> Result<Self, Refusal> {
        let mut workspaces = Self::default();
        for mount in policy.mounts() {
            if !mount.is_directory() {
                return Err(unsupported(
                    format!(
                        "a Docker Sandbox mounts only directories, and {:?} is none",
                        mount.source()
                    ),
                    "grant the directory that it is in",
                ));
            }
            workspaces.add(mount.source(), mount.access())?;
        }
        workspaces.add(&setup.home, Access::Write)?;
        workspaces.add(&setup.temp, Access::Write)?;
        Ok(workspaces)
    }

    pub(super) fn add(&mut self, path: &Path, access: Access) -> Result<(), Refusal> {
        if path.to_string_lossy().contains(':') {
            let cause = format!("a Docker Sandbox cannot mount {path:?}: it has a colon");
            return Err(unsupported(cause, "rename it, or move the state directory"));
        }
        self.0.insert(path.to_owned(), access);
        Ok(())
    }

    fn access(&self, path: &Path) -> Option<Access> {
        path.ancestors().find_map(|outer| self.0.get(outer)).copied()
    }

    /// Whether a machine with these shows all of `needed`, each with the access that it should have.
    pub(super) fn serve(&self, needed: &Self) -> bool {
        needed.0.iter().all(|(path, access)| self.access(path) == Some(*access))
    }

    /// `sbx` rejects a read-only first workspace, and writes the agent's instructions into the parent of the first.
    pub(super) fn may_lead(&self, path: &Path) -> bool {
        self.0.get(path) == Some(&Access::Write)
            && path.parent().is_some_and(|p| self.access(p).is_none())
    }

    /// As `sbx create` takes them, with `first` first.
    pub(super) fn arguments(&self, first: &Path) -> impl Iterator<Item = OsString> {
        let rest = self.0.iter().filter(move |(path, _)| *path != first).map(|(path, access)| {
            let mut argument = path.clone().into_os_string();
            argument.push(if *access == Access::Write { "" } else { ":ro" });
            argument
        });
        [first.into()].into_iter().chain(rest)
    }
}
