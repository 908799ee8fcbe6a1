//! An agent, and how one is put together.

use std::collections::HashSet;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use agentcore_model::{Backoff, Model, ModelError, Options, SharedMessage, Usd};

use crate::engine::Retries;
use crate::toolset::Toolset;
use crate::{BuildError, ContextPolicy, Interceptor, Run, Skill, Tool, ToolPolicy};

/// A model with its instructions, tools and policies. It is immutable and cheap to clone, and any
/// number of runs may use it at once.
///
/// `C` is what each run is given for its tools and interceptors to read, such as the current user.
pub struct Agent<C: Send + Sync = ()>(pub(crate) Arc<Parts<C>>);

pub(crate) struct Parts<C: Send + Sync> {
    pub(crate) setup: Setup<C>,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor<C>>>,
    pub(crate) policies: Policies,
}

/// What an interceptor may switch in the course of a run.
pub(crate) struct Setup<C> {
    pub(crate) model: Arc<dyn Model>,
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<Toolset<C>>,
    pub(crate) execution: Execution,
    pub(crate) options: Options,
}

pub(crate) struct Policies {
    pub(crate) max_turns: u32,
    pub(crate) cost_cap: Option<Usd>,
    pub(crate) retries: Retries,
    pub(crate) tools: ToolPolicy,
    pub(crate) context: ContextPolicy,
}

/// How the calls of one reply are run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Execution {
    /// All at once, unless one of the called tools is sequential.
    #[default]
    Parallel,
    /// As `Parallel`, but no more than this many at once.
    AtMost(NonZeroUsize),
    /// One after another, each prepared only when the one before has ended.
    Sequential,
}

impl Agent {
    /// Starts an agent whose runs need no context. For one that does, use [`Builder::new`].
    pub fn builder(model: impl Model + 'static) -> Builder {
        Builder::new(model)
    }

    /// A run that starts with `prompt`.
    pub fn prompt<'a>(&self, prompt: impl Into<SharedMessage>) -> Run<'a> {
        self.run(()).prompt(prompt)
    }
}

impl<C: Send + Sync + 'static> Agent<C> {
    /// A run with this context. Give it a prompt, a state to continue from, or both.
    pub fn run<'a>(&self, context: C) -> Run<'a, C> {
        Run::new(self.clone(), None, context)
    }
}

impl<C: Send + Sync> Clone for Agent<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C> Clone for Setup<C> {
    fn clone(&self) -> Self {
        Self {
            model: Arc::clone(&self.model),
            system: Arc::clone(&self.system),
            tools: Arc::clone(&self.tools),
            execution: self.execution,
            options: self.options.clone(),
        }
    }
}

impl<C: Send + Sync> fmt::Debug for Agent<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = &self.0.setup.model.info().origin;
        f.debug_struct("Agent").field("model", model).finish_non_exhaustive()
    }
}

/// Gathers the parts of an [`Agent`].
#[must_use]
pub struct Builder<C: Send + Sync = ()> {
    model: Arc<dyn Model>,
    system: String,
    tools: Vec<Tool<C>>,
    skills: Vec<Skill<C>>,
    interceptors: Vec<Arc<dyn Interceptor<C>>>,
    execution: Execution,
    options: Options,
    policies: Policies,
}

impl<C: Send + Sync + 'static> Builder<C> {
    /// Starts an agent on `model`.
    pub fn new(model: impl Model + 'static) -> Self {
        Self {
            model: Arc::new(model),
            system: String::new(),
            tools: Vec::new(),
            skills: Vec::new(),
            interceptors: Vec::new(),
            execution: Execution::default(),
            options: Options::default(),
            policies: Policies {
                max_turns: 64,
                cost_cap: None,
                retries: Retries::default(),
                tools: ToolPolicy::default(),
                context: ContextPolicy::default(),
            },
        }
    }

    /// Sets the system prompt. The instructions of skills follow it.
    pub fn system_prompt(self, prompt: impl Into<String>) -> Self {
        Self { system: prompt.into(), ..self }
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool<C>) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool<C>>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Adds a skill, which is loaded by [`Builder::build`].
    pub fn skill(mut self, skill: Skill<C>) -> Self {
        self.skills.push(skill);
        self
    }

    /// Adds an interceptor.
    pub fn interceptor(mut self, interceptor: impl Interceptor<C> + 'static) -> Self {
        self.interceptors.push(Arc::new(interceptor));
        self
    }

    /// Sets how the calls of one reply are run.
    pub fn execution(self, execution: Execution) -> Self {
        Self { execution, ..self }
    }

    /// Sets the options of the model's requests.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Limits the turns of each run: 64 by default.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.policies.max_turns = turns;
        self
    }

    /// Makes no further request once a run has spent `cap`. The last reply may go past it.
    pub fn cost_cap(mut self, cap: Usd) -> Self {
        self.policies.cost_cap = Some(cap);
        self
    }

    /// Sets how failed requests are repeated: four attempts by default.
    pub fn retry(mut self, backoff: Backoff) -> Self {
        self.policies.retries.backoff = backoff;
        self
    }

    /// Decides which failures are repeated, in place of [`ModelError::retryable`].
    pub fn retry_if(mut self, worth: impl Fn(&ModelError) -> bool + Send + Sync + 'static) -> Self {
        self.policies.retries.worth = Some(Box::new(worth));
        self
    }

    /// Fails an attempt when the model is silent for this long: 10 minutes by default.
    pub fn model_timeout(mut self, silence: Duration) -> Self {
        self.policies.retries.silence = silence;
        self
    }

    /// Sets the policy of every tool that does not override it.
    pub fn tool_policy(mut self, policy: ToolPolicy) -> Self {
        self.policies.tools = policy;
        self
    }

    /// Sets how requests are kept within the context window.
    pub fn context_policy(mut self, policy: ContextPolicy) -> Self {
        self.policies.context = policy;
        self
    }

    /// Loads the skills and compiles the schemas.
    pub async fn build(self) -> Result<Agent<C>, BuildError> {
        let Self { model, mut system, mut tools, mut interceptors, .. } = self;
        self.policies.context.check()?;
        let mut names = HashSet::new();
        for skill in &self.skills {
            if skill.name().trim().is_empty() {
                return Err(BuildError::UnnamedSkill);
            }
            if !names.insert(skill.name()) {
                return Err(BuildError::DuplicateSkill(skill.name().to_owned()));
            }
        }
        for skill in self.skills {
            let content = skill.load_into(&mut system).await?;
            tools.extend(content.tools);
            interceptors.extend(content.interceptors);
        }
        let setup = Setup {
            model,
            system: system.into(),
            tools: Arc::new(Toolset::new(tools)?),
            execution: self.execution,
            options: self.options,
        };
        Ok(Agent(Arc::new(Parts { setup, interceptors, policies: self.policies })))
    }
}

impl<C: Send + Sync> fmt::Debug for Builder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("tools", &self.tools).finish_non_exhaustive()
    }
}
