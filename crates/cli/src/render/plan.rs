//! What a session gets, in a line and in full.

use std::path::Path;

use agentcore::agent::backend::ProjectTrust;
use agentcore::agent::{Explanation, Summary};
use agentcore::grants::{Access, Mount, Origin};
use agentcore::types::{Placement, Usd, duration};

use super::style::{FAINT, STRONG, WARN};
use super::text::{count, inert};

const HIDDEN_SHOWN: usize = 4;

/// The lines with which a run starts.
pub(crate) fn opening(summary: &Summary) -> String {
    let model = summary.model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
    let mut hidden: Vec<_> =
        summary.hidden.iter().take(HIDDEN_SHOWN).map(|path| path.display().to_string()).collect();
    hidden.extend(
        summary.hidden.len().checked_sub(HIDDEN_SHOWN + 1).map(|more| format!("{} more", more + 1)),
    );
    let facts = format!(
        "{model} in {} · sandbox {} · hidden: {} · {}",
        summary.workdir.display(),
        summary.placement,
        list(hidden, "nothing in the project"),
        cap(summary.max_cost),
    );
    let warning = match (summary.placement, summary.not_held.len() as u64) {
        (Placement::None, _) => format!("\n{WARN}nothing confines this session{WARN:#}"),
        (_, 0) => String::new(),
        (_, limits) => format!(
            "\n{FAINT}`agentcore explain` shows the policy, and the sandbox's {}{FAINT:#}",
            count(limits, "known limit")
        ),
    };
    format!("{STRONG}{}{STRONG:#}{FAINT}{}{FAINT:#}{}", summary.agent, inert(&facts), warning)
}

fn cap(max_cost: Option<Usd>) -> String {
    max_cost.map_or_else(|| "no cost cap".into(), |cap| format!("cap {cap}"))
}

fn list(items: impl IntoIterator<Item = impl ToString>, if_none: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { if_none.to_owned() } else { items.join(", ") }
}

pub(crate) fn explanation(explanation: &Explanation) -> String {
    let Explanation { plan, enforcement, .. } = explanation;
    let (policy, route, limits) = (&plan.policy, &plan.route, &plan.limits);
    let model = route.model.as_deref().unwrap_or("the agent's default");
    let key = route.key_variable.map(|name| {
        format!("{name} stays outside; the agent gets a token for this session's gateway")
    });
    let servers = plan.tools.servers.iter().map(|server| format!("mcp__{server}"));
    let hosts = policy.network().hosts().iter().map(ToString::to_string);
    let ports = policy.network().host_ports().map(|port| format!("port {port} of this machine"));
    let turns = limits.max_turns.map(|turns| format!(", {turns} turns")).unwrap_or_default();
    let times = [limits.timeout, limits.idle_timeout].map(duration::format);
    let trust = match plan.trust {
        ProjectTrust::Nothing => "nothing is taken from it",
        ProjectTrust::Instructions => {
            "its instructions are read; its hooks, plugins, servers and settings are not"
        }
        ProjectTrust::Everything => {
            "trusted: its hooks, plugins, servers and settings are loaded, inside the sandbox"
        }
    };
    let mounts = |access| {
        let mut lines: Vec<_> = policy
            .mounts()
            .filter(|mount| mount.access() == access)
            .filter_map(|mount| mount_line(mount, "".as_ref()))
            .collect();
        lines.extend(
            policy
                .home_mounts()
                .iter()
                .filter(|mount| mount.access() == access)
                .filter_map(|mount| mount_line(mount, "~".as_ref())),
        );
        lines
    };
    let has_system = policy.mounts().any(|mount| mount.origin() == Origin::System);
    let held = enforcement
        .parts
        .iter()
        .filter_map(|part| Some(format!("{}: {}", part.area, part.enforced_by.as_ref()?)));

    let rows: [(&str, Vec<String>); 15] = [
        ("Agent", vec![format!("{} at {}", plan.agent, plan.installation.entry().display())]),
        (
            "Model",
            [format!("{model}, from {} at {} ({})", route.provider, route.origin, route.api)]
                .into_iter()
                .chain(key)
                .collect(),
        ),
        (
            "Tools",
            vec![list(plan.tools.offered().into_iter().map(String::from).chain(servers), "none")],
        ),
        (
            "Limits",
            vec![format!(
                "{}{turns}, {} in all, {} of silence",
                cap(limits.max_cost_usd),
                times[0],
                times[1]
            )],
        ),
        ("Project", vec![policy.working_directory().display().to_string(), trust.into()]),
        (
            "Writable",
            mounts(Access::Write)
                .into_iter()
                .chain(["a private home and temporary directory".into()])
                .collect(),
        ),
        (
            "Readable",
            has_system
                .then(|| "the system's programs, libraries and certificates".into())
                .into_iter()
                .chain(mounts(Access::Read))
                .collect(),
        ),
        ("Hidden", mounts(Access::Hidden)),
        ("VCS", vec![policy.vcs().to_string()]),
        ("Network", vec![list(["the model".to_owned()].into_iter().chain(hosts).chain(ports), "")]),
        ("Variables", vec![list(policy.environment().names(), "none")]),
        ("Placement", vec![enforcement.placement.to_string()]),
        ("Held", held.collect()),
        ("Not held", enforcement.not_held()),
        ("Notices", plan.notices.clone()),
    ];
    let rows = rows.iter().filter(|(_, lines)| !lines.is_empty());
    let row = |(label, lines): &(&str, Vec<String>)| {
        format!("{STRONG}{label:<11}{STRONG:#}{}", inert(&lines.join("\n           ")))
    };
    rows.map(row).collect::<Vec<_>>().join("\n")
}

fn mount_line(mount: &Mount, base: &Path) -> Option<String> {
    let why = match mount.origin() {
        Origin::System => return None,
        Origin::Installation => " (installed software)",
        Origin::VcsView => " (private view of the repository)",
        Origin::VcsMetadata => " (version control's metadata)",
        Origin::VcsProgram => " (version control's program)",
        _ => "",
    };
    Some(format!("{}{why}", base.join(mount.target()).display()))
}
