//! Where a task works, and how what it leaves there is recorded and kept.

use std::path::{Path, PathBuf};

use agentcore_agent::store::{self, SessionDir, Store};
use agentcore_agent::{Request, Runner};
use agentcore_grants::Scan;
use agentcore_types::{Branch, Ending, Profile, Report, VcsLevel};
use agentcore_workspace::{
    self as workspace, Acquire, Checkpoint, Identity, Leftovers, Provider, Released, Repo,
    Settings, Workspace, Worktrees,
};

use crate::downloads::{CACHE, Seed};
use crate::newcomers::Newcomers;
use crate::newcomers::watch::Watch;
use crate::record::{self, Hold, Record};
use crate::scope::{Granted, Site, VIEW};
use crate::{Error, Place, Registry, Scope, Task, past};

pub(crate) const CHECKPOINT: &str = "checkpoint";
const SUBJECT_CHARS: usize = 72;

/// The workspaces of `repo` that tasks and the `workspace` commands make in `store`.
pub fn worktrees(store: &Store, repo: &Repo) -> Result<Worktrees, Error> {
    Ok(Worktrees::new(repo, &store.root().join("workspaces"))?)
}

/// A task's hold on its directory. Dropping it unsettled releases the workspace, which saves any work.
#[derive(Debug)]
pub(crate) struct Workplace {
    record: Record,
    /// The directory of the task's first session.
    directory: PathBuf,
    repo: Option<Repo>,
    workspace: Option<Box<dyn Workspace>>,
    before: Before,
    _hold: Hold,
}

/// What is known of the directory as it was at the start.
#[derive(Debug, Default)]
struct Before {
    /// The working directory, and the VCS metadata in it.
    metadata: Option<(PathBuf, Vec<PathBuf>)>,
    /// For the repositories that appear, unless they go with a worktree.
    watch: Option<Watch>,
    checkpoint: Option<Checkpoint>,
    is_read_only: bool,
    notices: Vec<String>,
}

impl Workplace {
    /// Takes the place of `task`, or of the session that it resumes, and works out the grants there.
    pub(crate) fn open(
        task: &Task,
        runner: &Runner,
        directory: &SessionDir,
    ) -> Result<(Self, Granted), Error> {
        let Task { request, identity, .. } = task;
        let (dir, earlier) = task.origin(runner)?;
        let earlier =
            earlier.map(|record| past::settled(runner.store(), record, &task.git)).transpose()?;
        let mut record =
            Record::new(directory.id(), dir, message(request, directory.id()), identity);
        record.branch = task.branch.clone().unwrap_or(record.branch);
        let writes = task.writes_commits();
        let mut view = directory.id().to_owned();
        match earlier.filter(|earlier| earlier.dir == record.dir) {
            Some(Record { workspace: Some(name), branch, .. }) => {
                (record.workspace, record.branch) = (Some(name), branch);
            }
            _ if task.place == Place::Worktree => {
                record.workspace = Some(directory.id().replace('.', "-"));
            }
            // The session's own commits are in its private git directory, so it goes on there.
            Some(Record { view: Some(earlier), branch, .. })
                if writes && directory.path().with_file_name(&earlier).is_dir() =>
            {
                (view, record.branch) = (earlier, branch);
            }
            _ => {}
        }
        let view_directory = directory.path().with_file_name(&view);
        record.view = writes.then_some(view);

        let mut place = Self::hold(record.dir.clone(), record, directory.path(), &task.git)?;
        place.record.depth = place.repo.as_ref().map_or(0, |repo| repo.prefix().iter().count());
        if place.record.view.is_some() || place.record.workspace.is_some() {
            [directory.path(), &view_directory].into_iter().try_for_each(record::keep)?;
        }
        let (dir, scope) = place.enter(&task.scope, runner)?;
        let exposed = place.workspace.as_deref();
        let exposed = exposed.filter(|_| Site::exposes_metadata(request.profile.placement));
        exposed.map(Workspace::remove_metadata).transpose()?;
        let repo = place.workspace.as_deref().map_or(place.repo.as_ref(), Workspace::repo);
        let fetched_from = task.script_registries();
        let site = Site {
            fetched_from: &fetched_from,
            repo,
            identity: Some(identity),
            view: &view_directory,
            ..Site::new(&dir, runner, request.profile.placement, directory.path())
        };
        let mut granted = scope.grant(request.grants.clone(), &site)?;
        if exposed.is_some() {
            granted.lead_git_by_file()?;
        }

        place.before.metadata = Some((granted.dir.clone(), granted.metadata.clone()));
        if place.workspace.is_none() {
            let newcomers = Newcomers::of(runner.store());
            place.before.watch = Some(Watch::open(newcomers, &granted.dir, &granted.metadata)?);
        }
        place.before.is_read_only =
            scope.read_only && scope.write.is_empty() && request.grants == Default::default();
        if task.checkpoint && place.workspace.is_none() && !place.before.is_read_only {
            place.take_checkpoint(&granted, runner.store(), &task.git);
        }
        place.record.save(directory.path())?;
        Ok((place, granted))
    }

