//! Running one call: attempts, time limits, panics, and the interceptors that follow.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::mpsc;

use crate::agent::Parts;
use crate::error::panic_text;
use crate::tool::Rules;
use crate::{Call, Phase, Scope, Tool, ToolFailure, ToolOutput, ToolUse};

pub(super) struct Job<C: Send + Sync> {
    pub(super) agent: Arc<Parts<C>>,
    pub(super) scope: Scope<C>,
    pub(super) tool: Arc<Tool<C>>,
    pub(super) call: ToolUse,
    pub(super) position: usize,
    pub(super) progress: mpsc::Sender<(usize, ToolOutput)>,
}

impl<C: Send + Sync> Job<C> {
    /// The call's result, or `None` if the run was cancelled first.
    pub(super) async fn run(mut self) -> Option<ToolOutput> {
        let cancel = self.scope.cancel.clone();
        let mut output = cancel.run_until_cancelled(self.attempts()).await?;
        after_tool(&self.agent, &self.scope, &self.call, &mut output).await;
        Some(output)
    }

    async fn attempts(&mut self) -> ToolOutput {
        let mut rules = self.tool.policy.over(&self.agent.policies.tools);
        if !self.tool.idempotent {
            rules.attempts = 1;
        }
        loop {
            self.call.attempts += 1;
            let failure = match self.attempt(&rules).await {
                Ok(output) => return output,
                Err(failure) => failure,
            };
            if self.call.attempts >= rules.attempts
                || rules.retry_if.as_ref().is_some_and(|worth| !worth(&failure))
            {
                return ToolOutput::error(failure.to_string());
            }
            tokio::time::sleep(rules.pause).await;
        }
    }

    /// The tool's future is gone when this returns, so attempts never overlap.
    async fn attempt(&self, rules: &Rules) -> Result<ToolOutput, ToolFailure> {
        let ended = self.scope.cancel.child_token();
        let _end_on_return = ended.clone().drop_guard();
        let call = Call {
            scope: self.scope.clone(),
            id: self.call.id.clone(),
            position: self.position,
            attempt: self.call.attempts,
            max_attempts: rules.attempts,
            ended,
            progress: self.progress.clone(),
        };
        let work = async { (self.tool.handler)(Arc::clone(&self.call.arguments), call).await };
        match tokio::time::timeout(rules.timeout, AssertUnwindSafe(work).catch_unwind()).await {
            Ok(Ok(outcome)) => outcome.map_err(ToolFailure::Error),
            Ok(Err(panic)) if rules.contain_panics => {
                Err(ToolFailure::Panic(panic_text(&*panic).to_owned()))
            }
            Ok(Err(panic)) => std::panic::resume_unwind(panic),
            Err(_) => Err(ToolFailure::Timeout(rules.timeout)),
        }
    }
}

/// Lets each interceptor edit `output`. What one of them could not look at is withheld, since it
/// may be there to take secrets out.
pub(super) async fn after_tool<C: Send + Sync>(
    agent: &Parts<C>,
    scope: &Scope<C>,
    call: &ToolUse,
    output: &mut ToolOutput,
) {
    for interceptor in agent.interceptors.iter().rev() {
        let method = interceptor.after_tool(scope, call, output);
        if let Err(error) = scope.intercept(interceptor.name(), Phase::AfterTool, method).await {
            *output = ToolOutput::error(format!("The result was withheld: {error}"));
        }
    }
}
