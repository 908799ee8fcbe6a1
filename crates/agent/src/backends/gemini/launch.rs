//! Gemini CLI's settings and policy.

use agentcore_types::{Effort, McpServer, McpTransport};
use serde_json::{Map, Value, json};

use super::DESCRIPTOR;
use crate::backend::{Approvals, Launch, Place, ProjectTrust, Turn, Unsupported};
use crate::servers::headers_with_bearer;

const READING_TOOLS: [&str; 4] = ["read_file", "glob", "grep_search", "list_directory"];
/// The contexts that it takes its models to have, in tokens.
const WINDOW: f64 = 1_048_576.0;
const GEMMA_WINDOW: f64 = 256_000.0;

pub(super) fn launch(turn: &Turn) -> Result<Launch, Unsupported> {
    let model = turn.model.as_deref().unwrap_or_default();
    let mut launch = Launch::default();
    launch
        .args(["--acp".to_owned(), format!("--model={model}")])
        .env("GEMINI_API_KEY", &turn.endpoint.token)
        .env("GOOGLE_GEMINI_BASE_URL", turn.endpoint.base_url.trim_end_matches("/v1beta"))
        .env("GEMINI_CLI_HOME", &turn.home)
        .env("GEMINI_CLI_NO_RELAUNCH", "true")
        // In a folder that it does not trust it starts no MCP server at all. What it must not load is hidden.
        .env("GEMINI_CLI_TRUST_WORKSPACE", "true");
    launch.file(Place::Home, ".gemini/settings.json", settings(turn, model)?.to_string());
    // An administrator's policy outranks the project's, and any that the session writes.
    launch.file(Place::Config, "policy.toml", policy(turn)?);
    launch.arg("--admin-policy").arg(turn.config.join("policy.toml"));
    Ok(launch)
}

fn settings(turn: &Turn, model: &str) -> Result<Value, Unsupported> {
    let trusted = turn.trust == ProjectTrust::Everything;
    let servers: Map<_, _> =
        turn.mcp_servers.iter().map(|(name, entry)| (name.clone(), server(entry))).collect();
    let skills = Vec::from_iter(turn.skills.iter().map(|dir| dir.to_string_lossy()));
    // It reads `GEMINI.md` whatever is named here, so a turn that must not see that has it hidden.
    let instruction_files = if trusted { DESCRIPTOR.instruction_files } else { &["GEMINI.md"] };
    let mut settings = json!({
        "privacy": {"usageStatisticsEnabled": false},
        // The gateway retries whatever fails before its first byte.
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 3},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "advanced": {"ignoreLocalEnv": !trusted},
        "context": {"fileName": instruction_files, "includeDirectories": skills},
        "hooksConfig": {"enabled": trusted},
        "skills": {"enabled": false},
        "experimental": {"enableAgents": false},
        // It would end the prompt as if at a turn limit that nobody set.
        "model": {"disableLoopDetection": true},
        "tools": {"shell": {"enableInteractiveShell": false}},
        "mcpServers": servers,
    });
    if let Some(effort) = turn.effort {
        let config =
            json!({"generateContentConfig": {"thinkingConfig": thinking_config(model, effort)?}});
        settings["modelConfigs"] =
            json!({"customOverrides": [{"match": {"isChatModel": true}, "modelConfig": config}]});
    }
    // Its idea of the context is fixed, so a smaller one can only make it compact sooner.
    let usual = turn.budgets.prompt_tokens.map(|tokens| tokens / 2);
    if let Some(tokens) = turn.budgets.compact_at_tokens.or(usual) {
        let window = if model.starts_with("gemma") { GEMMA_WINDOW } else { WINDOW };
        settings["model"]["compressionThreshold"] = (tokens as f64 / window).into();
    }
    if let Some(bytes) = turn.budgets.tool_output_bytes {
        settings["tools"]["truncateToolOutputThreshold"] = bytes.into();
    }
    Ok(settings)
}

/// How Google's API takes an effort: as a level since Gemini 3, and before that as a number of tokens.
pub(in crate::backends) fn thinking_config(
    model: &str,
    effort: Effort,
) -> Result<Value, Unsupported> {
    let takes_budget = model.starts_with("gemini-2");
    let budget = match effort {
        Effort::None if takes_budget => 0,
        Effort::Minimal => 1024,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 24_576,
        _ => {
            let what = format!("the effort `{effort}` with {model}");
            return Err(Unsupported::new(what, "use one from `minimal` to `high`"));
        }
    };
    Ok(match takes_budget {
        true => json!({"thinkingBudget": budget}),
        false => json!({"thinkingLevel": effort.as_str().to_uppercase()}),
    })
}

/// A tool that is denied outright is not offered to the model.
fn policy(turn: &Turn) -> Result<String, Unsupported> {
    let tools = &turn.tools;
    let changing = if turn.approvals == Approvals::Caller { "ask_user" } else { "allow" };
    let mut rules = vec![json!({"toolName": "*", "decision": "deny", "priority": 900})];
    for name in &tools.builtin {
        let decision = if READING_TOOLS.contains(name) { "allow" } else { changing };
        rules.push(json!({"toolName": name, "decision": decision, "priority": 950, "allowRedirection": true}));
    }
    // Rules on a server never match a call, so each tool is named.
    for (server, tool) in turn.permitted_mcp_tools() {
        let name = wire_name(server, tool);
        rules.push(json!({"toolName": name, "decision": changing, "priority": 950}));
    }
    toml::to_string(&json!({"rule": rules})).map_err(|error| {
        Unsupported::new(format!("a tool's name that TOML cannot hold ({error})"), "change it")
    })
}

/// Gemini expands `${NAME}` in its settings.
fn server(server: &McpServer) -> Value {
    match &server.transport {
        McpTransport::Stdio { command, args, env, env_vars } => {
            let mut env = env.clone();
            env.extend(env_vars.iter().map(|name| (name.clone(), format!("${{{name}}}"))));
            json!({"command": command, "args": args, "env": env})
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let headers = headers_with_bearer(headers, bearer_token_env_var.as_ref());
            json!({"type": "http", "url": url, "headers": headers})
        }
    }
}

/// The name under which Gemini offers an MCP tool.
pub(super) fn wire_name(server: &str, tool: &str) -> String {
    let joined = format!("{server}_{tool}");
    let name = format!("mcp_{}", joined.strip_prefix("mcp_").unwrap_or(&joined))
        .replace(|c: char| !c.is_ascii_alphanumeric() && !"-.:".contains(c), "_");
    match name.len() {
        ..64 => name,
        length => format!("{}...{}", &name[..30], &name[length - 30..]),
    }
}
