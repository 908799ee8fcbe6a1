//! The lines that Claude Code prints.
//!
//! One flat struct takes every kind of line in a single pass: `type` is not always the first key, and a
//! tagged enum would buffer each line before reading it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use agentcore_types::Usage;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Line<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub subtype: &'a str,
    pub message: Option<Message<'a>>,
    /// Set on what a subagent says and does.
    pub parent_tool_use_id: Option<&'a str>,
    #[serde(rename = "isReplay")]
    pub is_replay: bool,
    #[serde(borrow)]
    pub event: Option<StreamEvent<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message<'a> {
    pub id: &'a str,
    pub model: &'a str,
    pub content: Vec<Block<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    #[serde(alias = "thinking")]
    pub text: String,
    #[serde(alias = "tool_use_id")]
    pub id: String,
    pub name: String,
    pub input: Option<Box<Value>>,
    #[serde(borrow)]
    pub content: Option<&'a RawValue>,
    pub is_error: bool,
}

impl Block<'_> {
    /// A tool result is a string, or blocks of which only the text matters here.
    pub(super) fn result_text(&self) -> String {
        let content = self.content.map_or("\"\"", RawValue::get);
        serde_json::from_str(content).unwrap_or_else(|_| {
            let blocks: Vec<Block<'_>> = serde_json::from_str(content).unwrap_or_default();
            let part = |block: Block<'_>| {
                if block.kind == "text" { block.text } else { format!("[{}]", block.kind) }
            };
            blocks.into_iter().map(part).collect::<Vec<_>>().join("\n")
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StreamEvent<'a> {
    #[serde(borrow)]
    pub delta: Option<Block<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Init {
    pub session_id: String,
    pub model: Option<String>,
    pub tools: Vec<String>,
    pub mcp_servers: Vec<ServerStatus>,
    pub claude_code_version: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ServerStatus {
    pub name: String,
    pub status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Task {
    pub task_id: String,
    pub task_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ModelFallback {
    pub original_model: String,
    pub fallback_model: String,
}

#[derive(Deserialize)]
pub(super) struct ControlRequest {
    pub request_id: Value,
    pub request: ControlBody,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ControlBody {
    pub subtype: String,
    pub tool_name: String,
    pub input: Value,
}

#[derive(Deserialize)]
pub(super) struct RateLimitEvent {
    pub rate_limit_info: RateLimit,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RateLimit {
    pub status: String,
    pub resets_at: Option<i64>,
    /// The plan's own window is used up, and requests are served as paid extra usage.
    pub is_using_overage: bool,
}

impl RateLimit {
    pub(super) fn is_exhausted(&self) -> bool {
        !self.is_using_overage
            && !matches!(self.status.as_str(), "" | "allowed" | "allowed_warning")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResultLine<'a> {
    pub subtype: Cow<'a, str>,
    pub is_error: bool,
    pub api_error_status: Option<u16>,
    pub result: Option<String>,
    pub errors: Vec<String>,
    pub structured_output: Option<Value>,
    pub total_cost_usd: Option<f64>,
    /// Running totals over the conversation, like the cost.
    #[serde(rename = "modelUsage")]
    pub model_usage: BTreeMap<String, ModelUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ModelUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    cost_basis: String,
}

impl ModelUsage {
    pub(super) fn usage(&self) -> Usage {
        Usage {
            input: self.input_tokens,
            output: self.output_tokens,
            cache_read: self.cache_read_input_tokens,
            cache_write: self.cache_creation_input_tokens,
        }
    }

    /// It puts a price even on a model that it does not know.
    pub(super) fn cost_is_guessed(&self) -> bool {
        self.cost_basis == "unknown"
    }
}
