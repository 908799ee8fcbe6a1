//! Where agents differ within the protocol.

use std::collections::BTreeMap;

use agentcore_acp::ToolKind;
use agentcore_types::{McpServer, McpTransport};
use serde_json::Value;

use crate::backend::{Turn, referenced_variable};

/// The ways in which one agent is peculiar. Each default is what the protocol prescribes.
///
/// When a stored transcript is read back, `turn` is empty.
pub trait Adapter: Send + 'static {
    /// The agent's own name for the tool that is called, or `mcp__server__tool`.
    fn tool_name(&self, call: &Call<'_>, _turn: &Turn) -> String {
        call.name.to_owned()
    }

    /// The name under which a call asks for permission. It is refused unless that is among the turn's tools.
    fn permission_name(&self, call: &Call<'_>, turn: &Turn) -> String {
        self.tool_name(call, turn)
    }

    /// The call's arguments, or what can be told of them.
    fn input(&self, call: &Call<'_>) -> Value {
        call.input.clone()
    }

    /// Whether the agent gives up its prompt when a call is refused. The driver then tells it to go on.
    fn stops_at_refusal(&self) -> bool {
        false
    }

    /// What a piece of the agent's message really is.
    fn classify(&self, _text: &str) -> Chunk {
        Chunk::Text
    }

    /// The prompt in a form that the agent passes to the model and does not take for a command.
    fn guard(&self, prompt: String) -> String {
        prompt
    }

    /// What the tokens in the answer to a prompt cover.
    fn usage_span(&self) -> UsageSpan {
        UsageSpan::Prompt
    }

    /// Options of the session to set before its first prompt, as (id, value). A refusal fails the session.
    fn options(&self, _turn: &Turn) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The MCP servers to name when the session is opened: none, if the launch has put them in a file.
    fn servers(&self, turn: &Turn) -> BTreeMap<String, McpServer> {
        let mut servers = turn.mcp_servers.clone();
        for server in servers.values_mut() {
            server.transport = resolved(&server.transport, turn);
        }
        servers
    }
}

/// The protocol does not oblige an agent to expand references, so it gets none.
fn resolved(transport: &McpTransport, turn: &Turn) -> McpTransport {
    let value_of = |name: &str| turn.mcp_variables.get(name).cloned().unwrap_or_default();
    let resolve = |values: &BTreeMap<String, String>| -> BTreeMap<String, String> {
        let value = |text: &str| referenced_variable(text).map_or_else(|| text.into(), value_of);
        values.iter().map(|(name, text)| (name.clone(), value(text))).collect()
    };
    match transport {
        McpTransport::Stdio { command, args, env, env_vars } => {
            let mut env = resolve(env);
            env.extend(env_vars.iter().map(|name| (name.clone(), value_of(name))));
            let (command, args) = (command.clone(), args.clone());
            McpTransport::Stdio { command, args, env, env_vars: Vec::new() }
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let mut headers = resolve(headers);
            let bearer = |name| ("Authorization".into(), format!("Bearer {}", value_of(name)));
            headers.extend(bearer_token_env_var.as_deref().map(bearer));
            McpTransport::Http { url: url.clone(), headers, bearer_token_env_var: None }
        }
    }
}

/// The adapter for an agent with no peculiarities.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plain;

impl Adapter for Plain {}

/// Puts a line in front of a prompt that begins as agents' own commands do.
pub fn as_text(prompt: String) -> String {
    match prompt.trim_start().starts_with(['/', '$', '!']) {
        true => format!("The user says:\n{prompt}"),
        false => prompt,
    }
}

/// `mcp__server__tool` for a name in which `separator` joins the two. A transcript does not say which servers there
/// were, so then the first separator counts.
pub(crate) fn mcp_name(joined: &str, separator: char, turn: &Turn) -> Option<String> {
    let splits = joined.match_indices(separator).map(|(at, _)| (&joined[..at], &joined[at + 1..]));
    let mut of_known_servers = splits.filter(|(server, _)| turn.tools.servers.contains(*server));
    let is_listed = |(server, tool): &(&str, &str)| {
        turn.mcp_tools.get(*server).is_some_and(|tools| tools.iter().any(|it| it == tool))
    };
    let listed = of_known_servers.clone().find(is_listed);
    let first = joined.split_once(separator).filter(|_| turn.tools.servers.is_empty());
    let (server, tool) = listed.or_else(|| of_known_servers.next()).or(first)?;
    Some(format!("mcp__{server}__{tool}"))
}

/// A tool call as the agent describes it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The call's id.
    pub id: &'a str,
    /// The tool's name, or the call's first title where the agent gives no name.
    pub name: &'a str,
    /// Its latest title.
    pub title: &'a str,
    /// The broad kind of tool.
    pub kind: ToolKind,
    /// The arguments, or null.
    pub input: &'a Value,
}

/// What a piece of an agent's message is. Some agents send their own remarks as if the model had written them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chunk {
    /// The model's text.
    Text,
    /// A remark of the agent's that the caller should see.
    Notice(String),
    /// A remark that says nothing new.
    Chatter,
    /// A remark that the reply broke off, and that the model is asked again.
    Restart,
    /// The reason why the prompt is about to end, although its answer will say that all went well.
    Failure(String),
    /// Text that is such a reason if it is the whole of the last message. The model's text comes in smaller pieces.
    FailureIfAlone(String),
}

/// What the tokens in the answer to a prompt cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum UsageSpan {
    /// That prompt.
    Prompt,
    /// Every prompt since the process started.
    Process,
    /// Only a part of the prompt, so that the figure is of no use.
    Partial,
}
