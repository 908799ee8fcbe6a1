//! Any agent as an ACP agent. Each ACP session is a conversation: a warm run while the client is there, and a
//! resumed one after it was loaded or has ended.

mod content;
mod conversation;
mod journal;
mod run;
mod timer;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use agentcore_acp::{
    Agent, AgentInfo, Answer, Choice, Content, Replay, RpcError, SessionInfo, Setup, Turn,
};
use agentcore_agent::Runner;
use agentcore_agent::backend::{Descriptor, Feature};
use agentcore_task::Task;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

pub use conversation::Conversation;
use journal::Journal;
pub use journal::prune_histories;

use crate::Error;

/// Who decides on each granted call that changes something. It is an ACP session's mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Permissions {
    /// The client, within the grants.
    Ask,
    /// The grants alone.
    Auto,
}

impl Permissions {
    const NAMES: [(Self, &str); 2] = [(Self::Ask, "ask"), (Self::Auto, "auto")];
}

/// Offers an agent to an [`agentcore_acp::Server`], as an editor expects it.
///
/// The client chooses the directory and may bring MCP servers. All else comes from the task.
pub struct Served {
    launcher: Arc<Launcher>,
    permissions: Permissions,
    workspace: Option<Workspace>,
}

/// What all conversations start their runs from.
struct Launcher {
    runner: Runner,
    agent: Descriptor,
    task: Box<dyn Fn() -> Result<Task, RpcError> + Send + Sync>,
}

/// A worker's one directory, and the one conversation that is open in it.
struct Workspace {
    path: PathBuf,
    open: Mutex<Option<Arc<Conversation>>>,
}

impl fmt::Debug for Served {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Served").field("agent", &self.launcher.agent.name).finish_non_exhaustive()
    }
}

impl Served {
    /// Starts each run from a new `task()`, whose directory and prompt are replaced by the client's. The task's
    /// cost cap covers a whole ACP session, and its timeout one prompt.
    ///
    /// Sessions begin with [`Permissions::Ask`] if the agent can ask.
    pub fn new(
        runner: Runner,
        task: impl Fn() -> Result<Task, RpcError> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let Task { request, check, .. } =
            task().map_err(|error| Error::invalid(error.message, "correct it"))?;
        if check.is_some() {
            return Err(Error::invalid(
                "a session over ACP has no end at which to run a check",
                "leave out --check",
            ));
        }
        if request.resume.is_some() {
            return Err(Error::invalid("the client chooses what to resume", "leave out --resume"));
        }
        let name = match request.profile.agent.as_str() {
            "" => runner.default_agent(&request.profile)?,
            name => name,
        };
        let agent = *runner.backend_for(name)?.descriptor();
        let permissions =
            if agent.has(Feature::Approvals) { Permissions::Ask } else { Permissions::Auto };
        Ok(Self {
            launcher: Arc::new(Launcher { runner, agent, task: Box::new(task) }),
            permissions,
            workspace: None,
        })
    }

    /// Sets the mode in which sessions begin.
    pub fn permissions(self, permissions: Permissions) -> Result<Self, Error> {
        if !self.modes().any(|(mode, _)| mode == permissions) {
            let cause = format!("{} cannot ask before it uses a tool", self.launcher.agent.title);
            return Err(Error::invalid(cause, "use the permissions `auto`"));
        }
        Ok(Self { permissions, ..self })
    }

    /// Serves as a worker does: one session at a time, only in `workspace`, with text prompts, none of the
    /// client's MCP servers, and no history replayed.
    pub fn only_in(self, workspace: impl Into<PathBuf>) -> Self {
        Self {
            workspace: Some(Workspace { path: workspace.into(), open: Mutex::default() }),
            ..self
        }
    }

    fn modes(&self) -> impl Iterator<Item = (Permissions, &'static str)> {
        let can_ask = self.launcher.agent.has(Feature::Approvals);
        Permissions::NAMES
            .into_iter()
            .filter(move |(mode, _)| can_ask || *mode == Permissions::Auto)
    }

