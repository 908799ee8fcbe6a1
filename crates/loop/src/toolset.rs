//! The tools on offer, with their schemas compiled.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use agentcore_model::ToolSpec;
use serde_json::Value;

use crate::error::panic_text;
use crate::{BuildError, Schema, Tool, ToolOutput};

pub(crate) struct Toolset<C> {
    pub(crate) specs: Arc<[ToolSpec]>,
    /// The size of `specs` in a request.
    pub(crate) spec_bytes: usize,
    by_name: HashMap<String, (Arc<Tool<C>>, Schema)>,
}

impl<C> Toolset<C> {
    pub(crate) fn new(tools: Vec<Tool<C>>) -> Result<Self, BuildError> {
        let specs: Arc<[ToolSpec]> = tools.iter().map(|tool| tool.spec.clone()).collect();
        let spec_bytes = specs.iter().flat_map(serde_json::to_vec).map(|json| json.len()).sum();
        let mut by_name = HashMap::new();
        for tool in tools {
            let name = tool.spec.name.clone();
            if name.trim().is_empty() {
                return Err(BuildError::UnnamedTool);
            }
            let schema = Schema::compile(&tool.spec.parameters).map_err(|cause| {
                BuildError::Schema { tool: name.clone(), cause: cause.to_string() }
            })?;
            if by_name.insert(name.clone(), (Arc::new(tool), schema)).is_some() {
                return Err(BuildError::DuplicateTool(name));
            }
        }
        Ok(Self { specs, spec_bytes, by_name })
    }

    pub(crate) fn is_sequential(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|(tool, _)| tool.sequential)
    }

    /// The tool that may run with these arguments, or the result that says why none may.
    pub(crate) fn admit(&self, name: &str, arguments: &Value) -> Result<Arc<Tool<C>>, ToolOutput> {
        let Some((tool, schema)) = self.by_name.get(name) else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            return Err(ToolOutput::error(match names.as_slice() {
                [] => format!("There is no tool named {name:?}. No tools are on offer."),
                _ => format!("There is no tool named {name:?}. There are: {}.", names.join(", ")),
            }));
        };
        schema.check(arguments).map_err(ToolOutput::invalid_arguments)?;
        let own = || tool.checks.iter().try_for_each(|check| check(arguments));
        catch_unwind(AssertUnwindSafe(own))
            .unwrap_or_else(|panic| Err(format!("the check panicked: {}", panic_text(&*panic))))
            .map_err(ToolOutput::invalid_arguments)?;
        Ok(Arc::clone(tool))
    }
}
