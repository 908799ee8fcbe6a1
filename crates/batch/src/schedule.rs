//! Which task starts next. It reads no clock and starts nothing itself.

use std::collections::{BTreeMap, BTreeSet};

use agentcore_ops::{CapacityPause, PauseState};
use agentcore_types::Usd;
use jiff::Timestamp;

use crate::budget::{Budget, Share};

/// Tasks go by their place in the file, so one that has begun goes before one that has not.
#[derive(Debug)]
pub(crate) struct Schedule {
    jobs: usize,
    running: usize,
    /// Each with what is left of its own cap.
    ready: BTreeMap<usize, Option<Usd>>,
    delayed: BTreeSet<(Timestamp, usize, Option<Usd>)>,
    pub(crate) budget: Option<Budget>,
    pub(crate) pause: CapacityPause,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Start(usize, Option<Share>),
    /// Until an attempt ends, or this time comes.
    Wait(Option<Timestamp>),
    /// Nothing runs and nothing can start. Any task that still waits lacks money.
    End,
}

impl Schedule {
    pub(crate) fn new(jobs: usize, budget: Option<Budget>, pause: CapacityPause) -> Self {
        Self { jobs, running: 0, ready: BTreeMap::new(), delayed: BTreeSet::new(), budget, pause }
    }

    pub(crate) fn add(&mut self, task: usize, wanted: Option<Usd>, not_before: Timestamp) {
        self.delayed.insert((not_before, task, wanted));
    }

    pub(crate) fn next(&mut self, now: Timestamp) -> Step {
        while let Some(&(_, task, wanted)) = self.delayed.first().filter(|(due, ..)| *due <= now) {
            self.delayed.pop_first();
            self.ready.insert(task, wanted);
        }
        let due = self.delayed.first().map(|(due, ..)| *due);
        let idle = if self.running == 0 && due.is_none() { Step::End } else { Step::Wait(due) };
        let takers = (self.jobs - self.running).min(self.ready.len());
        let Some(first) = self.ready.first_entry().filter(|_| takers > 0) else { return idle };
        if let PauseState::Paused { until } = self.pause.check(now) {
            return Step::Wait(Some(until));
        }
        // A task whose own cap is used up needs no money to be told so.
        let budget = self.budget.as_mut().filter(|_| *first.get() != Some(Usd::ZERO));
        let share = match budget.map(|budget| budget.share(takers, *first.get())) {
            Some(None) => return idle,
            share => share.flatten(),
        };
        self.running += 1;
        Step::Start(first.remove_entry().0, share)
    }

    pub(crate) fn ended(&mut self, share: Option<Share>, cost: Option<Usd>) {
        self.running -= 1;
        if let Some((budget, share)) = self.budget.as_mut().zip(share) {
            budget.settle(share, cost);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Retries;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn schedule(jobs: usize, tasks: usize, budget: Option<Budget>) -> Schedule {
        let mut schedule = Schedule::new(jobs, budget, Retries::default().pause());
        (0..tasks).for_each(|task| schedule.add(task, None, at(0)));
        schedule
    }

    #[test]
    fn a_delayed_task_holds_no_slot_and_then_goes_first() {
        let mut schedule = schedule(1, 3, None);
        assert_eq!(
            [0, 0].map(|now| schedule.next(at(now))),
            [Step::Start(0, None), Step::Wait(None)]
        );
        schedule.ended(None, None);
        schedule.add(0, None, at(10));
        for (now, task) in [(1, 1), (10, 0), (11, 2)] {
            assert_eq!(schedule.next(at(now)), Step::Start(task, None));
            schedule.ended(None, None);
        }
        assert_eq!(schedule.next(at(12)), Step::End);
    }

    #[test]
    fn a_pause_holds_back_every_task() {
        let mut schedule = schedule(4, 2, None);
        schedule.pause.extend(at(0), Some(at(30)));
        assert_eq!(
            [29, 30].map(|now| schedule.next(at(now))),
            [Step::Wait(Some(at(30))), Step::Start(0, None)]
        );
    }

    #[test]
    fn it_waits_for_promised_money_and_ends_without_any() {
        let mut schedule = schedule(4, 3, Some(Budget::new(Usd::from_cents(10), Usd::ZERO)));
        let Step::Start(0, share) = schedule.next(at(0)) else { panic!("the first task starts") };
        assert_eq!(schedule.next(at(0)), Step::Wait(None));
        schedule.ended(share, Some(Usd::from_cents(10)));
        assert_eq!(schedule.next(at(0)), Step::End);
    }
}
