//! Building a request from history: transform, repair, fit, intercept, repair.

use std::sync::Arc;

use agentcore_model::{ModelError, Request, SharedMessage};

use super::Engine;
use crate::error::contain;
use crate::{CompactionJob, EventKind, Phase, RunError};

/// What is known of the request's size beyond the estimate.
#[derive(Default)]
pub(super) enum Pressure {
    #[default]
    Normal,
    /// The provider refused the last request as too long.
    Overflowed(Box<ModelError>),
}

impl<C: Send + Sync + 'static> Engine<'_, C> {
    pub(super) async fn build_request(&mut self, pressure: Pressure) -> Result<Request, RunError> {
        self.check_cancelled()?;
        self.check_cost()?;
        let messages = self.fitted_messages(pressure).await?;
        // A summary may have used up what was left.
        self.check_cost()?;
        let mut request = Request::default();
        request.system = Arc::clone(&self.setup.system);
        request.messages = messages;
        request.tools = Arc::clone(&self.setup.tools.specs);
        request.options = self.setup.options.clone();
        for interceptor in &self.agent.interceptors {
            let method = interceptor.before_model(&self.scope, &mut request);
            self.scope.intercept(interceptor.name(), Phase::BeforeModel, method).await?;
        }
        self.request_repairer.repair(&mut request.messages);
        if request.messages.is_empty() {
            return Err(RunError::NothingToContinue);
        }
        Ok(request)
    }

    async fn transformed_messages(&mut self) -> Result<Vec<SharedMessage>, RunError> {
        let mut messages = self.view.messages().to_vec();
        if !self.agent.interceptors.is_empty() {
            for interceptor in &self.agent.interceptors {
                let method = interceptor.transform_context(&self.scope, &mut messages);
                self.scope.intercept(interceptor.name(), Phase::TransformContext, method).await?;
            }
            self.request_repairer.repair(&mut messages);
        }
        Ok(messages)
    }

    async fn fitted_messages(
        &mut self,
        pressure: Pressure,
    ) -> Result<Vec<SharedMessage>, RunError> {
        let agent = Arc::clone(&self.agent);
        let policy = &agent.policies.context;
        let tokens_cut = self.view.refresh(&self.state, policy);
        let messages = self.transformed_messages().await?;
        let target = match (policy.target(), &pressure) {
            (None, Pressure::Normal) => return Ok(messages),
            (target, _) => target.unwrap_or(u64::MAX),
        };
        let estimate = self.request_tokens(&messages);
        let tokens = estimate.max(self.view.anchored_tokens(policy));
        let goal = match pressure {
            Pressure::Normal => target,
            Pressure::Overflowed(_) => target.min(tokens / 2),
        };
        if tokens <= goal && tokens_cut == 0 {
            return Ok(messages);
        }

        let tokens_before = tokens + tokens_cut;
        self.emit(EventKind::ContextCompactionStart { tokens: tokens_before }).await;
        let (mut outcome, mut tokens_after) = (Ok(messages), tokens);
        if tokens > goal {
            // The compactor counts as the estimator does, which the provider's count may exceed.
            let goal = (goal as f64 * estimate as f64 / tokens as f64) as u64;
            let overhead = estimate.saturating_sub(policy.tokens(self.view.messages()));
            outcome = self.compact(goal.saturating_sub(overhead)).await;
            if let Ok(messages) = &outcome {
                tokens_after = self.request_tokens(messages);
                if tokens_after > target {
                    outcome = Err(RunError::ContextTooLarge { tokens: tokens_after, target });
                } else if let (Pressure::Overflowed(error), true) =
                    (pressure, tokens_after >= estimate)
                {
                    outcome = Err(RunError::Model(*error));
                }
            }
        }
        let success = outcome.is_ok();
        self.emit(EventKind::ContextCompactionEnd { tokens_before, tokens_after, success }).await;
        outcome
    }

    /// Has the compactor fit the view into `budget`, and stores what it made.
    async fn compact(&mut self, budget: u64) -> Result<Vec<SharedMessage>, RunError> {
        let agent = Arc::clone(&self.agent);
        let policy = &agent.policies.context;
        let model = Arc::clone(&self.setup.model);
        let mut job = CompactionJob::new(self.view.messages(), budget, model, &agent.policies);
        let work = contain(policy.compactor.compact(&mut job));
        let compacted = self.scope.cancel.run_until_cancelled(work).await;
        self.spend = self.spend + job.spend();
        let mut compacted = compacted
            .ok_or(RunError::Cancelled)?
            .map_err(|error| RunError::Compaction(error.into()))?;
        self.request_repairer.repair(&mut compacted);
        if compacted.is_empty() {
            let cause = crate::BoxError::from("the compactor left no message");
            return Err(RunError::Compaction(cause.into()));
        }
        if compacted != self.view.messages() {
            self.state.compaction = Some(self.view.record(&self.state.messages, compacted));
            self.view.refresh(&self.state, policy);
            self.save(&[]).await;
        }
        self.transformed_messages().await
    }

    fn request_tokens(&self, messages: &[SharedMessage]) -> u64 {
        let fixed = self.setup.system.len() + self.setup.tools.spec_bytes;
        fixed.div_ceil(4) as u64 + self.agent.policies.context.tokens(messages)
    }
}
