//! One session: answering its prompts, and taking steering meanwhile.

use std::sync::{Mutex, PoisonError};

use agentcore_acp::{Answer, Content, RpcError, Steering, StopReason, Turn};
use agentcore_loop::{End, EventKind, RunError, RunResult, Schema, Session, SessionError, Spend};
use agentcore_model::{Block, Media, Message, Prompt, Usage};
use agentcore_types::{Ending, Event};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::StreamExt;

use crate::permission::Questions;
use crate::{events, structured};

/// The most events that are joined before anything is sent.
const MAX_EVENTS_AT_ONCE: usize = 4096;

/// A session of the [`Native`](crate::Native) agent.
#[derive(Debug)]
pub struct Conversation {
    pub(crate) session: Session,
    pub(crate) schema: Option<Schema>,
    pub(crate) context_window: u64,
    /// What was spent before this process opened it, which is not this process's to report.
    pub(crate) spent_before: Spend,
    /// Sent with the first prompt, since ACP has no place for them before.
    pub(crate) notices: Mutex<Vec<String>>,
    pub(crate) questions: tokio::sync::Mutex<Questions>,
}

impl Conversation {
    pub(crate) async fn prompt(
        &self,
        content: Vec<Content>,
        turn: &Turn,
    ) -> Result<Answer, RpcError> {
        let mut prompt = Some(message(content)?);
        let (mut usage, mut corrections) = (Usage::default(), 0);
        let stop = loop {
            let result = self.run(prompt.take(), turn).await;
            usage += result.spend.usage;
            let answer = match result.answer() {
                Ok(answer) => answer,
                Err(error) => break Answer::from_ending(ending(error))?.stop,
            };
            if self.session.status().steering > 0 {
                // It came too late for that run, and the client was told that it was taken.
                continue;
            }
            if result.end == End::Length {
                break StopReason::MaxTokens;
            }
            let Some(schema) = &self.schema else { break StopReason::EndTurn };
            match structured::check(schema, &answer) {
                Ok(text) => {
                    turn.send(&Event::Text { text }).await;
                    break StopReason::EndTurn;
                }
                Err(problem) if corrections < structured::MAX_CORRECTIONS => {
                    corrections += 1;
                    prompt = Some(Message::user(structured::correction(&problem)));
                }
                Err(problem) => {
                    let message = format!("the answer does not match the schema: {problem}");
                    return Err(Ending::Failed { message }.into());
                }
            }
        };
        Ok(Answer::new(stop).with_usage(usage))
    }

    pub(crate) async fn steer(&self, input: Vec<Content>) -> Result<Steering, RpcError> {
        match self.session.steer(message(input)?).await {
            Ok(()) => Ok(Steering::Taken),
            Err(SessionError::Idle) => Ok(Steering::TooLate),
            Err(error) => Err(RpcError::internal(error)),
        }
    }

    async fn run(&self, prompt: Option<Message>, turn: &Turn) -> RunResult {
        let run = self.session.run(()).cancel_on(turn.cancellation());
        let run = prompt.into_iter().fold(run, |run, prompt| run.prompt(prompt));
        let mut batches = run.stream().ready_chunks(MAX_EVENTS_AT_ONCE);
        let notices =
            std::mem::take(&mut *self.notices.lock().unwrap_or_else(PoisonError::into_inner));
        let mut out: Vec<_> =
            notices.into_iter().map(|message| Event::Notice { message }).collect();
        let mut questions = self.questions.lock().await;
        loop {
            // Events come first, so that the client knows of a call before it is asked about it.
            let batch = tokio::select! {
                biased;
                batch = batches.next() => batch,
                Some(question) = questions.recv() => {
                    question.put_to(turn).await;
                    continue;
                }
            };
            let Some(batch) = batch else { break };
            for event in batch {
                let spend = match &event.kind {
                    EventKind::MessageEnd { message } => self.spend_after(message, turn),
                    _ => None,
                };
                events::translate(event.kind, &mut out);
                out.extend(spend);
            }
            for event in out.drain(..) {
                let is_prose = matches!(event, Event::Text { .. } | Event::TextDelta { .. });
                if !(is_prose && self.schema.is_some()) {
                    turn.send(&event).await;
                }
            }
        }
        batches.into_inner().result().await
    }

    /// The running total, if `message` is a reply.
    fn spend_after(&self, message: &Message, turn: &Turn) -> Option<Event> {
        turn.set_context(message.as_assistant()?.usage.total(), self.context_window);
        let (now, before) = (self.session.status().spend, self.spent_before);
        let cost_usd = now.cost.zip(before.cost).map(|(now, before)| now.saturating_sub(before));
        Some(Event::Spend { usage: now.usage.since(before.usage), cost_usd })
    }
}

/// A prompt is never a command or a mention: its text reaches the model as it is.
fn message(content: Vec<Content>) -> Result<Message, RpcError> {
    let block = |part: Content| match part {
        Content::Image { mime_type, data }
        | Content::Blob { mime_type: Some(mime_type), data, .. } => {
            let data = STANDARD.decode(data).map_err(RpcError::invalid_params)?;
            Ok(Block::Media(Media::bytes(mime_type, data)))
        }
        Content::Text(text) => Ok(Block::Text(text)),
        other => Ok(Block::Text(Content::join_text(&[other]))),
    };
    let blocks: Vec<Block> = content.into_iter().map(block).collect::<Result<_, RpcError>>()?;
    if blocks.iter().all(|block| block.as_text().is_some_and(|text| text.trim().is_empty())) {
        return Err(RpcError::invalid_params("the prompt is empty"));
    }
    Ok(Message::User(Prompt::new(blocks)))
}

fn ending(error: RunError) -> Ending {
    let message = error.to_string();
    // The summariser's provider runs out of capacity like any other.
    let model_error = match &error {
        RunError::Model(cause) => Some(cause),
        RunError::Compaction(cause) => cause.downcast_ref(),
        _ => None,
    };
    match (&error, model_error) {
        (_, Some(cause)) if cause.is_capacity() => {
            Ending::NoCapacity { message, resets_at: cause.resets_at }
        }
        (RunError::MaxTurns(_), _) => Ending::MaxTurns,
        (RunError::Cancelled, _) => Ending::Cancelled,
        _ => Ending::Failed { message },
    }
}
