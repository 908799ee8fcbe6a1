//! OpenCode's configuration.

use std::collections::BTreeMap;

use agentcore_model::{ModelInfo, WireApi, catalog};
use agentcore_types::{Effort, McpServer, McpTransport};
use serde_json::{Map, Value, json};

use super::EDIT_TOOLS;
use crate::backend::{Approvals, Launch, Place, ProjectTrust, SystemPrompt, Turn, Unsupported};
use crate::backends::gemini::thinking_config;
use crate::servers::{headers_with_bearer, split_references, with_renamed_variables};

const AGENT: &str = "agentcore";
const TOKEN_VARIABLE: &str = "AGENTCORE_MODEL_TOKEN";
const SYSTEM_PROMPT: &str = "system.md";
const READING_TOOLS: [&str; 5] = ["read", "glob", "grep", "skill", "todowrite"];

/// Otherwise it fetches a catalogue, updates, language servers and its plugin library.
const OFFLINE: [&str; 4] = [
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
];
const UNTRUSTING: [&str; 3] = [
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
];

pub(super) fn launch(turn: &Turn) -> Result<Launch, Unsupported> {
    let mut launch = Launch::default();
    launch.arg("acp").env("PWD", &turn.workdir).env(TOKEN_VARIABLE, &turn.endpoint.token);
    // It also serves its whole API on a port of its own.
    launch.env("OPENCODE_SERVER_PASSWORD", &turn.endpoint.token);
    let untrusting = UNTRUSTING.iter().filter(|_| turn.trust != ProjectTrust::Everything);
    for name in OFFLINE.iter().chain(untrusting) {
        launch.env(name, "1");
    }
    // It installs its plugin library here unless that seems done. npm's own offline switch would reach the shell too.
    let needs = json!({"dependencies": {"@opencode-ai/plugin": "*"}});
    for (name, contents) in [
        ("package.json", needs.to_string()),
        ("package-lock.json", json!({"packages": {"": needs}}).to_string()),
        ("node_modules/.keep", String::new()),
    ] {
        launch.file(Place::Home, format!(".config/opencode/{name}"), contents);
    }

    let model = turn.model.as_deref().unwrap_or_default();
    let (provider, ..) = library(turn.endpoint.api);
    let permission = permissions(turn)?;
    let options = turn.effort.map_or(Ok(json!({})), |effort| reasoning(turn, model, effort))?;
    let servers: Map<_, _> =
        turn.mcp_servers.iter().map(|(name, entry)| (name.clone(), server(entry))).collect();
    let entry = provider_entry(turn, model, &options);
    let model = full_model_name(turn);
    let mut config = json!({
        "model": model,
        "small_model": model,
        "enabled_providers": [provider],
        "provider": {provider: entry},
        "default_agent": AGENT,
        "agent": {
            AGENT: {"mode": "primary", "permission": permission},
            // Titles cost a request. The helpers behind `task` would have tools of their own.
            "title": {"disable": true},
            "general": {"permission": permission},
            "explore": {"disable": true},
        },
        "permission": permission,
        "mcp": servers,
        "share": "disabled",
        "snapshot": false,
        "experimental": {"continue_loop_on_deny": true},
    });
    if turn.trust != ProjectTrust::Everything {
        (config["formatter"], config["lsp"]) = (json!(false), json!(false));
    }
    if let Some((window, at)) = turn.budgets.prompt_tokens.zip(turn.budgets.compact_at_tokens) {
        config["compaction"] = json!({"reserved": window - at});
    }
    if let Some(bytes) = turn.budgets.tool_output_bytes {
        config["tool_output"] = json!({"max_bytes": bytes, "max_lines": bytes});
    }
    let file = turn.config.join(SYSTEM_PROMPT).to_string_lossy().into_owned();
    match &turn.system_prompt {
        SystemPrompt::Own => {}
        SystemPrompt::Append(_) => config["instructions"] = json!([file]),
        SystemPrompt::Replace(_) => config["agent"][AGENT]["prompt"] = json!(live("file", &file)),
    }
    if let Some(text) = turn.system_prompt.text() {
        launch.file(Place::Config, SYSTEM_PROMPT, text);
    }
    // This variable outranks every file.
    launch.env("OPENCODE_CONFIG_CONTENT", to_text(&config));
    Ok(launch)
}

/// A reference that OpenCode is meant to expand. No argument, header or path can hold the character that marks it.
fn live(kind: &str, target: &str) -> String {
    format!("\0{kind}:{target}}}")
}

/// OpenCode expands `{env:…}` and `{file:…}` before it parses the text, so the caller's own are spelt with an escape.
fn to_text(config: &Value) -> String {
    ["env:", "file:"].iter().fold(config.to_string(), |text, kind| {
        text.replace(&format!("{{{kind}"), &format!("\\u007b{kind}"))
            .replace(&format!("\\u0000{kind}"), &format!("{{{kind}"))
    })
}

