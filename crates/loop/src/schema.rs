//! Checking JSON against a schema, in words that a model can act on.

use serde_json::Value;

use crate::{BoxError, shorten};

const MAX_PROBLEMS: usize = 8;
const MAX_PROBLEM_BYTES: usize = 400;

/// A compiled JSON Schema. It coerces nothing, and never fetches a `$ref`.
#[derive(Debug, Clone)]
pub struct Schema(jsonschema::Validator);

impl Schema {
    /// Compiles `schema`.
    pub fn compile(schema: &Value) -> Result<Self, BoxError> {
        Ok(Self(jsonschema::validator_for(schema).map_err(|error| error.to_string())?))
    }

    /// Checks `value`. The error lists the first few problems, one to a line, with their places.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let problems = self.0.iter_errors(value).take(MAX_PROBLEMS).map(|error| {
            let problem = shorten(&error.to_string(), MAX_PROBLEM_BYTES).into_owned();
            match error.instance_path().to_string().as_str() {
                "" => problem,
                place => format!("at {place}: {problem}"),
            }
        });
        Err(problems.collect::<Vec<_>>().join("\n"))
    }
}
