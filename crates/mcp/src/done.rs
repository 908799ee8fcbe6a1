//! The tool by which an agent reports its outcome.

use std::sync::Arc;

use agentcore_types::{Outcome, ValidOutcomes, WorkRef};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{RegistryError, Tool, ToolError};

const DESCRIPTION: &str = "Report the outcome of your task. Call it before you finish. A later call replaces an earlier one.";

/// Builds the `done` tool. Calling it does not end the session.
#[derive(Debug, Clone)]
pub struct Done {
    valid: ValidOutcomes,
    role: String,
    description: String,
    work: WorkRef,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// What became of the task.
    status: String,
    /// One short line of explanation.
    #[serde(default)]
    #[schemars(with = "String", skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Done {
    /// A tool that accepts the `valid` statuses.
    pub fn new(valid: ValidOutcomes) -> Self {
        let (role, description) = ("this session".to_owned(), DESCRIPTION.to_owned());
        Self { valid, role, description, work: WorkRef::default() }
    }

    /// Sets the role that a rejection names. [`Tool::roles`] decides who sees the tool.
    pub fn role(self, role: impl Into<String>) -> Self {
        Self { role: role.into(), ..self }
    }

    /// Replaces the description. The statuses are appended to it.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Sets the work that outcomes are about.
    pub fn work(self, work: WorkRef) -> Self {
        Self { work, ..self }
    }

    /// The tool, with the inputs `status` and `note`. `report` gets each valid outcome, stores it
    /// and returns it. An error from it goes back to the agent, which may try again.
    pub fn tool<F>(self, report: impl Fn(Outcome) -> F + Send + Sync + 'static) -> Tool
    where
        F: Future<Output = Result<Outcome, ToolError>> + Send + 'static,
    {
        let outcome = |Input { status, note }, work| Outcome { status, note, work };
        self.tool_with(outcome, report).expect("our own input has a status")
    }

    /// As [`Done::tool`], with an input of the caller's, which must have a property `status`.
    pub fn tool_with<I, F>(
        self,
        outcome: impl Fn(I, WorkRef) -> Outcome + Send + Sync + 'static,
        report: impl Fn(Outcome) -> F + Send + Sync + 'static,
    ) -> Result<Tool, RegistryError>
    where
        I: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<Outcome, ToolError>> + Send + 'static,
    {
        let Self { valid, role, mut description, work } = self;
        let statuses = match &valid {
            ValidOutcomes::Any => Vec::new(),
            ValidOutcomes::Only(statuses) => statuses.clone(),
        };
        if !statuses.is_empty() {
            description += &format!(" Statuses: {}.", statuses.join(", "));
        }
        let report = Arc::new(report);
        let mut tool = Tool::new("done", description, move |input: I| {
            let (outcome, report) = (outcome(input, work.clone()), report.clone());
            let status = valid.accept(&role, &outcome.status);
            async move {
                let recorded = report(Outcome { status: status?, ..outcome }).await?;
                Ok(format!("outcome recorded: {}", recorded.status))
            }
        });
        // Not `narrow`, which would refuse a status for its letter case.
        let status = tool.info.input_schema.pointer_mut("/properties/status");
        let Some(status) = status.and_then(|status| status.as_object_mut()) else {
            return Err(RegistryError::NoSuchProperty {
                tool: "done".into(),
                property: "status".into(),
            });
        };
        if !statuses.is_empty() {
            status.insert("enum".to_owned(), json!(statuses));
        }
        Ok(tool)
    }
}
