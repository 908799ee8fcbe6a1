//! What all sessions share: where state goes, the host's variables, and the backends.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use agentcore_gateway::{Outbound, Patience};
use agentcore_grants::Environment;
use agentcore_types::{Profile, Report};
use tracing::Instrument;

use crate::attempt;
use crate::backend::{Backend, Installation, SearchPath};
use crate::route::Route;
use crate::step::Step;
use crate::store::Store;
use crate::{Error, Explanation, Request, Session, backends, chain, helper};

/// Starts sessions. It is cheap to clone, and a run never changes it.
#[derive(Debug, Clone)]
pub struct Runner(pub(crate) Arc<Settings>);

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) store: Store,
    pub(crate) host: Environment,
    pub(crate) stripped_prefix: String,
    pub(crate) outbound: Outbound,
    pub(crate) patience: Patience,
    backends: Vec<Arc<dyn Backend>>,
    programs: BTreeMap<String, PathBuf>,
    agent_dirs: Vec<PathBuf>,
    helper: Option<PathBuf>,
}

impl Runner {
    /// A runner that keeps sessions in `store`. It finds agents and keys in `host`, and passes on only the
    /// variables that a session is granted.
    pub fn new(store: Store, host: Environment) -> Self {
        Self(Arc::new(Settings {
            store,
            host,
            stripped_prefix: "AGENTCORE_".into(),
            outbound: Outbound::default(),
            patience: Patience::default(),
            backends: backends::all(),
            programs: BTreeMap::new(),
            agent_dirs: Vec::new(),
            helper: None,
        }))
    }

    /// A runner on this process's environment: its `PATH`, keys, proxy and state directory.
    pub fn from_env() -> Result<Self, Error> {
        let host = Environment::from_process();
        Ok(Self::new(Store::from_variables(&host)?, host).outbound(Outbound::from_env()))
    }

    /// Adds a backend, in place of any with the same name.
    pub fn backend(self, backend: impl Backend) -> Self {
        self.change(|settings| {
            settings.backends.retain(|known| known.descriptor().name != backend.descriptor().name);
            settings.backends.push(Arc::new(backend));
        })
    }

    /// Uses this program for an agent, in place of the one on `PATH`.
    pub fn program(self, agent: &str, path: impl Into<PathBuf>) -> Self {
        self.change(|settings| drop(settings.programs.insert(agent.to_owned(), path.into())))
    }

    /// Looks for agents and their interpreters in `dir` before the `PATH`. Sessions do not get it on theirs.
    pub fn agents_in(self, dir: impl Into<PathBuf>) -> Self {
        self.change(|settings| settings.agent_dirs.push(dir.into()))
    }

    /// Names the program that runs the roles which need a process of ours, such as the agent `native`: the
    /// `agentcore` command, or a program that calls `agentcore::helper::run_if_asked` first thing.
    pub fn helper(self, path: impl Into<PathBuf>) -> Self {
        self.change(|settings| settings.helper = Some(path.into()))
    }

    /// The helper: the one that was named, else this program if it has offered, else `agentcore` on `PATH`.
    pub fn helper_path(&self) -> Option<PathBuf> {
        let search = SearchPath::new(self.0.host.get("PATH").unwrap_or_default());
        let named = self.0.helper.clone().or_else(helper::own_program);
        search.find(named.as_deref().unwrap_or(helper::COMMAND.as_ref()))
    }

    /// Drops the host's variables that start with `prefix`, even if granted. It is `AGENTCORE_` at first, so that a
    /// session does not inherit its supervisor's settings. Empty drops none.
    pub fn stripped_prefix(self, prefix: impl Into<String>) -> Self {
        self.change(|settings| settings.stripped_prefix = prefix.into())
    }

    /// Sets how the gateways' connections leave this machine.
    pub fn outbound(self, outbound: Outbound) -> Self {
        self.change(|settings| settings.outbound = outbound)
    }

    /// Sets how long the gateways keep trying a failing provider.
    pub fn patience(self, patience: Patience) -> Self {
        self.change(|settings| settings.patience = patience)
    }

