//! What to run.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use agentcore_gateway::{Shaping, TapeMode};
use agentcore_grants::Grants;
use agentcore_mcp::Server;
use agentcore_types::{Profile, Usd, ValidOutcomes, WorkRef};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::UserTrust;
use crate::backend::{Decision, Detail, Permission, ProjectTrust, SystemPrompt};
use crate::store::SessionDir;

/// One prompt for one agent, with what it is granted.
///
/// Set the fields directly, or through the methods of the same name.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request {
    /// How to run the agent.
    pub profile: Profile,
    /// Where it works.
    pub workdir: PathBuf,
    /// All that it may reach. There is no implicit grant.
    pub grants: Grants,
    /// What it is asked.
    pub prompt: String,
    /// A word for the session's id. Without one, the profile's name.
    pub name: Option<String>,
    /// The work that it is for.
    pub work: WorkRef,
    /// The change to the agent's system prompt.
    pub system_prompt: SystemPrompt,
    /// Variables to set, over the profile's. Each must be granted.
    pub env: BTreeMap<String, String>,
    /// The id of a session whose conversation to continue.
    pub resume: Option<String>,
    /// The most that the run may spend, over all its attempts.
    pub max_cost: Option<Usd>,
    /// The JSON Schema that the answer must fit.
    pub schema: Option<serde_json::Value>,
    /// With a value, the agent gets the `done` tool and may report these outcomes.
    pub outcomes: Option<ValidOutcomes>,
    /// MCP servers that run in this process, and that the agent reaches on its loopback. Each must be granted.
    pub host_servers: Vec<Server>,
    /// The profiles to turn to, in order, when one ends with `no_capacity`.
    pub fallbacks: Vec<Profile>,
    /// What the agent may take from the project's own files.
    pub trust: ProjectTrust,
    /// What it gets of its user's own files.
    pub user_trust: UserTrust,
    /// How finely messages are reported.
    pub detail: Detail,
    /// Whether the agent stays for further prompts.
    pub lifetime: Lifetime,
    /// Changes to model requests on the wire. Hosted web tools follow the grants, whatever this says.
    pub shaping: Shaping,
    /// A file to which model traffic is recorded, or from which it is replayed.
    pub tape: Option<(TapeMode, PathBuf)>,
    /// The session's directory, if the caller has made it already.
    pub directory: Option<SessionDir>,
    pub(crate) approver: Option<Approver>,
    /// The warm Docker Sandbox to run in.
    pub(crate) slot: Option<Arc<agentcore_sandbox::Slot>>,
}

/// How long an agent's process stays.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lifetime {
    /// Until it has answered the prompt.
    #[default]
    OnePrompt,
    /// Until the caller closes the session, taking further prompts.
    Warm,
}

#[derive(Clone)]
pub(crate) struct Approver(
    pub(crate) Arc<dyn Fn(Permission) -> BoxFuture<'static, Decision> + Send + Sync>,
);

impl fmt::Debug for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Approver")
    }
}

impl Request {
    /// Asks `prompt` of the profile's agent, in `workdir`.
    pub fn new(
        profile: Profile,
        workdir: impl Into<PathBuf>,
        grants: Grants,
        prompt: impl Into<String>,
    ) -> Self {
        Self {
            profile,
            workdir: workdir.into(),
            grants,
            prompt: prompt.into(),
            name: None,
            work: WorkRef::default(),
            system_prompt: SystemPrompt::default(),
            env: BTreeMap::new(),
            resume: None,
            max_cost: None,
            schema: None,
            outcomes: None,
            host_servers: Vec::new(),
            fallbacks: Vec::new(),
            trust: ProjectTrust::default(),
            user_trust: UserTrust::default(),
            detail: Detail::default(),
            lifetime: Lifetime::default(),
            shaping: Shaping::default(),
            tape: None,
            directory: None,
            approver: None,
            slot: None,
        }
    }

    pub(crate) fn is_replay(&self) -> bool {
        matches!(self.tape, Some((TapeMode::Replay, _)))
    }

    /// The same request for a further session, which gets a directory of its own.
    pub fn again(&self) -> Self {
        Self {
            profile: self.profile.clone(),
            workdir: self.workdir.clone(),
            grants: self.grants.clone(),
            prompt: self.prompt.clone(),
            name: self.name.clone(),
            work: self.work.clone(),
            system_prompt: self.system_prompt.clone(),
            env: self.env.clone(),
            resume: self.resume.clone(),
            max_cost: self.max_cost,
            schema: self.schema.clone(),
            outcomes: self.outcomes.clone(),
            host_servers: self.host_servers.clone(),
            fallbacks: self.fallbacks.clone(),
            trust: self.trust,
            user_trust: self.user_trust,
            detail: self.detail,
            lifetime: self.lifetime,
            shaping: self.shaping.clone(),
            tape: self.tape.clone(),
            directory: None,
            approver: self.approver.clone(),
            slot: self.slot.clone(),
        }
    }

    /// Adds `text` to the agent's own system prompt.
    pub fn system_prompt(self, text: impl Into<String>) -> Self {
        Self { system_prompt: SystemPrompt::Append(text.into()), ..self }
    }

    /// Continues the conversation of an earlier session of the same agent.
    pub fn resume(self, id: impl Into<String>) -> Self {
        Self { resume: Some(id.into()), ..self }
    }

    /// Caps the spend.
    pub fn max_cost(self, cap: Usd) -> Self {
        Self { max_cost: Some(cap), ..self }
    }

    /// Asks for an answer that fits a JSON Schema. The report has it as `output`.
    pub fn schema(self, schema: serde_json::Value) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Gives the agent the `done` tool, with which it reports one of `statuses`.
    pub fn outcomes(self, statuses: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            outcomes: Some(ValidOutcomes::Only(statuses.into_iter().map(Into::into).collect())),
            ..self
        }
    }

    /// Grants the tools of `server`, and serves them to the agent from this process.
    pub fn serve(mut self, server: Server) -> Self {
        self.grants = self.grants.tool(format!("mcp__{}", server.name()));
        self.host_servers.push(server);
        self
    }

    /// Adds a profile to turn to when the ones before it have no capacity.
    pub fn fallback(mut self, profile: Profile) -> Self {
        self.fallbacks.push(profile);
        self
    }

    /// Keeps the agent for further prompts, until [`Session::finish`](crate::Session::finish).
    pub fn keep_warm(self) -> Self {
        Self { lifetime: Lifetime::Warm, ..self }
    }

    /// Asks `decide` before each granted tool call that changes something. It can only narrow the grants.
    ///
    /// The timeouts pause while it decides.
    pub fn approve_with<F>(self, decide: impl Fn(Permission) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        Self {
            approver: Some(Approver(Arc::new(move |permission| decide(permission).boxed()))),
            ..self
        }
    }
}
