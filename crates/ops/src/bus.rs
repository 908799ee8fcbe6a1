//! A feed of the caller's events for displays, which a slow display cannot hold up.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use tokio::sync::{Semaphore, mpsc};

use crate::lock;

/// Gives each subscriber its own copy of every event. Clones publish to the same subscribers.
///
/// Nothing is kept for those who subscribe later: it is no record.
#[derive(Clone)]
pub struct Bus<T> {
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    outlets: Arc<Mutex<Vec<Outlet<T>>>>,
}

/// An event as a subscriber gets it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery<T> {
    /// When it was published.
    pub time: Timestamp,
    /// What was published.
    pub event: T,
    /// How many events this subscriber missed between the previous delivery and this one.
    pub missed_before: u64,
}

/// One subscriber's end of a [`Bus`]. Dropping it unsubscribes.
#[derive(Debug)]
pub struct Subscription<T> {
    receiver: mpsc::Receiver<Delivery<T>>,
    gauge: Arc<Gauge>,
}

struct Outlet<T> {
    sender: mpsc::Sender<Delivery<T>>,
    buffered: bool,
    gap: u64,
    gauge: Arc<Gauge>,
}

/// What both ends of a subscription know.
#[derive(Debug, Default)]
struct Gauge {
    waiting: AtomicBool,
    missed: AtomicU64,
}

impl<T: Clone> Bus<T> {
    /// A bus that stamps events with the system's clock.
    pub fn new() -> Self {
        Self::with_clock(Timestamp::now)
    }

    /// A bus that stamps events with this clock.
    pub fn with_clock(clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), outlets: Arc::default() }
    }

    /// Subscribes with room for `buffer` unread events. While it is full, new events are missed.
    ///
    /// With 0, an event arrives only while [`Subscription::recv`] is already waiting.
    pub fn subscribe(&self, buffer: usize) -> Subscription<T> {
        let (sender, receiver) = mpsc::channel(buffer.clamp(1, Semaphore::MAX_PERMITS));
        let gauge = Arc::<Gauge>::default();
        let mut outlets = lock(&self.outlets);
        outlets.retain(Outlet::is_open);
        outlets.push(Outlet { sender, buffered: buffer > 0, gap: 0, gauge: gauge.clone() });
        Subscription { receiver, gauge }
    }

    /// Offers the event to every subscriber, and waits for none.
    pub fn publish(&self, event: T) {
        let time = (self.clock)();
        let mut outlets = lock(&self.outlets);
        outlets.retain(Outlet::is_open);
        outlets.iter_mut().for_each(|outlet| outlet.offer(time, &event));
    }

    /// How many subscriptions are alive.
    pub fn subscribers(&self) -> usize {
        lock(&self.outlets).iter().filter(|outlet| outlet.is_open()).count()
    }
}

impl<T: Clone> Default for Bus<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Bus<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bus").finish_non_exhaustive()
    }
}

impl<T: Clone> Outlet<T> {
    fn is_open(&self) -> bool {
        !self.sender.is_closed()
    }

    fn offer(&mut self, time: Timestamp, event: &T) {
        let wanted = self.buffered || self.gauge.waiting.load(Ordering::SeqCst);
        if wanted && let Ok(room) = self.sender.try_reserve() {
            room.send(Delivery { time, event: event.clone(), missed_before: self.gap });
            self.gap = 0;
        } else {
            self.gap += 1;
            self.gauge.missed.fetch_add(1, Ordering::SeqCst);
        }
    }
}

impl<T> Subscription<T> {
    /// The next event, or `None` once the bus is gone and all is read. Cancelling it loses nothing.
    pub async fn recv(&mut self) -> Option<Delivery<T>> {
        struct Waiting<'a>(&'a AtomicBool);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::SeqCst);
            }
        }

        self.gauge.waiting.store(true, Ordering::SeqCst);
        let _waiting = Waiting(&self.gauge.waiting);
        self.receiver.recv().await
    }

    /// The next event, if one is there now.
    pub fn try_recv(&mut self) -> Option<Delivery<T>> {
        self.receiver.try_recv().ok()
    }

    /// How many events this subscriber has missed in all.
    pub fn missed(&self) -> u64 {
        self.gauge.missed.load(Ordering::SeqCst)
    }
}
