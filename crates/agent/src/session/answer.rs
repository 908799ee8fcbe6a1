//! Checks an agent's answer against the caller's JSON Schema.

use serde_json::Value;

/// A schema, compiled.
#[derive(Debug)]
pub(crate) struct AnswerSchema(jsonschema::Validator);

impl AnswerSchema {
    /// The error says what is wrong with the schema.
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        if !schema.is_object() {
            return Err("it is not a JSON object".into());
        }
        jsonschema::validator_for(schema).map(Self).map_err(|error| error.to_string())
    }

    /// The answer as data: `output` where the agent gave one, else its text read as JSON.
    pub(crate) fn check(&self, output: Option<Value>, text: &str) -> Result<Value, String> {
        let parse = || {
            serde_json::from_str(unfenced(text))
                .map_err(|error| format!("the answer is not JSON: {error}"))
        };
        let answer = output.map_or_else(parse, Ok)?;
        match self.0.validate(&answer) {
            Ok(()) => Ok(answer),
            Err(error) => Err(format!(
                "the answer does not fit the schema at `{}`: {error}",
                error.instance_path()
            )),
        }
    }
}

/// Models often wrap JSON in a Markdown code block.
fn unfenced(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    inside.map_or(text, |inside| inside.trim_start_matches("json"))
}
