//! One ACP session: its journal, and the run that is warm for it.

use std::fmt;
use std::sync::Arc;

use agentcore_acp::{Answer, Content, RpcError, Setup, StopReason, Turn};
use agentcore_agent::backend::{Detail, Feature};
use agentcore_types::{Ending, Placement, Profile, Usd};
use tokio::sync::{Mutex, watch};

use super::journal::{Entry, Journal};
use super::run::{Prompt, Run, approver};
use super::{Launcher, Permissions, content, timer};
use crate::Error;

/// One session of a [`Served`](super::Served) agent.
pub struct Conversation {
    launcher: Arc<Launcher>,
    setup: Setup,
    provider: &'static str,
    permissions: watch::Sender<Permissions>,
    /// Locked while a prompt runs, and empty once the session is closed.
    open: Mutex<Option<Open>>,
}

struct Open {
    journal: Journal,
    warm: Option<Run>,
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conversation").field("cwd", &self.setup.cwd).finish_non_exhaustive()
    }
}

impl Conversation {
    pub(super) fn new(
        launcher: Arc<Launcher>,
        setup: Setup,
        provider: &'static str,
        journal: Journal,
        permissions: Permissions,
    ) -> Self {
        let open = Mutex::new(Some(Open { journal, warm: None }));
        Self { launcher, setup, provider, permissions: watch::Sender::new(permissions), open }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.open.try_lock().is_err()
    }

    pub(super) fn set_permissions(&self, permissions: Permissions) {
        self.permissions.send_replace(permissions);
    }

    pub(super) async fn prompt(
        &self,
        blocks: Vec<Content>,
        turn: &Turn,
    ) -> Result<Answer, RpcError> {
        let mut open = self.open.lock().await;
        let Open { journal, warm } =
            open.as_mut().ok_or_else(|| RpcError::unknown_session(turn.session_id()))?;
        if turn.cancellation().is_cancelled() {
            return Ok(Answer::new(StopReason::Cancelled));
        }
        let said = Content::join_text(&blocks);
        let text = content::flatten(blocks, &journal.attachments())?;
        journal.add(&Entry::User(said)).map_err(RpcError::internal)?;

        if let Some(run) = warm {
            let is_given = run.control().prompt(&text).await.is_ok();
            if is_given && let Some(answer) = Prompt::new(run, journal, turn).settle().await {
                return answer;
            }
        }
        // A run that has ended, at a limit or by a crash, never saw the prompt.
        if let Some(ended) = warm.take() {
            ended.finish(journal).await;
        }
        let run = warm.insert(self.start(journal, text).await?);
        if let Some(answer) = Prompt::new(run, journal, turn).settle().await {
            return answer;
        }
        match warm.take() {
            Some(ended) => Answer::from_ending(ended.finish(journal).await),
            None => Err(RpcError::internal("the run has gone")),
        }
    }

    async fn start(&self, journal: &mut Journal, prompt: String) -> Result<Run, RpcError> {
        let Launcher { runner, agent, .. } = &*self.launcher;
        let mut task = self.launcher.task(&self.setup, prompt)?;
        let (decide, questions) = approver(self.permissions.subscribe());
        task.request = task.request.keep_warm();
        if agent.has(Feature::Approvals) {
            task.request = task.request.approve_with(decide);
        }

        let request = &mut task.request;
        request.detail = Detail::Deltas;
        if let Some(earlier) = journal.run_to_resume(runner.store())? {
            // A conversation that a fallback took over stays with it, since no other agent can resume it.
            let is_owner = |profile: &Profile| profile.agent.eq_ignore_ascii_case(&earlier.agent);
            while !is_owner(&request.profile) && !request.fallbacks.is_empty() {
                request.profile = request.fallbacks.remove(0);
            }
            request.resume = Some(earlier.id);
        }
        request.max_cost = request.max_cost.map(|cap| cap.saturating_sub(journal.spent()));
        if request.max_cost == Some(Usd::ZERO) {
            return Err(Ending::CostCap.into());
        }
        // The runner's limit would add up all the prompts of a warm run, so each prompt is timed here.
        let time_limit = request.profile.timeout.unwrap_or(Profile::DEFAULT_TIMEOUT);
        for profile in request.fallbacks.iter_mut().chain([&mut request.profile]) {
            profile.timeout = Some(timer::LONGEST);
        }
        if request.profile.placement != Placement::None {
            task.scope.read.push(journal.attachments());
        }

        let running = task.start(runner).await.map_err(Error::from)?;
        let run = Run::new(running, questions, time_limit, journal.spent(), self.provider);
        journal.add(&Entry::Run(run.id().to_owned())).map_err(RpcError::internal)?;
        Ok(run)
    }

    /// Waits for a prompt in progress, which the caller has cancelled, and ends the run.
    pub(super) async fn close(&self) {
        let mut open = self.open.lock().await;
        if let Some(Open { mut journal, warm: Some(run) }) = open.take() {
            run.finish(&mut journal).await;
        }
    }
}
