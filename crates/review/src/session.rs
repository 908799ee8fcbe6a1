//! Running turns: within the budget, with one chance to mend an answer, and with the spend on disk.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use agentcore_types::Usd;
use serde::{Deserialize, Serialize};

use crate::answer::Unusable;
use crate::budget::{Budget, Spend};
use crate::store::{self, Store};
use crate::{Agent, CancellationToken, Error, Reply, Session, Settings, Turn, prompt};

/// What an agent was seen to do for one stage.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Transcript {
    #[serde(flatten)]
    pub(crate) session: Session,
    /// As written. A second one is the repair.
    pub(crate) answers: Vec<String>,
    pub(crate) turns: u32,
    pub(crate) cost_usd: Option<Usd>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

pub(crate) struct Runner<'a> {
    store: &'a Store,
    cancel: &'a CancellationToken,
    budget: Mutex<Budget>,
    lanes: usize,
    unfinished: AtomicUsize,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        store: &'a Store,
        settings: &Settings,
        cancel: &'a CancellationToken,
    ) -> Result<Self, Error> {
        let budget = Budget::new(settings.max_cost, store.read(store::SPEND)?.unwrap_or_default());
        let (lanes, unfinished) = (settings.parallel, AtomicUsize::new(0));
        Ok(Self { store, cancel, budget: Mutex::new(budget), lanes, unfinished })
    }

    /// Announces calls to [`Self::converse`], so that the first does not take all the money.
    pub(crate) fn expect(&self, conversations: usize) {
        self.unfinished.store(conversations, Ordering::Relaxed);
    }

    pub(crate) fn spend(&self) -> Spend {
        self.budget().spend()
    }

    /// Asks, and asks once more if the answer is in the wrong form. The outer error is the disk's.
    pub(crate) async fn converse<T>(
        &self,
        agent: &dyn Agent,
        name: &str,
        first_prompt: String,
        read: fn(&str) -> Result<T, Unusable>,
    ) -> Result<(Result<T, String>, Transcript), Error> {
        let mut transcript = Transcript { cost_usd: Some(Usd::ZERO), ..Transcript::default() };
        let (mut prompt, mut resume) = (first_prompt.clone(), None);
        let result = loop {
            let reply = self.turn(agent, name, prompt, resume).await?;
            transcript.turns += reply.turns;
            transcript.cost_usd = transcript.cost_usd.zip(reply.cost).map(|(a, b)| a + b);
            transcript.session = reply.session;
            let answer = match reply.text {
                Ok(answer) => answer,
                Err(why) => break Err(why),
            };
            transcript.answers.push(answer.clone());
            match read(&answer) {
                Ok(value) => break Ok(value),
                Err(Unusable::Form(flaw)) if transcript.answers.len() == 1 => {
                    resume = Some(transcript.session.clone())
                        .filter(|s| s.id.is_some() && agent.can_resume(s));
                    prompt =
                        prompt::repair(&flaw, resume.is_none().then_some((&first_prompt, &answer)));
                }
                Err(Unusable::Form(flaw)) => break Err(format!("the answer is unusable: {flaw}")),
                Err(Unusable::Unreadable(why)) => {
                    break Err(format!("the model could not read the change: {why}"));
                }
            }
        };
        let one_less = |count: usize| count.checked_sub(1);
        let _ = self.unfinished.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_less);
        transcript.error = result.as_ref().err().cloned();
        Ok((result, transcript))
    }

    pub(crate) async fn turn(
        &self,
        agent: &dyn Agent,
        name: &str,
        prompt: String,
        resume: Option<Session>,
    ) -> Result<Reply, Error> {
        let share = if self.cancel.is_cancelled() {
            Err(Error::Cancelled.to_string())
        } else {
            self.budget().reserve(self.lanes, self.unfinished.load(Ordering::Relaxed))
        };
        let max_cost = match share {
            Ok(share) => share,
            Err(why) => {
                return Ok(Reply { turns: 0, cost: Some(Usd::ZERO), ..Reply::failed("", why) });
            }
        };
        let (name, dir, cancel) =
            (name.to_owned(), self.store.checkout(), self.cancel.child_token());
        self.store.write(store::SPEND, &self.spend())?;
        let reply = agent.run(Turn { name, prompt, dir, resume, max_cost, cancel }).await;
        self.budget().settle(max_cost, reply.cost);
        self.store.write(store::SPEND, &self.spend())?;
        Ok(reply)
    }

    fn budget(&self) -> MutexGuard<'_, Budget> {
        self.budget.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
