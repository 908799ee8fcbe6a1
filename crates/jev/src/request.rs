//! Questions, their checks, and their form on the wire.

use std::collections::HashSet;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::Error;

/// A state, and questions that are each judged against it alone.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// Text or structured JSON.
    pub state: Value,
    /// Each question with its id, in the order that they are sent.
    pub questions: Vec<(String, Question)>,
}

/// One typed question. Instructions and descriptions are text, structured JSON or null.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Question {
    /// How probable is it that this is true?
    Noul {
        /// What to judge.
        instructions: Value,
        /// What true means, and what false means.
        criteria: Option<(Value, Value)>,
    },
    /// Which one of these?
    Choice {
        /// What to judge.
        instructions: Value,
        /// From 2 to 255 names with their descriptions. The model sees them in this order.
        options: Vec<(String, Value)>,
    },
    /// Where on this scale?
    Score {
        /// What to judge.
        instructions: Value,
        /// From 2 to 10 descriptions, lowest first.
        levels: Vec<Value>,
    },
}

impl Request {
    /// A request about `state`, with no question yet.
    pub fn new(state: impl Into<Value>) -> Self {
        Self { state: state.into(), questions: Vec::new() }
    }

    /// Adds a question, whose answer comes back under `id`.
    pub fn ask(mut self, id: impl Into<String>, question: Question) -> Self {
        self.questions.push((id.into(), question));
        self
    }

    /// Checks all that can be checked before sending.
    pub fn validate(&self) -> Result<(), Error> {
        let invalid = |cause: &str| Err(Error::InvalidRequest(cause.to_owned()));
        if is_blank(&self.state) {
            return invalid("the state is empty");
        }
        if self.questions.is_empty() {
            return invalid("there are no questions");
        }
        if !has_distinct_names(&self.questions) {
            return invalid("question ids must be distinct and not empty");
        }
        for (id, question) in &self.questions {
            if let Some(flaw) = question.flaw() {
                return invalid(&format!("question {id:?} {flaw}"));
            }
        }
        Ok(())
    }

    /// The JSON that is sent to ask `model`.
    pub fn body(&self, model: &str) -> String {
        #[derive(Serialize)]
        struct Body<'a> {
            state: &'a Value,
            questions: InOrder<'a, String, Question>,
            model: &'a str,
        }
        let body = Body { state: &self.state, questions: InOrder(&self.questions), model };
        serde_json::to_string(&body).expect("every key is a string")
    }
}

impl Question {
    /// A yes-or-no question.
    pub fn noul(instructions: impl Into<Value>) -> Self {
        Self::Noul { instructions: instructions.into(), criteria: None }
    }

    /// A yes-or-no question that says what each answer means.
    pub fn noul_with(
        instructions: impl Into<Value>,
        when_true: impl Into<Value>,
        when_false: impl Into<Value>,
    ) -> Self {
        let criteria = Some((when_true.into(), when_false.into()));
        Self::Noul { instructions: instructions.into(), criteria }
    }

    /// A choice between named options.
    pub fn choice(
        instructions: impl Into<Value>,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
    ) -> Self {
        let options = options.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
        Self::Choice { instructions: instructions.into(), options }
    }

    /// A score on levels that are numbered from 0.
    pub fn score(
        instructions: impl Into<Value>,
        levels: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        let levels = levels.into_iter().map(Into::into).collect();
        Self::Score { instructions: instructions.into(), levels }
    }

    fn flaw(&self) -> Option<&'static str> {
        match self {
            Self::Noul { instructions, criteria } => {
                let described = criteria.iter().any(|(yes, no)| !is_blank(yes) || !is_blank(no));
                (is_blank(instructions) && !described).then_some("needs instructions or criteria")
            }
            Self::Choice { options, .. } => {
                let valid = (2..=255).contains(&options.len()) && has_distinct_names(options);
                (!valid).then_some("needs 2 to 255 options with distinct names that are not empty")
            }
            Self::Score { levels, .. } => {
                (!(2..=10).contains(&levels.len())).then_some("needs 2 to 10 levels")
            }
        }
    }
}

impl Serialize for Question {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, instructions) = match self {
            Self::Noul { instructions, .. } => ("noul", instructions),
            Self::Choice { instructions, .. } => ("choice", instructions),
            Self::Score { instructions, .. } => ("score", instructions),
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", kind)?;
        map.serialize_entry("instructions", instructions)?;
        match self {
            Self::Noul { criteria: None, .. } => {}
            Self::Noul { criteria: Some((yes, no)), .. } => {
                map.serialize_entry("criteria", &InOrder(&[("true", yes), ("false", no)]))?;
            }
            Self::Choice { options, .. } => map.serialize_entry("criteria", &InOrder(options))?,
            Self::Score { levels, .. } => map.serialize_entry("criteria", levels)?,
        }
        map.end()
    }
}

/// A JSON object that keeps its order whichever features `serde_json` was built with.
struct InOrder<'a, K, V>(&'a [(K, V)]);

impl<K: Serialize, V: Serialize> Serialize for InOrder<'_, K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn has_distinct_names<T>(pairs: &[(String, T)]) -> bool {
    let mut seen = HashSet::new();
    pairs.iter().all(|(name, _)| !name.trim().is_empty() && seen.insert(name))
}
