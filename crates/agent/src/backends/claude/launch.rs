//! Claude Code's command line and environment.

use std::collections::BTreeSet;

use agentcore_types::{Effort, McpServer, McpTransport};
use serde_json::{Map, Value, json};

use crate::backend::{
    Approvals, Detail, Launch, Place, ProjectTrust, SystemPrompt, TokenKind, Turn, Unsupported,
};
use crate::servers::headers_with_bearer;

/// The schema is one argument, and Linux takes none of over 128 KiB.
const MAX_SCHEMA_KIB: usize = 120;

const SWITCHES: [(&str, &str); 6] = [
    // Otherwise it dials Anthropic for telemetry and updates, whatever the base URL.
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // Otherwise `@path` in a prompt inlines that file.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // The gateway retries whatever fails before its first byte. These are for streams that break later.
    ("CLAUDE_CODE_MAX_RETRIES", "3"),
    // Otherwise MCP tools are held back until the model searches for them.
    ("ENABLE_TOOL_SEARCH", "false"),
    ("DISABLE_AUTOUPDATER", "1"),
];

pub(super) fn launch(turn: &Turn) -> Result<Launch, Unsupported> {
    let mut launch = Launch::default();
    launch.args([
        "--print",
        "--verbose",
        "--output-format=stream-json",
        "--input-format=stream-json",
    ]);
    launch.arg("--replay-user-messages");
    if turn.detail == Detail::Deltas {
        launch.arg("--include-partial-messages");
    }
    for (name, value) in SWITCHES {
        launch.env(name, value);
    }
    add_model(turn, &mut launch)?;
    add_tools(turn, &mut launch)?;
    add_servers(turn, &mut launch);
    add_context(turn, &mut launch);
    add_budgets(turn, &mut launch)?;
    if let Some(limit) = turn.max_turns {
        launch.arg(format!("--max-turns={limit}"));
    }
    if let Some(schema) = &turn.schema {
        let schema = schema.to_string();
        if schema.len() > MAX_SCHEMA_KIB << 10 {
            let what = format!("a schema of over {MAX_SCHEMA_KIB} KiB");
            return Err(Unsupported::new(what, "shorten it, or choose another agent"));
        }
        launch.arg(format!("--json-schema={schema}"));
    }
    if let Some(conversation) = &turn.resume {
        // With a snapshot, a resumed conversation would ignore this turn's system prompt.
        launch.arg(format!("--resume={conversation}")).arg("--system-prompt-snapshot=off");
    }
    Ok(launch)
}

