//! The agent's tools.

mod background;
mod edit;
mod mcp;
mod read;
mod shell;

use std::collections::BTreeMap;
use std::path::Path;

use agentcore_loop::Tool;

pub(crate) use self::mcp::from_servers;
use crate::Error;

/// Every built-in tool, working in `cwd`. Commands get exactly `variables`.
pub(crate) fn built_in(
    cwd: &Path,
    variables: BTreeMap<String, String>,
) -> Result<Vec<Tool>, Error> {
    let mut tools = read::tools(cwd)?;
    tools.extend([edit::edit_file(cwd), edit::write_file(cwd), shell::tool(cwd, variables)]);
    Ok(tools)
}
