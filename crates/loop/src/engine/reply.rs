//! Getting one reply: attempts, deltas, and the interceptors that follow.

use std::sync::Arc;

use agentcore_model::{
    Assembler, AssistantMessage, ErrorClass, Request, SharedMessage, StopReason,
};

use super::Engine;
use super::batch::Batch;
use super::request::Pressure;
use crate::{EventKind, Phase, RunError, Spend};

/// How many deltas that have already arrived are read between two looks at cancellation.
const DELTAS_BETWEEN_CHECKS: u32 = 1024;

impl<C: Send + Sync + 'static> Engine<'_, C> {
    pub(super) async fn reply_with_retries(&mut self) -> Result<Batch, RunError> {
        let mut attempt = 1;
        let mut pressure = Pressure::Normal;
        let mut may_compact = true;
        let outcome = loop {
            let request = self.build_request(std::mem::take(&mut pressure)).await;
            let outcome = match request {
                Ok(request) => self.attempt(request).await,
                Err(error) => break Err(error),
            };
            let Err(RunError::Model(error)) = outcome else { break outcome };
            if error.class == ErrorClass::ContextOverflow && std::mem::take(&mut may_compact) {
                pressure = Pressure::Overflowed(Box::new(error));
                continue;
            }
            let retries = &self.agent.policies.retries;
            let Some(delay) = retries.delay(attempt, &error) else { break Err(error.into()) };
            attempt += 1;
            self.emit(EventKind::AutoRetryStart {
                attempt,
                max_attempts: retries.backoff.attempts,
                delay_ms: u64::try_from(delay.as_millis()).unwrap_or(u64::MAX),
                error: Box::new(error),
            })
            .await;
            if self.scope.cancel.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
                break Err(RunError::Cancelled);
            }
        };
        if attempt > 1 {
            self.emit(EventKind::AutoRetryEnd { success: outcome.is_ok() }).await;
        }
        outcome
    }

    /// One request, between one message start and its end.
    async fn attempt(&mut self, request: Request) -> Result<Batch, RunError> {
        let mut assembler = Assembler::new(self.setup.model.info());
        self.emit(EventKind::MessageStart { message: assembler.partial().clone().into() }).await;
        let (mut reply, streamed) = match self.read_deltas(request.clone(), &mut assembler).await {
            Ok(()) => (assembler.finish(), Ok(())),
            Err(error) => (assembler.fail(stop_reason(&error), error.to_string()), Err(error)),
        };
        self.spend = self.spend
            + match streamed {
                Ok(()) => Spend::of(&reply),
                Err(_) => Spend::of_unfinished(&reply, &request, self.setup.model.info()),
            };
        let reviewed = match streamed {
            Ok(()) => self.review(&mut reply).await,
            failed => failed,
        };
        let (message, outcome) = match reviewed {
            Ok(()) => {
                let batch = Batch::new(reply);
                if !batch.reply().content().is_empty() {
                    self.state.messages.push(batch.reply().clone());
                }
                (batch.reply().clone(), Ok(batch))
            }
            Err(error) => {
                reply.stop_reason = stop_reason(&error);
                reply.error.get_or_insert_with(|| error.to_string());
                (SharedMessage::from(reply), Err(error))
            }
        };
        self.save(&[]).await;
        self.reply = Some(message.clone());
        self.emit(EventKind::MessageEnd { message }).await;
        outcome
    }

    async fn read_deltas(
        &mut self,
        request: Request,
        assembler: &mut Assembler,
    ) -> Result<(), RunError> {
        self.check_cancelled()?;
        let mut attempt = self.agent.policies.retries.open(&*self.setup.model, request);
        let mut unchecked = 0;
        loop {
            unchecked += 1;
            let item = match (unchecked < DELTAS_BETWEEN_CHECKS).then(|| attempt.ready()) {
                Some(Some(item)) => item,
                _ => {
                    unchecked = 0;
                    let next = self.scope.cancel.run_until_cancelled(attempt.next());
                    next.await.ok_or(RunError::Cancelled)?
                }
            };
            let Some(delta) = item.transpose()? else { return Ok(()) };
            assembler.push(&delta);
            self.emit(EventKind::MessageUpdate { delta }).await;
        }
    }

    /// Rejects a reply that ended in failure, and lets the interceptors edit any other.
    async fn review(&mut self, reply: &mut AssistantMessage) -> Result<(), RunError> {
        let agent = Arc::clone(&self.agent);
        for interceptor in agent.interceptors.iter().rev() {
            if reply.is_failed() {
                break;
            }
            let before = reply.replay.clone().map(|replay| (replay, reply.content.clone()));
            let method = interceptor.after_model(&self.scope, reply);
            self.scope.intercept(interceptor.name(), Phase::AfterModel, method).await?;
            // Replay data from before an edit would undo the edit on the wire.
            if let Some((replay, content)) = before
                && content != reply.content
            {
                reply.replay.take_if(|kept| *kept == replay);
            }
        }
        match (reply.stop_reason, reply.is_failed()) {
            (StopReason::Aborted, _) => Err(RunError::Cancelled),
            (_, true) => {
                Err(RunError::Reply(reply.error.clone().unwrap_or_else(|| "no reason".to_owned())))
            }
            (_, false) => Ok(()),
        }
    }
}

fn stop_reason(error: &RunError) -> StopReason {
    match error {
        RunError::Cancelled => StopReason::Aborted,
        _ => StopReason::Error,
    }
}
