//! What the handles of a session and its run have in common.

use std::sync::{Arc, Mutex, MutexGuard};

use agentcore_model::{Assembler, AssistantMessage, SharedMessage};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Lease, lock};
use crate::history::shared_prefix;
use crate::{
    Claim, Event, Queue, SessionError, Snapshot, State, Status, Store, StoreError, repair_history,
};

type Subscriber = Arc<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Shared {
    inner: Mutex<Inner>,
    binding: Option<Binding>,
    running: watch::Sender<bool>,
}

pub(super) struct Inner {
    /// What a restart should find. In the middle of a batch it has the results so far.
    pub(super) live: Snapshot,
    pub(super) settled: State,
    pub(super) active: Option<Active>,
    pub(super) subscribers: Vec<(u64, Subscriber)>,
    subscriptions_made: u64,
}

pub(super) struct Active {
    pub(super) cancel: CancellationToken,
    /// The reply as it was announced, and its content since.
    pub(super) partial: Option<(AssistantMessage, Assembler)>,
    pub(super) calls: Vec<(String, String)>,
}

/// A session's place in a store.
pub(super) struct Binding {
    store: Box<dyn Store>,
    id: String,
    owner: u64,
    /// The messages that the store is known to hold. Its lock puts saves in order.
    saved: tokio::sync::Mutex<Vec<SharedMessage>>,
}

impl Binding {
    pub(super) fn new(store: Box<dyn Store>, id: String, claim: &Claim) -> Self {
        Self { store, id, owner: claim.owner, saved: claim.snapshot.state.messages.clone().into() }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Lane {
    Steering,
    FollowUps,
}

impl Inner {
    pub(super) fn queue(&mut self, lane: Lane) -> &mut Queue {
        match lane {
            Lane::Steering => &mut self.live.steering,
            Lane::FollowUps => &mut self.live.follow_ups,
        }
    }
}

impl Shared {
    pub(super) fn new(mut live: Snapshot, binding: Option<Binding>) -> Self {
        live.state.messages = repair_history(&live.state.messages).messages;
        let settled = live.state.clone();
        let inner =
            Inner { live, settled, active: None, subscribers: Vec::new(), subscriptions_made: 0 };
        Self { inner: Mutex::new(inner), binding, running: watch::Sender::new(false) }
    }

    pub(super) fn inner(&self) -> MutexGuard<'_, Inner> {
        lock(&self.inner)
    }

    /// The right to run, unless another run has it, and the state to start from.
    pub(crate) fn begin(self: Arc<Self>, cancel: CancellationToken) -> (Option<Lease>, State) {
        let mut inner = self.inner();
        let state = inner.settled.clone();
        if inner.active.is_some() {
            return (None, state);
        }
        inner.active = Some(Active { cancel, partial: None, calls: Vec::new() });
        self.running.send_replace(true);
        (Some(Lease::new(Arc::clone(&self), inner.live.spend)), state)
    }

    /// Ends the run, with whatever it had recorded. One that was dropped may have left a batch open.
    pub(super) fn end(&self, concluded: bool) {
        let mut inner = self.inner();
        if !concluded {
            inner.live.state.messages = repair_history(&inner.live.state.messages).messages;
        }
        inner.settled = inner.live.state.clone();
        inner.active = None;
        self.running.send_replace(false);
    }

    pub(super) async fn wait_for_idle(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.running.subscribe().wait_for(|running| !running).await;
        if let Some(binding) = &self.binding {
            drop(binding.saved.lock().await);
        }
    }

    pub(super) async fn enqueue(
        self: &Arc<Self>,
        lane: Lane,
        message: SharedMessage,
    ) -> Result<(), SessionError> {
        {
            let mut inner = self.inner();
            inner.active.as_ref().ok_or(SessionError::Idle)?;
            inner.queue(lane).messages.push(message.clone());
        }
        let Err(error) = self.save().await else { return Ok(()) };
        let mut inner = self.inner();
        let queued = &mut inner.queue(lane).messages;
        // If the run has taken it meanwhile, it is the run's to save.
        let Some(position) = queued.iter().rposition(|other| other.ptr_eq(&message)) else {
            return Ok(());
        };
        queued.remove(position);
        Err(error.into())
    }

    /// Writes the live snapshot, in a task, so that a save once begun is never left half done.
    pub(super) async fn save(self: &Arc<Self>) -> Result<(), StoreError> {
        if self.binding.is_none() {
            return Ok(());
        }
        let shared = Arc::clone(self);
        tokio::spawn(async move { shared.write().await }).await.map_err(StoreError::backend)?
    }

    async fn write(&self) -> Result<(), StoreError> {
        let Some(binding) = &self.binding else { return Ok(()) };
        let mut saved = binding.saved.lock().await;
        let snapshot = self.inner().live.clone();
        let unchanged = shared_prefix(&saved, &snapshot.state.messages);
        saved.truncate(unchanged);
        binding.store.save(&binding.id, binding.owner, &snapshot, unchanged).await?;
        *saved = snapshot.state.messages;
        Ok(())
    }

    pub(super) fn status(&self) -> Status {
        let inner = self.inner();
        let active = inner.active.as_ref();
        let partial = active.and_then(|active| active.partial.as_ref()).map(|(start, since)| {
            let mut reply = start.clone();
            reply.content.clone_from(&since.partial().content);
            reply
        });
        Status {
            running: active.is_some(),
            partial,
            calls: active.map(|active| active.calls.clone()).unwrap_or_default(),
            steering: inner.live.steering.messages.len(),
            follow_ups: inner.live.follow_ups.messages.len(),
            last_error: inner.live.last_error.clone(),
            spend: inner.live.spend,
        }
    }

    pub(super) fn subscribe(&self, subscriber: Subscriber) -> u64 {
        let mut inner = self.inner();
        inner.subscriptions_made += 1;
        let id = inner.subscriptions_made;
        inner.subscribers.push((id, subscriber));
        id
    }

    pub(super) fn unsubscribe(&self, id: u64) {
        self.inner().subscribers.retain(|(other, _)| *other != id);
    }
}
