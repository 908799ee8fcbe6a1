//! The one place where a gateway's figures change, so that the snapshot and the happenings agree.

use std::sync::{Arc, Mutex};

use agentcore_model::ModelError;
use agentcore_types::{Denial, Usage, Usd};

use crate::happening::Queue;
use crate::{Happening, Happenings, ModelSpend, Snapshot, Stop, lock};

// The session chooses host and model names, so each list of them is bounded.
const DENIAL_LIMIT: usize = 256;
const NOTICE_LIMIT: usize = 32;
const MODEL_LIMIT: usize = 64;

#[derive(Debug)]
pub(crate) struct Journal {
    totals: Mutex<Snapshot>,
    queue: Arc<Queue>,
}

impl Journal {
    /// `cost` is `None` where a model may be called unmetered.
    pub(crate) fn new(cost: Option<Usd>) -> Self {
        let totals = Snapshot { cost, ..Snapshot::default() };
        Self { totals: Mutex::new(totals), queue: Arc::default() }
    }

    pub(crate) fn happenings(&self) -> Happenings {
        Happenings(Arc::clone(&self.queue))
    }

    pub(crate) fn close(&self) {
        self.queue.close();
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.read(Snapshot::clone)
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Snapshot) -> T) -> T {
        read(&lock(&self.totals))
    }

    /// For happenings that change no figure.
    pub(crate) fn tell(&self, happening: Happening) {
        self.queue.push(happening);
    }

    pub(crate) fn denied(&self, denial: Denial) {
        let denials = &mut lock(&self.totals).denials;
        if denials.len() < DENIAL_LIMIT && !denials.contains(&denial) {
            denials.push(denial.clone());
            self.tell(Happening::Denied(denial));
        }
    }

    pub(crate) fn notice(&self, message: String) {
        let notices = &mut lock(&self.totals).notices;
        if notices.len() < NOTICE_LIMIT && !notices.contains(&message) {
            notices.push(message.clone());
            self.tell(Happening::Notice(message));
        }
    }

    pub(crate) fn charged(&self, charge: ModelSpend, estimated: bool) {
        let add = |total: Option<Usd>| Some(total? + charge.cost?);
        let totals = &mut *lock(&self.totals);
        totals.usage += charge.usage;
        totals.cost = add(totals.cost);
        totals.estimated |= estimated;
        let model = if totals.models.len() < MODEL_LIMIT { &charge.model } else { "other" };
        let named = |name: &str| totals.models.iter().position(|spend| spend.model == name);
        let at = named(&charge.model).or_else(|| named(model)).unwrap_or(totals.models.len());
        if at == totals.models.len() {
            let (usage, cost) = (Usage::default(), Some(Usd::ZERO));
            totals.models.push(ModelSpend { model: model.to_owned(), usage, cost });
        }
        totals.models[at].usage += charge.usage;
        totals.models[at].cost = add(totals.models[at].cost);
        self.tell(Happening::Spend { usage: totals.usage, cost: totals.cost });
    }

    pub(crate) fn replied(&self, is_turn: bool) {
        let mut totals = lock(&self.totals);
        totals.replies += 1;
        totals.turns += u32::from(is_turn);
        // A side request that succeeds says nothing of the conversation's own failure.
        if is_turn || totals.turns == 0 {
            totals.last_failure = None;
            totals.stop.take_if(|stop| matches!(stop, Stop::Upstream(_)));
        }
        self.tell(Happening::Replied { replies: totals.replies });
    }

    pub(crate) fn failed(&self, failure: ModelError) {
        lock(&self.totals).last_failure = Some(failure);
    }

    pub(crate) fn gave_up(&self, stop: Stop) {
        let mut totals = lock(&self.totals);
        if !matches!(totals.stop, Some(Stop::CostCap | Stop::MaxTurns)) {
            totals.stop = Some(stop.clone());
        }
        self.tell(Happening::GaveUp(stop));
    }
}