    async fn open(
        &self,
        mut setup: Setup,
        journal: impl AsyncFnOnce(&Setup) -> Result<Journal, RpcError>,
    ) -> Result<(SessionInfo, Arc<Conversation>), RpcError> {
        let cwd = setup.cwd.canonicalize();
        setup.cwd = cwd.map_err(|error| {
            RpcError::invalid_params(format!("{}: {error}", setup.cwd.display()))
        })?;
        let mut only_one = None;
        if let Some(workspace) = &self.workspace {
            workspace.admit(&setup)?;
            let open = only_one.insert(workspace.open.lock().await);
            if open.as_ref().is_some_and(|earlier| earlier.is_busy()) {
                return Err(RpcError::new(
                    RpcError::INVALID_REQUEST,
                    "the worker is busy with a prompt",
                ));
            }
        }
        let provider = self.launcher.check(&setup).await?;
        let journal = journal(&setup).await?;

        let mut info = SessionInfo::new(journal.id());
        let name = |(_, name): (_, &str)| name.to_owned();
        let current =
            self.modes().find(|(mode, _)| *mode == self.permissions).map(name).unwrap_or_default();
        info.mode = Some(Choice { current, available: self.modes().map(name).collect() });
        let conversation = Conversation::new(
            Arc::clone(&self.launcher),
            setup,
            provider,
            journal,
            self.permissions,
        );
        let conversation = Arc::new(conversation);
        if let Some(earlier) =
            only_one.as_mut().and_then(|open| open.replace(Arc::clone(&conversation)))
        {
            earlier.close().await;
        }
        Ok((info, conversation))
    }
}

impl Workspace {
    fn admit(&self, setup: &Setup) -> Result<(), RpcError> {
        if setup.cwd != self.path {
            return Err(RpcError::invalid_params(format!(
                "this worker works only in {}",
                self.path.display()
            )));
        }
        if !setup.mcp_servers.is_empty() {
            return Err(RpcError::invalid_params(
                "this worker takes no MCP servers from its client",
            ));
        }
        Ok(())
    }
}

impl Launcher {
    /// The task for one prompt in the client's directory.
    fn task(&self, setup: &Setup, prompt: String) -> Result<Task, RpcError> {
        let mut task = (self.task)()?;
        let request = &mut task.request;
        if request.profile.agent.is_empty() {
            request.profile.agent = self.agent.name.to_owned();
        }
        (request.workdir, request.prompt) = (setup.cwd.clone(), prompt);
        for profile in request.fallbacks.iter_mut().chain([&mut request.profile]) {
            // A client's server never takes the place, and so the grants, of one of ours.
            let ours =
                std::mem::replace(&mut profile.mcp_servers, BTreeMap::clone(&setup.mcp_servers));
            profile.mcp_servers.extend(ours);
        }
        Ok(task)
    }

    /// Refuses now what the first prompt would be refused, and gives the model's provider.
    async fn check(&self, setup: &Setup) -> Result<&'static str, RpcError> {
        let checked = self.task(setup, "check".into())?.check(&self.runner).await;
        Ok(checked.map_err(Error::from)?.plan.route.provider)
    }
}

impl Agent for Served {
    type Session = Arc<Conversation>;

    fn info(&self) -> AgentInfo {
        let mut info = AgentInfo::new(
            format!("agentcore-{}", self.launcher.agent.name),
            env!("CARGO_PKG_VERSION"),
        );
        let for_editor = self.workspace.is_none();
        (info.load, info.http_mcp, info.images, info.embedded) =
            (true, for_editor, for_editor, for_editor);
        info
    }

    async fn new_session(&self, setup: Setup) -> Result<(SessionInfo, Self::Session), RpcError> {
        let Launcher { runner, agent, .. } = &*self.launcher;
        self.open(setup, async |setup| {
            Journal::create(runner.store(), agent.name, &setup.cwd).map_err(RpcError::internal)
        })
        .await
    }

    async fn load_session(
        &self,
        id: &str,
        setup: Setup,
        replay: &Replay,
    ) -> Result<(SessionInfo, Self::Session), RpcError> {
        let Launcher { runner, agent, .. } = &*self.launcher;
        let load = async |setup: &Setup| {
            let (journal, history) = Journal::open(runner.store(), id, agent.name, &setup.cwd)?;
            journal.run_to_resume(runner.store())?;
            for past in history.iter().filter(|_| self.workspace.is_none()) {
                replay.send(past).await;
            }
            Ok(journal)
        };
        self.open(setup, load).await
    }

    async fn prompt(
        &self,
        session: &Self::Session,
        prompt: Vec<Content>,
        turn: Turn,
    ) -> Result<Answer, RpcError> {
        session.prompt(prompt, &turn).await
    }

    async fn set_mode(&self, session: &Self::Session, mode: &str) -> Result<(), RpcError> {
        let found = self.modes().find(|(_, name)| *name == mode);
        let (permissions, _) =
            found.ok_or_else(|| RpcError::invalid_params(format!("there is no mode {mode:?}")))?;
        session.set_permissions(permissions);
        Ok(())
    }

    async fn close(&self, session: &Self::Session) {
        session.close().await;
    }
}
