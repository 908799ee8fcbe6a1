//! The parts of a plan that make up for switches which an agent lacks.

use std::path::Path;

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
    let files: Vec<_> = files.filter(|path| path.exists() && policy.reads(path)).collect();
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
