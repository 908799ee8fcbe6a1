//! Amazon Bedrock Converse.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::history::{
    Fragment, History, NO_OUTPUT, Part, View, is_image, is_inline, is_pdf, payload,
};
use super::{Settings, anthropic};
use crate::wire::json::Writer;
use crate::wire::names::tool_name;
use crate::wire::replay::KeptBlock;
use crate::{CacheRetention, Quirk, ToolChoice, ToolSpec};

const MODEL_FIELDS: &str = "additionalModelRequestFields.";

pub(super) fn fragment(view: &View<'_>) -> Fragment {
    let parts = view.parts(|m| view.is_input() && is_inline(m) && (is_image(m) || is_pdf(m)));
    let empty = parts.is_empty();
    let blocks = |out: &mut Writer| {
        out.each(parts.into_iter().enumerate(), |out, (place, (part, kept))| {
            block(out, view, place, part, kept)
        });
    };
    let mut out = Writer::default();
    match view.message.as_tool_result() {
        Some(result) => {
            out.object(|out| {
                out.key("toolResult").object(|out| {
                    out.field("toolUseId", view.call_id(&result.call_id));
                    out.field("status", if result.is_error { "error" } else { "success" });
                    out.key("content").array(|out| {
                        blocks(out);
                        if empty { text(out, NO_OUTPUT) } else { out }
                    })
                })
            });
        }
        None => blocks(&mut out),
    }
    out.into()
}

fn text<'w>(out: &'w mut Writer, text: &str) -> &'w mut Writer {
    out.object(|out| out.field("text", text))
}

fn is_claude(model: &str) -> bool {
    model.contains("claude")
}

fn block<'w>(
    out: &'w mut Writer,
    view: &View<'_>,
    place: usize,
    part: Part<'_>,
    kept: &KeptBlock,
) -> &'w mut Writer {
    match part {
        Part::Text(words) => text(out, &words),
        Part::Thinking(thought) => match (&kept.redacted, &kept.signature) {
            (Some(data), _) => out.value(json!({"reasoningContent": {"redactedContent": data}})),
            (None, None) if thought.trim().is_empty() => out,
            (None, None) if is_claude(view.codec.name()) => text(out, thought),
            (None, signature) => out.object(|out| {
                out.key("reasoningContent").object(|out| {
                    out.key("reasoningText").object(|out| {
                        out.field("text", thought).optional("signature", signature.as_ref())
                    })
                })
            }),
        },
        Part::Call(call) => out.object(|out| {
            out.key("toolUse").object(|out| {
                out.field("toolUseId", call.id)
                    .field("name", call.name)
                    .key("input")
                    .raw(call.arguments)
            })
        }),
        Part::Media(media) => {
            let source = json!({"bytes": payload(media)});
            out.value(match media.mime_type.strip_prefix("image/") {
                Some(format) => json!({"image": {"format": format, "source": source}}),
                // A document needs a name that no other in the conversation has.
                None => {
                    let id: String = view.message.id().chars().filter(char::is_ascii_alphanumeric).collect();
                    json!({"document": {"format": "pdf", "name": format!("{id}-{place}"), "source": source}})
                }
            })
        }
    }
}

pub(super) fn body(out: &mut Writer, history: &History<'_>, settings: &mut Settings<'_>) {
    let codec = settings.codec;
    let marker = match settings.cache() {
        _ if !codec.has(Quirk::CacheMarkers) => None,
        CacheRetention::None => None,
        CacheRetention::Short => Some(json!({"cachePoint": {"type": "default"}})),
        CacheRetention::Long => Some(json!({"cachePoint": {"type": "default", "ttl": "1h"}})),
    };
    if let Some(system) = settings.system() {
        out.key("system").array(|out| text(out, system).each(&marker, Writer::value));
    }
    out.key("messages")
        .array(|out| history.write_alternating(out, |out| out.each(&marker, Writer::value)));
    settings.set("toolConfig", tool_config(history, settings));

    let claude = is_claude(codec.name());
    let max_tokens = match claude {
        true => Some(anthropic::set_thinking(settings, MODEL_FIELDS)),
        false => settings.max_tokens(),
    };
    if let Some(thinking) =
        settings.thinking().filter(|t| t.is_on() && codec.name().contains("gpt-"))
    {
        let field =
            if codec.name().contains("gpt-oss") { "reasoning_effort" } else { "reasoning.effort" };
        settings.set(&format!("{MODEL_FIELDS}{field}"), thinking.effort.as_str());
    }
    let temperature = settings.temperature().filter(|_| !(claude && settings.reasons()));
    settings
        .set("inferenceConfig.maxTokens", max_tokens)
        .set("inferenceConfig.temperature", temperature);
}

/// Bedrock has no way to forbid calls, and rejects a history with calls unless tools are declared.
/// So with nothing on offer, the tools that were called are declared as withdrawn.
fn tool_config(history: &History<'_>, settings: &Settings<'_>) -> Value {
    let spec = |tool: &ToolSpec| {
        let description = if tool.description.is_empty() { &tool.name } else { &tool.description };
        let schema = json!({"json": tool.parameters});
        json!({"toolSpec": {"name": tool_name(&tool.name), "description": description, "inputSchema": schema}})
    };
    let (offered, choice) = (&settings.request.tools, &settings.options.tool_choice);
    if offered.is_empty() || *choice == ToolChoice::None {
        let called: BTreeSet<_> = history.calls().map(|call| call.name.as_str()).collect();
        let withdrawn = |name| {
            ToolSpec::new(name, "No longer available: do not call it.", json!({"type": "object"}))
        };
        let tools: Vec<_> = called.into_iter().map(|name| spec(&withdrawn(name))).collect();
        return if tools.is_empty() { Value::Null } else { json!({"tools": tools}) };
    }
    let mut config = json!({"tools": offered.iter().map(spec).collect::<Vec<_>>()});
    match choice {
        ToolChoice::Required => config["toolChoice"] = json!({"any": {}}),
        ToolChoice::Tool(name) => config["toolChoice"] = json!({"tool": {"name": tool_name(name)}}),
        ToolChoice::Auto | ToolChoice::None => {}
    }
    config
}
