//! Requests and answers to and from their wire form. Only this module knows the SDK's types.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1 as sdk;
use agentcore_types::{McpServer, McpTransport, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    AgentInfo, Answer, Choice, Content, Decision, Error, PermissionRequest, RpcError, SessionInfo,
    Setting, Setup, StopReason,
};

pub(crate) fn params<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, RpcError> {
    serde_json::from_str(json).map_err(RpcError::invalid_params)
}

pub(crate) fn result<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| Error::Malformed(error.to_string()))
}

pub(crate) fn encode_info(info: &AgentInfo) -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": { "name": info.name, "version": info.version },
        "agentCapabilities": {
            "loadSession": info.load,
            "promptCapabilities":
                { "image": info.images, "audio": info.audio, "embeddedContext": info.embedded },
            "mcpCapabilities": { "http": info.http_mcp, "sse": false },
            "sessionCapabilities": { "close": {} },
        },
        "authMethods": [],
        "_meta": { "steering": { "supported": info.steer } },
    })
}

pub(crate) fn decode_info(json: &str) -> Result<AgentInfo, Error> {
    let value: Value = result(json)?;
    if let Some(version) = value["protocolVersion"].as_u64().filter(|version| *version != 1) {
        return Err(Error::Version(version));
    }
    let answer: sdk::InitializeResponse = result(json)?;
    let (name, version) = answer.agent_info.map(|it| (it.name, it.version)).unwrap_or_default();
    let offers = answer.agent_capabilities;
    Ok(AgentInfo {
        name,
        version,
        load: offers.load_session,
        steer: value["_meta"]["steering"]["supported"] == true,
        http_mcp: offers.mcp_capabilities.http,
        images: offers.prompt_capabilities.image,
        audio: offers.prompt_capabilities.audio,
        embedded: offers.prompt_capabilities.embedded_context,
    })
}

pub(crate) fn encode_setup(setup: &Setup) -> Result<Value, RpcError> {
    let pairs = |literal: &BTreeMap<String, String>, referred: Vec<(&str, String)>| {
        let literal = literal.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let pairs = literal.chain(referred);
        Value::from_iter(pairs.map(|(name, value)| json!({ "name": name, "value": value })))
    };
    let servers = setup.mcp_servers.iter().map(|(name, server)| match &server.transport {
        McpTransport::Stdio { command, args, env, env_vars } => {
            let referred = env_vars.iter().map(|name| (name.as_str(), format!("${{{name}}}")));
            let env = pairs(env, referred.collect());
            json!({ "name": name, "command": command, "args": args, "env": env })
        }
        McpTransport::Http { url, headers, bearer_token_env_var } => {
            let bearer = |name| ("Authorization", format!("Bearer ${{{name}}}"));
            let headers = pairs(headers, bearer_token_env_var.iter().map(bearer).collect());
            json!({ "type": "http", "name": name, "url": url, "headers": headers })
        }
    });
    let cwd = serde_json::to_value(&setup.cwd).map_err(RpcError::invalid_params)?;
    Ok(json!({ "cwd": cwd, "mcpServers": Value::from_iter(servers) }))
}

pub(crate) fn decode_setup(json: &str) -> Result<Setup, RpcError> {
    // The SDK's request type skips a server that it cannot read; we refuse it.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request {
        cwd: std::path::PathBuf,
        #[serde(default)]
        mcp_servers: Vec<sdk::McpServer>,
    }
    let request: Request = params(json)?;
    if !request.cwd.is_absolute() {
        return Err(RpcError::invalid_params("cwd must be an absolute path"));
    }
    let mut setup = Setup::new(request.cwd);
    for server in request.mcp_servers {
        let (name, transport) = decode_server(server)?;
        if setup.mcp_servers.insert(name.clone(), McpServer { transport }).is_some() {
            return Err(RpcError::invalid_params(format!("two MCP servers are named {name:?}")));
        }
    }
    Ok(setup)
}

fn decode_server(server: sdk::McpServer) -> Result<(String, McpTransport), RpcError> {
    match server {
        sdk::McpServer::Stdio(sdk::McpServerStdio { name, command, args, env, .. }) => {
            let command = command.to_string_lossy().into_owned();
            let env = env.into_iter().map(|it| (it.name, it.value)).collect();
            Ok((name, McpTransport::Stdio { command, args, env, env_vars: Vec::new() }))
        }
        sdk::McpServer::Http(sdk::McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|it| (it.name, it.value)).collect();
            Ok((name, McpTransport::Http { url, headers, bearer_token_env_var: None }))
        }
        _ => Err(RpcError::invalid_params("an MCP server must be of type stdio or http")),
    }
}