    /// Takes up a task whose process died.
    pub(crate) fn reopen(record: Record, store: &Store, git: &Settings) -> Result<Self, Error> {
        let directory = store.sessions_dir().join(&record.session);
        let top = record.dir.ancestors().nth(record.depth).unwrap_or(&record.dir).to_owned();
        let mut place = Self::hold(top, record, &directory, git)?;
        if let (Some(name), Some(repo)) = (&place.record.workspace, &place.repo) {
            place.workspace = match worktrees(store, repo)?.open(name) {
                Err(workspace::Error::NoWorkspace(_)) => None,
                opened => Some(opened?),
            };
        }
        Ok(place)
    }

    /// The repository is sought from `dir`.
    fn hold(dir: PathBuf, record: Record, directory: &Path, git: &Settings) -> Result<Self, Error> {
        let _hold = Hold::take(directory)?;
        let git = git.clone().identity(Identity::new(&record.author.0, &record.author.1)?);
        let repo = match record.workspace {
            Some(_) => Some(Repo::discover(&dir, &git)?),
            None if record.view.is_some() => Repo::find(&dir, &git)?,
            None => None,
        };
        let (directory, before) = (directory.to_owned(), Before::default());
        Ok(Self { record, directory, repo, workspace: None, before, _hold })
    }

    /// Makes the workspace, if there is to be one. Gives the directory to work in, and the scope as it applies there.
    fn enter(&mut self, scope: &Scope, runner: &Runner) -> Result<(PathBuf, Scope), Error> {
        let Record { dir, branch, workspace, .. } = &self.record;
        let (Some(name), Some(repo)) = (workspace, &self.repo) else {
            return Ok((dir.clone(), scope.clone()));
        };
        let scope = scope.resolved(dir, runner.host());
        let mut acquire = Acquire::new(name).branch(branch).temporary();
        if repo.branch(branch)?.is_none() {
            let secrets = Newcomers::of(runner.store())
                .secrets(repo.root(), Scan::of(repo.root())?.env_files());
            acquire = acquire.carry_edits().hidden(secrets).hidden(&scope.hide);
        }
        let made = worktrees(runner.store(), repo)?.acquire(&acquire)?;
        let top = &self.workspace.insert(made).info().path;
        let top = top.canonicalize().map_err(Error::at(top))?;
        // The directory may be empty or ignored, and so missing; on a branch that others wrote to it may be a link.
        let inside = top.join(repo.prefix());
        if inside.ancestors().any(Path::is_symlink) {
            return Err(Error::Directory {
                path: inside,
                cause: std::io::Error::other("it is a link there"),
            });
        }
        std::fs::create_dir_all(&inside).map_err(Error::at(&inside))?;
        Ok((inside, scope.moved(repo.root(), &top)))
    }

