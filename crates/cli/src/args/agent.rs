//! Which agent and model to run, and within which limits.

use std::path::PathBuf;
use std::time::Duration;

use agentcore::agent::{Request, Runner, backends};
use agentcore::grants::Environment;
use agentcore::task::Scope;
use agentcore::types::{Effort, Price, Usd, duration};
use clap::Args;

use crate::config::Config;
use crate::failure::Failure;

#[derive(Debug, Clone, Args)]
pub(crate) struct AgentArgs {
    #[arg(long, short, value_name = "NAME", help_heading = "Agent", help = agent_help())]
    agent: Option<String>,
    /// The model [default: the agent's own]
    #[arg(long, short, value_name = "[PROVIDER/]ID", help_heading = "Agent")]
    model: Option<String>,
    /// How hard the model should think: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", help_heading = "Agent")]
    effort: Option<Effort>,
    /// The provider's endpoint, as its own SDK takes it
    #[arg(long, value_name = "URL", help_heading = "Agent")]
    base_url: Option<String>,
    /// The endpoint's wire API, such as openai-completions [default: the provider's usual one]
    #[arg(long, value_name = "API", help_heading = "Agent")]
    api: Option<String>,
    /// Dollars per million tokens, in place of the price table's
    #[arg(long, value_name = "IN,OUT[,CACHE_READ,CACHE_WRITE]", help_heading = "Agent")]
    price: Option<Price>,
    /// Use your stored login to the agent in place of a key; the session can read it, and is not metered
    #[arg(long, help_heading = "Agent")]
    login: bool,
    /// A profile of the configuration file, which flags override [default: the one called `default`]
    #[arg(long, short, value_name = "NAME", help_heading = "Agent")]
    profile: Option<String>,
    /// A profile or an agent to turn to when there is no capacity (repeatable)
    #[arg(long, value_name = "PROFILE", help_heading = "Agent")]
    fallback: Vec<String>,
    /// The configuration file [default: ~/.config/agentcore/config.toml]
    #[arg(long, value_name = "FILE", help_heading = "Agent")]
    config: Option<PathBuf>,

    /// Stop when this many dollars are spent
    #[arg(long, value_name = "USD", help_heading = "Limits")]
    max_cost: Option<Usd>,
    /// Stop after this many replies from the model
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_turns: Option<u32>,
    /// Stop after this long [default: 45m]
    #[arg(long, value_name = "TIME", value_parser = duration::parse, help_heading = "Limits")]
    timeout: Option<Duration>,
    /// Stop after this long a silence [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = duration::parse, help_heading = "Limits")]
    idle_timeout: Option<Duration>,
}

fn agent_help() -> String {
    let names: Vec<_> = backends::all().iter().map(|backend| backend.descriptor().name).collect();
    format!("One of {} [default: the first installed one that has a key]", names.join(", "))
}

impl AgentArgs {
    pub(super) fn with_profile(mut self, name: &str) -> Self {
        self.fallback.retain(|fallback| !fallback.eq_ignore_ascii_case(name));
        let (agent, model, effort, base_url, api, price) = Default::default();
        Self { profile: Some(name.to_owned()), agent, model, effort, base_url, api, price, ..self }
    }

    /// Sets the profile, fallbacks and cap of `request`, and gives the grants that the profile comes with.
    pub(crate) fn apply(self, request: &mut Request, runner: &Runner) -> Result<Scope, Failure> {
        let host: &Environment = runner.host();
        let config = Config::load(self.config.as_deref(), host)?;
        let entry = config.entry(self.profile.as_deref())?;
        let agents: Vec<_> = runner.backends().map(|backend| backend.descriptor().name).collect();
        request.fallbacks = config.fallbacks(&entry, &self.fallback, &agents)?;
        request.max_cost = self.max_cost.or(entry.max_cost);

        let mut profile = entry.profile;
        if let Some(agent) = self.agent {
            // The default profile's model and endpoint are its own agent's.
            if self.profile.is_none()
                && !profile.agent.is_empty()
                && !profile.agent.eq_ignore_ascii_case(&agent)
            {
                (profile.model, profile.base_url, profile.api, profile.price) =
                    (None, None, None, None);
                profile.login = false;
            }
            profile.agent = agent;
        }
        profile.model = self.model.or(profile.model);
        profile.effort = self.effort.or(profile.effort);
        profile.base_url = self.base_url.or(profile.base_url);
        profile.api = self.api.or(profile.api);
        profile.price = self.price.or(profile.price);
        profile.login |= self.login;
        request.profile = profile;
        for profile in request.fallbacks.iter_mut().chain([&mut request.profile]) {
            profile.max_turns = self.max_turns.or(profile.max_turns);
            profile.timeout = self.timeout.or(profile.timeout);
            profile.idle_timeout = self.idle_timeout.or(profile.idle_timeout);
        }
        Ok(entry.grants)
    }
}
