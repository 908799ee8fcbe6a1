//! Your code at each point of a turn: policy, approval, audit, rewriting and switching.

use std::fmt;
use std::sync::Arc;

use agentcore_model::{AssistantMessage, Model, Options, Request, SharedMessage};
use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::agent::Setup;
use crate::error::contain;
use crate::toolset::Toolset;
use crate::{BoxError, BuildError, Execution, Phase, RunError, State, Tool, ToolOutput};

/// Hooks into a run. Implement the methods that you need, under `#[async_trait]`.
///
/// Those that come before something run in the order of registration, and the others in reverse.
/// They may be entered concurrently. A panic counts as an error.
#[async_trait]
pub trait Interceptor<C: Send + Sync = ()>: Send + Sync {
    /// What errors call it.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }

    /// Edits a request's copy of the history, before its size is checked. An error fails the run.
    async fn transform_context(
        &self,
        _scope: &Scope<C>,
        _messages: &mut Vec<SharedMessage>,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// Edits the request of each attempt. An error fails the run.
    async fn before_model(
        &self,
        _scope: &Scope<C>,
        _request: &mut Request,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// Edits a reply that succeeded, after its deltas were emitted. An error fails the run.
    async fn after_model(
        &self,
        _scope: &Scope<C>,
        _reply: &mut AssistantMessage,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// Decides on a call, before its arguments are validated. An error becomes the call's result.
    async fn before_tool(&self, _scope: &Scope<C>, _call: &ToolUse) -> Result<Decision, BoxError> {
        Ok(Decision::Allow)
    }

    /// Edits a result, also of a call that never ran. An error replaces the result.
    async fn after_tool(
        &self,
        _scope: &Scope<C>,
        _call: &ToolUse,
        _output: &mut ToolOutput,
    ) -> Result<(), BoxError> {
        Ok(())
    }

    /// Edits the state or switches the set-up once a turn has ended. An error fails the run.
    async fn next_turn(&self, _scope: &Scope<C>, _next: &mut NextTurn<C>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Whether to end the run after this turn, whatever is queued.
    async fn should_stop(&self, _scope: &Scope<C>, _turn: &Turn) -> bool {
        false
    }
}

/// The run that an interceptor is called for.
#[derive(Debug)]
pub struct Scope<C = ()> {
    pub(crate) context: Arc<C>,
    pub(crate) turn: u32,
    pub(crate) cancel: CancellationToken,
}

impl<C> Scope<C> {
    /// The context that the run was given.
    pub fn context(&self) -> &C {
        &self.context
    }

    /// The turn, from 1.
    pub fn turn(&self) -> u32 {
        self.turn
    }

    /// Fires when the run is over. Cancelling it aborts the run.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Awaits one method of an interceptor, unless the run is cancelled first.
    pub(crate) async fn intercept<T>(
        &self,
        name: &str,
        phase: Phase,
        method: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, RunError> {
        let outcome = self.cancel.run_until_cancelled(contain(method)).await;
        outcome.ok_or(RunError::Cancelled)?.map_err(|cause| RunError::Interceptor {
            name: name.to_owned(),
            phase,
            cause: cause.into(),
        })
    }
}

impl<C> Clone for Scope<C> {
    fn clone(&self) -> Self {
        Self { context: Arc::clone(&self.context), turn: self.turn, cancel: self.cancel.clone() }
    }
}

/// A call, as interceptors see it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolUse {
    /// The call's id.
    pub id: String,
    /// The name that the model used, which may be no tool's.
    pub name: String,
    /// The arguments, as rewritten so far.
    pub arguments: Arc<Value>,
    /// How often the tool has been started for this call.
    pub attempts: u32,
}

impl ToolUse {
    /// Whether the tool was started, rather than the call being blocked, unknown or invalid.
    pub fn executed(&self) -> bool {
        self.attempts > 0
    }
}

/// What to do with a call.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Decision {
    /// Pass it on.
    Allow,
    /// Pass it on with other arguments. History keeps those that the model wrote.
    Rewrite(Value),
    /// Do not run it, and tell the model this reason. Later interceptors are not asked.
    Block(String),
    /// Pause the run for approval, with this reason, unless the call is approved already.
    Ask(String),
}

/// A turn that has ended.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Turn {
    /// The model's reply.
    pub reply: SharedMessage,
    /// The results of its calls, in call order.
    pub results: Vec<SharedMessage>,
}

/// What the rest of a run will work with. Changes leave the agent itself as it is.
#[non_exhaustive]
pub struct NextTurn<C = ()> {
    /// The turn that has ended.
    pub last: Turn,
    /// The conversation. It is repaired after any edit.
    pub state: State,
    pub(crate) setup: Setup<C>,
}

impl<C> NextTurn<C> {
    /// Switches the model.
    pub fn set_model(&mut self, model: impl Model + 'static) {
        self.setup.model = Arc::new(model);
    }

    /// The system prompt, the instructions of skills included.
    pub fn system_prompt(&self) -> &str {
        &self.setup.system
    }

    /// Replaces the whole system prompt.
    pub fn set_system_prompt(&mut self, prompt: impl Into<Arc<str>>) {
        self.setup.system = prompt.into();
    }

    /// Replaces the whole tool set.
    pub fn set_tools(
        &mut self,
        tools: impl IntoIterator<Item = Tool<C>>,
    ) -> Result<(), BuildError> {
        self.setup.tools = Arc::new(Toolset::new(tools.into_iter().collect())?);
        Ok(())
    }

    /// Switches between parallel and sequential calls.
    pub fn set_execution(&mut self, execution: Execution) {
        self.setup.execution = execution;
    }

    /// The options of the model's requests.
    pub fn options_mut(&mut self) -> &mut Options {
        &mut self.setup.options
    }
}

impl<C> fmt::Debug for NextTurn<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextTurn").field("last", &self.last).finish_non_exhaustive()
    }
}
