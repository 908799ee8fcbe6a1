//! Any of the runner's agents as a reviewer, in turns that can only read.

use agentcore_agent::{Error, Request, Runner};
use agentcore_types::{Ending, Profile, Report, Usd, WorkRef};
use async_trait::async_trait;

use crate::{Agent, Reply, Session, Turn};

/// Runs each turn as a [restricted](Request::restricted) session.
#[derive(Debug, Clone)]
pub struct Restricted {
    runner: Runner,
    profiles: Vec<Profile>,
    work: WorkRef,
}

impl Restricted {
    /// Reviews with `profile`, and with each of `fallbacks` when those before it have no capacity.
    ///
    /// If the profile names no agent, the runner's default is used. What would refuse every turn, such as a missing
    /// key, is an error here.
    pub async fn new(
        runner: Runner,
        mut profile: Profile,
        fallbacks: Vec<Profile>,
    ) -> Result<Self, Error> {
        if profile.agent.is_empty() {
            profile.agent = runner.default_agent(&profile)?.to_owned();
        }
        let profiles = [vec![profile], fallbacks].concat();
        let trial = runner.store().create("review")?;
        runner.check(Request::restricted(profiles.clone(), trial.home()?, "(no prompt)")?).await?;
        Ok(Self { runner, profiles, work: WorkRef::default() })
    }

    /// Enters its sessions in the ledger under `work`.
    pub fn work(self, work: WorkRef) -> Self {
        Self { work, ..self }
    }

    /// What decides who answers, for telling one reviewer's results from another's.
    pub fn identity(&self) -> String {
        let Profile { agent, model, effort, base_url, skills, .. } = &self.profiles[0];
        serde_json::json!([agent.to_lowercase(), model, effort, base_url, skills]).to_string()
    }

    /// The profiles from the one that can continue `session`.
    fn profiles_for(&self, session: Option<&Session>) -> Option<&[Profile]> {
        let fits = |profile: &Profile| {
            session.is_none_or(|session| profile.agent.eq_ignore_ascii_case(&session.agent))
        };
        Some(&self.profiles[self.profiles.iter().position(fits)?..])
    }

    async fn session(&self, turn: &Turn) -> Result<Report, Error> {
        let profiles = self.profiles_for(turn.resume.as_ref()).unwrap_or(&self.profiles).to_vec();
        let (dir, prompt) = (turn.dir.clone(), turn.prompt.clone());
        let scanning =
            tokio::task::spawn_blocking(move || Request::restricted(profiles, dir, prompt));
        let mut request =
            scanning.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        request.name = Some(format!("review-{}", turn.name));
        request.work = self.work.clone();
        request.max_cost = turn.max_cost;
        request.resume = turn.resume.as_ref().and_then(|session| session.id.clone());
        if request.resume.is_some() {
            // A follow-up means nothing to an agent that lacks the conversation.
            request
                .fallbacks
                .retain(|next| next.agent.eq_ignore_ascii_case(&request.profile.agent));
        }

        let session = self.runner.start(request).await?;
        let control = session.control().clone();
        let mut finishing = std::pin::pin!(session.finish());
        match turn.cancel.run_until_cancelled(&mut finishing).await {
            Some(report) => Ok(report),
            None => {
                control.cancel();
                Ok(finishing.await)
            }
        }
    }
}

#[async_trait]
impl Agent for Restricted {
    async fn run(&self, turn: Turn) -> Reply {
        match self.session(&turn).await {
            Ok(report) => Reply {
                text: match report.ending {
                    Ending::Completed => Ok(report.text),
                    ending => Err(ending.to_string()),
                },
                session: Session {
                    agent: report.agent,
                    model: report.model,
                    id: report.resumable.then_some(report.id),
                },
                turns: report.turns,
                cost: report.cost_usd,
            },
            Err(error) => {
                let remedy = error.remedy().map(|remedy| format!("; {remedy}")).unwrap_or_default();
                let failed = Reply::failed(&self.profiles[0].agent, format!("{error}{remedy}"));
                Reply { turns: 0, cost: Some(Usd::ZERO), ..failed }
            }
        }
    }

    fn can_resume(&self, session: &Session) -> bool {
        let stored = session.id.as_ref().and_then(|id| self.runner.store().open(id).ok());
        self.profiles_for(Some(session)).is_some()
            && stored.is_some_and(|stored| matches!(stored.conversation(), Ok(Some(_))))
    }
}
