//! A conversation that outlives its runs.

mod lease;
mod shared;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use agentcore_model::{AssistantMessage, SharedMessage};
use serde::{Deserialize, Serialize};

pub(crate) use self::lease::Lease;
pub(crate) use self::shared::Shared;
use self::shared::{Binding, Lane};
use crate::{Agent, Event, IfMissing, Run, Spend, State, Store, StoreError};

/// An agent and one conversation with it. Clones are handles to the same session.
///
/// It runs one prompt at a time, and can be steered, followed up or aborted meanwhile.
pub struct Session<C: Send + Sync = ()> {
    agent: Agent<C>,
    shared: Arc<Shared>,
}

/// Everything that it takes to carry on a session elsewhere.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The conversation.
    pub state: State,
    /// What all its runs have used.
    pub spend: Spend,
    /// Steering that has not been delivered.
    pub steering: Queue,
    /// Follow-ups that have not been delivered.
    pub follow_ups: Queue,
    /// The error of the last run.
    pub last_error: Option<String>,
}

impl From<State> for Snapshot {
    fn from(state: State) -> Self {
        Self { state, ..Self::default() }
    }
}

/// Messages that wait for their turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Queue {
    /// How many are taken at once.
    pub delivery: Delivery,
    /// The messages, oldest first.
    pub messages: Vec<SharedMessage>,
}

/// How many queued messages one turn takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// The oldest.
    #[default]
    OneAtATime,
    /// All of them.
    All,
}

/// What a session is doing.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// Whether a run is under way.
    pub running: bool,
    /// The reply that is being written. Its calls have no arguments yet.
    pub partial: Option<AssistantMessage>,
    /// The id and tool of each call that has started and not ended.
    pub calls: Vec<(String, String)>,
    /// How many steering messages wait.
    pub steering: usize,
    /// How many follow-ups wait.
    pub follow_ups: usize,
    /// The error of the last run.
    pub last_error: Option<String>,
    /// What all runs have used, the present one included.
    pub spend: Spend,
}

/// Why a session refused something.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// The action needs an idle session.
    #[error("the session is running")]
    Busy,
    /// The action needs a running session.
    #[error("the session is not running")]
    Idle,
    /// The session could not be read or saved.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl SessionError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Busy => Some("wait until the session is idle".to_owned()),
            Self::Idle => Some("send the message as a prompt".to_owned()),
            Self::Store(error) => error.remedy(),
        }
    }
}

impl Session {
    /// A run of this session that starts with `prompt`.
    pub fn prompt<'a>(&self, prompt: impl Into<SharedMessage>) -> Run<'a> {
        self.run(()).prompt(prompt)
    }
}

impl<C: Send + Sync + 'static> Session<C> {
    /// An empty session that lives in memory.
    pub fn new(agent: Agent<C>) -> Self {
        Self::from_snapshot(agent, Snapshot::default())
    }

    /// A session in memory that carries on from a [`Snapshot`] or a [`State`], repaired.
    pub fn from_snapshot(agent: Agent<C>, snapshot: impl Into<Snapshot>) -> Self {
        Self { agent, shared: Arc::new(Shared::new(snapshot.into(), None)) }
    }

    /// The stored session `id`, repaired. Each message is saved as it completes, a reply before its
    /// tools run. Whoever had the session open before can no longer save to it.
    pub async fn open(
        agent: Agent<C>,
        store: impl Store + 'static,
        id: impl Into<String>,
        if_missing: IfMissing,
    ) -> Result<Self, StoreError> {
        let id = id.into();
        if id.is_empty() {
            return Err(StoreError::EmptyId);
        }
        let claim = store.claim(&id, if_missing).await?;
        let binding = Binding::new(Box::new(store), id, &claim);
        Ok(Self { agent, shared: Arc::new(Shared::new(claim.snapshot, Some(binding))) })
    }

    /// A run of this session. It fails with [`RunError::Busy`](crate::RunError::Busy) while another
    /// is under way. Messages that an earlier run left queued come before its prompt.
    pub fn run<'a>(&self, context: C) -> Run<'a, C> {
        Run::new(self.agent.clone(), Some(Arc::clone(&self.shared)), context)
    }

    /// Queues a message for the next turn, after the tools that are running have ended.
    pub async fn steer(&self, message: impl Into<SharedMessage>) -> Result<(), SessionError> {
        self.shared.enqueue(Lane::Steering, message.into()).await
    }

    /// Queues a message for when the run would otherwise end.
    pub async fn follow_up(&self, message: impl Into<SharedMessage>) -> Result<(), SessionError> {
        self.shared.enqueue(Lane::FollowUps, message.into()).await
    }

    /// Sets how the two queues are delivered, in place of what was stored.
    pub fn set_delivery(&self, steering: Delivery, follow_ups: Delivery) {
        let live = &mut self.shared.inner().live;
        (live.steering.delivery, live.follow_ups.delivery) = (steering, follow_ups);
    }

    /// Cancels the request and the tools that are under way. The session can be used again.
    pub fn abort(&self) -> Result<(), SessionError> {
        self.shared.inner().active.as_ref().ok_or(SessionError::Idle)?.cancel.cancel();
        Ok(())
    }

    /// Returns when no run is under way and the last one is saved.
    pub async fn wait_for_idle(&self) {
        self.shared.wait_for_idle().await;
    }

    /// What the session is doing now.
    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// The conversation as the last finished run left it.
    pub fn state(&self) -> State {
        self.shared.inner().settled.clone()
    }

    /// The whole session, which must be idle.
    pub fn snapshot(&self) -> Result<Snapshot, SessionError> {
        let inner = self.shared.inner();
        inner.active.is_none().then(|| inner.live.clone()).ok_or(SessionError::Busy)
    }

    /// Shows the events of every run to `subscriber`, after the run's own sinks. It must not block.
    /// If it panics, the run and the other subscribers go on.
    pub fn subscribe(&self, subscriber: impl Fn(&Event) + Send + Sync + 'static) -> Subscription {
        let id = self.shared.subscribe(Arc::new(subscriber));
        Subscription { session: Arc::downgrade(&self.shared), id }
    }
}

impl<C: Send + Sync> Clone for Session<C> {
    fn clone(&self) -> Self {
        Self { agent: self.agent.clone(), shared: Arc::clone(&self.shared) }
    }
}

impl<C: Send + Sync> fmt::Debug for Session<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("agent", &self.agent).finish_non_exhaustive()
    }
}

/// A subscriber's place in a session. Dropping it leaves the subscriber there.
#[derive(Debug, Clone)]
pub struct Subscription {
    session: Weak<Shared>,
    id: u64,
}

impl Subscription {
    /// Removes the subscriber. Calling it again does nothing.
    pub fn unsubscribe(&self) {
        if let Some(session) = self.session.upgrade() {
            session.unsubscribe(self.id);
        }
    }
}

/// Our own critical sections leave their data whole at every step, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
