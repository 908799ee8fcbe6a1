//! The settings with which Claude Code holds itself, in the placement `claude`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::backend::{Approvals, Launch, OwnSandbox, Turn, Unsupported};

/// Allowing one of these by name would let it reach any path or host. The mode and the rules below decide instead.
const SCOPED_TOOLS: [&str; 4] = ["Edit", "NotebookEdit", "WebFetch", "Write"];

/// `allow` and `deny` are the permission rules that the turn would have anywhere.
pub(super) fn add(
    turn: &Turn,
    sandbox: &OwnSandbox,
    (mut allow, mut deny): (Vec<String>, BTreeSet<String>),
    launch: &mut Launch,
) -> Result<(), Unsupported> {
    let remedy = "use the placement os (--sandbox os)";
    if turn.approvals == Approvals::Caller {
        return Err(Unsupported::new("approvals inside its own sandbox", remedy));
    }
    let is_scoped =
        |rule: &&String| SCOPED_TOOLS.contains(&rule.split('(').next().unwrap_or_default());
    if let Some(rule) = turn.tools.allow_rules.iter().find(is_scoped) {
        return Err(Unsupported::new(format!("the rule {rule:?} inside its own sandbox"), remedy));
    }
    allow.retain(|rule| !is_scoped(&rule));
    allow.extend(sandbox.hosts.iter().map(|host| format!("WebFetch(domain:{host})")));
    // Nobody is asked, so what no rule allows is denied.
    for server in turn.mcp_servers.keys() {
        let only = turn.tools.only_of(server);
        allow.extend(only.iter().map(|tool| format!("mcp__{server}__{tool}")));
        allow.extend(only.is_empty().then(|| format!("mcp__{server}")));
    }
    deny.extend(sandbox.denied_programs.iter().map(|program| format!("Bash({program}:*)")));

    let mut held = json!({
        "enabled": true,
        "failIfUnavailable": true,
        "allowUnsandboxedCommands": false,
        "autoAllowBashIfSandboxed": turn.tools.builtin.contains("Bash"),
        "network": {"allowedDomains": sandbox.hosts, "strictAllowlist": true},
    });
    if cfg!(target_os = "macos") {
        // Otherwise programs that verify TLS through the system fail.
        held["enableWeakerNetworkIsolation"] = Value::Bool(true);
    }
    // Inline, because it reads a file again when the file changes.
    let settings = json!({"permissions": {"allow": allow, "deny": deny}, "sandbox": held});
    launch.args(["--permission-mode=acceptEdits", "--permission-prompts=none"]);
    launch.arg(format!("--settings={settings}"));
    for directory in &sandbox.writable {
        launch.arg("--add-dir").arg(directory);
    }
    Ok(())
}

/// Whether a tool's error is Claude Code's word that its sandbox is lost, or that `bwrap` never reached the command.
pub(super) fn failed_to_start(error: &str) -> bool {
    let has_line = |start| error.lines().any(|line| line.starts_with(start));
    error.trim_start_matches("<tool_use_error>").starts_with("Sandbox is required")
        || (has_line("bwrap: ") && has_line("The sandbox couldn't start"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commands_own_failure_is_not_the_sandboxes() {
        assert!(failed_to_start("Sandbox is required but failed to initialize: no bridge"));
        assert!(failed_to_start("Exit code 1\nbwrap: no\nThe sandbox couldn't start, so"));
        assert!(!failed_to_start("Exit code 1\nSandbox is required"));
        assert!(!failed_to_start("Exit code 1\nbwrap: Can't mount proc\n1 test failed"));
    }
}
