//! A request's options, fitted to what the model accepts.

use agentcore_types::Effort;
use http::HeaderMap;
use serde_json::{Map, Value, json};

use super::Codec;
use crate::{CacheRetention, ErrorClass, ModelError, Options, Quirk, Reasoning, Request};

/// Body fields that carry the conversation or decide the framing.
const OWNED: &[&str] = &[
    "model",
    "messages",
    "input",
    "contents",
    "context",
    "system",
    "systemInstruction",
    "instructions",
    "tools",
    "stream",
    "stream_options",
    "n",
    "store",
];

const BUDGETS: [(Effort, u32); 7] = [
    (Effort::None, 0),
    (Effort::Minimal, 1024),
    (Effort::Low, 2048),
    (Effort::Medium, 8192),
    (Effort::High, 16_384),
    (Effort::ExtraHigh, 24_576),
    (Effort::Max, 32_768),
];

/// Collects the small fields of a body, which the caller's own may then replace.
pub(super) struct Settings<'a> {
    pub codec: &'a Codec,
    pub request: &'a Request,
    pub options: &'a Options,
    pub headers: HeaderMap,
    fields: Map<String, Value>,
}

/// A request for reasoning in both of the forms that APIs take.
#[derive(Clone, Copy)]
pub(super) struct Thinking {
    pub effort: Effort,
    pub budget: u32,
}

impl Thinking {
    pub(super) fn is_on(self) -> bool {
        self.effort != Effort::None
    }
}

impl<'a> Settings<'a> {
    pub(super) fn new(codec: &'a Codec, request: &'a Request) -> Result<Self, ModelError> {
        let options = &request.options;
        if let Some(field) = OWNED.iter().find(|field| options.extra.contains_key(**field)) {
            let message =
                format!("the option {field:?} cannot be set: it comes from the request itself");
            return Err(ModelError::new(ErrorClass::InvalidRequest, message));
        }
        Ok(Self { codec, request, options, headers: HeaderMap::new(), fields: Map::new() })
    }

    /// Sets the field at a dotted `path`, unless `value` is null.
    pub(super) fn set(&mut self, path: &str, value: impl Into<Value>) -> &mut Self {
        let value = value.into();
        if !value.is_null() {
            let mut keys = path.split('.');
            let top = self.fields.entry(keys.next().unwrap_or(path)).or_insert(Value::Null);
            *keys.fold(top, |parent, key| &mut parent[key]) = value;
        }
        self
    }

    pub(super) fn take_fields(&mut self) -> Map<String, Value> {
        merge(&mut self.fields, &self.options.extra);
        std::mem::take(&mut self.fields)
    }

    /// The reasoning to ask for, unless none was named or the model has none.
    pub(super) fn thinking(&self) -> Option<Thinking> {
        let model = &self.codec.model;
        let (wanted, asked_budget) = match self
            .options
            .reasoning
            .filter(|_| model.reasoning != Some(false))?
        {
            Reasoning::Effort(effort) => (effort, None),
            Reasoning::Budget(tokens) => {
                let enough = BUDGETS.into_iter().find(|(_, budget)| *budget >= tokens);
                (enough.map_or(Effort::Max, |(effort, _)| effort), Some(tokens).filter(|t| *t > 0))
            }
        };
        let effort = model.quirks.nearest_effort(wanted);
        Some(Thinking { effort, budget: asked_budget.unwrap_or(BUDGETS[effort as usize].1) })
    }

    pub(super) fn reasons(&self) -> bool {
        self.thinking().is_some_and(Thinking::is_on)
    }

    pub(super) fn temperature(&self) -> Option<f64> {
        self.options.temperature.filter(|_| !self.codec.has(Quirk::NoTemperature))
    }

    /// The caller's output limit, lowered to the model's.
    pub(super) fn max_tokens(&self) -> Option<u32> {
        Some(
            self.options
                .max_output_tokens?
                .min(self.codec.model.max_output_tokens.unwrap_or(u32::MAX)),
        )
    }

    pub(super) fn cache(&self) -> CacheRetention {
        match self.options.cache {
            CacheRetention::Long if self.codec.has(Quirk::NoLongCache) => CacheRetention::Short,
            retention => retention,
        }
    }

    /// Anthropic's `cache_control`.
    pub(super) fn cache_control(&self) -> Option<Value> {
        match self.cache() {
            CacheRetention::None => None,
            CacheRetention::Short => Some(json!({"type": "ephemeral"})),
            CacheRetention::Long => Some(json!({"type": "ephemeral", "ttl": "1h"})),
        }
    }

    /// The session's name, cut to the 64 characters that OpenAI allows.
    pub(super) fn cache_key(&self) -> Option<&'a str> {
        let id =
            self.options.session_id.as_deref().filter(|_| self.cache() != CacheRetention::None)?;
        Some(&id[..id.floor_char_boundary(64)])
    }

    pub(super) fn system(&self) -> Option<&'a str> {
        Some(&*self.request.system).filter(|text| !text.trim().is_empty())
    }
}

fn merge(fields: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match (fields.get_mut(key), value) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => merge(ours, theirs),
            (_, Value::Null) => _ = fields.remove(key),
            _ => _ = fields.insert(key.clone(), value.clone()),
        }
    }
}
