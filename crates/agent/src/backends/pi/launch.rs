//! Pi's command line and configuration.

use std::collections::BTreeMap;

use agentcore_model::catalog;
use agentcore_types::{Effort, McpServer, McpTransport};
use serde_json::{Map, Value, json};

use super::DESCRIPTOR;
use crate::backend::{
    Approvals, Launch, Place, ProjectTrust, SystemPrompt, Turn, Unsupported, referenced_variable,
};
use crate::servers::headers_with_bearer;

const TOKEN_VARIABLE: &str = "AGENTCORE_MODEL_TOKEN";
/// The title of the dialogs in which [`ASK_FIRST`] puts a tool call to us.
pub(super) const APPROVAL_TITLE: &str = "agentcore-approval";

/// Pi never asks by itself, so this extension does, before each call that can change something.
const ASK_FIRST: &str = r#"export default (pi) => pi.on("tool_call", async (call, context) => {
  if (["read", "grep", "find", "ls"].includes(call.toolName)) return;
  const question = JSON.stringify({ tool: call.toolName, input: call.input });
  if (await context.ui.confirm("agentcore-approval", question)) return;
  return { block: true, reason: "This session may not make this call." };
});
"#;

pub(super) fn launch(turn: &Turn) -> Result<Launch, Unsupported> {
    let mut launch = Launch::default();
    launch.args(["--mode", "rpc", "--offline", "--no-themes", "--no-prompt-templates"]);
    launch.arg("--agent-dir").arg(turn.home.join(".pi/agent"));
    // A project's settings can move the sessions even when it is not trusted.
    launch.arg("--session-dir").arg(turn.home.join(".pi/sessions"));
    if turn.trust == ProjectTrust::Everything {
        launch.arg("--approve");
    } else {
        launch.args(["--no-approve", "--no-extensions", "--no-skills", "--no-context-files"]);
    }
    for package in &turn.packages {
        // Pi carries on without a package that it fails to fetch, and tells nobody but the terminal.
        if package.contains(':') {
            let remedy = "install it first (--setup 'npm install --prefix ~ NAME'), and name its folder (~/node_modules/NAME)";
            return Err(Unsupported::new(
                format!("fetching the package {package:?} as it starts"),
                remedy,
            ));
        }
        launch.arg("--extension").arg(
            package
                .strip_prefix("~/")
                .map_or_else(|| turn.workdir.join(package), |rest| turn.home.join(rest)),
        );
    }
    launch.args(turn.resume.iter().flat_map(|conversation| ["--session", conversation]));

    // The gateway retries whatever fails before its first byte, which leaves streams that break later.
    let mut settings =
        json!({"retry": {"maxRetries": 3, "baseDelayMs": 250}, "cacheWarming": "off"});
    if let Some((window, at)) = turn.budgets.prompt_tokens.zip(turn.budgets.compact_at_tokens) {
        settings["compaction"] =
            json!({"reserveTokens": window - at, "keepRecentTokens": (at / 2).min(20_000)});
    }
    launch.file(Place::Home, ".pi/agent/settings.json", settings.to_string());
    add_model(turn, &mut launch);
    add_tools(turn, &mut launch);
    let flag = if matches!(turn.system_prompt, SystemPrompt::Replace(_)) {
        "--system-prompt"
    } else {
        "--append-system-prompt"
    };
    if let Some(text) = turn.system_prompt.text() {
        launch.file(Place::Config, "system.md", text).arg(flag).arg(turn.config.join("system.md"));
    }
    Ok(launch)
}

fn add_model(turn: &Turn, launch: &mut Launch) {
    let (endpoint, model) = (&turn.endpoint, turn.model.as_deref().unwrap_or_default());
    let mut provider =
        json!({"baseUrl": endpoint.base_url, "apiKey": format!("${TOKEN_VARIABLE}")});
    // Pi knows the limits and habits of the models that it lists, which are those of our own catalog.
    let listed = catalog::lookup(&endpoint.provider, model);
    if listed.is_none_or(|info| info.origin.api != Some(endpoint.api)) {
        provider["models"] =
            json!([{"id": model, "api": endpoint.api, "reasoning": turn.effort.is_some()}]);
    }
    for (key, budget) in
        [("contextWindow", turn.budgets.prompt_tokens), ("maxTokens", turn.budgets.output_tokens)]
    {
        if let Some(tokens) = budget {
            provider["modelOverrides"][model][key] = tokens.into();
        }
    }
    let models = json!({"providers": {&endpoint.provider: provider}});
    launch
        .file(Place::Home, ".pi/agent/models.json", models.to_string())
        .env(TOKEN_VARIABLE, &endpoint.token);
    launch.args(["--provider", &endpoint.provider, "--model", model]);
    if let Some(effort) = turn.effort {
        launch.args(["--thinking", if effort == Effort::None { "off" } else { effort.as_str() }]);
    }
}

fn add_tools(turn: &Turn, launch: &mut Launch) {
    let tools = &turn.tools;
    let mut offered: Vec<String> = tools.builtin.iter().map(ToString::to_string).collect();
    let mut withheld: Vec<String> =
        tools.mcp_withheld.iter().map(|(server, tool)| format!("mcp__{server}__{tool}")).collect();
    for server in &tools.servers {
        let only = Some(tools.only_of(server))
            .filter(|only| !only.is_empty())
            .unwrap_or_else(|| vec!["*"]);
        offered.extend(only.iter().map(|tool| format!("mcp__{server}__{tool}")));
    }
    if !turn.packages.is_empty() {
        // A package's tools have names that nobody here knows, so say what is not offered.
        offered.push("*".into());
        withheld.extend(
            DESCRIPTOR
                .tools
                .all()
                .filter(|name| !tools.has(name))
                .chain(["codemode", "powershell"])
                .map(Into::into),
        );
    }
    match offered.is_empty() {
        true => launch.arg("--no-tools"),
        false => launch.args(["--tools", &offered.join(",")]),
    };
    if !withheld.is_empty() {
        launch.args(["--exclude-tools", &withheld.join(",")]);
    }

    let servers: Map<_, _> =
        turn.mcp_servers.iter().map(|(name, server)| (name.clone(), mcp_entry(server))).collect();
    if !servers.is_empty() && turn.trust != ProjectTrust::Everything {
        launch.args(["--extension", "builtin:mcp"]);
    }
    launch.file(Place::Home, ".pi/agent/mcp.json", json!({"mcpServers": servers}).to_string());
    if turn.approvals == Approvals::Caller {
        launch
            .file(Place::Config, "ask-first.js", ASK_FIRST)
            .arg("--extension")
            .arg(turn.config.join("ask-first.js"));
    }
}

/// Without direct exposure, a server's tools could be reached only through a scripting tool.
fn mcp_entry(server: &McpServer) -> Value {
    match &server.transport {
        McpTransport::Stdio { command, args, env, .. } => {
            json!({"command": command, "args": args, "env": escaped(env), "exposure": "direct"})
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let headers = headers_with_bearer(&escaped(headers), bearer_token_env_var.as_ref());
            json!({"url": url, "headers": headers, "exposure": "direct"})
        }
    }
}

/// Pi expands `$NAME` in a value, and runs one that starts with `!`.
fn escaped(values: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let escape = |value: &String| match referenced_variable(value) {
        Some(_) => value.clone(),
        None => value.replace('$', "$$").replace('!', "$!"),
    };
    values.iter().map(|(name, value)| (name.clone(), escape(value))).collect()
}
