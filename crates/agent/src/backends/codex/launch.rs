//! Codex's command line and configuration.

use std::collections::BTreeMap;

use agentcore_types::{McpServer, McpTransport};
use serde_json::{Map, Value, json};

use super::{PATCH, SHELL, VIEW_IMAGE, WEB_SEARCH};
use crate::backend::{Approvals, Launch, Place, ProjectTrust, Turn, Unsupported};
use crate::servers::{split_references, with_renamed_variables};

const TOKEN_VARIABLE: &str = "AGENTCORE_MODEL_TOKEN";

/// Features that add tools nobody granted, reach other hosts, or run a profile outside a command.
const FEATURES_OFF: [&str; 8] = [
    "apps",
    "goals",
    "image_generation",
    "plugins",
    "shell_snapshot",
    "sleep_tool",
    "tool_suggest",
    "unbounded_connection_retries",
];

pub(super) fn launch(turn: &Turn) -> Result<Launch, Unsupported> {
    if turn.tools.has(SHELL) && !turn.tools.has(PATCH) {
        let remedy =
            "grant `edit` too; to keep the files as they are, make the working directory read-only";
        return Err(Unsupported::new("the tool `shell` without `edit`", remedy));
    }
    let mut launch = Launch::default();
    launch
        .arg("app-server")
        .env("CODEX_HOME", turn.home.join(".codex"))
        .env(TOKEN_VARIABLE, &turn.endpoint.token);
    // The command line outranks every file, those that the session can write among them.
    for (key, value) in settings(turn) {
        launch.arg("-c").arg(format!("{key}={}", to_toml(&value)?));
    }
    // Servers go in a file, since their arguments and variables are the caller's text.
    let servers: Map<_, _> = turn
        .mcp_servers
        .iter()
        .map(|(name, entry)| (name.clone(), server(turn, name, entry)))
        .collect();
    launch.file(
        Place::Home,
        ".codex/config.toml",
        format!("mcp_servers = {}\n", to_toml(&servers.into())?),
    );
    Ok(launch)
}

fn to_toml(value: &Value) -> Result<toml::Value, Unsupported> {
    toml::Value::try_from(value).map_err(|error| {
        Unsupported::new(format!("a setting that TOML cannot hold ({error})"), "change it")
    })
}

fn settings(turn: &Turn) -> Vec<(String, Value)> {
    let trusted = turn.trust == ProjectTrust::Everything;
    let mut provider = json!({
        "name": turn.endpoint.provider,
        "wire_api": "responses",
        // The gateway retries whatever fails before its first byte, which leaves streams that break later.
        "request_max_retries": 0,
        "stream_max_retries": 3,
    });
    if turn.endpoint.is_login {
        // With no base URL, it goes where its login leads. No gateway retries for it there.
        (provider["requires_openai_auth"], provider["request_max_retries"]) =
            (json!(true), json!(3));
    } else {
        (provider["base_url"], provider["env_key"]) =
            (json!(turn.endpoint.base_url), json!(TOKEN_VARIABLE));
    }
    // Left to itself, Codex trusts any project that it may write to. It looks the project up by the
    // repository's root, which may be any directory from here up.
    let level = json!({"trust_level": if trusted { "trusted" } else { "untrusted" }});
    let projects: Map<_, _> =
        turn.workdir.ancestors().map(|dir| (dir.to_string_lossy().into(), level.clone())).collect();

    let mut settings = vec![
        ("model_provider", json!("agentcore")),
        ("model_providers.agentcore", provider),
        ("projects", projects.into()),
        ("cli_auth_credentials_store", json!("file")),
        ("agents.enabled", json!(false)),
        ("analytics.enabled", json!(false)),
        ("check_for_update_on_startup", json!(false)),
        // A login shell would replace the session's PATH.
        ("allow_login_shell", json!(false)),
        // By default it hides every variable named like a key, even one that was granted.
        ("shell_environment_policy.ignore_default_excludes", json!(true)),
        ("shell_environment_policy.exclude", json!([TOKEN_VARIABLE])),
        ("web_search", json!(if turn.tools.has(WEB_SEARCH) { "live" } else { "disabled" })),
        ("features.shell_tool", json!(turn.tools.has(SHELL))),
        ("features.view_image", json!(turn.tools.has(VIEW_IMAGE))),
        ("features.hooks", json!(trusted)),
        ("skills.include_instructions", json!(trusted)),
    ];
    if !trusted {
        settings.extend([("project_doc_max_bytes", json!(0)), ("notify", json!([]))]);
    }
    // Codex counts a result's tokens as a quarter of its bytes.
    let result_tokens = turn.budgets.tool_output_bytes.map(|bytes| bytes.div_ceil(4));
    let budgets = [
        ("model_context_window", turn.budgets.prompt_tokens),
        ("model_auto_compact_token_limit", turn.budgets.compact_at_tokens),
        ("tool_output_token_limit", result_tokens),
    ];
    settings.extend(budgets.into_iter().filter_map(|(key, tokens)| Some((key, json!(tokens?)))));
    let features = FEATURES_OFF.iter().map(|feature| (format!("features.{feature}"), json!(false)));
    settings.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(features).collect()
}

fn server(turn: &Turn, name: &str, server: &McpServer) -> Value {
    let mut entry = match &server.transport {
        McpTransport::Stdio { command, args, env, env_vars } => {
            stdio_server(command, args, env, env_vars)
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let (literal, referenced) = split_references(headers);
            let mut entry =
                json!({"url": url, "http_headers": literal, "env_http_headers": referenced});
            if let Some(variable) = bearer_token_env_var {
                entry["bearer_token_env_var"] = json!(variable);
            }
            entry
        }
    };
    // Otherwise the turn starts without a server that failed or was slow.
    entry["required"] = json!(true);
    entry["default_tools_approval_mode"] =
        json!(if turn.approvals == Approvals::Caller { "auto" } else { "approve" });
    entry["disabled_tools"] = json!(turn.tools.withheld_of(name));
    let only = turn.tools.only_of(name);
    if !only.is_empty() {
        entry["enabled_tools"] = json!(only);
    }
    entry
}

fn stdio_server(
    command: &str,
    args: &[String],
    env: &BTreeMap<String, String>,
    env_vars: &[String],
) -> Value {
    let (literal, referenced) = split_references(env);
    let forwarded: Vec<&str> =
        env_vars.iter().map(String::as_str).chain(referenced.values().copied()).collect();
    // Codex forwards a variable only under its own name.
    let command = with_renamed_variables(command, args, &referenced);
    json!({"command": command[0], "args": command[1..], "env": literal, "env_vars": forwarded})
}
