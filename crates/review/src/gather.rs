//! A change from a git or jj repository, which is only read.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agentcore_types::WorkRef;
use agentcore_types::names::is_env_file;
use agentcore_workspace::{ChangeKind, History, Id, PassedOver, PassedOverReason, Repo, Settings};

use crate::{
    Change, ContextItem, ContextKind, Error, Patch, Reference, Revisions, SkipReason, SkippedFile,
    Sources,
};

/// Which change to take from a repository.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Gather {
    /// What the change will be merged into. By default the main branch, or failing that the last commit.
    pub base: Option<String>,
    /// The last commit of the change. By default the working files, committed or not.
    pub head: Option<String>,
    /// A patch to review in place of a range. It needs no repository.
    pub patch: Option<Patch>,
    /// Files with a description or linked issues.
    pub context: Vec<PathBuf>,
    /// Working files that are no part of the change, such as the review's own directory.
    pub except: Vec<PathBuf>,
}

/// Two versions in a repository.
#[derive(Debug)]
struct Versions {
    history: Mutex<History>,
    base: Id,
    head: Id,
}

impl Gather {
    /// Reads the change from the repository that `dir` is in. It blocks.
    pub fn read(&self, dir: &Path, settings: &Settings) -> Result<Change, Error> {
        let mut change = match &self.patch {
            None => self.range(&Repo::discover(dir, settings)?)?,
            Some(_) if self.base.is_some() || self.head.is_some() => {
                return Err(Error::Settings("a patch has no base or head to choose".into()));
            }
            Some(patch) => match Repo::find(dir, settings)? {
                Some(repo) => self.patch_in(&repo, patch)?,
                None => Change::new(patch.clone()),
            },
        };
        self.context.iter().try_for_each(|path| change.add_context_file(path))?;
        Ok(change)
    }

    fn range(&self, repo: &Repo) -> Result<Change, Error> {
        let history = repo.history()?;
        let tip = self
            .head
            .as_ref()
            .map_or_else(|| history.head(), |head| history.resolve(head).map(Some))?;
        let base_name = self.base.as_deref().or_else(|| history.default_base());
        let base = match (base_name, tip) {
            (Some(name), Some(tip)) => Some(history.merge_base(history.resolve(name)?, tip)?),
            (Some(name), None) => Some(history.resolve(name)?),
            (None, _) if self.head.is_some() => {
                return Err(Error::Settings("there is no main branch, so name the base".into()));
            }
            (None, _) => tip,
        };
        let (head, not_gathered, skipped) = match tip.filter(|_| self.head.is_some()) {
            Some(tip) => (tip, Vec::new(), Vec::new()),
            None => self.working_copy(repo, &history)?,
        };
        let old = base.unwrap_or(history.nothing());
        let mut change = Change::new(Patch::parse(history.diff(old, head)?.patch)?);
        (change.not_gathered, change.skipped) = (not_gathered, skipped);

        let (from, to) =
            (base_name.unwrap_or("HEAD"), self.head.as_deref().unwrap_or("the working copy"));
        change.reference = reference(repo, format!("{from} to {to}"));
        change.revisions = Revisions { base: base.map(|id| id.to_string()), head: None };
        if let (Some(base), Some(tip)) = (base, tip) {
            change.revisions.head = history.changes(tip, head)?.is_empty().then(|| tip.to_string());
            for commit in history.commits(base, tip)? {
                let (name, content) = (commit.id.short(), commit.message);
                change.context.push(ContextItem { kind: ContextKind::Commit, name, content });
                change.reference.author = Some(commit.author);
            }
        }
        Ok(change.with_sources(Versions { history: Mutex::new(history), base: old, head }))
    }

    fn patch_in(&self, repo: &Repo, patch: &Patch) -> Result<Change, Error> {
        let history = repo.history()?;
        let (head, ..) = self.working_copy(repo, &history)?;
        let mut change = Change::new(patch.clone());
        change.reference = reference(repo, "a patch".into());
        let files = Versions { history: Mutex::new(history), base: head, head };
        Ok(change.patched(repo.root().to_owned(), Arc::new(files)))
    }

    /// The working files, a note on each `.env` file that was kept from the models, and the work that no diff shows.
    fn working_copy(
        &self,
        repo: &Repo,
        history: &History,
    ) -> Result<(Id, Vec<String>, Vec<SkippedFile>), Error> {
        let own =
            self.except.iter().chain(&self.context).filter_map(|path| path.canonicalize().ok());
        let mut except: Vec<_> = own.filter(|path| path.starts_with(repo.root())).collect();
        let (files, rest) = history.working_copy_and_rest(&except)?;
        let mut notes = Vec::new();
        for change in history.changes(history.head()?.unwrap_or(history.nothing()), files)? {
            let is_new = matches!(change.kind, ChangeKind::Added | ChangeKind::Renamed { .. });
            if is_new && change.path.file_name().is_some_and(is_env_file) {
                notes.push(format!(
                    "{}: it is not committed, and may hold secrets",
                    change.path.display()
                ));
                except.push(change.path);
            }
        }
        let files = if notes.is_empty() { files } else { history.working_copy(&except)? };
        Ok((files, notes, rest.into_iter().map(skipped).collect()))
    }
}

fn skipped(PassedOver { path, reason, .. }: PassedOver) -> SkippedFile {
    let detail = match reason {
        PassedOverReason::Repository => {
            "an untracked repository; review it from inside, or ignore it in .gitignore"
        }
        PassedOverReason::ChangedSubmodule => {
            "a submodule with changes of its own; review it from inside"
        }
        _ => "it cannot be read",
    };
    let path = path.to_string_lossy().into_owned();
    SkippedFile { path, reason: SkipReason::Unreviewed, detail: detail.into() }
}

fn reference(repo: &Repo, title: String) -> Reference {
    let scope = repo.root().file_name().unwrap_or_default().to_string_lossy().into_owned();
    Reference { work: WorkRef::new(&scope), title, scope, ..Reference::default() }
}

impl Versions {
    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sources for Versions {
    fn base_file(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        self.history().file(self.base, path).map_err(io::Error::other)
    }

    fn export_head(&self, into: &Path) -> io::Result<()> {
        self.history().export(self.head, into).map_err(io::Error::other)
    }
}
