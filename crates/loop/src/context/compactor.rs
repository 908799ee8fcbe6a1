//! What a compactor is, and the one that needs no model.

use std::fmt;
use std::sync::Arc;

use agentcore_model::{
    Assembler, AssistantMessage, Block, Message, Model, ModelError, Prompt, Request, Role,
    SharedMessage, new_id,
};
use async_trait::async_trait;

use super::view::cap_result;
use crate::agent::Policies;
use crate::{BoxError, Spend};

/// Marks the ids of messages that a compactor wrote, so that they are not taken for the user's.
const NOTE_ID_PREFIX: &str = "compaction";
const MIN_RESULT_BYTES: usize = 256;
const OMITTED: &str = "[Earlier messages were left out to fit the context window.]";

/// Makes a conversation smaller. What it returns is repaired, stored, and used from then on.
#[async_trait]
pub trait Compactor: Send + Sync {
    /// The messages to send in place of [`CompactionJob::messages`].
    async fn compact(&self, job: &mut CompactionJob<'_>) -> Result<Vec<SharedMessage>, BoxError>;
}

/// What a compactor works with.
pub struct CompactionJob<'a> {
    messages: &'a [SharedMessage],
    budget: u64,
    model: Arc<dyn Model>,
    policies: &'a Policies,
    spend: Spend,
}

impl<'a> CompactionJob<'a> {
    pub(crate) fn new(
        messages: &'a [SharedMessage],
        budget: u64,
        model: Arc<dyn Model>,
        policies: &'a Policies,
    ) -> Self {
        Self { messages, budget, model, policies, spend: Spend::default() }
    }

    /// The conversation as requests carry it now, any earlier compaction applied.
    pub fn messages(&self) -> &'a [SharedMessage] {
        self.messages
    }

    /// The tokens that the result may take. Stay well below, or the next turn compacts again.
    pub fn budget(&self) -> u64 {
        self.budget
    }

    /// The estimated size of `messages`.
    pub fn tokens(&self, messages: &[SharedMessage]) -> u64 {
        self.policies.context.tokens(messages)
    }

    /// The model that the run is using.
    pub fn model(&self) -> Arc<dyn Model> {
        Arc::clone(&self.model)
    }

    /// Asks a model, with the agent's retries and time limit, and adds the cost to the run's.
    pub async fn ask(
        &mut self,
        model: &dyn Model,
        request: Request,
    ) -> Result<AssistantMessage, ModelError> {
        let retries = &self.policies.retries;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut assembler = Assembler::new(model.info());
            let mut attempt = retries.open(model, request.clone());
            let error = loop {
                match attempt.next().await {
                    Some(Ok(delta)) => assembler.push(&delta),
                    Some(Err(error)) => break error,
                    None => {
                        let reply = assembler.finish();
                        self.spend = self.spend + Spend::of(&reply);
                        return Ok(reply);
                    }
                }
            };
            self.spend =
                self.spend + Spend::of_unfinished(assembler.partial(), &request, model.info());
            tokio::time::sleep(retries.delay(attempts, &error).ok_or(error)?).await;
        }
    }

    pub(crate) fn spend(&self) -> Spend {
        self.spend
    }

    /// Where the longest suffix within `budget` starts, at `earliest` or later. It never starts
    /// with a result, and always holds the last message.
    pub(super) fn suffix_within(&self, earliest: usize, budget: u64) -> usize {
        let mut start = None;
        let mut tokens = 0;
        for (index, message) in self.messages.iter().enumerate().rev() {
            tokens += self.tokens(std::slice::from_ref(message));
            if start.is_some() && (tokens > budget || index < earliest) {
                break;
            }
            if message.role() != Role::Tool {
                start = Some(index);
            }
        }
        start.unwrap_or(0)
    }

    /// The messages from `start` on, behind `note` and what must not be forgotten: system messages,
    /// the user's first message, which states the task, and their latest.
    pub(super) fn assemble(&self, note: &str, start: usize) -> Vec<SharedMessage> {
        let is_users =
            |m: &SharedMessage| m.role() == Role::User && !m.id().starts_with(NOTE_ID_PREFIX);
        let (dropped, kept) = self.messages.split_at(start);
        let first = self.messages.iter().position(is_users);
        let latest = self.messages.iter().rposition(is_users).filter(|at| Some(*at) != first);
        let pinned = |at: Option<usize>| dropped.get(at?).cloned();
        let note = Prompt { id: new_id(NOTE_ID_PREFIX), content: vec![Block::text(note)] };

        let mut messages: Vec<_> =
            dropped.iter().filter(|message| message.role() == Role::System).cloned().collect();
        // A first message that would crowd out the rest gives way to the latest.
        messages.extend(pinned(first).filter(|first| {
            latest.is_none() || self.tokens(std::slice::from_ref(first)) <= self.budget / 4
        }));
        messages.push(Message::User(note).into());
        messages.extend(pinned(latest));
        messages.extend_from_slice(kept);
        messages
    }

    /// As `assemble`, but starting as much later than `earliest` as it takes to fit `budget`. If the
    /// last batch alone is too large, its results are cut.
    pub(super) fn fit(&self, note: &str, earliest: usize, budget: u64) -> Vec<SharedMessage> {
        let fixed = self.tokens(&self.assemble(note, self.messages.len()));
        let whole = match self.suffix_within(earliest, budget.saturating_sub(fixed)) {
            0 => self.messages.to_vec(),
            start => self.assemble(note, start),
        };
        let mut fitted = whole.clone();
        let mut max_bytes = usize::try_from(budget).unwrap_or(usize::MAX).saturating_mul(2);
        while self.tokens(&fitted) > budget && max_bytes >= MIN_RESULT_BYTES {
            fitted.clone_from(&whole);
            for message in &mut fitted {
                cap_result(message, max_bytes);
            }
            max_bytes /= 2;
        }
        fitted
    }
}

impl fmt::Debug for CompactionJob<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompactionJob").field("budget", &self.budget).finish_non_exhaustive()
    }
}

/// Keeps the task and the newest messages that fit three quarters of the budget, and says that the
/// rest was left out.
#[derive(Debug, Clone, Copy, Default)]
pub struct KeepRecent;

#[async_trait]
impl Compactor for KeepRecent {
    async fn compact(&self, job: &mut CompactionJob<'_>) -> Result<Vec<SharedMessage>, BoxError> {
        Ok(job.fit(OMITTED, 0, job.budget() / 4 * 3))
    }
}
