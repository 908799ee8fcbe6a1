//! What an attempt's gateway lets through, and what it changes.

use agentcore_gateway::{Config, HostedWeb, Tape};
use agentcore_grants::Policy;
use agentcore_types::Tool;

use super::Subject;
use crate::backend::{Feature, Turn};
use crate::{assist, enclosure};

impl Subject<'_> {
    pub(super) fn gateway(
        &self,
        policy: &Policy,
        turn: &Turn,
        notices: &mut Vec<String>,
    ) -> Config {
        let Self { request, profile, agent, route, .. } = *self;
        let mut gateway = enclosure::gateway_config(self.runner, policy);
        (gateway.limits.max_cost, gateway.limits.max_turns) =
            (self.step.max_cost, self.step.max_turns);
        gateway.tape = request.tape.clone().map(|(mode, path)| Tape {
            mode,
            path,
            workspace: Some(turn.workdir.clone()),
        });

        gateway.shaping = request.shaping.clone();
        let shaping = &mut gateway.shaping;
        shaping.max_output_tokens = shaping.max_output_tokens.or(profile.output_tokens);
        shaping.max_tool_result_bytes = shaping.max_tool_result_bytes.or(profile.tool_output_bytes);
        if self.assistance.system_prompt {
            shaping.system_text = assist::system_text(turn);
        }

        if route.is_login() {
            // The gateway refuses whatever limit or change is left, since it cannot see into this traffic.
            shaping.hosted_web = HostedWeb::default();
            gateway.limits.max_turns.take_if(|_| agent.has(Feature::TurnLimit));
            notices.push("the session can read your login, and is not metered".into());
        } else {
            let has_web =
                agent.tools.of(Tool::Web).iter().any(|name| turn.tools.offered().contains(name));
            shaping.hosted_web = if has_web { HostedWeb::Granted } else { HostedWeb::Removed };
            shaping.removed_tools.extend(agent.tools.removed.iter().map(ToString::to_string));
            gateway.upstream = Some(route.upstream(profile.price));
        }
        gateway
    }
}
