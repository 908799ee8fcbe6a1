//! The caller's end of a session.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use agentcore_types::{Event, Report};
use futures::Stream;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::clock::TimeUsed;
use crate::{Lifetime, Summary};

/// Batches of events that may wait for the reader. One more is kept free for the last.
const WAITING_BATCHES: usize = 2;
const WAITING_COMMANDS: usize = 16;

/// A running session: a stream of its [`Event`]s, which ends when the session has.
///
/// The reader sets the pace: an agent whose events are not read is held up. Dropping the handle kills the
/// agent's whole tree, and its stored report says `cancelled`.
#[derive(Debug)]
pub struct Session {
    summary: Summary,
    batches: mpsc::Receiver<Vec<Event>>,
    batch: std::vec::IntoIter<Event>,
    control: Control,
    supervisor: JoinHandle<Report>,
    _kill_on_drop: DropGuard,
}

/// Steers or stops a session from another task.
#[derive(Debug, Clone)]
pub struct Control {
    commands: mpsc::Sender<Command>,
    cancelled: CancellationToken,
    closed: CancellationToken,
    can_steer: Arc<AtomicBool>,
    time_used: TimeUsed,
    lifetime: Lifetime,
}

/// Why a session did not take an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The session has ended, or is ending.
    #[error("the session has ended")]
    Ended,
    /// The agent cannot take text while it works.
    #[error("this agent cannot be steered")]
    CannotSteer,
    /// The session was started for one prompt.
    #[error("the session takes only one prompt")]
    NotWarm,
}

impl ControlError {
    /// What to do instead.
    pub fn remedy(&self) -> Option<String> {
        Some(String::from(match self {
            Self::Ended => "resume it in a new session",
            Self::CannotSteer => "interrupt it and give a further prompt",
            Self::NotWarm => "start it with `Request::keep_warm`",
        }))
    }
}

#[derive(Debug)]
pub(crate) enum Command {
    Prompt(String),
    Steer(String),
    Interrupt,
}

/// The supervisor's end of the handle.
#[derive(Debug)]
pub(crate) struct Caller {
    pub(super) batches: mpsc::Sender<Vec<Event>>,
    pub(super) commands: mpsc::Receiver<Command>,
    pub(super) cancelled: CancellationToken,
    pub(super) closed: CancellationToken,
    pub(super) dropped: CancellationToken,
    pub(super) can_steer: Arc<AtomicBool>,
    pub(crate) time_used: TimeUsed,
    /// Events that an attempt left for the next to deliver, or for the last batch.
    pub(crate) undelivered: Vec<Event>,
}

impl Caller {
    pub(crate) fn has_given_up(&self) -> bool {
        self.cancelled.is_cancelled() || self.dropped.is_cancelled()
    }
}

impl Session {
    /// Runs `supervise` as a task of its own.
    pub(crate) fn spawn<F>(
        summary: Summary,
        lifetime: Lifetime,
        can_steer: bool,
        supervise: impl FnOnce(Caller) -> F,
    ) -> Self
    where
        F: Future<Output = (Report, Vec<Event>)> + Send + 'static,
    {
        let (batch_sender, batches) = mpsc::channel(WAITING_BATCHES + 1);
        let (command_sender, commands) = mpsc::channel(WAITING_COMMANDS);
        let [cancelled, closed, dropped] = std::array::from_fn(|_| CancellationToken::new());
        let can_steer = Arc::new(AtomicBool::new(can_steer));
        let control = Control {
            commands: command_sender,
            cancelled: cancelled.clone(),
            closed: closed.clone(),
            can_steer: Arc::clone(&can_steer),
            time_used: TimeUsed::default(),
            lifetime,
        };
        // With its place reserved, the last batch never keeps the report waiting for a reader.
        let last_batch = batch_sender.clone().try_reserve_owned();
        let _kill_on_drop = dropped.clone().drop_guard();
        let caller = Caller {
            batches: batch_sender,
            commands,
            cancelled,
            closed,
            dropped,
            can_steer,
            time_used: control.time_used.clone(),
            undelivered: Vec::new(),
        };
        let supervision = Box::pin(supervise(caller));
        let supervisor = tokio::spawn(async move {
            let (report, events) = supervision.await;
            if let Ok(place) = last_batch {
                place.send(events);
            }
            report
        });
        Self { summary, batches, batch: Vec::new().into_iter(), control, supervisor, _kill_on_drop }
    }

    /// The session's id. After a fallback, the report has the id of the attempt that ended it.
    pub fn id(&self) -> &str {
        &self.summary.id
    }

    /// What the session got.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Steers, prompts, interrupts or cancels the session. Clone it to do that from another task.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// The next event, or `None` once the session has ended. Cancelling the wait loses none.
    pub async fn next(&mut self) -> Option<Event> {
        std::future::poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next event, if one is already waiting. A reader that buffers its output flushes on `None`.
    pub fn next_ready(&mut self) -> Option<Event> {
        self.batch.next()
    }

    /// Lets the agent finish the prompts that it has, skips the events not yet read, and gives the report.
    pub async fn finish(mut self) -> Report {
        self.control.close();
        while self.batches.recv().await.is_some() {}
        match self.supervisor.await {
            Ok(report) => report,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

impl Stream for Session {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        loop {
            if let Some(event) = self.batch.next() {
                return Poll::Ready(Some(event));
            }
            let Some(batch) = ready!(self.batches.poll_recv(cx)) else { return Poll::Ready(None) };
            self.batch = batch.into_iter();
        }
    }
}

impl Control {
    /// Adds text to the work in progress. If the agent has just finished, it is the next prompt of a warm
    /// session; in any other, the report says that it came too late.
    pub async fn steer(&self, text: impl Into<String>) -> Result<(), ControlError> {
        if !self.can_steer.load(Ordering::Relaxed) {
            return Err(ControlError::CannotSteer);
        }
        self.send(Command::Steer(text.into())).await
    }

    /// Gives a warm agent a further prompt, which waits its turn. [`Event::Settled`] answers each.
    pub async fn prompt(&self, text: impl Into<String>) -> Result<(), ControlError> {
        match self.lifetime {
            Lifetime::OnePrompt => Err(ControlError::NotWarm),
            Lifetime::Warm if self.closed.is_cancelled() => Err(ControlError::Ended),
            Lifetime::Warm => self.send(Command::Prompt(text.into())).await,
        }
    }

    /// Stops the prompt in progress, which settles as `cancelled`. A warm agent stays for the next.
    pub async fn interrupt(&self) -> Result<(), ControlError> {
        self.send(Command::Interrupt).await
    }

    /// Ends a warm session once its prompts are answered.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Ends the session now. The agent gets a moment to save its conversation, and the report keeps what was spent.
    pub fn cancel(&self) {
        self.cancelled.cancel();
    }

    /// Whether [`cancel`](Self::cancel) has been called, even if only after the end.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    /// Waits until [`cancel`](Self::cancel) is called.
    pub async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }

    /// How much of the timeout the attempts that have ended took. Waits for a prompt or an approval do not count.
    pub fn time_used(&self) -> Duration {
        self.time_used.get()
    }

    async fn send(&self, command: Command) -> Result<(), ControlError> {
        self.commands.send(command).await.map_err(|_| ControlError::Ended)
    }
}
