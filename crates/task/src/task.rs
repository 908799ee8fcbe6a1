//! One prompt in one project.

pub(crate) mod exec;

use std::path::PathBuf;
use std::time::Instant;

use agentcore_agent::{Explanation, Request, Runner};
use agentcore_grants::Grants;
use agentcore_types::{Profile, Report, Usd};
use agentcore_workspace::{Identity, Repo, Settings};

use crate::newcomers::Newcomers;
use crate::running::Closing;
use crate::scope::{Granted, Site};
use crate::workplace::Workplace;
use crate::{Error, Running, Scope, Script, SkillCache, repair};

/// One prompt in one project, under the default grants.
#[derive(Debug)]
#[non_exhaustive]
pub struct Task {
    /// What to run. Its grants are added to the scope's. With no agent in its profile, the first installed one that
    /// has a key is used, or the one whose session is resumed.
    pub request: Request,
    /// Changes to the default grants.
    pub scope: Scope,
    /// Where the agent works. A task that resumes one in a worktree goes on there, whatever this says.
    pub place: Place,
    /// Whether a task in place keeps a copy of the files as they were, for [`undo`](crate::undo) and its report's
    /// changes. It does by default.
    pub checkpoint: bool,
    /// Runs before the agent. If it fails, no session starts.
    pub setup: Option<Script>,
    /// Runs when the agent has completed. If it fails, the agent gets one repair turn within the same limits of cost,
    /// turns and time; if it fails again, so has the task.
    pub check: Option<Script>,
    /// The branch or bookmark for the task's commits, in place of `agentcore/SESSION`. If it exists, a worktree starts
    /// at its tip, without the user's edits.
    pub branch: Option<String>,
    /// Whose name the task's commits carry.
    pub identity: Identity,
    /// How the user's repository is read. With [`Settings::from_env`], the user's own ignore rules count too.
    pub git: Settings,
    /// When skills that came from git are fetched again.
    pub skill_refresh: crate::Refresh,
}

/// Where a task's agent works.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// In the directory itself. [`undo`](crate::undo) puts back what it changed.
    #[default]
    InPlace,
    /// In a git worktree or jj workspace of its own, which starts with the user's uncommitted edits. The result is
    /// left on a branch or bookmark, whatever the ending.
    Worktree,
}

impl Task {
    /// Asks `prompt` of an agent that works in `dir`.
    pub fn new(dir: impl Into<PathBuf>, prompt: impl Into<String>) -> Self {
        Request::new(Profile::default(), dir, Grants::new(), prompt).into()
    }

    /// Chooses the agent.
    pub fn agent(mut self, agent: impl Into<String>) -> Self {
        self.request.profile.agent = agent.into();
        self
    }

