//! The provider whose workspace is the user's own directory.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Acquire, Info, Provider, Released, Workspace, check_name, home_for, names_in};
use crate::error::{At, Error, Result};
use crate::lock::Lock;
use crate::{Change, Checkpoint, Diff, Id, Repo, Settings, disk};

/// Hands out one existing directory, in a repository or not, with a [`Checkpoint`] for each name.
///
/// Releasing forgets the checkpoint and leaves the files as they are.
#[derive(Debug, Clone)]
pub struct InPlace {
    dir: PathBuf,
    home: PathBuf,
    settings: Settings,
}

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    branch: Option<String>,
    start: Option<Id>,
    temporary: bool,
}

#[derive(Debug)]
struct Directory {
    provider: InPlace,
    info: Info,
    repo: Option<Repo>,
    checkpoint: Checkpoint,
    hold: Option<Lock>,
}

impl InPlace {
    /// A provider of `dir` that keeps its checkpoints under `home`.
    pub fn new(dir: &Path, home: &Path, settings: &Settings) -> Result<Self> {
        let dir = dir.canonicalize().at(dir)?;
        Ok(Self { home: home_for(home, &dir)?, dir, settings: settings.clone() })
    }

    fn store(&self, name: &str) -> PathBuf {
        self.home.join("checkpoints").join(name)
    }

    fn record_path(&self, name: &str) -> PathBuf {
        self.store(name).join("workspace.json")
    }

    /// Held while a workspace is made or released, and for the life of a temporary one.
    fn hold(&self, name: &str) -> Result<Lock> {
        Lock::attempt(&self.home.join("locks").join(name))?
            .ok_or_else(|| Error::WorkspaceBusy(name.to_owned()))
    }

    fn info(&self, name: &str) -> Result<Option<Info>> {
        let record = disk::load::<Record>(&self.record_path(name))?;
        Ok(record.map(|record| Info {
            branch: record.branch,
            start: record.start,
            ..Info::new(name, &self.dir)
        }))
    }

    fn handle(&self, name: &str, hold: Option<Lock>) -> Result<Box<dyn Workspace>> {
        let info = self.info(name)?.ok_or_else(|| Error::NoWorkspace(name.to_owned()))?;
        let checkpoint = Checkpoint::open(&self.store(name), &self.settings)?;
        let repo = info.branch.is_some() || info.start.is_some();
        let repo = if repo { Repo::find(&self.dir, &self.settings)? } else { None };
        Ok(Box::new(Directory { provider: self.clone(), info, repo, checkpoint, hold }))
    }
}

impl Provider for InPlace {
    fn acquire(&self, request: &Acquire) -> Result<Box<dyn Workspace>> {
        let name = &request.name;
        check_name(name)?;
        if let Some(revision) = request.from.clone() {
            return Err(Error::Invalid {
                what: "start",
                value: revision,
                rule: "work in place starts from the files as they are",
            });
        }
        let repo = Repo::find(&self.dir, &self.settings)?;
        if let Some(branch) = &request.branch {
            repo.as_ref()
                .ok_or_else(|| Error::NotARepository(self.dir.clone()))?
                .open()?
                .check_not_checked_out(branch)?;
        }
        let hold = self.hold(name)?;
        if self.record_path(name).exists() {
            return Err(Error::WorkspaceExists(name.clone()));
        }
        let root = repo.as_ref().map_or(self.dir.as_path(), Repo::root);
        let hidden: Vec<_> =
            request.hidden.iter().map(|path| root.join(path)).chain([self.home.clone()]).collect();
        disk::remove(&self.store(name))?;
        Checkpoint::take(&self.dir, &self.store(name), &hidden, &self.settings)?;
        let start = repo.map(|repo| repo.open()?.base()).transpose()?.flatten().map(Id);
        let record = Record { branch: request.branch.clone(), start, temporary: request.temporary };
        disk::save(&self.record_path(name), &record)?;
        self.handle(name, request.temporary.then_some(hold))
    }

    fn open(&self, name: &str) -> Result<Box<dyn Workspace>> {
        check_name(name)?;
        self.handle(name, None)
    }

    fn list(&self) -> Result<Vec<Info>> {
        names_in(&self.home.join("checkpoints"))
            .iter()
            .filter_map(|name| self.info(name).transpose())
            .collect()
    }

    fn prune(&self) -> Result<Vec<Released>> {
        let mut released = Vec::new();
        for name in names_in(&self.home.join("checkpoints")) {
            let Ok(_hold) = self.hold(&name) else { continue };
            if disk::load::<Record>(&self.record_path(&name))?.is_none_or(|record| record.temporary)
            {
                disk::remove(&self.store(&name))?;
                released.push(Released::new(name));
            }
        }
        Ok(released)
    }
}

impl Directory {
    fn branch(&self) -> Result<(&Repo, &str)> {
        self.repo
            .as_ref()
            .zip(self.info.branch.as_deref())
            .ok_or_else(|| Error::NoBranch(self.info.name.clone()))
    }
}

impl Workspace for Directory {
    fn info(&self) -> &Info {
        &self.info
    }

    fn repo(&self) -> Option<&Repo> {
        self.repo.as_ref()
    }

    fn changes(&self) -> Result<Vec<Change>> {
        self.checkpoint.changes()
    }

    fn diff(&self) -> Result<Diff> {
        self.checkpoint.diff()
    }

    fn commit(&self, message: &str) -> Result<Option<Id>> {
        self.checkpoint.commit(self.branch()?.1, message)
    }

    fn import(&self, scratch: &Path) -> Result<Option<Id>> {
        let (repo, branch) = self.branch()?;
        repo.import(scratch, branch)
    }

    fn release(mut self: Box<Self>) -> Result<Released> {
        let name = &self.info.name;
        let _hold = self.hold.take().map_or_else(|| self.provider.hold(name), Ok)?;
        let tip =
            self.branch().ok().map(|(repo, branch)| repo.branch(branch)).transpose()?.flatten();
        disk::remove(&self.provider.record_path(name))?;
        disk::remove(&self.provider.store(name))?;
        Ok(Released { branch: tip.and(self.info.branch.clone()), ..Released::new(name) })
    }
}
