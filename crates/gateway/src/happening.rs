//! What a gateway tells its owner as it works.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::discriminant;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use agentcore_model::ModelError;
use agentcore_types::{Denial, Event, Usage, Usd};

use crate::{Stop, lock};

const QUEUE_LIMIT: usize = 256;

/// One thing that happened at the gateway.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Happening {
    /// The model is sending, so the session is not idle. At most ten a second for each reply.
    Activity,
    /// A request failed and will be tried again.
    Retry {
        /// Which attempt failed, from 1.
        attempt: u32,
        /// The wait before the next.
        delay: Duration,
        /// Why it failed.
        failure: ModelError,
    },
    /// A connection was refused, for the first time.
    Denied(Denial),
    /// The totals have grown.
    Spend {
        /// All tokens so far.
        usage: Usage,
        /// All money so far, if known.
        cost: Option<Usd>,
    },
    /// The model finished a reply.
    Replied {
        /// How many it has finished.
        replies: u32,
    },
    /// Something went wrong that does not stop the session.
    Notice(String),
    /// The gateway gave up on a request. This is queued before the agent hears of it.
    GaveUp(Stop),
}

impl Happening {
    /// The session event that reports this, where there is one.
    pub fn into_event(self) -> Option<Event> {
        match self {
            Self::Retry { attempt, delay, failure } => Some(Event::Retry {
                attempt,
                delay_ms: u64::try_from(delay.as_millis()).unwrap_or(u64::MAX),
                message: failure.to_string(),
            }),
            Self::Denied(denial) => Some(Event::Denied(denial)),
            Self::Spend { usage, cost } => Some(Event::Spend { usage, cost_usd: cost }),
            Self::Notice(message) => Some(Event::Notice { message }),
            Self::Activity | Self::Replied { .. } | Self::GaveUp(_) => None,
        }
    }
}

/// The stream of a gateway's [`Happening`]s. It ends after the gateway does.
///
/// A slow reader never holds traffic up. Past 256 unread happenings a new one pushes out the oldest
/// of its own kind, so the latest totals and the latest [`Happening::GaveUp`] always arrive.
#[derive(Debug)]
pub struct Happenings(pub(crate) Arc<Queue>);

impl Happenings {
    /// Waits for the next happening. Cancelling the wait loses none.
    pub async fn recv(&mut self) -> Option<Happening> {
        poll_fn(|cx| self.0.poll(cx)).await
    }

    /// The next happening, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Happening> {
        lock(&self.0.0).unread.pop_front()
    }
}

impl futures::Stream for Happenings {
    type Item = Happening;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Happening>> {
        self.0.poll(cx)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Queue(Mutex<QueueState>);

#[derive(Debug, Default)]
struct QueueState {
    unread: VecDeque<Happening>,
    reader: Option<Waker>,
    closed: bool,
}

impl Queue {
    pub(crate) fn push(&self, happening: Happening) {
        self.change(|state| {
            if happening == Happening::Activity && state.unread.back() == Some(&happening) {
                return;
            }
            let same_kind = |old: &Happening| discriminant(old) == discriminant(&happening);
            if state.unread.len() >= QUEUE_LIMIT
                && let Some(oldest) = state.unread.iter().position(same_kind)
            {
                state.unread.remove(oldest);
            }
            state.unread.push_back(happening);
        });
    }

    pub(crate) fn close(&self) {
        self.change(|state| state.closed = true);
    }

    fn change(&self, change: impl FnOnce(&mut QueueState)) {
        let mut state = lock(&self.0);
        change(&mut state);
        let reader = state.reader.take();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    fn poll(&self, cx: &Context<'_>) -> Poll<Option<Happening>> {
        let mut state = lock(&self.0);
        let next = state.unread.pop_front();
        if next.is_none() && !state.closed {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unread_queue_stays_bounded_and_keeps_what_matters() {
        let queue = Arc::new(Queue::default());
        queue.push(Happening::GaveUp(Stop::CostCap));
        for replies in 0..10_000 {
            queue.push(Happening::Activity);
            queue.push(Happening::Replied { replies });
        }
        let mut happenings = Happenings(queue);
        let read: Vec<_> = std::iter::from_fn(|| happenings.try_recv()).collect();
        assert_eq!(read.len(), QUEUE_LIMIT);
        assert_eq!(read[0], Happening::GaveUp(Stop::CostCap));
        assert_eq!(read.last(), Some(&Happening::Replied { replies: 9_999 }));
    }
}