    /// Chooses the model, as `ID` or `PROVIDER/ID`.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.request.profile.model = Some(model.into());
        self
    }

    /// Caps the spend.
    pub fn max_cost(mut self, cap: Usd) -> Self {
        self.request.max_cost = Some(cap);
        self
    }

    /// Works in a [worktree](Place::Worktree).
    pub fn worktree(self) -> Self {
        Self { place: Place::Worktree, ..self }
    }

    /// Sets the [set-up command](field@Self::setup).
    pub fn setup_with(self, script: impl Into<Script>) -> Self {
        Self { setup: Some(script.into()), ..self }
    }

    /// Sets the [check command](field@Self::check).
    pub fn check_with(self, script: impl Into<Script>) -> Self {
        Self { check: Some(script.into()), ..self }
    }

    /// Says what the session would get, and what would enforce it. It starts no agent and makes no worktree, so the
    /// user's own directory stands for that, or an empty one on a host that could not protect its `.git`.
    pub async fn check(mut self, runner: &Runner) -> Result<Explanation, Error> {
        let planner = runner.clone();
        let planning = blocking(move || {
            self.resolve(&planner)?;
            let scratch = tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))?;
            let (mut dir, _) = self.origin(&planner)?;
            Newcomers::of(planner.store()).check(&dir)?;
            if self.place == Place::Worktree {
                Repo::discover(&dir, &self.git)?;
                if Site::exposes_metadata(self.request.profile.placement) {
                    self.scope = self.scope.resolved(&dir, planner.host());
                    dir = scratch.path().join("worktree");
                    std::fs::create_dir(&dir).map_err(Error::at(&dir))?;
                }
            }
            let site = Site::new(&dir, &planner, self.request.profile.placement, scratch.path());
            let site = Site { fetched_from: &self.script_registries(), ..site };
            let granted = self.scope.grant(self.request.grants.clone(), &site)?;
            Ok::<_, Error>((granted.into_request(self.request), self.check, scratch))
        });
        let (request, check, _scratch) = planning.await?;
        if check.is_some() {
            repair::check_tape(&request, runner).await?;
        }
        Ok(runner.check(request).await?)
    }

    /// Makes the place ready, runs the set-up command, and starts the agent. Dropping the future stops all that.
    pub async fn start(mut self, runner: &Runner) -> Result<Running, Error> {
        let (began, opener) = (Instant::now(), runner.clone());
        let opening = blocking(move || {
            self.resolve(&opener)?;
            let name = self.request.name.as_deref().unwrap_or(self.request.profile.role());
            let directory = opener.store().create(name)?;
            Newcomers::of(opener.store()).admit(&self.origin(&opener)?.0)?;
            let (place, granted) = Workplace::open(&self, &opener, &directory)?;
            let seed = place.seed(&opener, &self);
            Ok::<_, Error>((
                directory,
                place,
                granted.into_request(self.request),
                self.setup.map(|script| (script, seed)),
                self.check,
            ))
        });
        let (directory, place, mut request, setup, check) = opening.await?;
        if check.is_some() {
            repair::check_tape(&request, runner).await?;
        }
        if let Some((setup, seed)) = setup {
            // A session that would be refused is refused before a long set-up.
            runner.check(request.again()).await?;
            let home = match &request.resume {
                Some(id) => runner.store().open(id)?.home(),
                None => directory.home()?,
            };
            let log = directory.path().join("setup.log");
            if let Some(seed) = seed.clone() {
                blocking(move || seed.sow()).await?;
            }
            let ran =
                Box::pin(setup.confine(&request, runner.host()).run(runner, home, &log)).await?;
            if let Some(failure) = ran.check.failure {
                return Err(Error::Setup { failure, output: ran.check.output, denied: ran.denied });
            }
            if let Some(seed) = seed
                && let Err(error) = blocking(move || seed.keep()).await
            {
                tracing::warn!(%error, "the set-up's downloads are not kept");
            }
        }
        let check = check.map(|script| (script, request.again()));
        request.directory = Some(directory);
        let session = runner.start(request).await?;
        Ok(Running::new(session, Closing { runner: runner.clone(), place, check, began }))
    }

    /// Runs the task to its end.
    pub async fn run(self, runner: &Runner) -> Result<Report, Error> {
        Ok(self.start(runner).await?.finish().await)
    }

    /// Settles the agent, the session to resume, and the folder of each skill.
    fn resolve(&mut self, runner: &Runner) -> Result<(), Error> {
        let Request { profile, fallbacks, resume, .. } = &mut self.request;
        let resumed = resume.as_deref().map(|id| runner.store().open(id)).transpose()?;
        // `last` may mean another session by the time the runner looks.
        *resume = resumed.as_ref().map(|session| session.record().id.clone());
        if profile.agent.is_empty() {
            profile.agent = match resumed {
                Some(session) => session.record().agent.clone(),
                None => runner.default_agent(profile)?.to_owned(),
            };
        }
        let cache = SkillCache::new(runner.store()).refresh(self.skill_refresh);
        cache.resolve(fallbacks.iter_mut().chain([profile]), &self.git)?;
        Ok(self.request.adopt_user_servers(runner)?)
    }
}

impl From<Request> for Task {
    fn from(request: Request) -> Self {
        let (scope, place, identity, skill_refresh) = Default::default();
        Self {
            request,
            scope,
            place,
            checkpoint: true,
            setup: None,
            check: None,
            branch: None,
            identity,
            git: Settings::isolated(),
            skill_refresh,
        }
    }
}

impl Granted {
    fn into_request(mut self, mut request: Request) -> Request {
        // Naming a server or a variable in one's own profile is as good as granting it.
        for profile in request.fallbacks.iter().chain([&request.profile]) {
            self.grants = crate::scope::grant_what_is_named(self.grants, profile);
        }
        self.variables.append(&mut request.env);
        request.grants = self.variables.keys().fold(self.grants, Grants::env);
        (request.workdir, request.env) = (self.dir, self.variables);
        request
    }
}

/// Looking through a project and its repositories takes a thread that may block.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let working = tokio::task::spawn_blocking(work);
    working.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
