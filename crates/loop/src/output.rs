//! The two ways to receive a run's events: a sink that it calls, or a stream that drives it.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures::future::{BoxFuture, MaybeDone, maybe_done, poll_fn};
use futures::{Stream, StreamExt};

use crate::session::lock;
use crate::{BoxError, Event, EventKind, RunResult};

/// How many deltas a run may be ahead of the reader of its stream.
const MAX_DELTAS_AHEAD: usize = 256;

type Delivered<'a> = BoxFuture<'a, Result<(), BoxError>>;

pub(crate) enum Sink<'a> {
    Observer(Box<dyn FnMut(&Event) + Send + 'a>),
    Awaited(Box<dyn FnMut(Event) -> Delivered<'a> + Send + 'a>),
}

/// Events on their way from a run to its stream.
#[derive(Clone, Default)]
pub(crate) struct Handover(Arc<Mutex<VecDeque<Event>>>);

impl Handover {
    /// Queues `event`, and hands control to the reader unless it is one delta among many.
    pub(crate) async fn push(&self, event: Event) {
        let is_delta = matches!(event.kind, EventKind::MessageUpdate { .. });
        let waiting = {
            let mut queue = lock(&self.0);
            queue.push_back(event);
            queue.len()
        };
        if !is_delta || waiting >= MAX_DELTAS_AHEAD {
            // No waker is needed: the stream has an item, so its reader comes back by itself.
            poll_fn(|_| if lock(&self.0).is_empty() { Poll::Ready(()) } else { Poll::Pending })
                .await;
        }
    }
}

/// A run as a stream of events. The reader sets the pace, and dropping it cancels the run.
#[must_use = "a run advances only while its stream is read or its result is awaited"]
pub struct RunStream<'a> {
    run: MaybeDone<BoxFuture<'a, RunResult>>,
    handover: Handover,
    ready: VecDeque<Event>,
}

impl<'a> RunStream<'a> {
    pub(crate) fn new(run: BoxFuture<'a, RunResult>, handover: Handover) -> Self {
        Self { run: maybe_done(run), handover, ready: VecDeque::new() }
    }

    /// Lets the run finish, discarding the events that were not read.
    pub async fn result(mut self) -> RunResult {
        while self.next().await.is_some() {}
        Pin::new(&mut self.run).take_output().expect("the stream ends only once the run has")
    }
}

impl Stream for RunStream<'_> {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = self.get_mut();
        if this.ready.is_empty() {
            let run = Pin::new(&mut this.run).poll(cx);
            std::mem::swap(&mut this.ready, &mut lock(&this.handover.0));
            if this.ready.is_empty() {
                return run.map(|()| None);
            }
        }
        Poll::Ready(this.ready.pop_front())
    }
}

impl fmt::Debug for RunStream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunStream").finish_non_exhaustive()
    }
}