    fn take_checkpoint(&mut self, granted: &Granted, store: &Store, git: &Settings) {
        let hidden = [granted.hidden.as_slice(), &[store.root().to_owned()]].concat();
        match Checkpoint::take(&granted.dir, &self.directory.join(CHECKPOINT), &hidden, git) {
            Ok(checkpoint) => self.before.checkpoint = Some(checkpoint),
            Err(error) => self
                .before
                .notices
                .push(format!("changes are not recorded, and cannot be undone: {error}")),
        }
    }

    /// Where the downloads of the set-up are kept, if all that it can run is known: the files of a commit, in a new home.
    pub(crate) fn seed(&self, runner: &Runner, task: &Task) -> Option<Seed> {
        let Task { request, scope, setup, .. } = task;
        let info = self.workspace.as_ref()?.info();
        let commit = info.start.filter(|_| !info.carried_edits && request.resume.is_none())?;
        let Profile { placement, image, container_use, env, .. } = &request.profile;
        let place = (&self.record.dir, commit, placement, image, container_use);
        let inputs = format!("{place:?} {setup:?} {scope:?} {env:?}");
        Some(Seed::new(runner.store(), &self.directory, &inputs))
    }

    /// Where the task's own files go.
    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Puts the work where it belongs, and says in `report` what it is and where.
    pub(crate) fn settle(mut self, report: &mut Report) {
        report.notices.append(&mut self.before.notices);
        if let Err(error) = store::remove_tree(&self.directory.join(CACHE)) {
            report.notices.push(format!("the downloads are left: {error}"));
        }
        if let Some((dir, known)) = &self.before.metadata {
            let now = Scan::of(dir).ok();
            let found = now.iter().flat_map(Scan::vcs_metadata);
            let new = found.filter(|path| known.binary_search(path).is_err());
            if let (Some(watch), Some(now)) = (self.before.watch.take(), &now)
                && let Err(error) = watch.close(now.vcs_metadata())
            {
                report.notices.push(format!("a new repository could not be noted: {error}"));
            }
            let named = new.filter_map(|path| path.strip_prefix(dir).ok());
            report.created_repositories =
                named.map(|path| path.to_string_lossy().into_owned()).collect();
        }
        let view = self.record.view.as_ref().map(|id| self.directory.with_file_name(id));
        let imported = view.as_ref().is_none_or(|view| self.import(&view.join(VIEW), report));
        let released = match self.workspace.take() {
            Some(workspace) => self.commit(workspace, report),
            None => {
                self.seal(report);
                true
            }
        };
        let tip =
            self.repo.as_ref().and_then(|repo| repo.branch(&self.record.branch).ok().flatten());
        report.branch =
            tip.map(|tip| Branch { name: self.record.branch.clone(), commit: tip.to_string() });

        self.record.settled = imported && released;
        // Every session of the task leads to it, for `undo` and for resuming.
        let later = report
            .attempts
            .iter()
            .skip(1)
            .map(|attempt| self.directory.with_file_name(&attempt.id));
        if let Err(error) =
            later.chain([self.directory.clone()]).try_for_each(|dir| self.record.save(&dir))
        {
            report.notices.push(format!("the task's record is out of date: {error}"));
        } else if self.record.settled {
            view.iter().chain([&self.directory]).for_each(|directory| record::let_go(directory));
        }
    }

    /// Brings in the session's commits. Returns false if a later try might still do so.
    fn import(&mut self, view: &Path, report: &mut Report) -> bool {
        let imported = match (&self.workspace, &self.repo) {
            (Some(workspace), _) => workspace.import(view),
            (None, Some(repo)) => repo.import(view, &self.record.branch),
            (None, None) => return true,
        };
        report.notices.extend(Leftovers::of(view).map(|left| {
            let (references, place) = (left.references.join(", "), left.git_dir.display());
            format!("not imported, and kept in {place} until the session is pruned: {references}")
        }));
        let error = match imported {
            Ok(_) | Err(workspace::Error::NoWritableView(_)) => return true,
            Err(error) => error,
        };
        report.notices.push(format!(
            "the session's commits were not imported, though its files are kept: {error}"
        ));
        let is_final =
            matches!(error, workspace::Error::Import(_) | workspace::Error::BranchMoved(_));
        self.record.view.take_if(|_| is_final);
        is_final
    }

