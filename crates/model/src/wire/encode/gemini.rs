//! The Gemini API and Vertex AI.

use agentcore_types::Effort;
use serde_json::{Value, json};

use super::Settings;
use super::history::{
    Fragment, History, Part, View, is_inline, is_pdf, media_of, payload, text_of,
    write_after_batch, write_main,
};
use crate::wire::json::Writer;
use crate::wire::names::tool_name;
use crate::{Media, MediaKind, Quirk, Role, ToolChoice, ToolResultMessage};

/// Google's stand-in for the signature of a call that Gemini did not write.
const FOREIGN_CALL: &str = "skip_thought_signature_validator";

fn accepts(media: &Media) -> bool {
    media.kind() != MediaKind::File || is_pdf(media) || media.mime_type.starts_with("text/")
}

pub(super) fn fragment(view: &View<'_>) -> Fragment {
    if let Some(result) = view.message.as_tool_result() {
        return tool_result(view, result);
    }
    let early = view.codec.has(Quirk::EarlyGemini);
    let mut stand_in = (!early && view.kept.is_none() && view.codec.name().contains("gemini"))
        .then_some(FOREIGN_CALL);
    let mut out = Writer::default();
    out.each(view.parts(accepts), |out, (part, kept)| {
        out.object(|out| {
            let mut signature = kept.signature.as_deref();
            match part {
                Part::Text(text) => out.field("text", text),
                Part::Thinking(thought) => out.field("text", thought).field("thought", true),
                Part::Media(media) => media_field(out, media),
                Part::Call(call) => {
                    signature = signature.or(stand_in.take());
                    out.key("functionCall").object(|out| {
                        out.optional("id", (!early).then_some(call.id)).field("name", call.name);
                        out.key("args").raw(call.arguments)
                    })
                }
            };
            out.optional("thoughtSignature", signature)
        })
    });
    out.into()
}

fn tool_result(view: &View<'_>, result: &ToolResultMessage) -> Fragment {
    let early = view.codec.has(Quirk::EarlyGemini);
    let parts = view.parts(accepts);
    let fits_inside = |m: &&Media| {
        !early && is_inline(m) && !matches!(m.kind(), MediaKind::Audio | MediaKind::Video)
    };
    let (inside, after): (Vec<_>, Vec<_>) = media_of(&parts).partition(fits_inside);
    let (mut out, mut after_batch) = (Writer::default(), Writer::default());
    out.object(|out| {
        out.key("functionResponse").object(|out| {
            out.optional("id", (!early).then(|| view.call_id(&result.call_id)));
            out.field("name", tool_name(&result.tool_name));
            let outcome = if result.is_error { "error" } else { "output" };
            out.key("response").object(|out| out.field(outcome, text_of(&parts)));
            if inside.is_empty() {
                out
            } else {
                out.key("parts").array(|out| out.each(inside, media_part))
            }
        })
    });
    after_batch.each(after, media_part);
    Fragment::new(out, after_batch)
}

fn media_part<'w>(out: &'w mut Writer, media: &Media) -> &'w mut Writer {
    out.object(|out| media_field(out, media))
}

fn media_field<'w>(out: &'w mut Writer, media: &Media) -> &'w mut Writer {
    let (outer, inner) =
        if is_inline(media) { ("inlineData", "data") } else { ("fileData", "fileUri") };
    out.key(outer)
        .object(|out| out.field("mimeType", &media.mime_type).field(inner, payload(media)))
}

pub(super) fn body(out: &mut Writer, history: &History<'_>, settings: &mut Settings<'_>) {
    if let Some(system) = settings.system() {
        out.key("systemInstruction").object(|out| {
            out.key("parts").array(|out| out.object(|out| out.field("text", system)))
        });
    }
    out.key("contents").array(|out| {
        out.each(history.batches(), |out, batch| {
            let role = if batch[0].role() == Role::Assistant { "model" } else { "user" };
            out.object(|out| {
                out.field("role", role).key("parts").array(|out| write_main(out, batch))
            });
            write_after_batch(out, batch, "parts")
        })
    });
    if !settings.request.tools.is_empty() {
        let declarations = settings.request.tools.iter().map(|tool| {
            let mut schema = tool.parameters.clone();
            const_as_enum(&mut schema);
            json!({"name": tool_name(&tool.name), "description": tool.description, "parametersJsonSchema": schema})
        });
        out.field("tools", json!([{"functionDeclarations": declarations.collect::<Vec<_>>()}]));
        let choice = match &settings.options.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::None => json!({"mode": "NONE"}),
            ToolChoice::Required => json!({"mode": "ANY"}),
            ToolChoice::Tool(name) => {
                json!({"mode": "ANY", "allowedFunctionNames": [tool_name(name)]})
            }
        };
        settings.set("toolConfig.functionCallingConfig", choice);
    }
    settings.set("generationConfig.maxOutputTokens", settings.max_tokens());
    settings.set("generationConfig.temperature", settings.temperature());
    if let Some(thinking) = settings.thinking() {
        let mut config = json!({"includeThoughts": thinking.is_on()});
        if settings.codec.has(Quirk::EarlyGemini) {
            config["thinkingBudget"] = thinking.budget.into();
        } else {
            let level = thinking.effort.clamp(Effort::Minimal, Effort::High);
            config["thinkingLevel"] = level.as_str().to_ascii_uppercase().into();
        }
        settings.set("generationConfig.thinkingConfig", config);
    }
}

/// Gemini does not know `const`. Only schemas are visited, so a property of that name is safe.
fn const_as_enum(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(const_as_enum),
        Value::Object(keywords) => {
            if let Some(only) = keywords.remove("const") {
                keywords.insert("enum".to_owned(), json!([only]));
            }
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    (
                        "properties" | "patternProperties" | "$defs" | "definitions",
                        Value::Object(named),
                    ) => {
                        named.values_mut().for_each(const_as_enum);
                    }
                    (
                        "items"
                        | "prefixItems"
                        | "additionalProperties"
                        | "anyOf"
                        | "oneOf"
                        | "allOf"
                        | "not",
                        inner,
                    ) => {
                        const_as_enum(inner);
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
