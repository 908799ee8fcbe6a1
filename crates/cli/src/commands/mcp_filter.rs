//! `agentcore mcp-filter`: an allowlist in front of a stdio MCP server.

use std::ffi::OsString;
use std::path::PathBuf;

use agentcore::mcp::filter::{Filter, FilterError, Policy};
use clap::{ArgGroup, Args};

use crate::failure::{Outcome, failures_from};
use crate::render::text::inert;

failures_from!(FilterError);

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("tools").required(true).args(["allow", "policy"]))]
pub(crate) struct McpFilter {
    /// The tools that may be listed and called
    #[arg(long, value_name = "TOOL", num_args = 1.., value_delimiter = ',')]
    allow: Vec<String>,
    /// A JSON file with the list for each server: {"server": ["tool", …]}
    #[arg(long, value_name = "FILE", requires = "server")]
    policy: Option<PathBuf>,
    /// The server's name, in the policy file and in messages
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// A JSON file of new descriptions: {"tool": [{"path": […], "text": "…"}]}
    #[arg(long, value_name = "FILE")]
    overrides: Option<PathBuf>,
    /// The server's command
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl McpFilter {
    pub(crate) async fn run(self) -> Outcome {
        let name = self.server.unwrap_or_else(|| self.command[0].to_string_lossy().into_owned());
        let mut policy = match &self.policy {
            Some(file) => Policy::from_file(file, &name)?,
            None => Policy::allow(name, self.allow)?,
        };
        if let Some(file) = &self.overrides {
            policy = policy.overrides_file(file)?;
        }
        let mut server = std::process::Command::new(&self.command[0]);
        server.args(&self.command[1..]);
        let filter =
            Filter::new(policy, |warning| anstream::eprintln!("mcp-filter: {}", inert(warning)));
        Ok(super::exec::exit_code(filter.run(server).await?))
    }
}