    fn change(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Where sessions are kept.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The host's variables.
    pub fn host(&self) -> &Environment {
        &self.0.host
    }

    /// The backends, in the order in which a default is chosen.
    pub fn backends(&self) -> impl Iterator<Item = &dyn Backend> {
        self.0.backends.iter().map(AsRef::as_ref)
    }

    /// The backend that a profile's `agent` names.
    pub fn backend_for(&self, agent: &str) -> Result<Arc<dyn Backend>, Error> {
        let found = self
            .0
            .backends
            .iter()
            .find(|backend| backend.descriptor().name.eq_ignore_ascii_case(agent));
        let any = || Some(Arc::new(backends::acp::AnyAgent::named(agent)?) as Arc<dyn Backend>);
        found.cloned().or_else(any).ok_or_else(|| Error::UnknownAgent {
            name: agent.to_owned(),
            known: self.backends().map(|backend| backend.descriptor().name).collect(),
        })
    }

    /// Finds a backend's program.
    pub fn locate(&self, backend: &dyn Backend) -> Result<Installation, Error> {
        let agent = backend.descriptor();
        let own = (agent.executable == helper::COMMAND).then(|| self.helper_path()).flatten();
        let chosen = self.0.programs.get(agent.name).or(own.as_ref());
        let dirs =
            self.0.agent_dirs.iter().map(|dir| dir.as_os_str()).chain(self.0.host.get("PATH"));
        let search = SearchPath::new(&dirs.collect::<Vec<_>>().join(":".as_ref())).choosing(chosen);
        backend.locate(&search).ok_or_else(|| Error::NotInstalled {
            title: agent.title,
            executable: chosen
                .map_or_else(|| agent.executable.into(), |path| path.display().to_string()),
            install: agent.install,
        })
    }

    /// The provider, endpoint and key variable that `profile` would use with `backend`.
    pub fn route(&self, backend: &dyn Backend, profile: &Profile) -> Result<Route, Error> {
        Route::choose(backend, profile, &self.0.host)
    }

    /// The first installed agent that has a key for `profile`'s model. The error is that of the first installed one.
    pub fn default_agent(&self, profile: &Profile) -> Result<&'static str, Error> {
        let mut first_error = None;
        for backend in self.backends().filter(|backend| self.locate(*backend).is_ok()) {
            match self.route(backend, profile) {
                Ok(_) => return Ok(backend.descriptor().name),
                // A login that is there is a shorter way on than a key that is not.
                Err(error @ Error::OnlyLogin { .. })
                    if matches!(first_error, Some(Error::NoKey { .. })) =>
                {
                    first_error = Some(error);
                }
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| {
            let commands: Vec<_> = self
                .backends()
                .map(|backend| format!("`{}`", backend.descriptor().install))
                .collect();
            Error::invalid(
                "no coding agent was found on PATH",
                format!("install one: {}", commands.join(", ")),
            )
        }))
    }

    /// The dry run: checks `request` and its fallbacks as [`start`](Self::start) does, and says what the session
    /// would get and what would enforce it. It writes nothing, and starts only the placement's own programs, such
    /// as a container engine, to see that they answer.
    pub async fn check(&self, request: Request) -> Result<Explanation, Error> {
        let runner = self.clone();
        let plan = blocking(move || {
            attempt::check_fallbacks(&runner, &request)?;
            attempt::check(&runner, &request, Step::whole(&request, 0))
        });
        let plan = plan.await?;
        let mut enforcement = agentcore_sandbox::check(&plan.policy).await?;
        agentcore_sandbox::try_programs_for(&plan.policy, self.host()).await?;
        enforcement.limits.extend(plan.route.not_held());
        Ok(Explanation { enforcement, plan })
    }

    /// Starts a session. After an error nothing is running, and no session directory is left.
    pub async fn start(&self, request: Request) -> Result<Session, Error> {
        let span = tracing::info_span!("session", agent = %request.profile.agent, id = tracing::field::Empty);
        let (step, lifetime) = (Step::whole(&request, 0), request.lifetime);
        let (request, started) =
            attempt::start(self.clone(), Box::new(request), step).instrument(span.clone()).await;
        let (first, summary) = started?;
        span.record("id", &summary.id);
        let runner = self.clone();
        Ok(Session::spawn(summary, lifetime, first.can_steer(), |caller| {
            chain::run(runner, request, first, caller).instrument(span)
        }))
    }

    /// Runs a session to its end.
    pub async fn run(&self, request: Request) -> Result<Report, Error> {
        Ok(self.start(request).await?.finish().await)
    }
}

/// Runs work that walks or writes directories on a thread that may block, inside the current span.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    let working = tokio::task::spawn_blocking(move || span.in_scope(work));
    working.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
