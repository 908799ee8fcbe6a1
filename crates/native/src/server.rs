//! The agent as ACP sees it, and the entry point of its process.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use agentcore_acp::{
    AgentInfo, Answer, Content, Replay, RpcError, Server, SessionInfo, Setup, Steering, Turn,
};
use agentcore_loop::{
    Agent, ContextPolicy, IfMissing, Schema, Session, Skill, SkillFile, SqliteStore, StoreError,
};
use agentcore_model::net::Network;
use agentcore_model::{Backoff, Client, Model, Options, Provider, Reasoning, new_id};

use crate::instructions::{self, Instructions};
use crate::offer::Offer;
use crate::{Conversation, Error, Settings, events, model, permission, tools};

const STORE_IN_HOME: &str = ".local/state/agentcore/native/sessions.sqlite";

/// Serves the agent on standard input and output until the input ends.
///
/// `settings` is a JSON object or the path of a file with one. This reads the process's
/// environment and starts a Tokio runtime, so call it from outside one.
pub fn run(settings: impl AsRef<OsStr>) -> Result<(), Error> {
    let agent = Native::from_env(Settings::from_argument(settings.as_ref())?)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(Server::new(agent).serve_stdio());
    // A search that was cancelled may still be walking, and is not worth waiting for.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    Ok(served?)
}

/// The coding agent. Give it to an [`agentcore_acp::Server`].
pub struct Native {
    settings: Settings,
    variables: BTreeMap<String, String>,
    model: Client,
    context: ContextPolicy,
    offer: Offer,
    schema: Option<Schema>,
    skills: Vec<SkillFile>,
    store: Option<SqliteStore>,
}

impl Native {
    /// An agent whose environment is exactly `variables`, and which uses no proxy.
    pub fn new(
        settings: Settings,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, Error> {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self::assemble(settings, variables.collect(), Network::default())
    }

    /// An agent with this process's variables and proxies.
    pub fn from_env(settings: Settings) -> Result<Self, Error> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::assemble(settings, variables.collect(), Network::from_env())
    }

    fn assemble(
        settings: Settings,
        variables: BTreeMap<String, String>,
        network: Network,
    ) -> Result<Self, Error> {
        let model = model::client(&settings, &variables, network)?;
        let schema = settings.output_schema.as_ref().map(Schema::compile).transpose();
        let schema =
            schema.map_err(|cause| Error::Settings(format!("`output_schema`: {cause}")))?;
        let (context, offer) = (model::context_policy(&settings, &model)?, Offer::new(&settings)?);
        let skills = instructions::given_skills(&settings)?;
        let store = match (settings.persist, variables.get("HOME").filter(|home| !home.is_empty()))
        {
            (false, _) => None,
            (true, Some(home)) => Some(SqliteStore::open(PathBuf::from(home).join(STORE_IN_HOME))?),
            (true, None) => return Err(Error::MissingVariable("HOME".to_owned())),
        };
        Ok(Self { settings, variables, model, context, offer, schema, skills, store })
    }

    /// The environment of commands, which lacks the model's token.
    fn shell_variables(&self) -> BTreeMap<String, String> {
        let provider = self.settings.provider.as_deref().and_then(|id| Provider::named(id).ok());
        let usual = provider.into_iter().flat_map(|provider| provider.key_variables).copied();
        let mut variables = self.variables.clone();
        for name in usual.chain(self.settings.token_env.as_deref()) {
            variables.remove(name);
        }
        variables
    }

    async fn open(
        &self,
        id: &str,
        setup: Setup,
        if_missing: IfMissing,
    ) -> Result<Conversation, Error> {
        let settings = &self.settings;
        let cwd = setup.cwd.canonicalize();
        let cwd =
            cwd.map_err(|e| std::io::Error::other(format!("cannot work in {:?}: {e}", setup.cwd)))?;
        let mut tools = tools::built_in(&cwd, self.shell_variables())?;
        tools.retain(|tool| self.offer.has_built_in(&tool.spec().name));
        let mut servers = settings.mcp_servers.clone();
        servers.extend(setup.mcp_servers);
        tools.extend(tools::from_servers(&servers, &self.offer, &self.variables, &cwd).await?);

        let Instructions { system, project_skills, notices } = Instructions::gather(settings, &cwd);
        let skills: Vec<Skill> = match tools.is_empty() {
            // With no tool to fetch them by, the given skills are in the prompt from the start.
            true => self.skills.iter().cloned().map(Skill::from).collect(),
            false if self.skills.is_empty() && project_skills.is_empty() => Vec::new(),
            false => vec![Skill::catalog(self.skills.iter().cloned().chain(project_skills))],
        };
        let mut options = Options::default();
        options.max_output_tokens = settings.max_output_tokens;
        options.reasoning = settings.effort.map(Reasoning::Effort);
        options.session_id = Some(id.to_owned());
        let builder = Agent::builder(self.model.clone())
            .system_prompt(system)
            .tools(tools)
            .max_turns(settings.max_turns.unwrap_or(u32::MAX))
            .retry(Backoff { attempts: settings.retries.saturating_add(1), ..Backoff::default() })
            .context_policy(self.context.clone())
            .options(options);
        let (asker, questions) = permission::channel();
        let builder = if settings.ask_permission { builder.interceptor(asker) } else { builder };
        let agent = skills.into_iter().fold(builder, |builder, skill| builder.skill(skill));
        let agent = agent.build().await?;
        let session = match (&self.store, if_missing) {
            (Some(store), _) => Session::open(agent, store.clone(), id, if_missing).await?,
            (None, IfMissing::Create) => Session::new(agent),
            (None, IfMissing::Fail) => return Err(StoreError::NotFound(id.to_owned()).into()),
        };
        session.set_delivery(agentcore_loop::Delivery::All, agentcore_loop::Delivery::All);
        Ok(Conversation {
            spent_before: session.status().spend,
            session,
            schema: self.schema.clone(),
            context_window: self.model.info().context_window.unwrap_or(0).into(),
            notices: notices.into(),
            questions: questions.into(),
        })
    }
}

impl agentcore_acp::Agent for Native {
    type Session = Conversation;

    fn info(&self) -> AgentInfo {
        let mut info = AgentInfo::new("agentcore-native", env!("CARGO_PKG_VERSION"));
        info.load = self.store.is_some();
        (info.steer, info.http_mcp, info.images, info.embedded) = (true, true, true, true);
        info
    }

    async fn new_session(&self, setup: Setup) -> Result<(SessionInfo, Conversation), RpcError> {
        let id = new_id("native");
        let conversation = self.open(&id, setup, IfMissing::Create).await?;
        Ok((SessionInfo::new(id), conversation))
    }

    async fn load_session(
        &self,
        id: &str,
        setup: Setup,
        replay: &Replay,
    ) -> Result<(SessionInfo, Conversation), RpcError> {
        let conversation = self.open(id, setup, IfMissing::Fail).await?;
        for message in conversation.session.state().messages {
            for item in events::past(&message) {
                replay.send(&item).await;
            }
        }
        Ok((SessionInfo::new(id), conversation))
    }

    async fn prompt(
        &self,
        conversation: &Conversation,
        prompt: Vec<Content>,
        turn: Turn,
    ) -> Result<Answer, RpcError> {
        conversation.prompt(prompt, &turn).await
    }

    async fn steer(
        &self,
        conversation: &Conversation,
        input: Vec<Content>,
    ) -> Result<Steering, RpcError> {
        conversation.steer(input).await
    }
}

/// The variables are left out, since they hold the token.
impl fmt::Debug for Native {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Native").field("model", &self.model).finish_non_exhaustive()
    }
}
