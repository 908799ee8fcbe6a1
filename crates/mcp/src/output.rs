//! What a tool call gives back.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The result of a tool call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Output {
    /// What the model is shown.
    pub content: Vec<Content>,
    /// The same as data, for programs.
    #[serde(rename = "structuredContent", skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// The call failed, and `content` says why.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

/// One block of a tool's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Content {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// A picture.
    Image {
        /// Such as `image/png`.
        mime_type: String,
        /// The bytes, in base64.
        data: String,
    },
    /// Any other block, as the protocol writes it.
    #[serde(untagged)]
    Other(Value),
}

impl Output {
    /// A JSON object, given both as data and as text.
    pub fn json(object: serde_json::Map<String, Value>) -> Self {
        let object = Value::Object(object);
        let text = object.to_string();
        Self { structured: Some(object), ..text.into() }
    }

    /// All of it as text, a block to a line. A binary block is named, not included.
    pub fn text(&self) -> String {
        if let ([], Some(structured)) = (&self.content[..], &self.structured) {
            return structured.to_string();
        }
        let blocks = self.content.iter().map(|block| match block {
            Content::Text { text } => text.clone(),
            Content::Image { mime_type, .. } => format!("[{mime_type}]"),
            Content::Other(block) => match block["resource"]["text"].as_str() {
                Some(text) => text.to_owned(),
                None => {
                    let names = [&block["uri"], &block["resource"]["uri"], &block["type"]];
                    format!("[{}]", names.into_iter().find_map(Value::as_str).unwrap_or_default())
                }
            },
        });
        blocks.collect::<Vec<_>>().join("\n")
    }
}

impl From<Vec<Content>> for Output {
    fn from(content: Vec<Content>) -> Self {
        Self { content, ..Self::default() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        vec![Content::Text { text }].into()
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// A failed call, which the model is shown so that it can try again. `?` makes one from any error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError(String);

impl<E: Display> From<E> for ToolError {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl From<ToolError> for Output {
    fn from(error: ToolError) -> Self {
        Self { is_error: true, ..error.0.into() }
    }
}
