//! The review of a task's branch.

use std::sync::{Arc, Mutex, PoisonError};

use agentcore_review::{
    Agent, Gather, Reply, Restricted, Reviewer, Session, Settings, Turn, async_trait,
};
use agentcore_types::{Ending, Profile, Usage, Usd};

use crate::attempt::{Attempt, REVIEW_TAG};
use crate::tally::Tally;
use crate::{Problem, Reviewed, TaskResult, blocking};

impl Attempt<'_> {
    /// Reviews the branch if the task asks for that and changed anything. Gives the ending if it does not pass.
    pub(crate) async fn review(
        &self,
        result: &mut TaskResult,
        ceiling: Option<Usd>,
        tally: &mut Tally,
    ) -> Result<Option<Ending>, Problem> {
        let has_changes =
            result.report.changed_files.as_ref().is_some_and(|files| !files.is_empty());
        let (Some(wanted), Some(branch), true) =
            (&self.spec.review, &result.report.branch, has_changes)
        else {
            return Ok(None);
        };
        let directory =
            self.run_dir.join("reviews").join(format!("{}-{:.12}", self.spec.id, branch.commit));
        let runner = &self.workshop.runner;
        let template =
            self.workshop.template(wanted.profile.as_deref().or(self.spec.profile.as_deref()))?;
        let mut gather = Gather::default();
        (gather.base, gather.head) = (result.base.clone(), Some(branch.commit.clone()));
        let (dir, git, stored) = (self.origin.dir(), template.git, directory.clone());
        let (change, earlier) = blocking(move || {
            (gather.read(&dir, &git), agentcore_review::Report::load(&stored).ok())
        })
        .await;

        let report = match earlier {
            Some(report) if report.complete => report,
            _ if tally.left_of(ceiling) == Some(Usd::ZERO) => return Ok(Some(Ending::CostCap)),
            _ => {
                let request = template.request;
                let fallbacks = request.fallbacks.iter().map(reader).collect();
                let agent =
                    Restricted::new(runner.clone(), reader(&request.profile), fallbacks).await?;
                let agent = agent.work(self.work_ref(&request.work).tag(REVIEW_TAG, "true"));
                let metered =
                    Arc::new(Metered { agent, ceiling, tally: Mutex::new(tally.clone()) });
                let mut settings = Settings::default();
                // A task is one job, and one turn at a time can have all that is left of its cap.
                settings.parallel = 1;
                let reviewer = Reviewer::new(Arc::clone(&metered))
                    .settings(settings)
                    .cancel_on(self.cancel.clone());
                let reviewed = reviewer.review(change?, &directory).await;
                *tally = metered.tally().clone();
                match reviewed {
                    Ok(report) => report,
                    Err(error) => {
                        return Ok(Some(Ending::Failed {
                            message: format!("the review stopped: {error}"),
                        }));
                    }
                }
            }
        };
        let message = match report.exit_code(wanted.fail_on) {
            0 => None,
            _ if report.complete => {
                report.findings.iter().max_by_key(|finding| finding.severity).map(|worst| {
                    format!(
                        "the review has a finding of {} severity: {}",
                        worst.severity, worst.title
                    )
                })
            }
            _ => Some("the review is incomplete".to_owned()),
        };
        result.review = Some(Reviewed {
            complete: report.complete,
            findings: report.findings.len(),
            directory,
        });
        Ok(message.map(|message| Ending::Failed { message }))
    }
}

/// The same agent and model, without what only a session that edits may have.
fn reader(profile: &Profile) -> Profile {
    let mut reader = profile.clone();
    (reader.tools, reader.disallowed_tools, reader.mcp_servers, reader.packages) =
        Default::default();
    (reader.vcs, reader.shell, reader.env, reader.max_turns) = Default::default();
    reader
}

/// Holds a review's turns to the task's cap, and adds their spend to the task's.
struct Metered {
    agent: Restricted,
    ceiling: Option<Usd>,
    tally: Mutex<Tally>,
}

impl Metered {
    fn tally(&self) -> std::sync::MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Agent for Metered {
    async fn run(&self, mut turn: Turn) -> Reply {
        turn.max_cost = self.tally().left_of(self.ceiling);
        if turn.max_cost == Some(Usd::ZERO) {
            let mut reply = Reply::failed("", Ending::CostCap.to_string());
            (reply.cost, reply.turns) = (Some(Usd::ZERO), 0);
            return reply;
        }
        let reply = self.agent.run(turn).await;
        self.tally().add(reply.cost, Usage::default(), reply.turns);
        reply
    }

    fn can_resume(&self, session: &Session) -> bool {
        self.agent.can_resume(session)
    }
}
