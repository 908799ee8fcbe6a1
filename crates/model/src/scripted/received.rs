//! A request as the scripted server got it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Uri};
use serde::Deserialize;
use serde_json::Value;

use crate::WireApi;
use crate::wire::json::Lenient;
use crate::wire::{Route, presented_key};

/// A request, with accessors that work the same on every wire API. Cloning it is cheap.
#[derive(Clone)]
#[non_exhaustive]
pub struct Received {
    /// How many requests for a reply came before it.
    pub index: usize,
    /// The API that its path belongs to.
    pub api: WireApi,
    /// Its path and query.
    pub uri: Uri,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, decompressed.
    pub body: Bytes,
    /// The model that it asks for.
    pub model: String,
    /// Whether it asks for a stream.
    pub streams: bool,
    pub(super) route: Route,
    /// Chat reports usage in a stream only on request.
    pub(super) wants_usage: bool,
    json: Arc<OnceLock<Value>>,
}

/// A tool's result within a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceivedResult {
    /// The identifier of the call, or empty where the API sends none.
    pub call_id: String,
    /// Its text.
    pub text: String,
    /// Whether it is marked as a failure. OpenAI's APIs have no such mark.
    pub is_error: bool,
}

/// The little that every answer needs, so that a large body is scanned and not built.
#[derive(Default, Deserialize)]
struct Outline {
    model: Option<String>,
    stream: Option<bool>,
    stream_options: Option<Value>,
}

impl Received {
    pub(super) fn new(api: WireApi, route: Route, head: Parts, body: Bytes) -> Self {
        let outline: Outline = serde_json::from_slice(&body).unwrap_or_default();
        Self {
            index: 0,
            api,
            uri: head.uri,
            headers: head.headers,
            body,
            model: route.model.clone().or(outline.model).unwrap_or_default(),
            streams: route.streams.or(outline.stream).unwrap_or(api == WireApi::PiMessages),
            route,
            wants_usage: api == WireApi::Mistral
                || outline.stream_options.is_some_and(|o| o["include_usage"] == true),
            json: Arc::default(),
        }
    }

    /// The body as JSON, or null if it is not.
    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| serde_json::from_slice(&self.body).unwrap_or_default())
    }

    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The key or token that it carries, in whichever header.
    pub fn key(&self) -> Option<&str> {
        presented_key(&self.headers)
    }

    /// Whether `text` is anywhere in the body, as it stands or escaped as JSON.
    pub fn contains(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        [text, &quoted[1..quoted.len() - 1]]
            .iter()
            .any(|t| memchr::memmem::find(&self.body, t.as_bytes()).is_some())
    }

    /// The names of the tools on offer. One in a namespace is `NAMESPACE.NAME`, and one that the
    /// provider hosts goes by its type.
    pub fn tool_names(&self) -> Vec<String> {
        let json = self.json();
        let in_messages =
            self.messages().iter().flat_map(|message| [&message["tools"], &message["toolsAdded"]]);
        let lists = [&json["tools"], &json["toolConfig"]["tools"], &json["context"]["tools"]];
        lists.into_iter().chain(in_messages).flat_map(Lenient::items).flat_map(names_in).collect()
    }

    /// Whether a tool of this name is on offer.
    pub fn offers(&self, tool: &str) -> bool {
        self.tool_names().iter().any(|name| name == tool)
    }

    /// The system prompt and every system or developer message, one to a line.
    pub fn system_text(&self) -> String {
        let json = self.json();
        let prompts = [
            &json["system"],
            &json["instructions"],
            &json["systemInstruction"]["parts"],
            &json["context"]["systemPrompt"],
        ];
        lines(prompts.into_iter().chain(self.contents_of(&["system", "developer"])))
    }

    /// The text of every user message, one to a line, without tool results.
    pub fn user_text(&self) -> String {
        let plain_input = Some(&self.json()["input"]).filter(|input| input.is_string());
        lines(plain_input.into_iter().chain(self.contents_of(&["user"])))
    }

    /// The text of every assistant message, one to a line, without reasoning.
    pub fn assistant_text(&self) -> String {
        lines(self.contents_of(&["assistant", "model"]))
    }

    /// Every tool result in the conversation, in order.
    pub fn tool_results(&self) -> Vec<ReceivedResult> {
        let messages = self.messages().iter();
        messages
            .flat_map(|m| std::iter::once(m).chain(content(m).items()))
            .filter_map(as_result)
            .collect()
    }

    /// The latest tool result.
    pub fn last_tool_result(&self) -> Option<ReceivedResult> {
        self.tool_results().pop()
    }

    /// The conversation's messages or items, in the API's own form.
    pub fn messages(&self) -> &[Value] {
        let json = self.json();
        let lists =
            [&json["messages"], &json["input"], &json["contents"], &json["context"]["messages"]];
        lists.into_iter().find(|list| list.is_array()).map_or(&[], Lenient::items)
    }

    fn contents_of(&self, roles: &'static [&str]) -> impl Iterator<Item = &Value> {
        self.messages()
            .iter()
            .filter(|message| roles.contains(&message["role"].text()))
            .map(content)
    }
}

impl fmt::Debug for Received {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} {} {}", self.index, self.uri, String::from_utf8_lossy(&self.body))
    }
}

fn content(message: &Value) -> &Value {
    message.get("content").unwrap_or(&message["parts"])
}

/// The text in contents that are each a string or a list of parts.
fn lines<'a>(contents: impl IntoIterator<Item = &'a Value>) -> String {
    let texts = contents.into_iter().flat_map(|content| {
        let parts = content.items().iter().filter(|part| part["thought"] != true);
        content.nonempty().into_iter().chain(parts.filter_map(|part| part["text"].nonempty()))
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn names_in(tool: &Value) -> Vec<String> {
    if let Some(declarations) = tool.get("functionDeclarations") {
        return declarations.items().iter().flat_map(names_in).collect();
    }
    if let Some(members) = tool.get("tools") {
        let members = members.items().iter().flat_map(names_in);
        return members.map(|member| format!("{}.{member}", tool["name"].text())).collect();
    }
    let names = [
        &tool["name"],
        &tool["function"]["name"],
        &tool["custom"]["name"],
        &tool["toolSpec"]["name"],
        &tool["type"],
    ];
    names.into_iter().find_map(Lenient::nonempty).map(str::to_owned).into_iter().collect()
}

fn as_result(value: &Value) -> Option<ReceivedResult> {
    let (id, content, is_error) = if let Some(result) = value.get("toolResult") {
        (&result["toolUseId"], &result["content"], result["status"] == "error")
    } else if let Some(result) = value.get("functionResponse") {
        let (response, error) = (&result["response"], result["response"].get("error"));
        (&result["id"], error.or(response.get("output")).unwrap_or(response), error.is_some())
    } else {
        match (value["role"].text(), value["type"].text()) {
            ("tool", _) => (&value["tool_call_id"], &value["content"], false),
            ("toolResult", _) => {
                (&value["toolCallId"], &value["content"], value["isError"] == true)
            }
            (_, "tool_result") => {
                (&value["tool_use_id"], &value["content"], value["is_error"] == true)
            }
            (_, "function_call_output" | "custom_tool_call_output") => {
                (&value["call_id"], &value["output"], false)
            }
            _ => return None,
        }
    };
    let text = if content.is_object() { content.to_string() } else { lines([content]) };
    Some(ReceivedResult { call_id: id.text().to_owned(), text, is_error })
}
