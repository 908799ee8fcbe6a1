//! All the flags that describe a session, and the task that they make.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentcore::agent::backend::{ProjectTrust, SystemPrompt};
use agentcore::agent::{Runner, UserTrust};
use agentcore::gateway::TapeMode;
use agentcore::task::{Refresh, Task};
use agentcore::types::{McpServer, ValidOutcomes, WorkRef};
use clap::Args;
use serde::Deserialize;

use super::agent::AgentArgs;
use super::work::WorkArgs;
use super::{GrantArgs, PlaceArgs};
use crate::failure::Failure;
use crate::input;

#[derive(Debug, Clone, Args)]
pub(crate) struct SessionArgs {
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    pub(crate) place: PlaceArgs,
    #[command(flatten)]
    workplace: WorkArgs,
    #[command(flatten)]
    grants: GrantArgs,
    /// Let the agent load the project's own hooks, plugins, servers and settings, inside the sandbox
    #[arg(long)]
    trust_project: bool,
    /// Let the agent load your own hooks and MCP servers, inside the sandbox
    #[arg(long)]
    trust_user: bool,
    #[command(flatten)]
    turn: TurnArgs,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Turn")]
struct TurnArgs {
    /// Continue a session's conversation; `last` is the newest
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Text to add to the agent's system prompt
    #[arg(long, value_name = "FILE")]
    system_prompt: Option<PathBuf>,
    /// A JSON Schema that the answer must fit
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Give the agent a `done` tool, with which it reports one of these statuses
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    outcome: Vec<String>,
    /// MCP servers, as a JSON file with `mcpServers` (repeatable)
    #[arg(long, value_name = "FILE")]
    mcp: Vec<PathBuf>,
    /// A skill: a folder, or URL[@REF][#DIR] of a git repository (repeatable)
    #[arg(long, value_name = "REF")]
    skill: Vec<String>,
    /// When to fetch skills from git again: never, always, or at an age such as 12h [default: never]
    #[arg(long, value_name = "WHEN")]
    refresh_skills: Option<Refresh>,
    /// Your own key for the work, by which `cost` can sum
    #[arg(long, value_name = "KEY")]
    work: Option<String>,
    /// Save the model's replies, without credentials
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Serve recorded replies in place of the model
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    replay: Option<PathBuf>,
}

#[derive(Deserialize)]
struct McpFile {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, McpServer>,
}

impl SessionArgs {
    /// The same flags, with this profile's agent and model in place of theirs.
    pub(crate) fn with_profile(self, name: &str) -> Self {
        Self { agent: self.agent.with_profile(name), ..self }
    }

    pub(crate) fn task(self, prompt: String, runner: &Runner) -> Result<Task, Failure> {
        let Self { agent, place, workplace, grants, trust_project, trust_user, turn } = self;
        let mut task = Task::new(&place.dir, prompt);
        let request = &mut task.request;
        task.scope = grants.added_to(agent.apply(request, runner)?);
        if trust_project {
            request.trust = ProjectTrust::Everything;
        }
        if trust_user {
            request.user_trust = UserTrust::Everything;
        }
        request.resume = turn.resume;
        request.work = turn.work.map(WorkRef::new).unwrap_or_default();
        if let Some(file) = &turn.system_prompt {
            request.system_prompt = SystemPrompt::Append(input::file(file)?);
        }
        request.schema = turn.schema.as_deref().map(input::json_file).transpose()?;
        request.outcomes = (!turn.outcome.is_empty()).then_some(ValidOutcomes::Only(turn.outcome));
        request.tape = turn
            .record
            .map(|file| (TapeMode::Record, file))
            .or(turn.replay.map(|file| (TapeMode::Replay, file)));

        let mut servers = BTreeMap::new();
        for file in &turn.mcp {
            servers.append(&mut input::json_file::<McpFile>(file)?.servers);
        }
        // Every attempt runs in the same place, with the same servers and skills.
        let (placement, box_options) = place.over(&request.profile);
        for profile in request.fallbacks.iter_mut().chain([&mut request.profile]) {
            profile.placement = placement;
            box_options.apply_to(profile);
            profile.mcp_servers.extend(servers.clone());
            profile.skills.extend(turn.skill.iter().cloned());
        }
        workplace.apply(&mut task);
        task.skill_refresh = turn.refresh_skills.unwrap_or_default();
        Ok(task)
    }
}