pub(crate) fn encode_session(session: &SessionInfo) -> Value {
    let mut value = json!({ "sessionId": session.id });
    if let Some(Choice { current, available }) = &session.mode {
        let modes = Value::from_iter(available.iter().map(|id| json!({ "id": id, "name": id })));
        value["modes"] = json!({ "currentModeId": current, "availableModes": modes });
    }
    if !session.options.is_empty() {
        value["configOptions"] = encode_options(&session.options);
    }
    value
}

pub(crate) fn encode_options(options: &BTreeMap<String, Setting>) -> Value {
    Value::from_iter(options.iter().map(|(id, setting)| match setting {
        Setting::Select(Choice { current, available }) => {
            let options = available.iter().map(|value| json!({ "value": value, "name": value }));
            let options = Value::from_iter(options);
            json!({ "id": id, "name": id, "type": "select", "currentValue": current, "options": options })
        }
        Setting::Switch(on) => json!({ "id": id, "name": id, "type": "boolean", "currentValue": on }),
    }))
}

/// Reads the modes and options in any answer that has them.
pub(crate) fn decode_session(id: String, json: &str) -> Result<SessionInfo, Error> {
    let answer = result::<Option<sdk::LoadSessionResponse>>(json)?.unwrap_or_default();
    let mode = answer.modes.map(|modes| Choice {
        current: modes.current_mode_id.to_string(),
        available: modes.available_modes.iter().map(|mode| mode.id.to_string()).collect(),
    });
    let options = answer.config_options.into_iter().flatten().filter_map(decode_option).collect();
    Ok(SessionInfo { id, mode, options })
}

fn decode_option(option: sdk::SessionConfigOption) -> Option<(String, Setting)> {
    let setting = match option.kind {
        sdk::SessionConfigKind::Boolean(switch) => Setting::Switch(switch.current_value),
        sdk::SessionConfigKind::Select(select) => {
            let values = match select.options {
                sdk::SessionConfigSelectOptions::Ungrouped(values) => values,
                sdk::SessionConfigSelectOptions::Grouped(groups) => {
                    groups.into_iter().flat_map(|group| group.options).collect()
                }
                _ => Vec::new(),
            };
            let available = values.iter().map(|it| it.value.to_string()).collect();
            Setting::Select(Choice { current: select.current_value.to_string(), available })
        }
        _ => return None,
    };
    Some((option.id.to_string(), setting))
}

pub(crate) fn encode_prompt(session: &str, prompt: &[Content]) -> Value {
    let blocks = prompt.iter().map(|block| match block {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Image { mime_type, data } => {
            json!({ "type": "image", "mimeType": mime_type, "data": data })
        }
        Content::Audio { mime_type, data } => {
            json!({ "type": "audio", "mimeType": mime_type, "data": data })
        }
        Content::Link { name, uri } => json!({ "type": "resource_link", "name": name, "uri": uri }),
        Content::File { uri, text } => {
            json!({ "type": "resource", "resource": { "uri": uri, "text": text } })
        }
        Content::Blob { uri, mime_type, data } => {
            let resource = json!({ "uri": uri, "mimeType": mime_type, "blob": data });
            json!({ "type": "resource", "resource": resource })
        }
    });
    json!({ "sessionId": session, "prompt": Value::from_iter(blocks) })
}

pub(crate) fn decode_prompt(json: &str) -> Result<(String, Vec<Content>), RpcError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request {
        session_id: String,
        prompt: Vec<sdk::ContentBlock>,
    }
    let request: Request = params(json)?;
    let prompt = request.prompt.into_iter().map(decode_block).collect::<Option<_>>();
    let prompt = prompt.ok_or_else(|| RpcError::invalid_params("unknown kind of content"))?;
    Ok((request.session_id, prompt))
}

