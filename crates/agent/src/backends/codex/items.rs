//! The items of a Codex turn, as events.

use agentcore_types::Event;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PATCH, SHELL, VIEW_IMAGE, WEB_SEARCH};

/// Any kind of item, flat, so that a line is read in one pass.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Item<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub id: &'a str,
    pub text: String,
    status: &'a str,
    summary: Vec<String>,
    command: String,
    aggregated_output: Option<String>,
    exit_code: Option<i32>,
    /// Fields that few items have.
    #[serde(alias = "changes", alias = "query", alias = "path")]
    arguments: Option<Box<Value>>,
    server: String,
    tool: String,
    result: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

impl Item<'_> {
    /// The tool and arguments of an item that is a tool call.
    pub(super) fn call(&self) -> Option<(String, Value)> {
        let arguments = &self.arguments;
        Some(match self.kind {
            "commandExecution" => (SHELL.into(), json!({"command": self.command})),
            "fileChange" => (PATCH.into(), json!({"changes": arguments})),
            "webSearch" => (WEB_SEARCH.into(), json!({"query": arguments})),
            "imageView" => (VIEW_IMAGE.into(), json!({"path": arguments})),
            "mcpToolCall" => (format!("mcp__{}__{}", self.server, self.tool), json!(arguments)),
            _ => return None,
        })
    }

    /// The event for a completed item, if it has one.
    pub(super) fn completed(self) -> Option<Event> {
        let output = match self.kind {
            "agentMessage" => return Some(Event::Text { text: self.text }),
            "reasoning" if !self.summary.is_empty() => {
                return Some(Event::Thinking { text: self.summary.join("\n\n") });
            }
            "commandExecution" => self.aggregated_output.unwrap_or_default(),
            "mcpToolCall" => mcp_output(self.result.as_deref(), self.error.as_deref()),
            "fileChange" | "webSearch" | "imageView" => String::new(),
            _ => return None,
        };
        let is_error = matches!(self.status, "failed" | "declined")
            || self.exit_code.is_some_and(|code| code != 0);
        Some(Event::ToolResult { id: self.id.to_owned(), output, is_error })
    }
}

fn mcp_output(result: Option<&Value>, error: Option<&Value>) -> String {
    let blocks = result.and_then(|result| result["content"].as_array()).into_iter().flatten();
    let texts = blocks.filter_map(|block| block["text"].as_str());
    texts.chain(error.and_then(|error| error["message"].as_str())).collect::<Vec<_>>().join("\n")
}
