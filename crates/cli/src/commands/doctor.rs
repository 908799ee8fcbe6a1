//! `agentcore doctor`: what is installed, and what this host enforces.

use std::process::ExitCode;

use agentcore::agent::{AgentStatus, Runner};
use clap::Args;
use serde_json::json;

use crate::failure::Outcome;
use crate::render::style::{FAINT, GOOD, STRONG, WARN};
use crate::render::{self, text::inert};

#[derive(Debug, Args)]
pub(crate) struct Doctor {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) async fn run(self) -> Outcome {
        let agents = Runner::from_env()?.inventory().await;
        if self.json {
            render::print_json(&json!({"agents": agents}))?;
        } else {
            let lines: Vec<_> = agents.iter().map(agent_line).collect();
            render::print(&format!("{STRONG}Agents{STRONG:#}\n{}", lines.join("\n")))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn agent_line(status: &AgentStatus) -> String {
    let AgentStatus { agent, tested_versions, .. } = status;
    let remedy = inert(status.remedy.as_deref().unwrap_or_default());
    let Some(program) = &status.program else {
        return format!("  {FAINT}-{FAINT:#} {agent:<9} {FAINT}not found; {remedy}{FAINT:#}");
    };
    let mark = if status.problem.is_none() && status.tested {
        format!("{GOOD}✓{GOOD:#}")
    } else {
        format!("{WARN}!{WARN:#}")
    };
    let version = status.version.as_deref().unwrap_or("?");
    let mut lines = vec![format!(
        "  {mark} {agent:<9} {version:<9} {FAINT}{}{FAINT:#}",
        inert(&program.to_string_lossy())
    )];
    if status.version.is_some() && !status.tested {
        lines.push(format!(
            "outside the tested versions ({tested_versions}); it runs, with a notice"
        ));
    }
    lines.extend(status.key_variable.map(|name| format!("key from {name}")));
    lines.extend(status.problem.iter().map(|problem| format!("{}; {remedy}", inert(problem))));
    lines.join("\n              ")
}
