//! Anthropic Messages.

use agentcore_types::Effort;
use serde_json::{Value, json};

use super::history::{
    Fragment, History, NO_OUTPUT, Part, View, is_image, is_inline, is_pdf, payload,
};
use super::{Settings, hint};
use crate::wire::json::Writer;
use crate::wire::names::tool_name;
use crate::wire::replay::KeptBlock;
use crate::{Media, Quirk, ToolChoice};

/// The output limit of a model whose own is not known. The API requires one.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
const MIN_BUDGET: u32 = 1024;

pub(super) fn fragment(view: &View<'_>) -> Fragment {
    let parts = view.parts(|media| view.is_input() && (is_image(media) || is_pdf(media)));
    let mut out = Writer::default();
    match view.message.as_tool_result() {
        Some(result) => out.object(|out| {
            out.field("type", "tool_result").field("tool_use_id", view.call_id(&result.call_id));
            out.optional("is_error", result.is_error.then_some(true));
            out.key("content").array(|out| match parts.is_empty() {
                true => text(out, NO_OUTPUT),
                false => out.each(parts, |out, (part, kept)| block(out, view, part, kept)),
            })
        }),
        None => out.each(parts, |out, (part, kept)| block(out, view, part, kept)),
    };
    out.into()
}

pub(super) fn text<'w>(out: &'w mut Writer, text: &str) -> &'w mut Writer {
    out.object(|out| out.field("type", "text").field("text", text))
}

fn block<'w>(
    out: &'w mut Writer,
    view: &View<'_>,
    part: Part<'_>,
    kept: &KeptBlock,
) -> &'w mut Writer {
    match part {
        Part::Text(words) => text(out, &words),
        Part::Thinking(_) if kept.redacted.is_some() => {
            out.object(|out| out.field("type", "redacted_thinking").field("data", &kept.redacted))
        }
        Part::Thinking(thought)
            if kept.signature.is_some() || view.codec.has(Quirk::EmptySignature) =>
        {
            let signature = kept.signature.as_deref().unwrap_or_default();
            out.object(|out| {
                out.field("type", "thinking")
                    .field("thinking", thought)
                    .field("signature", signature)
            })
        }
        Part::Thinking(thought) if thought.trim().is_empty() => out,
        Part::Thinking(thought) => text(out, thought),
        Part::Call(call) => out.object(|out| {
            out.field("type", "tool_use").field("id", call.id).field("name", call.name);
            out.key("input").raw(call.arguments)
        }),
        Part::Media(media) => out.object(|out| {
            out.field("type", if is_pdf(media) { "document" } else { "image" });
            out.key("source").object(|out| source(out, media))
        }),
    }
}

fn source<'w>(out: &'w mut Writer, media: &Media) -> &'w mut Writer {
    match is_inline(media) {
        true => out
            .field("type", "base64")
            .field("media_type", &media.mime_type)
            .field("data", payload(media)),
        false => out.field("type", "url").field("url", payload(media)),
    }
}

/// Puts a cache marker, if there is one, on the object that was written last.
pub(super) fn mark<'w>(out: &'w mut Writer, marker: Option<&Value>) -> &'w mut Writer {
    match marker {
        Some(marker) => out.reopen("}", |out| out.field("cache_control", marker)),
        None => out,
    }
}

pub(super) fn body(out: &mut Writer, history: &History<'_>, settings: &mut Settings<'_>) {
    let (codec, tools) = (settings.codec, &settings.request.tools);
    let marker = settings.cache_control();
    let marker = marker.as_ref();
    out.field("model", codec.name()).field("stream", true);
    if let Some(system) = settings.system() {
        out.key("system").array(|out| mark(text(out, system), marker));
    }
    if !tools.is_empty() {
        out.key("tools").array(|out| {
            out.each(tools.iter(), |out, tool| {
                out.object(|out| {
                    out.field("name", tool_name(&tool.name))
                        .field("description", &tool.description);
                    out.field("input_schema", &tool.parameters)
                })
            });
            mark(out, marker.filter(|_| !codec.has(Quirk::NoToolCache)))
        });
        let choice = match &settings.options.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => json!({"type": "none"}),
            ToolChoice::Required => json!({"type": "any"}),
            ToolChoice::Tool(name) => json!({"type": "tool", "name": tool_name(name)}),
        };
        settings.set("tool_choice", choice);
    }
    out.key("messages").array(|out| history.write_alternating(out, |out| mark(out, marker)));

    let max_tokens = set_thinking(settings, "");
    let temperature = settings.temperature().filter(|_| !settings.reasons());
    settings.set("max_tokens", max_tokens).set("temperature", temperature);
    let always_reasons = codec.model.quirks.nearest_effort(Effort::None) != Effort::None;
    if codec.has(Quirk::BoundThinking) && (always_reasons || settings.reasons()) {
        settings.set("thinking.type", "adaptive").set("thinking.display", "summarized");
        settings.set("thinking.block_binding.prefix_mismatch_behavior", "drop_block");
        hint(&mut settings.headers, "anthropic-beta", "thinking-binding-controls-2026-08-01");
    }
    hint(&mut settings.headers, "anthropic-version", "2023-06-01");
}

/// Sets Claude's reasoning fields under `prefix`, and returns the output limit that goes with them.
pub(super) fn set_thinking(settings: &mut Settings<'_>, prefix: &str) -> u32 {
    let limit = settings
        .max_tokens()
        .or(settings.codec.model.max_output_tokens)
        .unwrap_or(DEFAULT_MAX_TOKENS);
    let Some(thinking) = settings.thinking() else { return limit };
    let (fields, limit) = if !thinking.is_on() {
        (json!({"type": "disabled"}), limit)
    } else if settings.codec.has(Quirk::AdaptiveThinking) {
        settings.set(
            &format!("{prefix}output_config.effort"),
            thinking.effort.max(Effort::Low).as_str(),
        );
        (json!({"type": "adaptive", "display": "summarized"}), limit)
    } else {
        // The budget must be below the limit, and should leave room for an answer.
        let budget = thinking.budget.min(limit.saturating_sub(MIN_BUDGET)).max(MIN_BUDGET);
        (json!({"type": "enabled", "budget_tokens": budget}), limit.max(budget + 1))
    };
    settings.set(&format!("{prefix}thinking"), fields);
    limit
}