    fn commit(&self, workspace: Box<dyn Workspace>, report: &mut Report) -> bool {
        let path = workspace.info().path.clone();
        let committed = workspace.commit(&self.record.message);
        match workspace.changes() {
            Ok(changes) => report.changed_files = Some(changes),
            Err(error) => report.notices.push(format!("the changed files are not known: {error}")),
        }
        if let Err(error) = committed {
            let message = format!("the work could not be committed: {error}");
            match report.ending {
                Ending::Completed => report.ending = Ending::Failed { message },
                _ => report.notices.push(message),
            }
        }
        match workspace.release() {
            Ok(Released { saved, kept, .. }) => {
                report
                    .notices
                    .extend(saved.map(|saved| format!("work is saved as {}", saved.reference)));
                let kept_in = |kept: PathBuf| {
                    format!("what no commit can hold is kept in {}", kept.display())
                };
                report.notices.extend(kept.map(kept_in));
                true
            }
            Err(error) => {
                report.notices.push(format!("the workspace {} is left: {error}", path.display()));
                false
            }
        }
    }

    fn seal(&mut self, report: &mut Report) {
        let Some(checkpoint) = &mut self.before.checkpoint else {
            report.changed_files = self.before.is_read_only.then(Vec::new);
            return;
        };
        match checkpoint.seal() {
            Ok(changes) => {
                report.undoable = checkpoint.is_copy() && !changes.is_empty();
                if !checkpoint.is_copy() && !changes.is_empty() {
                    report.notices.push(
                        "the directory was too large to copy, so this cannot be undone".into(),
                    );
                }
                report.changed_files = Some(changes);
            }
            Err(error) => report.notices.push(format!("the changed files are not known: {error}")),
        }
    }
}

impl Drop for Workplace {
    fn drop(&mut self) {
        // If this fails, the workspace is a temporary one without a holder, which pruning releases.
        let _ = self.workspace.take().map(Workspace::release);
    }
}

impl Task {
    /// The user's directory that the task is about, with the record of the task that it resumes.
    pub(crate) fn origin(&self, runner: &Runner) -> Result<(PathBuf, Option<Record>), Error> {
        let resumed =
            self.request.resume.as_deref().map(|id| runner.store().open(id)).transpose()?;
        let earlier = resumed.as_ref().map(Record::of).transpose()?.flatten();
        let dir = match &earlier {
            Some(Record { workspace: Some(_), dir, .. }) => dir,
            _ => &self.request.workdir,
        };
        Ok((self.scope.checked_dir(dir, runner.host())?, earlier))
    }

    /// The registries that only its set-up and check reach.
    pub(crate) fn script_registries(&self) -> Vec<Registry> {
        let scripts = self.setup.iter().chain(&self.check);
        scripts.flat_map(|script| script.extra.allow_registries.clone()).collect()
    }

    /// Whether the session gets a private git directory to commit in.
    fn writes_commits(&self) -> bool {
        self.scope.vcs == Some(VcsLevel::Write) && Site::has_views(self.request.profile.placement)
    }
}

/// The message of the commit that holds what the session left uncommitted.
fn message(request: &Request, session: &str) -> String {
    let line = request.prompt.trim().lines().next().unwrap_or_default();
    let subject: String = line.chars().filter(|c| !c.is_control()).take(SUBJECT_CHARS).collect();
    format!("{}\n\nAgentcore-Session: {session}\n", subject.trim_end())
}
