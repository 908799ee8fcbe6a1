//! One prompt in one project.

use std::path::PathBuf;

use agentcore_agent::{Control, Exec, Execution, Explanation, Request, Runner, Session};
use agentcore_grants::Grants;
use agentcore_types::{Event, Profile, Report, Usd};

use crate::scope::Site;
use crate::{Error, Scope};

/// One prompt in one project, under the default grants.
#[derive(Debug)]
#[non_exhaustive]
pub struct Task {
    /// What to run. Its grants are added to the scope's. With no agent in its profile, the first installed one that
    /// has a key is used, or the one whose session is resumed.
    pub request: Request,
    /// Changes to the default grants.
    pub scope: Scope,
}

/// A task whose agent is at work.
#[derive(Debug)]
pub struct Running {
    session: Session,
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

    /// Says what the session would get, and what would enforce it. It starts no program.
    pub async fn check(self, runner: &Runner) -> Result<Explanation, Error> {
        let planning = blocking(runner, move |runner| {
            let scratch = tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))?;
            Ok((self.into_request(runner, scratch.path())?, scratch))
        });
        let (request, _scratch) = planning.await?;
        Ok(runner.check(request).await?)
    }

    /// Starts the agent.
    pub async fn start(mut self, runner: &Runner) -> Result<Running, Error> {
        let request = blocking(runner, move |runner| {
            self.choose_agent(runner)?;
            let name = self.request.name.as_deref().unwrap_or(self.request.profile.role());
            let directory = runner.store().create(name)?;
            let mut request = self.into_request(runner, directory.path())?;
            request.directory = Some(directory);
            Ok(request)
        });
        Ok(Running { session: runner.start(request.await?).await? })
    }

    /// Runs the task to its end.
    pub async fn run(self, runner: &Runner) -> Result<Report, Error> {
        Ok(self.start(runner).await?.finish().await)
    }

    fn choose_agent(&mut self, runner: &Runner) -> Result<(), Error> {
        let Request { profile, resume, .. } = &mut self.request;
        if profile.agent.is_empty() {
            profile.agent = match resume {
                Some(id) => runner.store().open(id)?.record().agent.clone(),
                None => runner.default_agent(profile)?.to_owned(),
            };
        }
        Ok(())
    }

    fn into_request(
        mut self,
        runner: &Runner,
        scratch: &std::path::Path,
    ) -> Result<Request, Error> {
        self.choose_agent(runner)?;
        let Self { mut request, scope } = self;
        let site = Site {
            dir: &request.workdir,
            host: runner.host(),
            placement: request.profile.placement,
            scratch,
        };
        let mut granted = scope.grant(request.grants, &site)?;
        // Naming a server or a variable in one's own profile is as good as granting it.
        for profile in request.fallbacks.iter().chain([&request.profile]) {
            granted.grants = crate::scope::grant_what_is_named(granted.grants, profile);
        }
        granted.variables.append(&mut request.env);
        request.grants = granted.variables.keys().fold(granted.grants, Grants::env);
        (request.workdir, request.env) = (granted.dir, granted.variables);
        Ok(request)
    }
}

impl From<Request> for Task {
    fn from(request: Request) -> Self {
        Self { request, scope: Scope::default() }
    }
}

impl Running {
    /// The session's id.
    pub fn id(&self) -> &str {
        self.session.id()
    }

    /// What the session got.
    pub fn summary(&self) -> &agentcore_agent::Summary {
        self.session.summary()
    }

    /// Steers or stops the session.
    pub fn control(&self) -> &Control {
        self.session.control()
    }

    /// The next event, or `None` once the task has ended. Cancelling the wait loses none.
    pub async fn next(&mut self) -> Option<Event> {
        self.session.next().await
    }

    /// The next event, if one is already waiting.
    pub fn next_ready(&mut self) -> Option<Event> {
        self.session.next_ready()
    }

    /// Waits for the end, skipping the events not yet read.
    pub async fn finish(self) -> Report {
        self.session.finish().await
    }
}

impl Scope {
    /// Starts any command under this scope, as an agent's shell would run it. The grants of `exec` are added.
    pub async fn exec(&self, runner: &Runner, mut exec: Exec) -> Result<Execution, Error> {
        let scope = self.clone();
        let exec = blocking(runner, move |runner| {
            let directory = runner.store().create("exec")?;
            let site = Site {
                dir: &exec.workdir,
                host: runner.host(),
                placement: exec.placement,
                scratch: directory.path(),
            };
            let mut granted = scope.grant(exec.grants, &site)?;
            granted.variables.append(&mut exec.env);
            (exec.workdir, exec.grants, exec.env) =
                (granted.dir, granted.grants, granted.variables);
            exec.directory = Some(directory);
            Ok(exec)
        });
        Ok(runner.exec(exec.await?).await?)
    }
}

/// Looking through a project and its repositories takes a thread that may block.
async fn blocking<T: Send + 'static>(
    runner: &Runner,
    work: impl FnOnce(&Runner) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let runner = runner.clone();
    let working = tokio::task::spawn_blocking(move || work(&runner));
    working.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
