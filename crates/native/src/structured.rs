//! Answers that must match a JSON Schema.
//!
//! The schema goes into the prompt and the check is ours, so it works on every provider, with or
//! without tools.

use agentcore_loop::Schema;
use serde_json::Value;

/// How often the model is asked to correct one answer.
pub(crate) const MAX_CORRECTIONS: u32 = 3;

pub(crate) fn instructions(schema: &Value) -> String {
    format!(
        "# The form of your answer\n\n\
         A program reads your last message. It must be one JSON value that matches this JSON \
         Schema, with no other text:\n\n{schema}"
    )
}

pub(crate) fn correction(problem: &str) -> String {
    format!("That answer was rejected:\n{problem}\n\nSend the corrected JSON, and nothing else.")
}

/// The answer as bare JSON. Models often put it in a code fence, which does no harm.
pub(crate) fn check(schema: &Schema, answer: &str) -> Result<String, String> {
    let fenced = || {
        let (_, rest) = answer.split_once("```")?;
        let (inner, _) = rest.split_once('\n')?.1.rsplit_once("```")?;
        Some((inner, serde_json::from_str(inner).ok()?))
    };
    let (text, value) = match serde_json::from_str::<Value>(answer) {
        Ok(value) => (answer, value),
        Err(cause) => fenced().ok_or_else(|| format!("it is not JSON: {cause}"))?,
    };
    schema.check(&value).map(|()| text.trim().to_owned())
}
