//! Bundles of instructions, tools and interceptors, loaded when an agent is built.

mod file;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::file::{SkillFile, SkillFileError};
use crate::error::contain;
use crate::{BoxError, BuildError, Interceptor, Tool, ToolOutput};

const CATALOG_PREAMBLE: &str = "Each skill below holds instructions for one kind of task. When the \
task at hand matches a description, call the tool `skill` with that name before you begin.";

/// Something that an agent knows how to do. Its instructions are trusted: they join the system prompt.
#[must_use]
pub struct Skill<C: Send + Sync = ()> {
    name: String,
    version: Option<String>,
    description: String,
    loader: BoxFuture<'static, Result<SkillContent<C>, BoxError>>,
}

/// What a skill adds to an agent, after the agent's own tools and interceptors.
#[must_use]
pub struct SkillContent<C: Send + Sync = ()> {
    instructions: String,
    pub(crate) tools: Vec<Tool<C>>,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor<C>>>,
}

impl<C: Send + Sync> SkillContent<C> {
    /// Content with these instructions, which may be empty.
    pub fn new(instructions: impl Into<String>) -> Self {
        Self { instructions: instructions.into(), tools: Vec::new(), interceptors: Vec::new() }
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: Tool<C>) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds an interceptor.
    pub fn interceptor(mut self, interceptor: impl Interceptor<C> + 'static) -> Self {
        self.interceptors.push(Arc::new(interceptor));
        self
    }
}

#[derive(Deserialize, JsonSchema)]
struct SkillName {
    /// The skill's name, as listed.
    name: String,
}

impl<C: Send + Sync + 'static> Skill<C> {
    /// A skill whose content is at hand.
    pub fn new(name: impl Into<String>, content: SkillContent<C>) -> Self {
        Self::loaded_by(name, std::future::ready(Ok(content)))
    }

    /// A skill whose content comes from `loader`, which is awaited once, when the agent is built.
    pub fn loaded_by(
        name: impl Into<String>,
        loader: impl Future<Output = Result<SkillContent<C>, BoxError>> + Send + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            version: None,
            description: String::new(),
            loader: loader.boxed(),
        }
    }

    /// One skill that lists `files` by name and description, and offers a tool `skill` that gives
    /// the model the instructions of one when it needs them. Of two with one name, the first counts.
    pub fn catalog(files: impl IntoIterator<Item = SkillFile>) -> Self {
        let mut by_name = BTreeMap::new();
        for file in files {
            by_name.entry(file.name.clone()).or_insert(file);
        }
        let entries =
            by_name.values().map(|file| format!("\n- {}: {}", file.name, file.description));
        let listing = CATALOG_PREAMBLE.to_owned() + &entries.collect::<String>();
        let description = "Load the instructions of one of the listed skills.";
        let tool = Tool::new("skill", description, move |SkillName { name }, _| {
            std::future::ready(Ok(match by_name.get(&name) {
                Some(file) => ToolOutput::from(file.located_instructions()),
                None => ToolOutput::error(format!("There is no skill named {name:?}.")),
            }))
        });
        Self::new("catalog", SkillContent::new(listing).tool(tool))
    }

    /// Sets the version, which the model is shown.
    pub fn with_version(self, version: impl Into<String>) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// Sets the description, which is for people who choose among skills.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The description.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Loads the skill, and appends its instructions to `system`.
    pub(crate) async fn load_into(
        self,
        system: &mut String,
    ) -> Result<SkillContent<C>, BuildError> {
        let content = contain(self.loader).await;
        let content =
            content.map_err(|cause| BuildError::Skill { skill: self.name.clone(), cause })?;
        let instructions = content.instructions.trim();
        if !instructions.is_empty() {
            let gap = if system.is_empty() { "" } else { "\n\n" };
            let name = attribute("name", &self.name);
            let version = self.version.map(|v| attribute("version", &v)).unwrap_or_default();
            system.push_str(&format!("{gap}<skill{name}{version}>\n{instructions}\n</skill>"));
        }
        Ok(content)
    }
}

/// The whole of a `SKILL.md`, in the system prompt from the start.
impl<C: Send + Sync + 'static> From<SkillFile> for Skill<C> {
    fn from(file: SkillFile) -> Self {
        let content = SkillContent::new(file.located_instructions());
        Self {
            version: file.version,
            description: file.description,
            ..Self::new(file.name, content)
        }
    }
}

fn attribute(name: &str, value: &str) -> String {
    let value = value.replace('&', "&amp;").replace('"', "&quot;");
    format!(" {name}=\"{}\"", value.replace('<', "&lt;").replace('>', "&gt;"))
}

impl<C: Send + Sync> fmt::Debug for Skill<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Skill").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<C: Send + Sync> fmt::Debug for SkillContent<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SkillContent").field("tools", &self.tools).finish_non_exhaustive()
    }
}