fn decode_block(block: sdk::ContentBlock) -> Option<Content> {
    use sdk::{ContentBlock as Block, EmbeddedResourceResource as Resource};
    Some(match block {
        Block::Text(it) => Content::Text(it.text),
        Block::Image(it) => Content::Image { mime_type: it.mime_type, data: it.data },
        Block::Audio(it) => Content::Audio { mime_type: it.mime_type, data: it.data },
        Block::ResourceLink(it) => Content::Link { name: it.name, uri: it.uri },
        Block::Resource(it) => match it.resource {
            Resource::TextResourceContents(it) => Content::File { uri: it.uri, text: it.text },
            Resource::BlobResourceContents(it) => {
                Content::Blob { uri: it.uri, mime_type: it.mime_type, data: it.blob }
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// A content block of any kind as text.
pub(crate) fn block_text(json: &str) -> Option<String> {
    Some(Content::join_text(&[decode_block(serde_json::from_str(json).ok()?)?]))
}

pub(crate) fn encode_answer(answer: &Answer) -> Value {
    let mut value = json!({ "stopReason": answer.stop });
    if let Some(usage) = answer.usage {
        value["usage"] = json!({
            "totalTokens": usage.total(),
            "inputTokens": usage.input,
            "outputTokens": usage.output,
            "cachedReadTokens": usage.cache_read,
            "cachedWriteTokens": usage.cache_write,
        });
    }
    value
}

pub(crate) fn decode_answer(json: &str) -> Result<Answer, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Response {
        stop_reason: StopReason,
        #[serde(default)]
        usage: Value,
    }
    let response: Response = result(json)?;
    let usage = sdk::Usage::deserialize(&response.usage).ok().map(disjoint);
    Ok(Answer { stop: response.stop_reason, usage })
}

/// Agents disagree on whether input includes cached tokens and output includes thought. The total
/// tells: a counter stands apart only if the total has room for it.
fn disjoint(reported: sdk::Usage) -> Usage {
    let (input, output) = (reported.input_tokens, reported.output_tokens);
    let cache_read = reported.cached_read_tokens.unwrap_or(0);
    let cache_write = reported.cached_write_tokens.unwrap_or(0);
    let cached = cache_read.saturating_add(cache_write);
    let thought = reported.thought_tokens.unwrap_or(0);
    let room = reported.total_tokens.saturating_sub(input.saturating_add(output));
    let cache_apart = room == cached || room >= cached.saturating_add(thought) || cached > input;
    let room = if cache_apart { room.saturating_sub(cached) } else { room };
    Usage {
        input: if cache_apart { input } else { input - cached },
        output: output.saturating_add(thought.min(room)),
        cache_read,
        cache_write,
    }
}

pub(crate) fn encode_permission(session: &str, request: &PermissionRequest) -> Value {
    let paths = request.paths.iter().map(|path| json!({ "path": path.to_string_lossy() }));
    json!({
        "sessionId": session,
        "toolCall": {
            "toolCallId": request.id,
            "name": request.name,
            "title": request.title,
            "kind": request.kind,
            "rawInput": request.input,
            "locations": Value::from_iter(paths),
        },
        "options": [
            { "optionId": "allow", "name": "Allow", "kind": "allow_once" },
            { "optionId": "reject", "name": "Reject", "kind": "reject_once" },
        ],
    })
}

/// Anything but a clear choice of the option `allow` keeps the call from running.
pub(crate) fn decode_decision(json: &str) -> Decision {
    match result::<sdk::RequestPermissionResponse>(json).map(|answer| answer.outcome) {
        Ok(sdk::RequestPermissionOutcome::Selected(it)) if &*it.option_id.0 == "allow" => {
            Decision::Allow
        }
        Ok(sdk::RequestPermissionOutcome::Cancelled) => Decision::Cancelled,
        _ => Decision::Reject,
    }
}

/// Picks among the agent's `options` by kind, since their ids are its own.
pub(crate) fn encode_decision(decision: Decision, options: &[Value]) -> Value {
    let kinds: &[&str] = match decision {
        Decision::Allow => &["allow_once", "reject_once"],
        Decision::Reject => &["reject_once", "reject_always"],
        Decision::Cancelled => &[],
    };
    match kinds.iter().find_map(|kind| options.iter().find(|option| option["kind"] == *kind)) {
        Some(it) => json!({ "outcome": { "outcome": "selected", "optionId": it["optionId"] } }),
        None => json!({ "outcome": { "outcome": "cancelled" } }),
    }
}
