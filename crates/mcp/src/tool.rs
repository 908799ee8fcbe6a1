//! One tool: its description and its handler.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Output, RegistryError, ToolError};

type Handler = Arc<dyn Fn(&str) -> BoxFuture<'static, Output> + Send + Sync>;

/// A tool as a server lists it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolInfo {
    /// The name that calls use.
    pub name: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What the model is told about it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// What the server claims about its effects.
    #[serde(rename = "annotations")]
    pub hints: Hints,
}

/// Claims about a tool's effects. Nothing enforces them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hints {
    /// It changes nothing.
    #[serde(rename = "readOnlyHint", skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    /// It may destroy something.
    #[serde(rename = "destructiveHint", skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    /// Repeating a call changes nothing more.
    #[serde(rename = "idempotentHint", skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// It reaches the outside world.
    #[serde(rename = "openWorldHint", skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
}

/// A tool to serve. Its definition is checked when it joins a registry or a server.
///
/// Calls run concurrently, each with its own input. A handler that blocks should use
/// `spawn_blocking`. Its future is dropped if the call is cancelled.
#[derive(Clone)]
pub struct Tool {
    pub(crate) info: ToolInfo,
    pub(crate) roles: Option<Vec<String>>,
    narrowed: Vec<(String, Vec<String>)>,
    handler: Handler,
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.info.name).finish_non_exhaustive()
    }
}

impl Tool {
    /// A tool whose schema is inferred from its input type. Arguments that do not decode as that
    /// type fail the call without reaching `handler`.
    pub fn new<I, O, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema,
        O: Into<Output>,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
    {
        // Several model providers reject `$ref` and `$schema`.
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            (settings.inline_subschemas, settings.meta_schema) = (true, None);
        });
        let mut schema = settings.into_generator().into_root_schema_for::<I>();
        schema.remove("title");
        schema.remove("description");
        let handler: Handler = Arc::new(move |arguments| match serde_json::from_str(arguments) {
            Ok(input) => handler(input).map(|it| it.map_or_else(Output::from, O::into)).boxed(),
            Err(error) => refuse(format!("invalid arguments: {error}")),
        });
        let (name, description) = (name.into(), description.into());
        let info =
            ToolInfo { name, description, input_schema: schema.into(), ..Default::default() };
        Self { info, roles: None, narrowed: Vec::new(), handler }
    }

    /// Gives it a name for people.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.info.title = Some(title.into());
        self
    }

    /// Sets its hints.
    pub fn hints(mut self, hints: Hints) -> Self {
        self.info.hints = hints;
        self
    }

    /// Declares that it changes nothing.
    pub fn read_only(mut self) -> Self {
        self.info.hints.read_only = Some(true);
        self
    }

    /// Replaces the inferred schema. The input type still decides what is accepted.
    pub fn schema(mut self, schema: Value) -> Self {
        self.info.input_schema = schema;
        self
    }

    /// Shows it only to these roles. By default every known role has it.
    pub fn roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roles = Some(roles.into_iter().map(Into::into).collect());
        self
    }

    /// Limits `property` to `values`, in the schema and on each call. No values leave it open.
    pub fn narrow(
        mut self,
        property: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.narrowed.push((property.into(), values.into_iter().map(Into::into).collect()));
        self
    }

    /// Its name, description and schema.
    pub fn info(&self) -> &ToolInfo {
        &self.info
    }

    /// Calls it directly, with no protocol in between.
    pub async fn call(&self, arguments: &Value) -> Output {
        self.start(&arguments.to_string()).await
    }

    pub(crate) fn start(&self, arguments: &str) -> BoxFuture<'static, Output> {
        const PANICKED: &str = "the tool panicked";
        if let Some(complaint) = self.outside_narrowing(arguments) {
            return refuse(complaint);
        }
        match std::panic::catch_unwind(AssertUnwindSafe(|| (self.handler)(arguments))) {
            Ok(call) => AssertUnwindSafe(call)
                .catch_unwind()
                .map(|output| output.unwrap_or_else(|_| ToolError::from(PANICKED).into()))
                .boxed(),
            Err(_) => refuse(PANICKED.to_owned()),
        }
    }

    fn outside_narrowing(&self, arguments: &str) -> Option<String> {
        self.narrowed.first()?;
        let Ok(arguments @ Value::Object(_)) = serde_json::from_str(arguments) else {
            return Some("the arguments must be an object".to_owned());
        };
        self.narrowed.iter().find_map(|(property, values)| {
            let given = &arguments[property];
            let fits = values.is_empty() || given.is_null() || values.iter().any(|it| given == it);
            (!fits).then(|| format!("{property} must be one of {}", values.join(", ")))
        })
    }

    /// Checks the definition, and writes the narrowings into the schema.
    pub(crate) fn checked(mut self) -> Result<Self, RegistryError> {
        let tool = self.info.name.clone();
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if !(1..=128).contains(&tool.len()) || !tool.bytes().all(legal) {
            return Err(RegistryError::BadName(tool));
        }
        let schema = &mut self.info.input_schema;
        if schema["type"] != "object" || schema.get("properties").is_some_and(|it| !it.is_object())
        {
            return Err(RegistryError::BadSchema(tool));
        }
        if schema.get("properties").is_none() {
            schema["properties"] = json!({});
        }
        for (property, values) in &self.narrowed {
            let Some(Value::Object(described)) = schema["properties"].get_mut(property) else {
                return Err(RegistryError::NoSuchProperty { tool, property: property.clone() });
            };
            if !values.is_empty() {
                described.insert("enum".to_owned(), json!(values));
            }
        }
        Ok(self)
    }
}

fn refuse(complaint: String) -> BoxFuture<'static, Output> {
    ready(ToolError::from(complaint).into()).boxed()
}
