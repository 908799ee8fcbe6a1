//! OpenAI Chat Completions, its imitators, and Mistral.

use serde_json::{Value, json};

use super::anthropic::{mark, text};
use super::history::{
    Fragment, History, NO_OUTPUT, Part, View, file_name, is_image, is_inline, is_pdf, media_of,
    payload, text_of, url_of, write_after_batch, write_main,
};
use super::{Codec, Settings, hint};
use crate::api::Dialect;
use crate::wire::json::Writer;
use crate::wire::names::tool_name;
use crate::wire::replay::KeptBlock;
use crate::{Media, Message, Quirk, Role, ToolChoice};

type Parts<'a> = [(Part<'a>, &'a KeptBlock)];

fn is_mistral(codec: &Codec) -> bool {
    codec.dialect() == Dialect::Mistral
}

fn system_role(codec: &Codec) -> &'static str {
    if codec.has(Quirk::DeveloperRole) && codec.model.reasoning == Some(true) {
        "developer"
    } else {
        "system"
    }
}

fn audio_format(media: &Media) -> Option<&'static str> {
    match media.mime_type.as_str() {
        "audio/wav" | "audio/x-wav" => Some("wav"),
        "audio/mpeg" | "audio/mp3" => Some("mp3"),
        _ => None,
    }
}

pub(super) fn fragment(view: &View<'_>) -> Fragment {
    let codec = view.codec;
    let attachable =
        |m: &Media| !is_mistral(codec) && is_inline(m) && (is_pdf(m) || audio_format(m).is_some());
    let parts = view.parts(|media| view.is_input() && (is_image(media) || attachable(media)));
    let has_media = media_of(&parts).next().is_some();
    let (mut out, mut after_batch) = (Writer::default(), Writer::default());
    match view.message {
        Message::Tool(result) => {
            let id = view.call_id(&result.call_id);
            if has_media {
                text(&mut after_batch, &format!("Attached to the result of call {id}:"));
                after_batch.each(media_of(&parts), |out, media| attachment(out, codec, media));
            }
            let words = match text_of(&parts) {
                words if !words.is_empty() => words,
                _ => if has_media { "(see the attachment below)" } else { NO_OUTPUT }.into(),
            };
            out.object(|out| {
                out.field("role", "tool").field("tool_call_id", id);
                out.optional("name", is_mistral(codec).then(|| tool_name(&result.tool_name)));
                content(out, codec, &words)
            });
        }
        _ if parts.iter().all(|(part, _)| matches!(part, Part::Thinking(_))) => {}
        Message::Assistant(_) => _ = out.object(|out| reply(out, view, &parts)),
        Message::User(_) if has_media => {
            out.object(|out| {
                out.field("role", "user").key("content").array(|out| {
                    out.each(&parts, |out, (part, _)| match part {
                        Part::Text(words) => text(out, words),
                        Part::Media(media) => attachment(out, codec, media),
                        Part::Thinking(_) | Part::Call(_) => out,
                    })
                })
            });
        }
        Message::User(_) | Message::System(_) => {
            let role = if view.is_input() { "user" } else { system_role(codec) };
            out.object(|out| content(out.field("role", role), codec, &text_of(&parts)));
        }
    }
    Fragment::new(out, after_batch)
}

/// Text as a string, which every host takes, or as a list where a cache marker may have to go in.
fn content<'w>(out: &'w mut Writer, codec: &Codec, words: &str) -> &'w mut Writer {
    match codec.has(Quirk::CacheMarkers) {
        true => out.key("content").array(|out| text(out, words)),
        false => out.field("content", words),
    }
}

fn attachment<'w>(out: &'w mut Writer, codec: &Codec, media: &Media) -> &'w mut Writer {
    out.value(match audio_format(media) {
        Some(format) => json!({"type": "input_audio", "input_audio": {"data": payload(media), "format": format}}),
        None if is_pdf(media) => {
            json!({"type": "file", "file": {"filename": file_name(media), "file_data": url_of(media)}})
        }
        None if is_mistral(codec) => json!({"type": "image_url", "image_url": url_of(media)}),
        None => json!({"type": "image_url", "image_url": {"url": url_of(media)}}),
    })
}

