//! `agentcore doctor`: what is installed, and what this host enforces.

use std::process::ExitCode;

use agentcore::agent::{AgentStatus, Runner};
use agentcore::grants::Placement;
use agentcore::sandbox::{self, Abilities, Canary, Verdict};
use clap::Args;
use serde::Serialize;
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
        let runner = Runner::from_env()?;
        let (agents, placements) = tokio::join!(runner.inventory(), try_placements(&runner));
        let canaries = sandbox::try_canaries(Placement::Os).await;
        let abilities = Abilities::probe().await;
        let profile = abilities.namespace_failure.as_ref().and_then(|_| apparmor_profile());
        if self.json {
            let problem = canaries.as_ref().err();
            let sandbox = json!({
                "abilities": abilities,
                "apparmor_profile": profile,
                "canaries": canaries.as_deref().unwrap_or_default(),
                "problem": problem.map(ToString::to_string),
                "remedy": problem.and_then(sandbox::Error::remedy),
            });
            render::print_json(
                &json!({"agents": agents, "sandbox": sandbox, "placements": placements}),
            )?;
        } else {
            let lines: Vec<_> = agents.iter().map(agent_line).collect();
            render::print(&format!("{STRONG}Agents{STRONG:#}\n{}", lines.join("\n")))?;
            let lines = match &canaries {
                Ok(canaries) => canaries.iter().map(canary_line).collect(),
                Err(error) => vec![
                    format!("  {WARN}!{WARN:#} {}", inert(&error.to_string())),
                    format!("    {}", inert(&error.remedy().unwrap_or_default())),
                ],
            };
            render::print(&format!("\n{STRONG}Sandbox{STRONG:#}\n{}", lines.join("\n")))?;
            if let (Some(failure), Some(profile)) = (&abilities.namespace_failure, &profile) {
                render::print(&without_namespaces(failure, profile))?;
            }
            let lines: Vec<_> = placements.iter().map(placement_line).collect();
            render::print(&format!("\n{STRONG}Other placements{STRONG:#}\n{}", lines.join("\n")))?;
        }
        let holds = canaries.is_ok_and(|all| all.iter().all(|c| c.verdict != Verdict::GotThrough));
        Ok(if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Whether a placement that relies on other programs can be used here.
#[derive(Serialize)]
struct PlacementStatus {
    placement: Placement,
    problem: Option<String>,
    remedy: Option<String>,
}

async fn try_placements(runner: &Runner) -> [PlacementStatus; 3] {
    let status = async |placement| {
        let error = sandbox::try_programs(placement, runner.host()).await.err();
        let remedy = error.as_ref().and_then(sandbox::Error::remedy);
        PlacementStatus { placement, problem: error.map(|error| error.to_string()), remedy }
    };
    tokio::join!(status(Placement::Container), status(Placement::Sbx), status(Placement::Claude))
        .into()
}

fn placement_line(PlacementStatus { placement, problem, .. }: &PlacementStatus) -> String {
    let name = placement.to_string();
    match problem {
        None => format!("  {GOOD}✓{GOOD:#} {name}"),
        Some(problem) => {
            let problem = inert(problem).replace('\n', "\n              ");
            format!("  {FAINT}-{FAINT:#} {name:<9} {FAINT}{problem}{FAINT:#}")
        }
    }
}

fn apparmor_profile() -> Option<String> {
    Some(sandbox::apparmor_profile(&std::env::current_exe().ok()?.canonicalize().ok()?))
}

fn without_namespaces(failure: &str, profile: &str) -> String {
    format!(
        "\n{STRONG}No user namespaces{STRONG:#} {FAINT}({}){FAINT:#}\n  \
         Without them nothing can be protected inside a writable directory, so a repository needs --worktree.\n  \
         On Ubuntu, save this as /etc/apparmor.d/agentcore, and run `sudo apparmor_parser -r` on that file:\n\n{profile}\n  \
         Elsewhere, set user.max_user_namespaces above 0.",
        inert(failure)
    )
}

fn canary_line(Canary { attempt, verdict, .. }: &Canary) -> String {
    match verdict {
        Verdict::Blocked => format!("  {GOOD}✓{GOOD:#} a session cannot {attempt}"),
        Verdict::GotThrough => format!("  {WARN}! a session CAN {attempt}{WARN:#}"),
        Verdict::Inconclusive => {
            format!("  {FAINT}- not shown: nothing here can {attempt}, even unconfined{FAINT:#}")
        }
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
