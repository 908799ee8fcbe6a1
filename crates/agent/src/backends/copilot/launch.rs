//! Copilot's command line and environment.

use agentcore_model::WireApi;
use agentcore_types::{McpServer, McpTransport};
use serde_json::{Map, Value, json};

use crate::backend::{Approvals, Launch, Place, ProjectTrust, Turn};
use crate::servers::headers_with_bearer;

/// An empty list of tools would leave them all on.
const NO_TOOL: &str = "none";

pub(super) fn launch(turn: &Turn) -> Launch {
    let mut launch = Launch::default();
    // The sandbox decides which paths and hosts it may use.
    launch.args(["--acp", "--no-auto-update", "--disable-builtin-mcps", "--allow-all-paths"]);
    launch.arg("--allow-all-urls").env("COPILOT_OFFLINE", "true");
    // As `true`, this variable would also trust the project.
    launch.env("COPILOT_HOME", turn.home.join(".copilot")).env("COPILOT_ALLOW_ALL", "false");
    add_model(turn, &mut launch);
    add_tools(turn, &mut launch);
    let trusted = Some(&turn.workdir).filter(|_| turn.trust == ProjectTrust::Everything);
    let trusted = Vec::from_iter(trusted.map(|dir| dir.to_string_lossy()));
    launch.file(
        Place::Home,
        ".copilot/config.json",
        json!({"trustedFolders": trusted}).to_string(),
    );
    launch
}

fn add_model(turn: &Turn, launch: &mut Launch) {
    let model = turn.model.as_deref().unwrap_or_default();
    let (kind, wire) = match turn.endpoint.api {
        WireApi::Anthropic => ("anthropic", "completions"),
        WireApi::Responses => ("openai", "responses"),
        _ => ("openai", "completions"),
    };
    launch
        .env("COPILOT_PROVIDER_TYPE", kind)
        .env("COPILOT_PROVIDER_WIRE_API", wire)
        .env("COPILOT_PROVIDER_BASE_URL", &turn.endpoint.base_url)
        .env("COPILOT_PROVIDER_API_KEY", &turn.endpoint.token)
        .env("COPILOT_MODEL", model);
    if let Some(effort) = turn.effort {
        launch.arg(format!("--reasoning-effort={effort}"));
    }
    // Told of a lower output limit than it means to ask for, it fails. The gateway holds that one.
    for (name, budget) in [
        ("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", turn.budgets.prompt_tokens),
        ("COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES", turn.budgets.tool_output_bytes),
    ] {
        if let Some(budget) = budget {
            launch.env(name, budget.to_string());
        }
    }
    if let Some(share) = turn.budgets.compact_fraction() {
        launch.env("COPILOT_BACKGROUND_COMPACTION_THRESHOLD", share.to_string());
    }
}

fn add_tools(turn: &Turn, launch: &mut Launch) {
    let tools = &turn.tools;
    let is_whole =
        |server: &str| tools.only_of(server).is_empty() && tools.withheld_of(server).is_empty();
    let singles = turn.permitted_mcp_tools().filter(|(server, _)| !is_whole(server));
    let mut names: Vec<String> = tools.builtin.iter().map(|name| name.to_string()).collect();
    names.extend(tools.servers.iter().filter(|server| is_whole(server)).cloned());
    names.extend(singles.map(|(server, tool)| format!("{server}-{tool}")));
    if names.is_empty() {
        names.push(NO_TOOL.into());
    }
    launch.arg(format!("--available-tools={}", names.join(",")));
    if turn.approvals == Approvals::Grants {
        launch.arg("--allow-all-tools");
    }

    // It drops the stdio servers that come with a new session.
    let servers: Map<_, _> =
        turn.mcp_servers.iter().map(|(name, entry)| (name.clone(), server(entry))).collect();
    launch.file(Place::Config, "mcp.json", json!({"mcpServers": servers}).to_string());
    launch.arg(format!("--additional-mcp-config=@{}", turn.config.join("mcp.json").display()));
}

/// Copilot expands `${NAME}` itself, and hands a stdio server its whole environment.
fn server(server: &McpServer) -> Value {
    match &server.transport {
        McpTransport::Stdio { command, args, env, .. } => {
            json!({"type": "local", "command": command, "args": args, "env": env, "tools": ["*"]})
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let headers = headers_with_bearer(headers, bearer_token_env_var.as_ref());
            json!({"type": "http", "url": url, "headers": headers, "tools": ["*"]})
        }
    }
}