fn reply<'w>(out: &'w mut Writer, view: &View<'_>, parts: &Parts<'_>) -> &'w mut Writer {
    let words = text_of(parts);
    let thinking = parts.iter().find_map(|(part, kept)| match part {
        Part::Thinking(thought) => {
            Some((kept.field.as_deref().unwrap_or("reasoning_content"), *thought))
        }
        _ => None,
    });
    out.field("role", "assistant");
    if let Some((_, thought)) = thinking.filter(|_| is_mistral(view.codec)) {
        out.key("content").array(|out| {
            out.object(|out| {
                out.field("type", "thinking").key("thinking").array(|out| text(out, thought))
            });
            if words.is_empty() { out } else { text(out, &words) }
        });
    } else {
        let needed = !words.is_empty() || view.codec.has(Quirk::EmptyContent);
        out.field("content", needed.then_some(words));
        let details =
            view.kept.as_ref().map(|kept| &kept.details).filter(|details| !details.is_empty());
        // The details hold the reasoning's text as well.
        let thinking = thinking.filter(|_| details.is_none());
        out.each(thinking, |out, (field, thought)| out.field(field, thought));
        if view.codec.has(Quirk::ReasoningContent)
            && thinking.is_none_or(|(field, _)| field != "reasoning_content")
        {
            out.field("reasoning_content", "");
        }
        out.optional("reasoning_details", details);
        out.optional("reasoning_opaque", view.kept.as_ref().and_then(|kept| kept.opaque.as_ref()));
    }
    if view.message.tool_calls().next().is_none() {
        return out;
    }
    out.key("tool_calls").array(|out| {
        out.each(parts, |out, (part, kept)| match part {
            Part::Call(call) => out.object(|out| {
                out.field("id", &call.id).field("type", "function");
                out.key("function")
                    .object(|out| out.field("name", &call.name).field("arguments", call.arguments));
                out.optional("extra_content", Some(&kept.item).filter(|extra| !extra.is_null()))
            }),
            _ => out,
        })
    })
}

pub(super) fn body(out: &mut Writer, history: &History<'_>, settings: &mut Settings<'_>) {
    let codec = settings.codec;
    out.field("model", codec.name()).field("stream", true);
    out.key("messages").array(|out| messages(out, history, settings));
    tools(out, history, settings);
    set_reasoning(settings);

    let old_name = is_mistral(codec) || codec.has(Quirk::MaxTokens);
    settings
        .set(if old_name { "max_tokens" } else { "max_completion_tokens" }, settings.max_tokens());
    settings.set("temperature", settings.temperature());
    let cache_key =
        settings.cache_key().filter(|_| is_mistral(codec) || codec.has(Quirk::CacheKey));
    settings.set("prompt_cache_key", cache_key);
    if is_mistral(codec) {
        cache_key.into_iter().for_each(|key| hint(&mut settings.headers, "x-affinity", key));
    } else {
        settings.set("stream_options.include_usage", true);
    }
}

fn messages<'w>(
    out: &'w mut Writer,
    history: &History<'_>,
    settings: &Settings<'_>,
) -> &'w mut Writer {
    let codec = settings.codec;
    let marker = settings.cache_control().filter(|_| codec.has(Quirk::CacheMarkers));
    if let Some(system) = settings.system() {
        out.object(|out| content(out.field("role", system_role(codec)), codec, system));
        mark_last_part(out, marker.as_ref());
    }
    out.each(history.batches(), |out, batch| {
        write_after_batch(write_main(out, batch), batch, "content")
    });
    let ends_with_input = history.entries.last().is_some_and(|last| last.role() != Role::Assistant);
    mark_last_part(out, marker.as_ref().filter(|_| ends_with_input))
}

/// Marks the last part of the message just written, whose last field must be a list of parts.
fn mark_last_part<'w>(out: &'w mut Writer, marker: Option<&Value>) -> &'w mut Writer {
    if marker.is_some() { out.reopen("]}", |out| mark(out, marker)) } else { out }
}

fn tools(out: &mut Writer, history: &History<'_>, settings: &mut Settings<'_>) {
    let (codec, tools) = (settings.codec, &settings.request.tools);
    // Proxies for Claude need the field whenever the history has calls.
    if tools.is_empty() && (is_mistral(codec) || history.calls().next().is_none()) {
        return;
    }
    out.key("tools").array(|out| {
        out.each(tools.iter(), |out, tool| {
            out.object(|out| {
                out.field("type", "function").key("function").object(|out| {
                    out.field("name", tool_name(&tool.name))
                        .field("description", &tool.description);
                    out.field("parameters", &tool.parameters)
                })
            })
        })
    });
    if !tools.is_empty() {
        let choice = match &settings.options.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Tool(name) => {
                json!({"type": "function", "function": {"name": tool_name(name)}})
            }
        };
        settings
            .set("tool_choice", choice)
            .set("tool_stream", codec.has(Quirk::ToolStream).then_some(true));
    }
}

fn set_reasoning(settings: &mut Settings<'_>) {
    let (codec, Some(thinking)) = (settings.codec, settings.thinking()) else { return };
    let (on, effort) = (thinking.is_on(), thinking.effort.as_str());
    let switched = if codec.has(Quirk::NestedEffort) {
        settings.set("reasoning.effort", effort);
        return;
    } else if codec.has(Quirk::ThinkingType) {
        Some(("thinking.type", json!(if on { "enabled" } else { "disabled" })))
    } else if codec.has(Quirk::EnableThinking) {
        Some(("enable_thinking", json!(on)))
    } else if codec.has(Quirk::NestedEnabled) {
        Some(("reasoning.enabled", json!(on)))
    } else if is_mistral(codec) && codec.has(Quirk::NoEffort) {
        Some(("prompt_mode", json!(on.then_some("reasoning"))))
    } else {
        None
    };
    if !codec.has(Quirk::NoEffort) && (on || switched.is_none()) {
        settings.set("reasoning_effort", effort);
    }
    if let Some((path, value)) = switched {
        settings.set(path, value);
    }
}