fn add_model(turn: &Turn, launch: &mut Launch) -> Result<(), Unsupported> {
    let token_variable = match turn.endpoint.token_kind {
        TokenKind::Key => "ANTHROPIC_API_KEY",
        TokenKind::Subscription => "CLAUDE_CODE_OAUTH_TOKEN",
    };
    launch
        .env("ANTHROPIC_BASE_URL", &turn.endpoint.base_url)
        .env(token_variable, &turn.endpoint.token);
    if let Some(model) = &turn.model {
        launch.arg(format!("--model={model}"));
    }
    match &turn.fallback_model {
        Some(model) => launch.arg(format!("--fallback-model={model}")),
        // Otherwise a rejected request is quietly sent again to older models.
        None => launch.env("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
    };
    match turn.effort {
        None => {}
        Some(effort @ (Effort::None | Effort::Minimal)) => {
            return Err(Unsupported::new(format!("the effort `{effort}`"), "use `low` or more"));
        }
        Some(effort) => _ = launch.arg(format!("--effort={effort}")),
    }
    Ok(())
}

fn add_budgets(turn: &Turn, launch: &mut Launch) -> Result<(), Unsupported> {
    const WINDOWS: std::ops::RangeInclusive<u64> = 100_000..=1_000_000;
    const MOST_SHELL_OUTPUT: u64 = 150_000;
    let budgets = turn.budgets;
    if budgets.prompt_tokens.is_some_and(|tokens| !WINDOWS.contains(&tokens)) {
        return Err(Unsupported::new("this prompt_tokens", "set it between 100000 and 1000000"));
    }
    let percent = budgets.compact_fraction().map(|share| ((share * 100.0).round() as u64).max(1));
    for (name, value) in [
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", budgets.prompt_tokens),
        ("CLAUDE_CODE_AUTO_COMPACT_WINDOW", budgets.prompt_tokens),
        ("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", percent),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", budgets.output_tokens),
        ("MAX_MCP_OUTPUT_TOKENS", budgets.tool_output_bytes),
        (
            "BASH_MAX_OUTPUT_LENGTH",
            budgets.tool_output_bytes.map(|bytes| bytes.min(MOST_SHELL_OUTPUT)),
        ),
    ] {
        if let Some(value) = value {
            launch.env(name, value.to_string());
        }
    }
    Ok(())
}

fn add_tools(turn: &Turn, launch: &mut Launch) -> Result<(), Unsupported> {
    let tools = &turn.tools;
    launch.arg(format!("--tools={}", Vec::from_iter(tools.offered()).join(",")));

    // Whatever these rules do not settle comes to us as a permission request.
    let mut allow: Vec<String> = tools.allow_rules.iter().cloned().collect();
    if turn.approvals == Approvals::Grants {
        allow.extend(tools.builtin.iter().map(|name| name.to_string()));
    }
    let withheld = tools.mcp_withheld.iter().map(|(server, tool)| format!("mcp__{server}__{tool}"));
    let unwanted = (turn.mcp_tools.iter())
        .flat_map(|(server, names)| names.iter().map(move |tool| format!("mcp__{server}__{tool}")))
        .filter(|name| !tools.permits(name));
    let deny: BTreeSet<_> =
        tools.deny_rules.iter().cloned().chain(withheld).chain(unwanted).collect();
    if let Some(sandbox) = &turn.own_sandbox {
        if turn.hooks.is_some() {
            return Err(Unsupported::new(
                "hooks, which its own sandbox does not confine",
                "use another placement",
            ));
        }
        return super::own_sandbox::add(turn, sandbox, (allow, deny), launch);
    }
    // Its own sandbox cannot start inside ours, and would then fail every command.
    let mut settings =
        json!({"permissions": {"allow": allow, "deny": deny}, "sandbox": {"enabled": false}});
    if let Some(hooks) = &turn.hooks {
        settings["hooks"] = hooks.clone();
    }
    launch.args(["--permission-mode=default", "--permission-prompt-tool=stdio"]);
    add_file(turn, launch, "--settings", "settings.json", settings.to_string());
    Ok(())
}

fn add_servers(turn: &Turn, launch: &mut Launch) {
    if !turn.mcp_servers.is_empty() {
        let servers: Map<_, _> = turn
            .mcp_servers
            .iter()
            .map(|(name, server)| (name.clone(), mcp_entry(server)))
            .collect();
        add_file(
            turn,
            launch,
            "--mcp-config",
            "mcp.json",
            json!({"mcpServers": servers}).to_string(),
        );
    }
}

fn add_context(turn: &Turn, launch: &mut Launch) {
    match turn.trust {
        ProjectTrust::Everything => launch.arg("--setting-sources=project,local"),
        ProjectTrust::Nothing | ProjectTrust::Instructions => {
            launch.args(["--setting-sources=", "--strict-mcp-config"])
        }
    };
    match &turn.system_prompt {
        SystemPrompt::Own => {}
        SystemPrompt::Append(text) => {
            add_file(turn, launch, "--append-system-prompt-file", "system.md", text.clone())
        }
        SystemPrompt::Replace(text) => {
            add_file(turn, launch, "--system-prompt-file", "system.md", text.clone())
        }
    }
    if !turn.tools.has("Skill") {
        launch.arg("--disable-slash-commands");
    }
}

fn add_file(turn: &Turn, launch: &mut Launch, flag: &str, name: &str, contents: String) {
    launch.file(Place::Config, name, contents).arg(flag).arg(turn.config.join(name));
}

/// Claude Code expands `${NAME}` itself, and hands a stdio server its whole environment.
fn mcp_entry(server: &McpServer) -> Value {
    match &server.transport {
        McpTransport::Stdio { command, args, env, .. } => {
            json!({"type": "stdio", "command": command, "args": args, "env": env})
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let headers = headers_with_bearer(headers, bearer_token_env_var.as_ref());
            json!({"type": "http", "url": url, "headers": headers})
        }
    }
}
