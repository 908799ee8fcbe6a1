//! Which tools pass, and how they are described.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FilterError;

/// The tools of one server that may be listed and called.
#[derive(Debug, Clone)]
pub struct Policy {
    server: String,
    allowed: BTreeSet<String>,
    overrides: BTreeMap<String, Vec<Override>>,
    max_result_chars: Option<u64>,
}

/// New text for one description in a tool's listing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// The keys and array indexes that lead to it from the tool, ending in `description`.
    pub path: Vec<Value>,
    /// The new text.
    pub text: String,
}

impl Policy {
    /// Allows `tools` of the server that messages call `server`.
    pub fn allow(
        server: impl Into<String>,
        tools: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, FilterError> {
        let server = server.into();
        let allowed: BTreeSet<String> = tools.into_iter().map(Into::into).collect();
        if allowed.is_empty() || allowed.iter().any(|tool| tool.trim().is_empty()) {
            return Err(FilterError::NoList(server));
        }
        Ok(Self { server, allowed, overrides: BTreeMap::new(), max_result_chars: None })
    }

    /// Reads the list for `server` from a JSON file of the form `{"server": ["tool", …]}`.
    pub fn from_file(path: &Path, server: &str) -> Result<Self, FilterError> {
        let mut lists: BTreeMap<String, Vec<String>> = read(path)?;
        Self::allow(server, lists.remove(server).unwrap_or_default())
    }

    /// Replaces one of the descriptions of `tool`.
    pub fn describe(mut self, tool: &str, new: Override) -> Result<Self, FilterError> {
        let is_step = |step: &Value| step.is_string() || step.is_u64();
        if new.path.last().is_none_or(|last| last != "description") || !new.path.iter().all(is_step)
        {
            let path = Value::from(new.path).to_string();
            return Err(FilterError::OverridePath { tool: tool.to_owned(), path });
        }
        self.overrides.entry(tool.to_owned()).or_default().push(new);
        Ok(self)
    }

    /// Reads overrides from a JSON file of the form `{"tool": [{"path": […], "text": "…"}]}`.
    pub fn overrides_file(mut self, path: &Path) -> Result<Self, FilterError> {
        for (tool, overrides) in read::<BTreeMap<String, Vec<Override>>>(path)? {
            for new in overrides {
                self = self.describe(&tool, new)?;
            }
        }
        Ok(self)
    }

    /// Tells Claude Code how long a result may be, by `_meta["anthropic/maxResultSizeChars"]`.
    pub fn max_result_chars(self, chars: u64) -> Self {
        Self { max_result_chars: Some(chars), ..self }
    }

    pub(super) fn allows(&self, tool: &str) -> bool {
        self.allowed.contains(tool)
    }

    /// Edits one page of a listing. The error says which override is stale.
    pub(super) fn apply(&self, tools: &mut Vec<Value>) -> Result<(), String> {
        tools.retain(|tool| tool["name"].as_str().is_some_and(|name| self.allows(name)));
        for tool in tools {
            let name = tool["name"].as_str().unwrap_or_default().to_owned();
            for Override { path, text } in self.overrides.get(&name).into_iter().flatten() {
                let parent =
                    path[..path.len() - 1].iter().try_fold(&mut *tool, |at, step| match step {
                        Value::String(key) => at.get_mut(key),
                        index => at.get_mut(usize::try_from(index.as_u64()?).ok()?),
                    });
                let Some(Value::Object(parent)) = parent else {
                    let (server, path) = (&self.server, Value::from(path.clone()));
                    return Err(format!(
                        "stale override: {name} of {server} has nothing at {path}"
                    ));
                };
                parent.insert("description".to_owned(), text.as_str().into());
            }
            if let Some(chars) = self.max_result_chars
                && let meta @ (Value::Null | Value::Object(_)) = &mut tool["_meta"]
            {
                meta["anthropic/maxResultSizeChars"] = chars.into();
            }
        }
        Ok(())
    }

    /// A warning for each entry that matches none of the `listed` tools.
    pub(super) fn unmatched(&self, listed: &BTreeSet<String>) -> Vec<String> {
        let allowed = self.allowed.iter().map(|tool| ("allowlist entry", tool));
        let overridden = self.overrides.keys().map(|tool| ("override for", tool));
        let unmatched = allowed.chain(overridden).filter(|(_, tool)| !listed.contains(*tool));
        let server = &self.server;
        unmatched
            .map(|(what, tool)| format!("the {what} {tool:?} matches no tool of {server}"))
            .collect()
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T, FilterError> {
    let failed = |cause: String| FilterError::File { path: path.to_owned(), cause };
    let text = agentcore_types::text::read_file(path).map_err(|error| failed(error.to_string()))?;
    serde_json::from_str(&text).map_err(|error| failed(error.to_string()))
}
