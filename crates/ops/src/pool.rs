//! One bound on concurrent work, shared fairly between several loops.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::{Wake, lock};

/// A fixed number of slots. Nobody waits in a call: a refused member is queued, and woken in turn.
#[derive(Debug, Clone)]
pub struct Pool(Arc<Mutex<State>>);

/// A look at a [`Pool`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PoolStatus {
    /// How many slots there are.
    pub size: usize,
    /// How many of them are held.
    pub in_use: usize,
    /// The names of the queued members, the next to be served first.
    pub waiting: Vec<String>,
}

/// One loop's membership of a [`Pool`]. Dropping it leaves the queue; its [`Slots`] stay held.
#[derive(Debug)]
pub struct Member {
    pool: Pool,
    identity: Arc<Identity>,
}

/// Held slots, which return to the pool when dropped.
#[derive(Debug)]
#[must_use = "dropping it releases the slots"]
pub struct Slots {
    pool: Pool,
    count: usize,
}

/// A claim that could never be served.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("cannot claim {count} slots of a pool of {size}")]
pub struct InvalidClaim {
    count: usize,
    size: usize,
}

impl InvalidClaim {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        Some(format!("claim from 1 to {} slots", self.size))
    }
}

#[derive(Debug)]
struct Identity {
    name: String,
    wake: Wake,
}

#[derive(Debug)]
struct State {
    size: usize,
    in_use: usize,
    queue: VecDeque<Claim>,
}

#[derive(Debug)]
struct Claim {
    member: Arc<Identity>,
    count: usize,
    refused_this_pass: bool,
}

impl Pool {
    /// A pool of `size` free slots.
    pub fn new(size: NonZeroUsize) -> Self {
        Self(Arc::new(Mutex::new(State { size: size.get(), in_use: 0, queue: VecDeque::new() })))
    }

    /// Adds a member, whose `wake` is signalled when its turn has come and its claim fits.
    pub fn join(&self, name: impl Into<String>, wake: Wake) -> Member {
        Member { pool: self.clone(), identity: Arc::new(Identity { name: name.into(), wake }) }
    }

    /// The slots and the queue, now.
    pub fn status(&self) -> PoolStatus {
        let state = lock(&self.0);
        let waiting = state.queue.iter().map(|claim| claim.member.name.clone()).collect();
        PoolStatus { size: state.size, in_use: state.in_use, waiting }
    }

    /// Makes a change, and wakes the head of the queue if that may have made way for it.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.0);
        let (in_use, head) = (state.in_use, state.queue.front().map(|claim| claim.member.clone()));
        let result = change(&mut state);
        let due = state.queue.front().filter(|claim| {
            let is_new = head.is_none_or(|head| !Arc::ptr_eq(&head, &claim.member));
            (is_new || state.in_use < in_use) && state.fits(claim.count)
        });
        let wake = due.map(|claim| claim.member.wake.clone());
        drop(state);
        wake.iter().for_each(Wake::signal);
        result
    }
}

impl State {
    fn fits(&self, count: usize) -> bool {
        count <= self.size - self.in_use
    }

    fn place_of(&self, member: &Arc<Identity>) -> Option<usize> {
        self.queue.iter().position(|claim| Arc::ptr_eq(&claim.member, member))
    }

    fn acquire(&mut self, member: &Arc<Identity>, count: usize) -> Result<bool, InvalidClaim> {
        if !(1..=self.size).contains(&count) {
            return Err(InvalidClaim { count, size: self.size });
        }
        let place = self.place_of(member);
        // Nobody passes the head, or small claims would starve a large one.
        if self.fits(count) && (self.queue.is_empty() || place == Some(0)) {
            self.queue.pop_front();
            self.in_use += count;
            return Ok(true);
        }
        let claim = Claim { member: member.clone(), count, refused_this_pass: true };
        match place {
            Some(place) => self.queue[place] = claim,
            None => self.queue.push_back(claim),
        }
        Ok(false)
    }
}

impl Member {
    /// Takes all `count` slots, or takes none and queues this member, keeping any place that it has.
    pub fn try_acquire(&self, count: usize) -> Result<Option<Slots>, InvalidClaim> {
        let granted = self.pool.update(|state| state.acquire(&self.identity, count))?;
        Ok(granted.then(|| Slots { pool: self.pool.clone(), count }))
    }

    /// Call after each pass of the loop. A member that was refused nothing in it leaves the queue,
    /// so that a loop whose work has gone does not block the others.
    pub fn end_pass(&self) {
        self.pool.update(|state| {
            if let Some(place) = state.place_of(&self.identity)
                && !std::mem::take(&mut state.queue[place].refused_this_pass)
            {
                state.queue.remove(place);
            }
        });
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.pool.update(|state| {
            state.queue.retain(|claim| !Arc::ptr_eq(&claim.member, &self.identity))
        });
    }
}

impl Slots {
    /// How many are held.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Splits `count` of them off, to be released on their own. `None` if fewer are held.
    pub fn split(&mut self, count: usize) -> Option<Self> {
        self.count = self.count.checked_sub(count)?;
        Some(Self { pool: self.pool.clone(), count })
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.pool.update(|state| state.in_use -= self.count);
    }
}
