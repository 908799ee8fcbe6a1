//! The parts of a plan that make up for switches which an agent lacks.

use std::path::{Path, PathBuf};

use agentcore_gateway::SystemText;
use agentcore_grants::{Environment, Policy, Refusal, RefusalKind};
use agentcore_types::Placement;

use crate::Request;
use crate::backend::{Assistance, Descriptor, ProjectTrust, SystemPrompt, Turn};

/// Hides the project's files that the agent would load beyond what `trust` allows.
pub(crate) fn hide_project_files(
    policy: Policy,
    agent: &Descriptor,
    assistance: &Assistance,
    trust: ProjectTrust,
) -> Result<Policy, Refusal> {
    let names = match trust {
        ProjectTrust::Everything => return Ok(policy),
        ProjectTrust::Instructions => agent.project_code.to_vec(),
        ProjectTrust::Nothing => [agent.project_code, assistance.loaded_instructions].concat(),
    };
    let in_view = |dir: &&Path| policy.reads(dir);
    let directories = policy.working_directory().ancestors().filter(in_view);
    let files = directories.flat_map(|dir| names.iter().map(|name| dir.join(name)));
    let below = match trust {
        ProjectTrust::Nothing => below(policy.working_directory(), assistance.loaded_instructions),
        _ => Vec::new(),
    };
    let files: Vec<_> =
        files.chain(below).filter(|path| path.exists() && policy.reads(path)).collect();
    if let Some(path) = files.first().filter(|_| policy.placement() == Placement::None) {
        let cause = format!(
            "{} would load {}, which the placement none cannot hide",
            agent.title,
            path.display()
        );
        return Err(Refusal::new(
            RefusalKind::Unsupported,
            cause,
            "use another placement, or trust the project (--trust-project)",
        ));
    }
    policy.with_hidden(files)
}

/// Where `names` may be in the directories below `top`. An agent adds them when it reads a file beside them.
fn below(top: &Path, names: &[&str]) -> Vec<PathBuf> {
    let mut pending = Vec::from_iter((!names.is_empty()).then(|| top.to_owned()));
    let mut found = Vec::new();
    while let Some(dir) = pending.pop() {
        for entry in std::fs::read_dir(&dir).into_iter().flatten().flatten() {
            let entry_name = entry.file_name();
            let begins = |name: &&&str| {
                name.split('/').next().is_some_and(|first| entry_name.eq_ignore_ascii_case(first))
            };
            if dir != top {
                found.extend(names.iter().filter(begins).map(|name| dir.join(name)));
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry_name != ".git" {
                pending.push(entry.path());
            }
        }
    }
    found
}

/// The instruction files that the runner reads for the agent.
pub(crate) fn instruction_files(
    agent: &Descriptor,
    assistance: &Assistance,
    request: &Request,
) -> Vec<&'static str> {
    // What the agent reads itself goes into its own prompt, which the gateway then drops.
    let is_dropped =
        assistance.system_prompt && matches!(request.system_prompt, SystemPrompt::Replace(_));
    match request.trust {
        ProjectTrust::Nothing => Vec::new(),
        _ if is_dropped => [agent.instruction_files, assistance.loaded_instructions].concat(),
        ProjectTrust::Instructions => agent.instruction_files.to_vec(),
        ProjectTrust::Everything => Vec::new(),
    }
}

/// The turn's change to the system prompt, for the gateway to make.
pub(crate) fn system_text(turn: &Turn) -> Option<SystemText> {
    Some(SystemText {
        text: turn.system_prompt.text()?.to_owned(),
        replaces: matches!(turn.system_prompt, SystemPrompt::Replace(_)),
        only_with_tools: !turn.tools.offered().is_empty(),
    })
}

/// Lets the session run `program`, and puts it last on its `PATH`.
pub(crate) fn lend(
    program: &Path,
    policy: Policy,
    environment: &mut Environment,
) -> Result<Policy, Refusal> {
    let mut path = policy.environment().get("PATH").unwrap_or("/usr/bin:/bin".as_ref()).to_owned();
    path.extend([":".as_ref(), program.parent().unwrap_or(program).as_os_str()]);
    environment.set("PATH", path);
    policy.with_installations([program])
}
