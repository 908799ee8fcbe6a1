//! What an attempt's backend is told.

use agentcore_grants::Policy;

use super::Subject;
use super::toolbox::Toolbox;
use crate::backend::{Approvals, Feature, OwnSandbox, SystemPrompt, Turn};
use crate::{Error, assist, instructions, personal};

impl Subject<'_> {
    /// The turn, still without what comes with the session's home and gateway.
    pub(super) fn turn(
        &self,
        policy: &Policy,
        toolbox: &Toolbox,
        conversation: Option<String>,
    ) -> Result<Turn, Error> {
        let Self { runner, request, profile, route, .. } = *self;
        let with_value =
            |name: &String| Some((name.clone(), policy.environment().get(name)?.to_str()?.into()));
        Ok(Turn {
            workdir: policy.working_directory().to_owned(),
            endpoint: route.endpoint(),
            model: route.model.clone(),
            fallback_model: self.fallback_model(),
            effort: profile.effort,
            budgets: profile.into(),
            system_prompt: self.system_prompt(policy, toolbox),
            skills: toolbox.skills.directory().map(Into::into),
            config: self.config.map(Into::into).unwrap_or_default(),
            tools: toolbox.tools.clone(),
            mcp_servers: toolbox.mcp_servers.clone(),
            packages: profile.packages.clone(),
            variables: profile.env.keys().filter_map(with_value).collect(),
            schema: request.schema.clone(),
            max_turns: self.step.max_turns.filter(|_| self.agent.has(Feature::TurnLimit)),
            resume: conversation,
            trust: request.trust,
            hooks: personal::hooks(request, self.backend, runner.host())?,
            approvals: if request.approver.is_some() {
                Approvals::Caller
            } else {
                Approvals::Grants
            },
            detail: request.detail,
            own_sandbox: OwnSandbox::of(policy),
            ..Turn::default()
        })
    }

    /// The next profile's model, if the same agent would reach it by the same route.
    fn fallback_model(&self) -> Option<String> {
        let Self { agent, route, .. } = *self;
        let next = self
            .request
            .fallbacks
            .get(self.step.index)
            .filter(|next| next.agent.eq_ignore_ascii_case(agent.name))?;
        let next = self.runner.route(self.backend, next).ok();
        let next =
            next.filter(|next| agent.has(Feature::FallbackModel) && next.leads_to_same(route))?;
        next.model.filter(|model| Some(model) != route.model.as_ref())
    }

    /// The caller's text, then the user's instructions, the project's, and our own guidance.
    fn system_prompt(&self, policy: &Policy, toolbox: &Toolbox) -> SystemPrompt {
        let request = self.request;
        let files = assist::instruction_files(self.agent, &self.assistance, request);
        personal::instructions(request, &self.backend.account(), self.runner.host(), policy)
            .into_iter()
            .chain(instructions::gather(policy, &files))
            .chain(toolbox.skills.listing())
            .chain(toolbox.host_tools.guidance())
            .fold(request.system_prompt.clone(), SystemPrompt::followed_by)
    }
}
