//! A run's side of its session.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentcore_model::{Assembler, Delta, ModelInfo, SharedMessage};

use super::shared::{Lane, Shared};
use crate::history::shared_prefix;
use crate::{Delivery, End, Event, EventKind, RunError, Spend, State, StoreError};

/// The right to run in a session. Dropping it makes the session idle.
///
/// Reading a queue takes nothing from it. A message leaves in `record`, together with the history
/// that holds it, so no abort, limit or crash can fall between the two.
pub(crate) struct Lease {
    shared: Arc<Shared>,
    spent_before: Spend,
    concluded: AtomicBool,
}

impl Lease {
    pub(super) fn new(shared: Arc<Shared>, spent_before: Spend) -> Self {
        Self { shared, spent_before, concluded: AtomicBool::new(false) }
    }

    pub(crate) fn leftovers(&self) -> Vec<SharedMessage> {
        let live = &self.shared.inner().live;
        [live.steering.messages.as_slice(), &live.follow_ups.messages].concat()
    }

    pub(crate) fn steering(&self) -> Vec<SharedMessage> {
        self.next_from(Lane::Steering)
    }

    pub(crate) fn follow_ups(&self) -> Vec<SharedMessage> {
        self.next_from(Lane::FollowUps)
    }

    fn next_from(&self, lane: Lane) -> Vec<SharedMessage> {
        let mut inner = self.shared.inner();
        let queue = inner.queue(lane);
        let count = match queue.delivery {
            Delivery::OneAtATime => 1,
            Delivery::All => usize::MAX,
        };
        queue.messages.iter().take(count).cloned().collect()
    }

    /// Makes `state` what the next save writes.
    pub(crate) fn record(&self, state: &State, delivered: &[SharedMessage], spend: Spend) {
        let live = &mut self.shared.inner().live;
        let unchanged = shared_prefix(&live.state.messages, &state.messages);
        live.state.messages.truncate(unchanged);
        live.state.messages.extend_from_slice(&state.messages[unchanged..]);
        live.state.compaction.clone_from(&state.compaction);
        live.state.paused.clone_from(&state.paused);
        live.spend = self.spent_before + spend;
        for message in delivered {
            for queue in [&mut live.steering.messages, &mut live.follow_ups.messages] {
                if let Some(position) = queue.iter().position(|queued| queued.ptr_eq(message)) {
                    queue.remove(position);
                    break;
                }
            }
        }
    }

    pub(crate) async fn save(&self) -> Result<(), StoreError> {
        self.shared.save().await
    }

    /// Saves how the run ended. If that fails, the failure is how it ended.
    pub(crate) async fn conclude(&self, outcome: Result<End, RunError>) -> Result<End, RunError> {
        let note = |outcome: &Result<End, RunError>| {
            self.shared.inner().live.last_error = outcome.as_ref().err().map(ToString::to_string);
        };
        note(&outcome);
        self.concluded.store(true, Ordering::Relaxed);
        let outcome = self.save().await.map_err(RunError::from).and(outcome);
        note(&outcome);
        outcome
    }

    /// Keeps the session's status up with `event`.
    pub(crate) fn track(&self, event: &Event) {
        let mut inner = self.shared.inner();
        let Some(active) = &mut inner.active else { return };
        match &event.kind {
            EventKind::MessageStart { message } => {
                let content = || Assembler::new(&ModelInfo::new("", ""));
                active.partial = message.as_assistant().map(|reply| (reply.clone(), content()));
            }
            EventKind::MessageUpdate { delta: Delta::ToolArguments { .. } } => {}
            EventKind::MessageUpdate { delta } => {
                if let Some((_, content)) = &mut active.partial {
                    content.push(delta);
                }
            }
            EventKind::MessageEnd { .. } => active.partial = None,
            EventKind::ToolExecutionStart { call } => {
                active.calls.push((call.id.clone(), call.name.clone()));
            }
            EventKind::ToolExecutionEnd { call_id, .. } => {
                active.calls.retain(|(id, _)| id != call_id);
            }
            EventKind::TurnEnd { .. } => active.calls.clear(),
            _ => {}
        }
    }

    pub(crate) fn publish(&self, event: &Event) {
        // Called without the lock, so that a subscriber may use the session.
        let subscribers = self.shared.inner().subscribers.clone();
        for (_, subscriber) in subscribers {
            // The panic hook has reported it, and an observer must not fail the run.
            let _ = catch_unwind(AssertUnwindSafe(|| subscriber(event)));
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shared.end(*self.concluded.get_mut());
    }
}
