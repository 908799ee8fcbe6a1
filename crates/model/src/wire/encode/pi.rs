//! Pi Messages.

use serde_json::{Value, json};

use super::Settings;
use super::history::{
    Fragment, History, Part, View, is_image, is_inline, payload, text_of, write_main,
};
use crate::wire::json::{Writer, pi_usage};
use crate::wire::names::tool_name;
use crate::wire::replay::KeptBlock;
use crate::{Message, StopReason, ToolChoice};

pub(super) fn fragment(view: &View<'_>) -> Fragment {
    let parts = view.parts(|media| view.is_input() && is_inline(media) && is_image(media));
    let mut out = Writer::default();
    if parts.is_empty() && view.message.as_tool_result().is_none() {
        return out.into();
    }
    out.object(|out| {
        // The format requires a time, and messages have none.
        out.field("timestamp", 0);
        match view.message {
            Message::System(_) => {
                return out.field("role", "system").field("content", text_of(&parts));
            }
            Message::User(_) => out.field("role", "user"),
            Message::Tool(result) => {
                out.field("role", "toolResult").field("toolCallId", view.call_id(&result.call_id));
                out.field("toolName", tool_name(&result.tool_name))
                    .field("isError", result.is_error)
            }
            Message::Assistant(reply) => {
                let origin = reply.origin.as_ref().unwrap_or(&view.codec.model.origin);
                out.field("role", "assistant").field("api", origin.api.unwrap_or(view.codec.api));
                out.field("provider", &origin.provider).field("model", &origin.model);
                let reason = match reply.stop_reason {
                    StopReason::ToolUse => "toolUse",
                    StopReason::Length => "length",
                    _ => "stop",
                };
                out.field("usage", pi_usage(reply.usage)).field("stopReason", reason)
            }
        };
        out.key("content").array(|out| {
            out.each(&parts, |out, (part, kept)| out.object(|out| block(out, part, kept)))
        })
    });
    out.into()
}

fn block<'w>(out: &'w mut Writer, part: &Part<'_>, kept: &KeptBlock) -> &'w mut Writer {
    let signature = kept.signature.as_ref().or(kept.redacted.as_ref());
    match part {
        Part::Text(text) => {
            out.field("type", "text").field("text", text).optional("textSignature", signature)
        }
        Part::Thinking(thought) => {
            out.field("type", "thinking")
                .field("thinking", thought)
                .optional("thinkingSignature", signature);
            out.optional("redacted", kept.redacted.as_ref().map(|_| true))
        }
        Part::Call(call) => {
            out.field("type", "toolCall").field("id", &call.id).field("name", &call.name);
            out.key("arguments").raw(call.arguments).optional("thoughtSignature", signature)
        }
        Part::Media(media) => out
            .field("type", "image")
            .field("data", payload(media))
            .field("mimeType", &media.mime_type),
    }
}

pub(super) fn body(out: &mut Writer, history: &History<'_>, settings: &mut Settings<'_>) {
    let Settings { request, options, .. } = *settings;
    let tools = request.tools.iter().map(|tool| {
        json!({"name": tool_name(&tool.name), "description": tool.description, "parameters": tool.parameters})
    });
    out.field("model", settings.codec.name()).key("context").object(|out| {
        out.key("messages").array(|out| {
            if settings.system().is_some() || !request.tools.is_empty() {
                out.object(|out| {
                    out.field("role", "system")
                        .field("content", &request.system)
                        .field("timestamp", 0);
                    out.key("toolsAdded").array(|out| out.each(tools, Writer::value))
                });
            }
            write_main(out, &history.entries)
        })
    });
    let choice = match &options.tool_choice {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => json!("none"),
        ToolChoice::Required => json!("required"),
        ToolChoice::Tool(name) => {
            json!({"type": "function", "function": {"name": tool_name(name)}})
        }
    };
    let effort = settings
        .thinking()
        .filter(|thinking| thinking.is_on())
        .map(|thinking| thinking.effort.as_str());
    settings
        .set("options.cacheRetention", json!(settings.cache()))
        .set("options.toolChoice", choice);
    settings.set("options.temperature", settings.temperature()).set("options.reasoning", effort);
    settings
        .set("options.maxTokens", settings.max_tokens())
        .set("options.sessionId", options.session_id.as_deref());
}
