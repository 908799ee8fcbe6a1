//! OpenAI Responses, also on Azure and for Codex.

use serde_json::{Value, json};

use super::history::{
    Fragment, History, NO_OUTPUT, Part, View, file_name, is_image, is_inline, is_pdf, media_of,
    text_of, url_of, write_main,
};
use super::{Settings, hint};
use crate::wire::json::{Lenient, Writer};
use crate::wire::names::tool_name;
use crate::wire::replay::KeptBlock;
use crate::{CacheRetention, Message, ToolChoice, WireApi};

const MIN_OUTPUT_TOKENS: u32 = 16;

type Parts<'a> = [(Part<'a>, &'a KeptBlock)];

pub(super) fn fragment(view: &View<'_>) -> Fragment {
    let parts = view.parts(|media| view.is_input() && (is_image(media) || is_pdf(media)));
    let mut out = Writer::default();
    match view.message {
        Message::Tool(result) => out.object(|out| {
            out.field("type", "function_call_output")
                .field("call_id", view.call_id(&result.call_id));
            match media_of(&parts).next() {
                Some(_) => out.key("output").array(|out| input(out, &parts)),
                None if parts.is_empty() => out.field("output", NO_OUTPUT),
                None => out.field("output", text_of(&parts)),
            }
        }),
        _ if parts.is_empty() => &mut out,
        Message::Assistant(_) => output(&mut out, &parts),
        Message::User(_) | Message::System(_) => out.object(|out| {
            out.field("type", "message")
                .field("role", if view.is_input() { "user" } else { "developer" });
            out.key("content").array(|out| input(out, &parts))
        }),
    };
    out.into()
}

fn input<'w>(out: &'w mut Writer, parts: &Parts<'_>) -> &'w mut Writer {
    out.each(parts, |out, (part, _)| match part {
        Part::Text(text) => out.object(|out| out.field("type", "input_text").field("text", text)),
        Part::Media(media) => out.value(match (is_pdf(media), is_inline(media)) {
            (true, true) => json!({"type": "input_file", "filename": file_name(media), "file_data": url_of(media)}),
            (true, false) => json!({"type": "input_file", "file_url": url_of(media)}),
            (false, _) => json!({"type": "input_image", "detail": "auto", "image_url": url_of(media)}),
        }),
        Part::Thinking(_) | Part::Call(_) => out,
    })
}

fn output<'w>(out: &'w mut Writer, parts: &Parts<'_>) -> &'w mut Writer {
    let is_thinking = |part: &Part<'_>| matches!(part, Part::Thinking(_));
    // Nothing is stored on the server, so a reasoning item must carry its own content.
    let stands_alone = |item: &Value| {
        item["encrypted_content"].nonempty().is_some() || !item["content"].items().is_empty()
    };
    // An item's identifier ties it to the reasoning before it, which must then be there too.
    let linked = parts.iter().all(|(part, kept)| !is_thinking(part) || stands_alone(&kept.item));
    // Reasoning that nothing follows is rejected.
    let end = parts.iter().rposition(|(part, _)| !is_thinking(part)).map_or(0, |last| last + 1);
    out.each(&parts[..end], |out, (part, kept)| {
        let id = kept.item["id"].nonempty().filter(|id| linked && id.len() <= 64);
        match part {
            Part::Thinking(_) if linked => out.value(&kept.item),
            Part::Text(text) => out.object(|out| {
                out.field("type", "message")
                    .field("role", "assistant")
                    .field("status", "completed");
                out.optional("id", id).optional("phase", kept.item["phase"].nonempty());
                out.key("content").array(|out| {
                    out.object(|out| {
                        out.field("type", "output_text")
                            .field("text", text)
                            .key("annotations")
                            .raw("[]")
                    })
                })
            }),
            Part::Call(call) => out.object(|out| {
                out.field("type", "function_call").optional("id", id).field("call_id", &call.id);
                out.field("name", &call.name).field("arguments", call.arguments)
            }),
            Part::Thinking(_) | Part::Media(_) => out,
        }
    })
}

pub(super) fn body(out: &mut Writer, history: &History<'_>, settings: &mut Settings<'_>) {
    let (codec, tools) = (settings.codec, &settings.request.tools);
    let codex = codec.api == WireApi::CodexResponses;
    out.field("model", codec.name()).field("stream", true).field("store", false);
    // The subscription endpoint rejects a request without instructions.
    out.optional(
        "instructions",
        settings.system().or(codex.then_some("You are a helpful assistant.")),
    );
    if !tools.is_empty() {
        out.key("tools").array(|out| {
            out.each(tools.iter(), |out, tool| {
                out.object(|out| {
                    out.field("type", "function").field("name", tool_name(&tool.name));
                    out.field("description", &tool.description)
                        .field("parameters", &tool.parameters);
                    out.field("strict", false)
                })
            })
        });
        let choice = match &settings.options.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Tool(name) => json!({"type": "function", "name": tool_name(name)}),
        };
        settings.set("tool_choice", choice);
    }
    out.key("input").array(|out| write_main(out, &history.entries));

    let reasons = settings.reasons();
    settings.set("reasoning.effort", settings.thinking().map(|thinking| thinking.effort.as_str()));
    settings.set("reasoning.summary", reasons.then_some("auto"));
    if reasons || codec.model.reasoning == Some(true) {
        settings.set("include", json!(["reasoning.encrypted_content"]));
    }
    settings.set("temperature", settings.temperature().filter(|_| !reasons));
    settings.set("prompt_cache_key", settings.cache_key());
    if codex {
        hint(&mut settings.headers, "openai-beta", "responses=experimental");
        hint(&mut settings.headers, "originator", "agentcore");
        settings
            .cache_key()
            .into_iter()
            .for_each(|key| hint(&mut settings.headers, "session-id", key));
    } else {
        settings.set(
            "max_output_tokens",
            settings.max_tokens().map(|limit| limit.max(MIN_OUTPUT_TOKENS)),
        );
        settings.set(
            "prompt_cache_retention",
            (settings.cache() == CacheRetention::Long).then_some("24h"),
        );
    }
}
