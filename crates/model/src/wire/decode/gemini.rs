//! The Gemini API and Vertex AI.

use std::collections::HashSet;

use agentcore_types::Usage;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{Outcome, Progress, malformed};
use crate::wire::classify;
use crate::wire::json::Lenient;
use crate::wire::replay::Kind;
use crate::{ErrorClass, Media, ModelError, StopReason, new_id};

/// Parts have no index: a run of text or of thought is one block, and any other part is its own.
/// Chunks hold whole sentences and whole calls, so they are few enough to parse as values.
#[derive(Debug, Default)]
pub(in crate::wire) struct Reader {
    key: u64,
    run: Option<Kind>,
    signed: bool,
    call_ids: HashSet<String>,
}

impl Reader {
    pub(super) fn event(&mut self, chunk: &Value, progress: &mut Progress) -> Outcome {
        progress.model(chunk["modelVersion"].text());
        usage(&chunk["usageMetadata"], progress);
        if !chunk["error"].is_null() {
            return Err(classify::in_stream("", chunk));
        }
        if let Some(reason) = chunk["promptFeedback"]["blockReason"].nonempty() {
            progress.refuse(reason);
        }
        let candidate = &chunk["candidates"][0];
        for part in candidate["content"]["parts"].items() {
            self.part(part, progress)?;
        }
        match candidate["finishReason"].text() {
            "" => {}
            "STOP" => progress.stop(StopReason::Stop),
            "MAX_TOKENS" | "CONTINUATION" => progress.stop(StopReason::Length),
            "MALFORMED_RESPONSE" => {
                return Err(ModelError::new(
                    ErrorClass::Server,
                    "the model wrote a malformed reply",
                ));
            }
            other => progress.refuse(other),
        }
        Ok(())
    }

    fn part(&mut self, part: &Value, progress: &mut Progress) -> Outcome {
        let signature = part["thoughtSignature"].text();
        let kind = if let Some(call) = part.get("functionCall") {
            self.begin(None);
            let given = call["id"].nonempty().filter(|id| self.call_ids.insert((*id).to_owned()));
            progress.call(
                self.key,
                &given.map_or_else(|| new_id("call"), Into::into),
                call["name"].text(),
            );
            if call["args"].is_object() {
                progress.append(Kind::Call, self.key, &call["args"].to_string());
            }
            Kind::Call
        } else if let Some(inline) = part.get("inlineData") {
            self.begin(None);
            let data = STANDARD.decode(inline["data"].text()).map_err(malformed)?;
            progress.media(self.key, Media::bytes(inline["mimeType"].text(), data));
            Kind::Media
        } else {
            let text = part["text"].text();
            if text.is_empty() && signature.is_empty() {
                return Ok(());
            }
            let kind = if part["thought"] == true { Kind::Thinking } else { Kind::Text };
            // Two signatures cannot share a block.
            if self.run != Some(kind) || (self.signed && !signature.is_empty()) {
                self.begin(Some(kind));
            }
            progress.append(kind, self.key, text);
            kind
        };
        self.signed |= !signature.is_empty();
        progress.append_signature(kind, self.key, signature);
        Ok(())
    }

    fn begin(&mut self, run: Option<Kind>) {
        (self.key, self.run, self.signed) = (self.key + 1, run, false);
    }
}

fn usage(reported: &Value, progress: &mut Progress) {
    let count = |key: &str| reported[key].count();
    // Vertex sends the object without counts until the last chunk.
    if reported.get("promptTokenCount").or(reported.get("candidatesTokenCount")).is_some() {
        progress.gross_usage(Usage {
            input: count("promptTokenCount").saturating_add(count("toolUsePromptTokenCount")),
            output: count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount")),
            cache_read: count("cachedContentTokenCount"),
            cache_write: 0,
        });
    }
}
