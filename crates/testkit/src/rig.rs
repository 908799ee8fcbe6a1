//! A scratch project, a scripted model, and a runner that joins them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentcore_agent::backend::{Backend, Descriptor};
use agentcore_agent::store::Store;
use agentcore_agent::{Request, Runner};
use agentcore_grants::{Environment, Grants};
use agentcore_model::WireApi;
use agentcore_model::scripted::ScriptedServer;
use agentcore_types::{Ending, Event, Profile, Report};
use tempfile::TempDir;

use crate::{Action, Dialect, FakeAgent, Received, Reply, dialects};

/// The key that the scripted model requires, and that no session may ever see.
pub const KEY: &str = "sk-scripted-model-key-0123456789";

/// A scratch project, a state directory and a scripted model, all removed on drop.
///
/// Of the process's environment it takes only `PATH`, on which a real agent is sought. Its methods panic where a
/// test could not go on anyway.
#[derive(Debug)]
pub struct Rig {
    /// The model. It answers every wire API, and records the requests.
    pub model: ScriptedServer,
    /// The host's variables as the runner sees them: `PATH`, a throwaway `HOME`, and each provider's key and URL.
    pub host: Environment,
    agent: String,
    dialect: Dialect,
    backend: Option<Arc<dyn Backend>>,
    root: PathBuf,
    _scratch: TempDir,
}

impl Rig {
    /// A rig for the built-in backend of this name, and its real agent.
    pub fn new(agent: &str) -> Self {
        Self::speaking(
            agent,
            dialects::of(agent).unwrap_or_else(|| panic!("{agent} is not a built-in backend")),
        )
    }

    /// A rig for a backend of your own, whose agent's tools `dialect` knows.
    pub fn with_backend(backend: impl Backend, dialect: Dialect) -> Self {
        let rig = Self::speaking(backend.descriptor().name, dialect);
        Self { backend: Some(Arc::new(backend)), ..rig }
    }

    fn speaking(agent: &str, dialect: Dialect) -> Self {
        let scratch = tempfile::tempdir().expect("a temporary directory can be made");
        let root = scratch.path().canonicalize().expect("the temporary directory exists");
        for name in ["project", "home", "bin"] {
            std::fs::create_dir(root.join(name)).expect("the temporary directory can be written");
        }
        let model = ScriptedServer::start([]).require_key(KEY);
        let mut host = Environment::from_iter([
            ("HOME", root.join("home")),
            ("AGENTCORE_HOME", root.join("state")),
        ]);
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(
            [root.join("bin")].into_iter().chain(std::env::split_paths(&inherited)),
        );
        host.set("PATH", path.expect("the temporary directory has no colon in its path"));
        for (key, url, api) in [
            ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", WireApi::Anthropic),
            ("OPENAI_API_KEY", "OPENAI_BASE_URL", WireApi::Responses),
            ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", WireApi::Gemini),
        ] {
            host.extend([(key, KEY.to_owned()), (url, model.base_url(api))]);
        }
        Self {
            model,
            host,
            agent: agent.to_owned(),
            dialect,
            backend: None,
            root,
            _scratch: scratch,
        }
    }

    /// A rig in which `fake` is the agent `claude`.
    pub fn with_fake(fake: FakeAgent) -> Self {
        let rig = Self::new("claude");
        fake.install(&rig.root.join("bin")).expect("the temporary directory can be written");
        rig
    }

    /// The agent's name.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The directory that holds `project`, `home`, `state`, and `bin`, which is first on `PATH`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The project's directory.
    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    /// Writes a file of the project, or any file if `path` is absolute.
    pub fn write(&self, path: impl AsRef<Path>, contents: &str) -> PathBuf {
        let path = self.project().join(path);
        let written = std::fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| std::fs::write(&path, contents));
        written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    /// Reads a file of the project.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project().join(path);
        std::fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// Adds replies to the model's script.
    pub fn script(&self, actions: impl IntoIterator<Item = Action>) {
        self.model.push(actions.into_iter().map(|action| self.reply(action)));
    }

    /// The reply that makes this agent do `action`.
    pub fn reply(&self, action: Action) -> Reply {
        (self.dialect)(action, &self.project())
    }

    /// A runner on [`Self::host`].
    pub fn runner(&self) -> Runner {
        let runner = Runner::new(Store::new(self.root.join("state")), self.host.clone());
        self.backend.iter().cloned().fold(runner, Runner::backend)
    }

    /// The facts about the agent.
    pub fn descriptor(&self) -> Descriptor {
        *self.runner().backend_for(&self.agent).expect("the rig has its backend").descriptor()
    }

    /// Runs `request` to its end, and gives all its events too.
    pub async fn run(&self, request: Request) -> (Report, Vec<Event>) {
        let mut session = self
            .runner()
            .start(request)
            .await
            .unwrap_or_else(|error| panic!("no session: {error}"));
        let mut events = Vec::new();
        while let Some(event) = session.next().await {
            events.push(event);
        }
        (session.finish().await, events)
    }

    /// As [`Self::run`], for a session that must end `completed` having used up the script.
    pub async fn complete(&self, request: Request) -> (Report, Vec<Event>) {
        let (report, events) = self.run(request).await;
        let stderr =
            std::fs::read_to_string(report.directory.join("stderr.log")).unwrap_or_default();
        assert_eq!(
            (&report.ending, self.model.remaining()),
            (&Ending::Completed, 0),
            "{events:#?}\n{stderr}"
        );
        (report, events)
    }

    /// The model's latest request.
    pub fn last_request(&self) -> Received {
        self.model.requests().pop().expect("the model was asked")
    }

    /// The text of every tool result in the model's latest request.
    pub fn tool_results(&self) -> Vec<String> {
        self.last_request().tool_results().into_iter().map(|result| result.text).collect()
    }

    /// The system, `PATH` and the writable project, with no tool.
    pub fn grants(&self) -> Grants {
        Grants::new().system().env("PATH").write(self.project())
    }

    /// A request with [`Self::grants`] and the tools `read`, `search`, `edit` and `shell`.
    pub fn request(&self, prompt: &str) -> Request {
        let grants =
            ["read", "search", "edit", "shell"].into_iter().fold(self.grants(), Grants::tool);
        Request::new(Profile::new(&self.agent), self.project(), grants, prompt)
    }
}