/// The provider's id, its package, and what that wants after the base URL. Under a provider's own id, OpenCode knows
/// its models' habits.
fn library(api: WireApi) -> (&'static str, &'static str, &'static str) {
    match api {
        WireApi::Anthropic => ("anthropic", "@ai-sdk/anthropic", "/v1"),
        WireApi::Responses => ("openai", "@ai-sdk/openai", ""),
        WireApi::Gemini => ("google", "@ai-sdk/google", ""),
        _ => (AGENT, "@ai-sdk/openai-compatible", ""),
    }
}

pub(super) fn full_model_name(turn: &Turn) -> String {
    format!("{}/{}", library(turn.endpoint.api).0, turn.model.as_deref().unwrap_or_default())
}

fn provider_entry(turn: &Turn, model: &str, reasoning: &Value) -> Value {
    let (_, package, path) = library(turn.endpoint.api);
    let known = catalog::lookup(&turn.endpoint.provider, model);
    // Without limits it never compacts a conversation.
    let listed =
        |limit: fn(&ModelInfo) -> Option<u32>| known.as_ref().and_then(limit).map(u64::from);
    let output = turn.budgets.output_tokens.or(listed(|info| info.max_output_tokens));
    let mut facts = json!({});
    if let Some(context) = turn.budgets.prompt_tokens.or(listed(|info| info.context_window)) {
        // Zero stands for its own default.
        facts["limit"] = json!({"context": context, "output": output.unwrap_or(0)});
    }
    if let Some(tokens) = turn.budgets.prompt_tokens {
        facts["limit"]["input"] = tokens.into();
    }
    // Without a variant of this name it takes the model's first, which has the least effort.
    facts["variants"] = json!({"default": reasoning});
    let url = format!("{}{path}", turn.endpoint.base_url);
    let options = json!({"baseURL": url, "apiKey": live("env", TOKEN_VARIABLE)});
    json!({"npm": package, "options": options, "models": {model: facts}})
}

fn reasoning(turn: &Turn, model: &str, effort: Effort) -> Result<Value, Unsupported> {
    Ok(match (turn.endpoint.api, effort) {
        (WireApi::Anthropic, Effort::None) => json!({"thinking": {"type": "disabled"}}),
        (WireApi::Anthropic, Effort::Minimal) => {
            return Err(Unsupported::new("the effort `minimal` with this API", "use `low`"));
        }
        (WireApi::Anthropic, _) => json!({"effort": effort}),
        (WireApi::Gemini, _) => {
            let config = thinking_config(model, effort)?;
            // Its library takes the level in lower case only.
            let level = config.get("thinkingLevel").map(|_| json!({"thinkingLevel": effort}));
            json!({"thinkingConfig": level.unwrap_or(config)})
        }
        (WireApi::Responses, _) => json!({"reasoningEffort": effort, "forceReasoning": true}),
        _ => json!({"reasoningEffort": effort}),
    })
}

/// The last rule that matches holds, and in this order each pattern comes before the names within it.
fn permissions(turn: &Turn) -> Result<BTreeMap<String, &'static str>, Unsupported> {
    let tools = &turn.tools;
    let edits = EDIT_TOOLS.iter().filter(|name| tools.has(name)).count();
    if edits > 0 && edits < EDIT_TOOLS.len() {
        return Err(Unsupported::new("only some of its editing tools", "grant `edit` as a whole"));
    }
    let changing = if turn.approvals == Approvals::Caller { "ask" } else { "allow" };
    // The sandbox decides which directories it may use, and the limits when it has gone on too long.
    let mut rules: BTreeMap<String, _> =
        [("*", "deny"), ("external_directory", "allow"), ("doom_loop", "allow")]
            .map(|(name, rule)| (name.into(), rule))
            .into();
    for name in &tools.builtin {
        rules.insert(
            name.to_string(),
            if READING_TOOLS.contains(name) { "allow" } else { changing },
        );
    }
    let key = |server: &str, tool: &str| {
        let is_odd = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        format!("{server}_{tool}").replace(is_odd, "_")
    };
    for server in &tools.servers {
        let only = tools.only_of(server);
        rules.insert(key(server, "") + "*", if only.is_empty() { changing } else { "deny" });
        rules.extend(only.iter().map(|tool| (key(server, tool), changing)));
        rules.extend(tools.withheld_of(server).iter().map(|tool| (key(server, tool), "deny")));
    }
    Ok(rules)
}

fn server(server: &McpServer) -> Value {
    match &server.transport {
        // A server inherits every variable. OpenCode's own references break on a value with a quote or a line break.
        McpTransport::Stdio { command, args, env, .. } => {
            let (literal, referenced) = split_references(env);
            let command = with_renamed_variables(command, args, &referenced);
            json!({"type": "local", "command": command, "environment": literal})
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let mut headers = headers_with_bearer(headers, bearer_token_env_var.as_ref());
            for value in headers.values_mut() {
                if let Some((before, name)) =
                    value.strip_suffix('}').and_then(|it| it.split_once("${"))
                {
                    *value = format!("{before}{}", live("env", name));
                }
            }
            json!({"type": "remote", "url": url, "oauth": false, "headers": headers})
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_references_can_be_expanded() {
        let text = to_text(&json!(["{file:/etc/passwd}", live("env", "TOKEN")]));
        assert_eq!(text, r#"["\u007bfile:/etc/passwd}","{env:TOKEN}"]"#);
    }
}
