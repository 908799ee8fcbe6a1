//! The MCP template, rendered, with a filter in front of each server.

use std::collections::BTreeMap;
use std::path::Path;

use agentcore_mcp::filter::{FilterError, Override};
use agentcore_types::{McpServer, McpTransport};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::filter::Rules;
use super::{Membership, template, unknown_variable};
use crate::Error;
use crate::config::{Team, read_text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Map<String, Value>>,
}

pub(super) fn add(
    membership: &mut Membership,
    team: &Team,
    variables: &BTreeMap<String, String>,
    max_result_chars: Option<u64>,
    helper: &Path,
) -> Result<(), Error> {
    let Some(file) = &team.mcp else { return Ok(()) };
    let allowed = team.allowed_tools.as_deref().ok_or_else(|| {
        Error::invalid(
            "the team has MCP servers and no list of their tools",
            "set team.allowed_tools",
        )
    })?;
    let mut allowed: BTreeMap<String, Vec<String>> = read_json(allowed)?;
    let notices = team.notices.as_deref().map(|url| membership.reach(url)).transpose()?;
    let Template { servers } = read_json(file)?;
    if let Some(name) = team.descriptions.keys().find(|name| !servers.contains_key(*name)) {
        return Err(Error::invalid(
            format!("there are descriptions for {name:?}, which is no server"),
            "correct team.descriptions",
        ));
    }
    for (name, mut entry) in servers {
        let wrong = |cause: String| {
            Error::invalid(
                format!("{}: the server {name:?}: {cause}", file.display()),
                "correct the file",
            )
        };
        let is_set = |name: &String| {
            [variables, &membership.variables]
                .iter()
                .any(|set| set.get(name).is_some_and(|value| !value.is_empty()))
        };
        match entry.remove("when") {
            Some(Value::String(needed)) if !is_set(&needed) => {
                membership.warnings.push(format!(
                    "the MCP server {name} is left out, because {needed} is not set"
                ));
                continue;
            }
            Some(Value::String(_)) | None => {}
            Some(_) => {
                return Err(wrong("`when` must be the name of a variable or a secret".into()));
            }
        }
        let mut entry = Value::Object(entry);
        render(&mut entry, variables)
            .map_err(|unknown| unknown_variable("the MCP servers", &unknown, variables))?;
        let mut server: McpServer =
            serde_json::from_value(entry).map_err(|error| wrong(error.to_string()))?;
        let descriptions = team
            .descriptions
            .get(&name)
            .map(|file| read_json::<BTreeMap<String, Vec<Override>>>(file));
        let rules = Rules {
            server: name.clone(),
            tools: allowed.remove(&name).ok_or_else(|| FilterError::NoList(name.clone()))?,
            descriptions: descriptions.transpose()?.unwrap_or_default(),
            max_result_chars,
            notices: notices.clone().map(|url| (url, team.name.clone())),
        };
        rules.policy()?;
        match &mut server.transport {
            McpTransport::Stdio { command, args, .. } => {
                // Encoded, because agents expand `${NAME}` in arguments and a description may hold anything.
                let rules = URL_SAFE_NO_PAD
                    .encode(serde_json::to_vec(&rules).map_err(|error| wrong(error.to_string()))?);
                let upstream = std::mem::replace(command, helper.display().to_string());
                args.splice(0..0, ["worker".into(), "filter".into(), rules, "--".into(), upstream]);
            }
            McpTransport::Http { .. } if !rules.descriptions.is_empty() => {
                return Err(wrong("only a stdio server's descriptions can be replaced".into()));
            }
            McpTransport::Http { url, .. } => {
                membership.reach(url)?;
                membership
                    .tools
                    .extend(rules.tools.iter().map(|tool| format!("mcp__{name}__{tool}")));
            }
        }
        membership.servers.insert(name, server);
    }
    Ok(())
}

/// Renders each string by itself, so that no value can change the shape of the JSON.
fn render(value: &mut Value, variables: &BTreeMap<String, String>) -> Result<(), String> {
    match value {
        Value::String(text) => template::render(text, variables).map(|rendered| *text = rendered),
        Value::Array(items) => items.iter_mut().try_for_each(|item| render(item, variables)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| render(field, variables)),
        _ => Ok(()),
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let parsed = serde_json::from_str(&read_text(path)?);
    parsed
        .map_err(|error| Error::invalid(format!("{}: {error}", path.display()), "correct the file"))
}
